"""A tiny circuit as a table of Givens rotations, which `xla_kernel` runs with no call of Python.

The state is real: its amplitudes' real parts, then their imaginary parts. X, CNOT and CZ only move
amplitudes and flip signs, so they are folded into what follows them. Any other gate is a rotation
about a Pauli string, which turns pairs of the state's entries by half its angle. An output is a
sparse quadratic form of the last state.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml

from qlego_core import (
    Circuit,
    CompiledCircuit,
    Gate,
    Hermitian,
    Pauli,
    PauliSum,
    Probabilities,
    Projector,
    Slot,
)

_MOST_QUBITS, _MOST_GATES = 6, 1000
_PARTS_PREPARED = {"AMPLITUDES": 1, "STATE": 2}
_AS_ROTATIONS = {"H": [("RZ", math.pi), ("RY", math.pi / 2)], "S": [("RZ", math.pi / 2)]}
_MATRICES = {name: getattr(qml, name).compute_matrix() for name in ("X", "Y", "Z", "CNOT", "CZ")}


class Tables(NamedTuple):
    """Matrices of float64, in the order in which the kernel takes them."""

    prepared: Any
    """For each slot that a state preparation reads: the slot, and the entry that it fills."""

    rotations: Any
    """For each: its slot or -1, half its scale and offset, and where its `pairs` start and stop."""

    pairs: Any
    """Two entries a and b, which become a cos + b sin and b cos - a sin."""

    terms: Any
    """A column of the outputs, two entries, and the weight of their product in that column."""


@lru_cache(maxsize=32)
def tables_of(circuit: Circuit) -> Tables | None:
    """None unless the circuit is small, pure and has linear outputs. It has no shared slots."""
    preparations = [gate for gate in circuit.gates if gate.name in _PARTS_PREPARED]
    linear = Pauli | PauliSum | Hermitian | Projector | Probabilities
    if (
        circuit.qubits > _MOST_QUBITS
        or len(circuit.gates) > _MOST_GATES
        or len(preparations) > 1
        or any(gate.name in ("KRAUS", "MEASURE", "RESET") for gate in circuit.gates)
        or not all(isinstance(output, linear) for output in circuit.observables)
    ):
        return None
    qubits, rotations, pairs, terms = circuit.qubits, [], list[Any](), list[Any]()
    prepared = [entry for gate in preparations for entry in _prepared(gate, qubits)]
    reached = np.isin(np.arange(2 << qubits), [0, *(entry for _, entry in prepared)])
    folded = np.eye(1 << qubits)

    def in_real_state(matrix: Any, on: Sequence[int]) -> Any:
        whole = folded.T @ qml.math.expand_matrix(matrix, on, range(qubits)) @ folded
        return np.block([[whole.real, -whole.imag], [whole.imag, whole.real]])

    for name, on, angle in _basic_gates(circuit):
        if angle is None:
            folded = qml.math.expand_matrix(_MATRICES[name], on, range(qubits)) @ folded
            continue
        turned = np.argwhere(in_real_state(-1j * _MATRICES[name[1]], on) > 0.5)
        turned = turned[reached[turned].any(axis=1)]  # the other entries are still 0
        reached[turned] = True
        pairs += turned.tolist()
        slot = (angle.index, angle.scale, angle.offset) if isinstance(angle, Slot) else None
        index, scale, offset = slot or (-1, 0, angle)
        rotations.append((index, scale / 2, offset / 2, len(pairs) - len(turned), len(pairs)))
    columns = (column for output in circuit.observables for column in _matrices(output))
    for column, parts in enumerate(columns):
        form = sum(in_real_state(*part) for part in parts) * np.outer(reached, reached)
        form = np.triu(form) + np.triu(form, 1)
        terms += ((column, *place, form[*place]) for place in np.argwhere(form))
    lists = zip((prepared, rotations, pairs, terms), (2, 5, 2, 4), strict=True)
    return Tables(*(np.array(each, np.float64).reshape(-1, width) for each, width in lists))


def _prepared(gate: Gate, qubits: int) -> Iterator[tuple[int, int]]:
    assert isinstance(gate.angle, Slot)
    for read in range(gate.reads):
        number, part = divmod(read, _PARTS_PREPARED[gate.name])
        bits = ((number >> k & 1) << qubits - 1 - q for k, q in enumerate(gate.qubits[::-1]))
        yield gate.angle.index + read, sum(bits) + (part << qubits)


def _basic_gates(circuit: Circuit) -> Iterator[tuple[str, Sequence[int], Any]]:
    """All but the preparations, as RX, RY, RZ, X, CNOT and CZ."""
    others = Circuit(
        circuit.qubits, tuple(g for g in circuit.gates if g.name not in _PARTS_PREPARED)
    )
    # To shift a circuit's angles, the core lowers it to its basic gates.
    for gate in CompiledCircuit(others, gradient="parameter-shift").sent.gates:
        for name, angle in _AS_ROTATIONS.get(gate.name, [(gate.name, gate.angle)]):
            yield name, gate.qubits, angle


def _matrices(output: Any) -> Iterator[list[tuple[Any, Sequence[int]]]]:
    """For each of an output's columns, matrices that add up to it, each with its qubits."""
    if isinstance(output, Pauli):
        output = PauliSum(((1, output),))
    if isinstance(output, PauliSum):
        strings = ((w, [_MATRICES[each] for each in p.letters], p.qubits) for w, p in output.terms)
        parts = [(weight * reduce(np.kron, letters), on) for weight, letters, on in strings]
        yield [(output.constant * np.eye(2), (0,)), *parts]
    elif isinstance(output, Hermitian):
        yield [(np.array(output.matrix), output.qubits)]
    elif isinstance(output, Projector):
        yield [(qml.Projector(np.array(output.state), output.qubits).matrix(), output.qubits)]
    else:
        yield from ([(np.diag(row), output.qubits)] for row in np.eye(1 << len(output.qubits)))
