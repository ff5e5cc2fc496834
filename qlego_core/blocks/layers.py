"""Pieces of circuit that several heads use."""

from collections.abc import Iterator

from qlego_core.circuit import ROTATIONS, Gate, Slot, entangling_layer


def rotation_layer(qubits: int, layer: int) -> Iterator[Gate]:
    """RX, RY and RZ on each qubit, reading shared slots laid out as (layers, qubits, 3)."""
    for u in range(qubits):
        for axis, name in enumerate(ROTATIONS):
            yield Gate(name, (u,), Slot((layer * qubits + u) * 3 + axis, shared=True))


def phase_layer(qubits: int, entangler: str) -> Iterator[Gate]:
    """CZ where `entangling_layer` has CNOT.

    A chain of CNOTs turns the last qubit's Z into the product of every qubit's, which is next to
    0 for any sample. CZs commute, so they spread an observable to its neighbours and no further.
    """
    # A ring of two would be the same CZ twice, which is no gate at all.
    pairs = {tuple(sorted(gate.qubits)): None for gate in entangling_layer(qubits, entangler)}
    return (Gate("CZ", pair) for pair in pairs)
