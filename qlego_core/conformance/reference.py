"""A plain density-matrix simulator for a few qubits, which shares no code with any backend."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import cast

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.circuit import Gate, Pauli, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Request

_PAULIS: dict[str, Array] = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
_FIXED: dict[str, Array] = {
    "H": np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    "S": np.diag([1, 1j]),
    "X": _PAULIS["X"],
    "CNOT": np.eye(4)[[0, 1, 3, 2]],
    "CZ": np.diag([1, 1, 1, -1]),
}
_STEP = 1e-5


def expectations(request: Request) -> Floats:
    """The exact values, whatever the request's shots."""
    circuit, qubits = request.circuit, request.circuit.qubits
    state = np.zeros((len(request.per_sample), 2**qubits, 2**qubits), complex)
    state[:, 0, 0] = 1
    for gate in circuit.gates:
        for kraus in ([_unitary(gate, request)], *_channels(gate, request.noise)):
            terms = (_embed(matrix, gate.qubits, qubits) for matrix in kraus)
            state = np.sum([k @ state @ k.conj().swapaxes(-1, -2) for k in terms], axis=0)
    strings = cast("tuple[Pauli, ...]", circuit.observables)
    measured = [_measured(string, request.noise, qubits) for string in strings]
    values: Floats = np.einsum("bij,oji->bo", state, np.array(measured)).real
    return values


def gradients(request: Request, cotangent: Floats) -> tuple[Floats, Floats]:
    """Central differences of the sum of `cotangent * expectations`, for both kinds of slot."""

    def slopes(name: str) -> Floats:
        values = getattr(request, name).astype(float)
        columns = np.zeros((len(cotangent), values.shape[-1]))
        for slot, step in enumerate(_STEP * np.eye(values.shape[-1])):
            ahead, behind = (
                expectations(replace(request, **{name: values + shift})) for shift in (step, -step)
            )
            columns[:, slot] = (cotangent * (ahead - behind)).sum(axis=1) / (2 * _STEP)
        return columns

    return slopes("per_sample"), slopes("shared").sum(axis=0)


def _unitary(gate: Gate, request: Request) -> Array:
    if gate.angle is None:
        return _FIXED[gate.name]
    if isinstance(slot := gate.angle, Slot):
        values = request.shared if slot.shared else request.per_sample
        angle = slot.scale * values[..., slot.index].astype(float) + slot.offset
    else:
        angle = np.array(slot)
    half = angle[..., None, None] / 2
    rotation: Array = np.cos(half) * _PAULIS["I"] - 1j * np.sin(half) * _PAULIS[gate.name[1]]
    return rotation


def _channels(gate: Gate, noise: Noise) -> Iterator[list[Array]]:
    """The Kraus operators of each channel that follows the gate."""
    if len(gate.qubits) == 2:
        errors = {tuple(map("".join, product("IXYZ", repeat=2)))[1:]: noise.on_pair(*gate.qubits)}
        damping = 0.0
    else:
        here = noise.on_qubit(gate.qubits[0])
        errors, damping = {("X", "Y", "Z"): here.depolarizing, ("Z",): here.dephasing}, here.damping
    for words, chance in errors.items():
        if chance:
            matrices = [reduce(np.kron, (_PAULIS[letter] for letter in word)) for word in words]
            nothing = np.sqrt(1 - chance) * np.eye(len(matrices[0]))
            yield [nothing, *(np.sqrt(chance / len(words)) * matrix for matrix in matrices)]
    if damping:
        yield [np.diag([1, np.sqrt(1 - damping)]), np.array([[0, np.sqrt(damping)], [0, 0]])]


def _measured(observable: Pauli, noise: Noise, qubits: int) -> Array:
    matrix = np.eye(2**qubits)
    for letter, qubit in zip(observable.letters, observable.qubits, strict=True):
        here = noise.on_qubit(qubit)
        read = (1 - 2 * here.readout) * _PAULIS[letter] + 2 * here.readout_bias * _PAULIS["I"]
        matrix = matrix @ _embed(read, (qubit,), qubits)
    return matrix


def _embed(matrix: Array, targets: Sequence[int], qubits: int) -> Array:
    """The matrix, or each of a stack, on `targets` and the identity on the other qubits."""
    bits = (np.arange(2**qubits)[:, None] >> np.arange(qubits)) & 1
    inside = bits[:, targets] @ 2 ** np.arange(len(targets))[::-1]
    outside = np.delete(bits, targets, axis=1)
    elsewhere_equal = (outside[:, None] == outside[None, :]).all(axis=2)
    embedded: Array = matrix[..., inside[:, None], inside[None, :]] * elsewhere_equal
    return embedded
