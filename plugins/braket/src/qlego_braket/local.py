"""Braket's local simulators, given the instructions that a task would hold.

`LocalSimulator` parses OpenQASM again for every circuit, which takes most of its time, and its
shots can't be seeded. So its two engines are driven directly, and the shots are drawn here.
"""

from typing import Any

import numpy as np
from braket.default_simulator import DensityMatrixSimulation, StateVectorSimulation
from braket.default_simulator import gate_operations as gates
from braket.default_simulator import noise_operations as channels
from numpy.typing import NDArray

from qlego_braket.noise import misread
from qlego_braket.program import Step, steps
from qlego_core import Slot
from qlego_core.remote import Job

_OPERATIONS = {
    "rx": gates.RotX,
    "ry": gates.RotY,
    "rz": gates.RotZ,
    "h": gates.Hadamard,
    "s": gates.S,
    "x": gates.PauliX,
    "cnot": gates.CX,
    "cz": gates.CZ,
    "depolarizing": channels.Depolarizing,
    "phase_flip": channels.PhaseFlip,
    "amplitude_damping": channels.AmplitudeDamping,
    "two_qubit_depolarizing": channels.TwoQubitDepolarizing,
}


def sample(job: Job, *, mixed: bool) -> list[NDArray[Any]]:
    """Each row's shots, on the density matrix if `mixed` and else on the state vector."""
    qubits, random = job.circuit.qubits, np.random.default_rng(job.seed)
    program = list(steps(job.circuit, job.basis, job.noise))
    # Qubit 0 is the highest bit of an outcome.
    places = np.arange(qubits)[::-1]
    rows = []
    for angles in job.angles:
        state = DensityMatrixSimulation(qubits, 0) if mixed else StateVectorSimulation(qubits, 0, 1)
        state.evolve([_operation(step, angles) for step in program])
        weights = state.probabilities
        outcomes = random.choice(len(weights), job.shots, p=weights / weights.sum())
        rows.append(misread((outcomes[:, None] >> places & 1).astype(bool), job.noise, random))
    return rows


def _operation(step: Step, angles: NDArray[Any]) -> Any:
    value = angles[step.argument.index] if isinstance(step.argument, Slot) else step.argument
    return _OPERATIONS[step.name](step.qubits, *(() if value is None else (value,)))
