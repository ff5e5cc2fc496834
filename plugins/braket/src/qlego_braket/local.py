"""Braket's local simulators, through its PennyLane plugin, given the steps that a task would hold.

Their own shots can't be seeded, so they give exact probabilities, and the shots are drawn here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray

from qlego_braket.noise import misread
from qlego_braket.program import Step, steps
from qlego_core import Noise, Slot
from qlego_core.remote import Job


def _two_qubit_depolarizing(probability: float, wires: Sequence[int]) -> Any:
    return qml.QubitChannel(Noise.kraus("two_qubit", probability), wires)


_OPERATIONS = {
    "rx": qml.RX,
    "ry": qml.RY,
    "rz": qml.RZ,
    "h": qml.Hadamard,
    "s": qml.S,
    "x": qml.PauliX,
    "cnot": qml.CNOT,
    "cz": qml.CZ,
    "depolarizing": qml.DepolarizingChannel,
    "phase_flip": qml.PhaseFlip,
    "amplitude_damping": qml.AmplitudeDamping,
    "two_qubit_depolarizing": _two_qubit_depolarizing,
}


def sample(job: Job, engine: str) -> list[NDArray[Any]]:
    """Each row's shots, on braket_sv or braket_dm."""
    qubits, random = job.circuit.qubits, np.random.default_rng(job.seed)
    device = qml.device("braket.local.qubit", wires=qubits, backend=engine)
    program = list(steps(job.circuit, job.basis, job.noise, scale=job.scale))
    # Qubit 0 is the highest bit of an outcome.
    places = np.arange(qubits)[::-1]
    rows = []
    for angles in job.angles.tolist():
        with qml.QueuingManager.stop_recording():
            gates = [_operation(step, angles) for step in program]
            tape = qml.tape.QuantumScript(gates, [qml.probs(range(qubits))], trainable_params=[])
        weights = np.clip(device.execute([tape])[0], 0, None)
        outcomes = random.choice(len(weights), job.shots, p=weights / weights.sum())
        rows.append(misread((outcomes[:, None] >> places & 1).astype(bool), job.noise, random))
    return rows


def _operation(step: Step, angles: Sequence[float]) -> Any:
    value = angles[step.argument.index] if isinstance(step.argument, Slot) else step.argument
    return _OPERATIONS[step.name](*(() if value is None else (value,)), wires=step.qubits)
