"""Exact overlaps of encoded states, from one state a sample and not one circuit a pair.

Qubits that no gate joins are in a product state, so an overlap is a product over such sets. A
set's state is (batch, 2, ..., 2), with an axis for each of its qubits.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.table import PAULIS

# Small sets are simulated together: one product of 32 terms is faster than five of 2.
_QUBITS_TOGETHER = 5
_FIXED = PAULIS | {
    "H": (PAULIS["X"] + PAULIS["Z"]) / np.sqrt(2),
    "S": np.diag([1, 1j]),
    "CZ": np.diag([1, 1, 1, -1]),
    "CNOT": np.eye(4)[[0, 1, 3, 2]],
}


def joined_sets(circuit: Circuit) -> list[tuple[int, ...]]:
    """The sets of qubits that gates join."""
    links = np.array([(gate.qubits[0], q) for gate in circuit.gates for q in gate.qubits])
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(circuit.qubits,) * 2)
    count, labels = connected_components(graph, directed=False)
    return [tuple(np.flatnonzero(labels == label).tolist()) for label in range(count)]


def states(circuit: Circuit, slots: Tensor) -> list[Tensor]:
    """The factors of each row's state, each as (batch, amplitudes). The gates are basic ones."""
    return [
        _state([gate for gate in circuit.gates if gate.qubits[0] in qubits], qubits, slots)
        for qubits in _bundles(circuit)
    ]


def overlaps(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    """|⟨a|b⟩|² for each pair of rows."""
    product = torch.ones((), dtype=torch.float64)
    for a, b in zip(left, right, strict=True):
        inner = a.conj() @ b.T
        product = product * (inner.real.square() + inner.imag.square())
    return product


def _bundles(circuit: Circuit) -> Iterator[tuple[int, ...]]:
    bundle: tuple[int, ...] = ()
    for qubits in joined_sets(circuit):
        if bundle and len(bundle) + len(qubits) > _QUBITS_TOGETHER:
            yield bundle
            bundle = ()
        bundle += qubits
    yield bundle


def _state(gates: Sequence[Gate], qubits: Sequence[int], slots: Tensor) -> Tensor:
    state = torch.zeros(len(slots), 2 ** len(qubits), dtype=torch.complex128)
    state[:, 0] = 1
    state = state.view(len(slots), *(2,) * len(qubits))
    for gate in gates:
        axes = tuple(1 + qubits.index(qubit) for qubit in gate.qubits)
        last = tuple(range(-len(axes), 0))
        moved, matrix = state.movedim(axes, last), _matrix(gate, slots)
        turned = moved.reshape(len(slots), -1, matrix.shape[-1]) @ matrix.mT
        state = turned.reshape(moved.shape).movedim(last, axes)
    return state.flatten(1)


def _matrix(gate: Gate, slots: Tensor) -> Tensor:
    if gate.angle is None:
        return _fixed(gate.name)
    if isinstance(slot := gate.angle, Slot):
        angle = slot.scale * slots[:, slot.index, None, None] + slot.offset
    else:
        angle = slots.new_tensor(gate.angle)
    return (angle / 2).cos() * _fixed("I") - 1j * (angle / 2).sin() * _fixed(gate.name[1])


def _fixed(name: str) -> Tensor:
    return torch.tensor(_FIXED[name], dtype=torch.complex128)
