"""PennyLane's operations as qlego's gates, and their parameters as the values of slots."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qlego_core import Gate, Slot
from qlego_pennylane.bridge.exponentials import generated, to_first_order
from qlego_pennylane.bridge.values import (
    UnsupportedError,
    as_array,
    as_tensor,
    is_constant,
    is_fixed,
)

MAX_GATES = 100_000

NAMES = {
    qml.Hadamard: "H",
    qml.PauliX: "X",
    qml.PauliY: "Y",
    qml.PauliZ: "Z",
    qml.Toffoli: "TOFFOLI",
    qml.PhaseShift: "PHASE",
    qml.ControlledPhaseShift: "CPHASE",
    qml.IsingXX: "RXX",
    qml.IsingYY: "RYY",
    qml.IsingZZ: "RZZ",
    qml.IsingXY: "XY",
    **{kind: kind.__name__ for kind in (qml.S, qml.T, qml.SX, qml.RX, qml.RY, qml.RZ)},
    **{kind: kind.__name__ for kind in (qml.CNOT, qml.CY, qml.CZ, qml.CH, qml.CCZ)},
    **{kind: kind.__name__ for kind in (qml.SWAP, qml.ISWAP, qml.CSWAP, qml.CRX, qml.CRY, qml.CRZ)},
}
_WITHOUT_EFFECT = (qml.GlobalPhase, qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot)
_WIDEST_MATRIX = 8


class Slots:
    """The values that a circuit's slots read, in the order in which they were met.

    A value is per-sample if it has a batch axis, or if `varying` says so. That has one entry for
    each number, and serves a function that sees one sample at a time.
    """

    def __init__(self, varying: Sequence[bool] = ()) -> None:
        self.per_sample: list[tuple[Tensor, bool]] = []
        self.shared: list[tuple[Tensor, bool]] = []
        self.counts = {False: 0, True: 0}
        self._varying = varying

    def add(self, value: Tensor, *, vector: bool = False) -> Slot:
        width = value.shape[-1] if vector else 1
        met = sum(self.counts.values())
        shared = value.ndim == vector and not any(self._varying[met : met + width])
        (self.shared if shared else self.per_sample).append((value, vector))
        self.counts[shared] += width
        return Slot(self.counts[shared] - width, shared=shared)

    def packed(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return _side_by_side(self.per_sample, dtype), _side_by_side(self.shared, dtype)


def _side_by_side(values: list[tuple[Tensor, bool]], dtype: torch.dtype) -> Tensor:
    pieces = []
    for vector, run in groupby(values, key=lambda entry: entry[1]):
        members = [value for value, _ in run]
        pieces += members if vector else [torch.stack(members, dim=-1)]
    if len(pieces) != 1:
        pieces = [torch.cat(pieces, dim=-1) if pieces else torch.zeros(0)]
    return pieces[0].real.to(dtype)


class Gates:
    """Turns operations into gates, decomposing those that the table lacks.

    `bake` writes plain numbers into the gates. Without it they too get slots, and a function that
    is called with other numbers still makes the same circuit. `only` names the gates to stop at.
    """

    def __init__(
        self,
        qubits: Mapping[Any, int],
        slots: Slots,
        *,
        bake: bool,
        only: Collection[str] | None = None,
    ) -> None:
        self._qubits, self._slots, self._bake, self._only = qubits, slots, bake, only
        self._touched: set[int] = set()
        self.states: list[tuple[Slot, int]] = []

    def __call__(self, operations: Iterable[Any]) -> list[Gate]:
        gates: list[Gate] = []
        for gate in self._each(operations):
            gates.append(gate)
            self._touched.update(gate.qubits)
            if len(gates) > MAX_GATES:
                raise UnsupportedError(f"The circuit has over {MAX_GATES:,} gates.")
        return gates

    def _each(self, operations: Iterable[Any]) -> Iterator[Gate]:
        for operation in operations:
            if isinstance(operation, _WITHOUT_EFFECT):
                continue
            name = NAMES.get(type(operation))
            if name and (self._only is None or name in self._only):
                yield Gate(name, self._on(operation), *map(self._angle, operation.data))
            elif self._only is None and (special := self._special(operation)) is not None:
                yield from special
            else:
                yield from self._decomposed(operation)

    def _special(self, operation: Any) -> list[Gate] | None:
        """Operations whose gates take more than a name to find."""
        if isinstance(operation, qml.MultiRZ | qml.PauliRot):
            qubits = self._on(operation)
            word = operation.hyperparameters.get("pauli_word", "Z" * len(qubits))
            turned = tuple(q for q, letter in zip(qubits, word, strict=True) if letter != "I")
            name = f"R{word.replace('I', '')}"
            return [Gate(name, turned, self._angle(operation.data[0]))] if turned else []
        if isinstance(operation, qml.BasisState) and isinstance(bits := operation.data[0], Tensor):
            # One circuit for every pattern of bits: RX(π) is X but for a global phase.
            turns = zip(self._on(operation), np.pi * bits.double(), strict=True)
            return [Gate("RX", (qubit,), self._slots.add(turn)) for qubit, turn in turns]
        if isinstance(operation, qml.StatePrep) and self._touched.isdisjoint(self._on(operation)):
            return [self._state(operation)]
        if type(operation) is qml.ops.ControlledOp and not is_constant(operation):
            return self._controlled(operation)
        if isinstance(operation, qml.ops.Evolution) and not is_fixed(operation):
            return self._generated(operation)
        if isinstance(operation, qml.SpecialUnitary) and not is_constant(operation):
            return list(self._each(to_first_order(operation)))
        if isinstance(operation, qml.QubitDensityMatrix) and is_constant(operation):
            return self._mixture(operation)
        return None

    def _mixture(self, operation: Any) -> list[Gate]:
        """A channel that takes |0…0⟩ to each eigenvector, with its eigenvalue as the chance."""
        qubits = self._on(operation)
        chances, vectors = np.linalg.eigh(as_array(operation.data[0]))
        kraus = [p**0.5 * np.roll(vectors, -k, axis=1) for k, p in enumerate(chances) if p > 1e-12]
        resets = [Gate("RESET", (qubit,)) for qubit in qubits if qubit in self._touched]
        return [*resets, Gate("KRAUS", qubits, matrix=kraus)]

    def _controlled(self, operation: Any) -> list[Gate] | None:
        """PennyLane would take the angles from the gate's matrix, which no trace can follow."""
        base, controls = operation.base, (operation.control_wires, operation.control_values)
        if type(base) in NAMES:
            return self._generated(operation)
        if not base.has_decomposition:
            return None
        special = isinstance(base, qml.SpecialUnitary)
        parts = to_first_order(base) if special else base.decomposition()
        return list(self._each(qml.ctrl(part, *controls) for part in parts))

    def _generated(self, operation: Any) -> list[Gate] | None:
        turns = generated(operation)
        return None if turns is None else list(self._each(turns))

    def _state(self, operation: Any) -> Gate:
        given = operation.data[0]
        state = as_tensor(given.toarray().ravel() if operation.is_sparse else given)
        values = (
            torch.view_as_real(state.resolve_conj()).flatten(-2) if state.is_complex() else state
        )
        slot = self._slots.add(values, vector=True)
        self.states.append((slot, values.shape[-1]))
        return Gate("STATE" if state.is_complex() else "AMPLITUDES", self._on(operation), slot)

    def _decomposed(self, operation: Any) -> Iterator[Gate]:
        name, width = operation.name, len(operation.wires)
        fixed = is_fixed(operation)
        if isinstance(operation, qml.operation.Channel):
            if not fixed:
                raise UnsupportedError(
                    f"The strength of {name} is trained or batched, and qlego's channels are fixed."
                )
            kraus = [as_array(matrix) for matrix in operation.kraus_matrices()]
            yield Gate("KRAUS", self._on(operation), matrix=kraus)
        elif isinstance(operation, qml.Projector):
            raise UnsupportedError("A Projector is no gate: postselection is not supported.")
        elif fixed and self._as_matrix(operation):
            yield Gate("UNITARY", self._on(operation), matrix=as_array(operation.matrix()))
        elif isinstance(operation, qml.QubitUnitary) and width > 1 and not is_constant(operation):
            raise UnsupportedError(
                f"A trained {name} on {width} wires is not supported. Build it from gates, or use "
                "qml.ArbitraryUnitary."
            )
        elif operation.has_decomposition:
            yield from self._each(operation.decomposition())
        elif (turns := self._generated(operation)) is not None:
            yield from turns
        else:
            raise UnsupportedError(f"{name} is not supported: it doesn't decompose into gates.")

    def _as_matrix(self, operation: Any) -> bool:
        if not operation.has_matrix or len(operation.wires) > _WIDEST_MATRIX:
            return False
        given = isinstance(operation, qml.QubitUnitary) and self._only is None
        return given or not operation.has_decomposition

    def _on(self, operation: Any) -> tuple[int, ...]:
        return tuple(self._qubits[wire] for wire in operation.wires.labels)

    def _angle(self, value: Any) -> Slot | float:
        if self._bake and not isinstance(value, Tensor) and np.ndim(value) == 0:
            return float(np.real(value))
        return self._slots.add(as_tensor(value))
