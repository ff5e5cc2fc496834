"""The immutable circuit that encoders and heads describe and backends run."""

from __future__ import annotations

import hashlib
import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.limits import MAX_QUBITS, check_range

ROTATIONS = ("RX", "RY", "RZ")
GATE_WIDTHS = {"RX": 1, "RY": 1, "RZ": 1, "H": 1, "S": 1, "X": 1, "CNOT": 2, "CZ": 2}
ENTANGLERS = ("chain", "ring", "none")


@dataclass(frozen=True)
class Slot:
    """The angle `scale × value + offset`, where the value is filled in for each run.

    A per-sample slot reads column `index` of a (batch, slots) array. A shared slot reads entry
    `index` of one vector that serves the whole batch. Several gates may read one slot.
    """

    index: int
    _: KW_ONLY
    shared: bool = False
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        # Plain numbers, so that equal circuits have equal digests.
        for name, kind in (("index", int), ("shared", bool), ("scale", float), ("offset", float)):
            object.__setattr__(self, name, kind(getattr(self, name)))


@dataclass(frozen=True)
class Gate:
    """RX, RY or RZ (each exp(-iθP/2)) with an angle; H, S or X; CNOT (control first) or CZ."""

    name: str
    qubits: tuple[int, ...]
    angle: Slot | float | None = None

    def __post_init__(self) -> None:
        if self.name not in GATE_WIDTHS:
            raise unknown("gate", self.name, GATE_WIDTHS)
        object.__setattr__(self, "qubits", tuple(map(int, self.qubits)))
        width = GATE_WIDTHS[self.name]
        if len(self.qubits) != width or len(set(self.qubits)) != width:
            raise QlegoError(f"{self.name} acts on {width} distinct qubits, not {self.qubits}.")
        if (self.angle is not None) != (self.name in ROTATIONS):
            raise QlegoError(f"RX, RY and RZ take an angle and no other gate does: got {self}.")
        if self.angle is not None and not isinstance(self.angle, Slot):
            object.__setattr__(self, "angle", float(self.angle))
            if not math.isfinite(self.angle):
                raise QlegoError(f"An angle must be finite: got {self}.")


@dataclass(frozen=True)
class Pauli:
    """A Pauli string: `Pauli("ZX", (0, 3))` is Z on qubit 0 times X on qubit 3."""

    letters: str
    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "qubits", tuple(map(int, self.qubits)))
        one_each = len(self.letters) == len(self.qubits) == len(set(self.qubits))
        if not (self.letters and one_each and set(self.letters) <= set("XYZ")):
            raise QlegoError(f"A Pauli string has one of X, Y, Z for each of its qubits: {self}.")


@dataclass(frozen=True)
class Circuit:
    """Gates applied in order to |0…0⟩, then the expectation of each observable.

    The observables default to Z on every qubit. Each slot count defaults to one past the highest
    index that a gate reads.
    """

    qubits: int
    gates: tuple[Gate, ...]
    observables: tuple[Pauli, ...] = ()
    _: KW_ONLY
    sample_slots: int = 0
    shared_slots: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "qubits", int(self.qubits))
        check_range("The number of qubits", self.qubits, MAX_QUBITS)
        every_z = (Pauli("Z", (qubit,)) for qubit in range(self.qubits))
        object.__setattr__(self, "gates", tuple(self.gates))
        object.__setattr__(self, "observables", tuple(self.observables or every_z))
        parts: tuple[Gate | Pauli, ...] = (*self.gates, *self.observables)
        for part in parts:
            if not all(0 <= qubit < self.qubits for qubit in part.qubits):
                raise QlegoError(f"{part} lies outside the circuit's {self.qubits} qubits.")
        if any(slot.index < 0 for slot in self.slots):
            raise QlegoError("A slot's index can't be negative.")
        for count, shared in (("sample_slots", False), ("shared_slots", True)):
            read = max((slot.index + 1 for slot in self.slots if slot.shared == shared), default=0)
            object.__setattr__(self, count, max(read, getattr(self, count)))

    def __hash__(self) -> int:
        # Backends look compiled circuits up on every batch, so the gates are hashed only once.
        return int(self.digest[:15], 16)

    @cached_property
    def digest(self) -> str:
        """A hash of the content, the same in every process."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """The slot of each gate that has one, in gate order."""
        return tuple(gate.angle for gate in self.gates if isinstance(gate.angle, Slot))

    def angles(self, per_sample: Floats, shared: Floats) -> Floats:
        """The angle of each gate that has a slot, as (batch, len(self.slots))."""
        shared_rows = np.broadcast_to(shared, (len(per_sample), self.shared_slots))
        values = np.concatenate([per_sample, shared_rows], axis=1, dtype=np.float64)
        columns = [slot.index + slot.shared * self.sample_slots for slot in self.slots]
        scales = np.array([slot.scale for slot in self.slots])
        offsets = np.array([slot.offset for slot in self.slots])
        angles: Floats = values[:, columns] * scales + offsets
        return angles

    @cached_property
    def unshared(self) -> Circuit:
        """This circuit with a per-sample slot of its own for each gate, to be filled by `angles`.

        Shifted and unshifted circuits then have one form, which a device compiles once.
        """
        columns = iter(range(len(self.slots)))
        gates = tuple(
            replace(gate, angle=Slot(next(columns))) if isinstance(gate.angle, Slot) else gate
            for gate in self.gates
        )
        return Circuit(self.qubits, gates, self.observables)


def entangling_layer(qubits: int, entangler: str) -> tuple[Gate, ...]:
    """CNOT(u, u+1) for u ascending (`chain`), then CNOT(U-1, 0) too (`ring`), or `none`."""
    if entangler not in ENTANGLERS:
        raise unknown("entangler", entangler, ENTANGLERS)
    if entangler == "none" or qubits < 2:
        return ()
    controls = range(qubits if entangler == "ring" else qubits - 1)
    return tuple(Gate("CNOT", (control, (control + 1) % qubits)) for control in controls)
