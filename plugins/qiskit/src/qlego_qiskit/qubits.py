"""Which qubits a translated circuit needs: ancillas for early measurements, and no idle ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qlego_core import Circuit, Gate, PauliSum, QlegoError
from qlego_qiskit.gates import Translation


def with_readings(translation: Translation) -> tuple[list[Gate], dict[int, int]]:
    """The gates, and the qubit that holds each classical bit once they have all run.

    A measurement in mid-circuit is copied to an ancilla, which is measured at the end.
    """
    gates, readings = [], {}
    early = {id(gate): bit for bit, gate in translation.readings.items()}
    ancilla = translation.qubits
    for gate in translation.gates:
        if id(gate) in early:
            gates.append(Gate("CNOT", (gate.qubits[0], ancilla)))
            readings[early[id(gate)]] = ancilla
            ancilla += 1
        gates.append(gate)
    if translation.measures_in_branch:
        raise QlegoError("A measurement inside an `if` can't be sampled. Move it out.")
    final = {bit: gate.qubits[0] for bit, gate in translation.readings.items()}
    return gates, final | readings


def without_idle_qubits(gates: Sequence[Gate], outputs: Sequence[Any], **slots: int) -> Circuit:
    """The circuit on only the qubits that it uses, in their order.

    One that was transpiled for a device has all of the device's qubits.
    """
    conditions = (qubit for gate in gates for qubit in dict(gate.cond or ()))
    used = sorted({qubit for part in (*gates, *outputs) for qubit in part.qubits}.union(conditions))
    numbers = {qubit: number for number, qubit in enumerate(used)}

    def moved(part: Any) -> Any:
        if isinstance(part, PauliSum):
            return replace(part, terms=tuple((weight, moved(p)) for weight, p in part.terms))
        changes: dict[str, Any] = {"qubits": tuple(numbers[qubit] for qubit in part.qubits)}
        if isinstance(part, Gate) and part.cond:
            changes["cond"] = {numbers[qubit]: bit for qubit, bit in dict(part.cond).items()}
        return replace(part, **changes)

    if used and used[-1] >= len(used):
        gates, outputs = list(map(moved, gates)), list(map(moved, outputs))
    return Circuit(len(used) or 1, tuple(gates), tuple(outputs), **slots)
