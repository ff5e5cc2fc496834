"""PennyLane's operations as qlego's gates, and their parameters as the values of slots."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pennylane as qml
from torch import Tensor

from qlego_core import Gate, Slot
from qlego_pennylane.bridge.exponentials import generated, to_first_order
from qlego_pennylane.bridge.slots import Slots, real_pairs
from qlego_pennylane.bridge.values import (
    UnsupportedError,
    as_array,
    gathered,
    is_complex,
    is_constant,
    is_fixed,
    is_trained,
    library_of,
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
_CONTROLLED = (qml.ops.Controlled, qml.ops.ControlledOp, qml.ControlledQubitUnitary)
_ROTATIONS = (qml.GlobalPhase, qml.PauliRot, qml.MultiRZ, qml.ops.Exp)
_WIDEST_MATRIX = 8
# Each control doubles the rotations that stand for a gate.
_MOST_CONTROLS = 8


class Gates:
    """Turns operations into gates, decomposing those that the table lacks.

    `bake` writes plain numbers into the gates. Without it they too get slots, and a function that
    is called with other numbers still makes the same circuit. `only` names the gates to stop at.
    `qubits` gains any work wire that a decomposition uses.
    """

    def __init__(
        self,
        qubits: dict[Any, int],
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
        if isinstance(operation, qml.BasisState) and not self._baked(bits := operation.data[0]):
            # One circuit for every pattern of bits: RX(π) is X but for a global phase.
            angles = np.pi * (bits.double() if isinstance(bits, Tensor) else gathered(bits))
            qubits = self._on(operation)
            return [Gate("RX", (q,), self._slots.add(angles[k])) for k, q in enumerate(qubits)]
        if isinstance(operation, qml.StatePrep) and self._touched.isdisjoint(self._on(operation)):
            return [self._state(operation)]
        if _is_root(operation) and self._fits_matrix(operation):
            return [self._unitary(operation)]
        if type(operation) in _CONTROLLED:
            return self._controlled(operation)
        if isinstance(operation, qml.ops.Evolution) and not (self._bake and is_fixed(operation)):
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
        """Every control reaches down to rotations, whose global phases it turns into real ones.

        PennyLane would take the angles from the gate's matrix, which no trace can follow.
        """
        base, wires, bits = operation.base, operation.control_wires, operation.control_values
        if not base.data and type(base).__module__.startswith("pennylane.") and not _is_root(base):
            return None
        is_rotation = type(base) in NAMES or isinstance(base, _ROTATIONS)
        if is_rotation or not base.has_decomposition:
            controls = dict(zip(wires, bits, strict=True))
            if len(wires) > _MOST_CONTROLS:
                return None
            if not _is_root(base) and (rotations := generated(base, controls)) is not None:
                return list(self._each(rotations))
        if self._fits_matrix(operation) and not _has_exact_parts(base):
            return [self._unitary(operation)]
        if isinstance(base, qml.SpecialUnitary) and not is_constant(base):
            parts = to_first_order(base)
        elif isinstance(base, qml.QubitUnitary) and len(base.wires) > 1:
            parts = None
        else:
            parts = _parts(base)
        if parts is None:
            return None
        return list(self._each(qml.ctrl(part, wires, bits) for part in parts))

    def _generated(self, operation: Any) -> list[Gate] | None:
        rotations = generated(operation)
        return None if rotations is None else list(self._each(rotations))

    def _state(self, operation: Any) -> Gate:
        given = operation.data[0]
        state = gathered(given.toarray().ravel() if operation.is_sparse else given)
        values = real_pairs(state, library_of([state])) if is_complex(state) else state
        slot = self._slots.add(values, vector=True)
        self.states.append((slot, values.shape[-1]))
        return Gate("STATE" if is_complex(state) else "AMPLITUDES", self._on(operation), slot)

    def _decomposed(self, operation: Any) -> Iterator[Gate]:
        name, width = operation.name, len(operation.wires)
        if isinstance(operation, qml.operation.Channel):
            if not is_fixed(operation):
                raise UnsupportedError(
                    f"The strength of {name} is trained or batched, and qlego's channels are fixed."
                )
            kraus = [as_array(matrix) for matrix in operation.kraus_matrices()]
            yield Gate("KRAUS", self._on(operation), matrix=kraus)
        elif isinstance(operation, qml.Projector):
            raise UnsupportedError("A Projector is no gate: postselection is not supported.")
        elif self._fits_matrix(operation) and self._prefers_matrix(operation):
            yield self._unitary(operation)
        elif isinstance(operation, qml.QubitUnitary) and width > 1 and not is_constant(operation):
            raise UnsupportedError(
                f"A trained {name} on {width} wires is not supported. Build it from gates, or use "
                "qml.ArbitraryUnitary."
            )
        elif (parts := _parts(operation)) is not None:
            yield from self._each(parts)
        elif (rotations := self._generated(operation)) is not None:
            yield from rotations
        else:
            raise UnsupportedError(f"{name} is not supported: it doesn't decompose into gates.")

    def _fits_matrix(self, operation: Any) -> bool:
        narrow = 0 < len(operation.wires) <= _WIDEST_MATRIX
        return narrow and is_fixed(operation) and bool(operation.has_matrix)

    def _prefers_matrix(self, operation: Any) -> bool:
        given = isinstance(operation, qml.QubitUnitary) and self._only is None
        return given or not operation.has_decomposition

    def _unitary(self, operation: Any) -> Gate:
        if len(matrix := as_array(operation.matrix())) != 2 ** len(operation.wires):
            raise UnsupportedError(f"{operation.name} is not supported: it isn't for qubits.")
        return Gate("UNITARY", self._on(operation), matrix=matrix)

    def _on(self, operation: Any) -> tuple[int, ...]:
        qubits = self._qubits
        return tuple(qubits.setdefault(wire, len(qubits)) for wire in operation.wires.labels)

    def _baked(self, value: Any) -> bool:
        return self._bake and not isinstance(value, Tensor) and not is_trained(value)

    def _angle(self, value: Any) -> Slot | float:
        value = gathered(value)
        if self._baked(value) and value.ndim == 0:
            return float(np.real(value))
        return self._slots.add(value)


def _parts(operation: Any) -> list[Any] | None:
    if isinstance(operation, qml.ops.Pow):
        base, power = operation.base, operation.z
        # PennyLane's own powers of an exponential don't decompose.
        exponential = isinstance(getattr(base, "base", None), qml.ops.Exp)
        if isinstance(base, qml.ops.Exp):
            return [base.pow(power)]
        if isinstance(power, int) and (exponential or not operation.has_decomposition):
            return [base if power > 0 else qml.adjoint(base)] * abs(power)
    return list(operation.decomposition()) if operation.has_decomposition else None


def _is_root(operation: Any) -> bool:
    """A constant's fractional power is its matrix's, which scaling its angle may not give."""
    fractional = isinstance(operation, qml.ops.Pow) and not isinstance(operation.z, int)
    return fractional and is_fixed(operation)


def _has_exact_parts(operation: Any) -> bool:
    """Whether it is known to equal its decomposition, global phase included."""
    if isinstance(operation, qml.QubitUnitary | qml.SpecialUnitary) or _is_root(operation):
        return False
    return type(operation).__module__.startswith("pennylane.") and operation.has_decomposition
