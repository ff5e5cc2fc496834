"""One job as one PUB of the runtime's Sampler, on a real device or on Aer."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit.library import IGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, thermal_relaxation_error
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_ibm_runtime import SamplerV2

from qlego_core.remote import Job
from qlego_heron.chip import Chip
from qlego_heron.compiling import REGISTER, Compiled

_NO_WAIT = 1e-12  # seconds, of rounding


def start(backend: Any, compiled: Compiled, job: Job, options: dict[str, Any]) -> Any:
    """Submit in job mode: a session would be billed by the wall clock."""
    angles = job.angles[:, compiled.columns]
    # With no parameter to tell the rows apart, runtime 0.52 would run them as one.
    pubs = [(compiled.native, angles)] if angles.size else [(compiled.native,)] * len(angles)
    return SamplerV2(mode=backend, options=options).run(pubs, shots=job.shots)


def read_bits(result: Any) -> list[NDArray[np.bool_]]:
    arrays = (pub.data[REGISTER].to_bool_array(order="little") for pub in result)
    return [row for bits in arrays for row in bits.reshape(-1, *bits.shape[-2:])]


class Rehearsal:
    """A compiled circuit on Aer. Both it and the noise are cut to the qubits that it uses."""

    def __init__(self, compiled: Compiled, *, noisy: bool) -> None:
        chip, used = compiled.chip, compiled.used
        self.model = noise_model(chip, used) if noisy else None
        self.cut = QuantumCircuit(len(used))
        self.cut.add_register(*compiled.native.cregs)
        for step, (_, qubits, idle) in zip(compiled.native.data, compiled.timeline, strict=True):
            on = [used.index(qubit) for qubit in qubits]
            for qubit, place, seconds in zip(qubits, on, idle, strict=True):
                if self.model and seconds > _NO_WAIT:
                    wait = IGate(label=f"wait {len(self.cut.data)}")
                    decay = thermal_relaxation_error(*chip.coherence(qubit), seconds)
                    self.model.add_quantum_error(decay, wait.label, [place])
                    self.cut.append(wait, [place])
            self.cut.append(step.operation, on, step.clbits)
        self._compiled = replace(compiled, native=self.cut)
        self._simulator = AerSimulator(noise_model=self.model)

    def run(self, job: Job) -> list[NDArray[np.bool_]]:
        options = {"simulator": {"seed_simulator": job.seed}}
        return read_bits(start(self._simulator, self._compiled, job, options).result())


def noise_model(chip: Chip, qubits: list[int]) -> Any:
    """Aer's device model (relaxation, depolarising, readout) for `qubits`, numbered from 0."""
    model = NoiseModel(basis_gates=["id", "rz", "sx", "x", "cz"])
    for name, on, error in basic_device_gate_errors(target=chip.cut_to(qubits)):
        model.add_quantum_error(error, name, on)
    for index, (up, down) in enumerate(map(chip.misread, qubits)):
        model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [index])
    return model
