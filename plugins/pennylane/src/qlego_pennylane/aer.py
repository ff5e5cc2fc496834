"""The `aer` backend.

The gates are translated once, with symbolic angles, and Aer binds a whole batch to them.
pennylane-qiskit's `qiskit.aer` device would transpile every sample anew, merge the gates that noise
must follow, and could only sample a noisy circuit.
"""

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pennylane as qml
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Kraus, Pauli
from qiskit_aer import AerSimulator

from qlego_core import Backend, Circuit, Noise, Plan, QlegoError, Request
from qlego_pennylane import DEFAULT_MEMORY_GB
from qlego_pennylane.memory import MemoryBudget, state_bytes
from qlego_pennylane.operations import Floats, Setting, operations, settings

_ROWS_A_JOB = 1024
_METHODS = {"Hadamard": "h", "PauliX": "x", "CNOT": "cx"}


class Aer(Backend):
    """A state vector, or a density matrix under noise. Values are exact unless shots are asked."""

    applies_noise = True
    samples_shots = True

    def __init__(self, *, memory_gb: float = DEFAULT_MEMORY_GB) -> None:
        self._budget = MemoryBudget(memory_gb)

    def plan(self, request: Request) -> Plan:
        state = "density matrix" if request.noise else "state vector"
        sampling = f"; {request.shots:,} shot{'s' * (request.shots != 1)}" if request.shots else ""
        return Plan(
            executed_on=f"simulation on Qiskit Aer ({state}{sampling})",
            memory_bytes=self._workers(request) * _sample_bytes(request),
        )

    def run(self, request: Request) -> Floats:
        simulator = AerSimulator(
            method="density_matrix" if request.noise else "statevector",
            max_parallel_experiments=self._workers(request),
        )
        circuit, angles = request.circuit, request.angles()
        values = np.empty((len(angles), len(circuit.observables)), request.per_sample.dtype)
        seeds = np.random.default_rng(request.seed)
        for setting, program in _programs(circuit, request.noise, sampled=bool(request.shots)):
            for start in range(0, len(angles), _ROWS_A_JOB):
                rows = angles[start : start + _ROWS_A_JOB]
                outcomes = _run(simulator, program, rows, request.shots, int(seeds.integers(2**31)))
                values[start : start + len(rows), setting.columns] = [
                    _expectations(outcome, circuit, setting) for outcome in outcomes
                ]
        return values

    def _workers(self, request: Request) -> int:
        return min(os.cpu_count() or 1, self._budget.rows_at_once(_sample_bytes(request), "Aer"))


def _sample_bytes(request: Request) -> int:
    return 2 * state_bytes(request.circuit, mixed=bool(request.noise))


@lru_cache(maxsize=8)
def _programs(circuit: Circuit, noise: Noise, *, sampled: bool) -> list[tuple[Setting, Any]]:
    programs = []
    for setting in settings(circuit):
        program = QuantumCircuit(circuit.qubits)
        angles = ParameterVector("angle", len(circuit.slots))
        for operation in operations(circuit, angles, noise, setting):
            if isinstance(operation, qml.operation.Channel):
                # Qiskit's matrices put the first qubit last.
                program.append(Kraus(operation.kraus_matrices()), operation.wires.labels[::-1])
            else:
                add = getattr(program, _METHODS.get(operation.name, operation.name.lower()))
                add(*operation.data, *operation.wires.labels)
        if sampled:
            program.measure_all()
        for column in () if sampled else setting.columns:
            qubits = circuit.observables[column].qubits
            program.save_expectation_value(Pauli("Z" * len(qubits)), qubits, label=str(column))
        programs.append((setting, program))
    return programs


def _run(simulator: Any, program: Any, rows: Floats, shots: int | None, seed: int) -> list[Any]:
    binds = [dict(zip(program.parameters, rows.T.tolist(), strict=True))]
    result = simulator.run(
        program if rows.size else [program] * len(rows),
        parameter_binds=binds if rows.size else None,
        shots=shots or 1,
        seed_simulator=seed,
    ).result()
    if not result.success:
        raise QlegoError(f"Aer failed: {result.status}")
    return [result.data(row) for row in range(len(rows))]


def _expectations(outcome: Mapping[str, Any], circuit: Circuit, setting: Setting) -> list[float]:
    if "counts" not in outcome:
        return [outcome[str(column)] for column in setting.columns]
    counts = outcome["counts"]
    words = np.array([int(word, 16) for word in counts])
    masks = (sum(1 << q for q in circuit.observables[column].qubits) for column in setting.columns)
    odd = np.array([np.bitwise_count(words & mask) % 2 for mask in masks])
    return list(1 - 2 * np.average(odd, axis=1, weights=list(counts.values())))
