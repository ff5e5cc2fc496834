"""A circuit's gates, each with its noise, as the few operations that the methods know."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Gate, Pauli, Slot
from qlego_core.circuit.lowering import lower_gates
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.table import BASIC, PAULIS, PREPARATIONS

# A Pauli letter is its index in IXYZ, which also numbers a rotation's axis.
X, Y, Z = 1, 2, 3
_AS_ROTATIONS = {
    "X": ((X, math.pi),),
    "S": ((Z, math.pi / 2),),
    "H": ((Z, math.pi), (Y, math.pi / 2)),
}
_LETTERS = np.array(list(PAULIS.values()))


class Rotation(NamedTuple):
    axis: int
    angle: Slot | float
    noisy: bool  # whether the one-qubit channels follow it
    channel: tuple[float, ...] = ()  # or else this one, as its 4×4 matrix in the Pauli basis


class OneQubitGate(NamedTuple):
    qubits: tuple[int, ...]
    rotation: Rotation


class TwoQubitGate(NamedTuple):
    """A CNOT or CZ, and the probability of a Pauli error after it.

    For a state vector it may also be a UNITARY, with its `matrix`, on two qubits or more.
    """

    name: str
    qubits: tuple[int, ...]
    error: float
    matrix: Any = None

    def conjugate(self, first: int, second: int) -> tuple[int, int, float]:
        """The two letters that these become, and the factor from their sign and the noise.

        The gate is its own inverse, so the same map serves states and observables.
        """
        *letters, sign = _CONJUGATES[self.name][first, second]
        return letters[0], letters[1], sign * (1 - 16 / 15 * self.error if first or second else 1)


class Preparation(NamedTuple):
    qubits: tuple[int, ...]
    first: Slot
    has_phases: bool

    @property
    def reads(self) -> int:
        return 1 + self.has_phases << len(self.qubits)


Operation = OneQubitGate | TwoQubitGate | Preparation


def _conjugates(gate: Any) -> dict[tuple[int, int], tuple[int, int, int]]:
    strings = np.array([np.kron(first, second) for first in _LETTERS for second in _LETTERS])
    overlaps = np.einsum("aij,bji->ab", gate @ strings @ gate, strings).real / 4
    return {
        divmod(int(before), 4): (*divmod(int(after), 4), round(overlaps[before, after]))
        for before, after in np.argwhere(overlaps)
    }


_CONJUGATES = {
    "CNOT": _conjugates(np.eye(4)[[0, 1, 3, 2]]),
    "CZ": _conjugates(np.diag([1, 1, 1, -1])),
}


def operations(circuit: Circuit, noise: Noise, *, pure: bool) -> Iterator[Operation]:
    """For a `pure` state, matrices stay whole. Otherwise, channels on one qubit do.

    Any other channel becomes gates that meet no noise, on spare qubits after the circuit's own.
    """
    qubits = circuit.qubits
    for gate in circuit.gates:
        if gate.cond or gate.name in ("MEASURE", "RESET"):
            raise QlegoError("sim takes measurements only once deferred. Use a CircuitLayer.")
        if gate.name in BASIC:
            yield from _basic(gate, noise)
        elif gate.name in PREPARATIONS and isinstance(gate.angle, Slot):
            yield Preparation(gate.qubits, gate.angle, gate.name == "STATE")
        elif gate.name == "KRAUS" and len(gate.qubits) == 1 and not pure:
            yield OneQubitGate(gate.qubits, Rotation(Z, 0.0, False, _pauli_matrix(gate.matrix)))
        elif gate.name == "UNITARY" and len(gate.qubits) > 1 and pure and not noise.on_gates:
            yield TwoQubitGate(gate.name, gate.qubits, 0.0, gate.matrix)
        else:
            parts = lower_gates(Circuit(qubits, (gate,), (Pauli("Z", (0,)),)))
            qubits = parts.qubits
            for part in parts.gates:
                yield from _basic(part, None if gate.name == "KRAUS" else noise)


def _pauli_matrix(kraus: Any) -> tuple[float, ...]:
    matrices = np.array(kraus)
    images = (matrices @ _LETTERS[:, None] @ matrices.conj().swapaxes(1, 2)).sum(axis=1)
    return tuple((np.einsum("aij,bji->ab", _LETTERS, images).real / 2).ravel().tolist())


def _basic(gate: Gate, noise: Noise | None) -> Iterator[Operation]:
    if len(gate.qubits) == 2:
        yield TwoQubitGate(
            gate.name, gate.qubits, 0.0 if noise is None else noise.on_pair(*gate.qubits)
        )
        return
    rotations: tuple[tuple[int, Slot | float], ...] = (
        _AS_ROTATIONS[gate.name]
        if gate.angle is None
        else (("IXYZ".index(gate.name[1]), gate.angle),)
    )
    for each in rotations:
        yield OneQubitGate(
            gate.qubits, Rotation(*each, noise is not None and each is rotations[-1])
        )
