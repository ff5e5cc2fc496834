"""Gates and what is measured after them."""

from __future__ import annotations

import hashlib
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS, check_range
from qlego_core.circuit.checks import natural, settle, several
from qlego_core.circuit.gates import Gate, Slot
from qlego_core.circuit.outputs import Pauli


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
        settle(self, qubits=natural("The number of qubits", self.qubits))
        check_range("The number of qubits", self.qubits, MAX_QUBITS)
        every_z = (Pauli("Z", (qubit,)) for qubit in range(self.qubits))
        settle(self, gates=several("The gates", self.gates, Gate))
        settle(self, observables=several("The observables", self.observables or every_z, Pauli))
        parts: tuple[Gate | Pauli, ...] = (*self.gates, *self.observables)
        for part in parts:
            if max(part.qubits) >= self.qubits:
                raise QlegoError(f"{part} lies outside the circuit's {self.qubits} qubits.")
        for count, shared in (("sample_slots", False), ("shared_slots", True)):
            read = max((slot.index + 1 for slot in self.slots if slot.shared == shared), default=0)
            settle(self, **{count: max(read, natural(count, getattr(self, count)))})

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

    @cached_property
    def angle_map(self) -> tuple[Ints, Floats, Floats]:
        """Each slot's column among the per-sample and then the shared values, scale and offset."""
        rows = [(s.index + s.shared * self.sample_slots, s.scale, s.offset) for s in self.slots]
        columns, scales, offsets = np.array(rows).reshape(-1, 3).T
        return columns.astype(int), scales, offsets

    def angles(self, per_sample: Floats, shared: Floats) -> Floats:
        """The angle of each gate that has a slot, as (batch, len(self.slots))."""
        shared_rows = np.broadcast_to(shared, (len(per_sample), self.shared_slots))
        values = np.concatenate([per_sample, shared_rows], axis=1, dtype=np.float64)
        columns, scales, offsets = self.angle_map
        angles: Floats = values[:, columns] * scales + offsets
        return angles

    def bases(self) -> dict[str, list[int]]:
        """Bases (a letter a qubit) that cover the Pauli strings, and the columns of each."""
        groups: list[tuple[dict[int, str], list[int]]] = []
        for index, pauli in enumerate(self.observables):
            wanted = dict(zip(pauli.qubits, pauli.letters, strict=True))
            for letters, members in groups:
                if all(letters.get(qubit, letter) == letter for qubit, letter in wanted.items()):
                    letters.update(wanted)
                    members.append(index)
                    break
            else:
                groups.append((wanted, [index]))
        return {
            "".join(letters.get(qubit, "Z") for qubit in range(self.qubits)): members
            for letters, members in groups
        }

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
