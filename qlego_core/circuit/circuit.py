"""Gates and what is measured after them."""

from __future__ import annotations

import hashlib
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS, check_range
from qlego_core._util.wording import count
from qlego_core.circuit.checks import natural, set_fields, several
from qlego_core.circuit.gates import Gate, Slot
from qlego_core.circuit.outputs import Counts, Output, Pauli, Samples, columns_of
from qlego_core.circuit.storing import from_json, to_json
from qlego_core.circuit.table import PREPARATIONS


@dataclass(frozen=True)
class Circuit:
    """Gates applied in order to |0…0⟩, and then measured.

    Parameters
    ----------
    qubits : int
        The width.
    gates : sequence of Gate
        In the order that they act.
    observables : sequence, optional
        Any of Pauli, PauliSum, Hermitian, Projector, Variance and Probabilities, whose columns
        stand side by side in the result; or one Counts or Samples. Z on every qubit by default.
    sample_slots, shared_slots : int, optional
        How many values of each kind it takes. At least one past the highest that a gate reads.

    Examples
    --------
    >>> from qlego_core import Circuit, Gate, Pauli, Probabilities, Slot
    >>> gates = [Gate("RY", (0,), Slot(0)), Gate("CRX", (0, 1), Slot(0, shared=True))]
    >>> circuit = Circuit(2, gates, [Pauli("Z", (1,)), Probabilities((0, 1))])
    >>> circuit.sample_slots, circuit.shared_slots, circuit.columns
    (1, 1, 5)
    """

    qubits: int
    gates: tuple[Gate, ...]
    observables: tuple[Output, ...] = ()
    _: KW_ONLY
    sample_slots: int = 0
    shared_slots: int = 0

    def __post_init__(self) -> None:
        set_fields(self, qubits=natural("The number of qubits", self.qubits))
        check_range("The number of qubits", self.qubits, MAX_QUBITS)
        every_z = (Pauli("Z", (qubit,)) for qubit in range(self.qubits))
        set_fields(self, gates=several("The gates", self.gates, Gate))
        set_fields(
            self, observables=several("The observables", self.observables or every_z, Output)
        )
        if len(self.observables) > 1 and self.counts_shots:
            raise QlegoError("Counts or Samples must be a circuit's only output.")
        parts: tuple[Gate | Output, ...] = (*self.gates, *self.observables)
        for part in parts:
            if max(part.qubits, default=0) >= self.qubits:
                name = getattr(part, "name", type(part).__name__)
                raise QlegoError(
                    f"{name} on {part.qubits} lies outside the circuit's "
                    f"{count(self.qubits, 'qubit')}."
                )
        _check_order(self.gates)
        ends = [(g.angle, g.reads) for g in self.gates if isinstance(g.angle, Slot)]
        for slots, shared in (("sample_slots", False), ("shared_slots", True)):
            read = max((slot.index + n for slot, n in ends if slot.shared == shared), default=0)
            set_fields(self, **{slots: max(read, natural(slots, getattr(self, slots)))})

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, cls) else cls(**from_json(given)),
            serialization=core_schema.plain_serializer_function_ser_schema(to_json),
        )

    def __hash__(self) -> int:
        # Backends look compiled circuits up on every batch, so the gates are hashed only once.
        return int(self.digest[:15], 16)

    @cached_property
    def digest(self) -> str:
        """A hash of the content, the same in every process."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @cached_property
    def columns(self) -> int:
        """How many values a sample gives, or with Samples how many bits a shot does."""
        return sum(map(columns_of, self.observables))

    @cached_property
    def counts_shots(self) -> bool:
        """Whether it measures Counts or Samples, which need shots and have no gradient."""
        return any(isinstance(output, Counts | Samples) for output in self.observables)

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
            if not isinstance(pauli, Pauli):
                raise QlegoError(f"Only Pauli strings have bases, and {pauli} isn't one.")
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

    @property
    def unentangled(self) -> Circuit:
        """Without its gates on several qubits. A prepared state stays, as it holds the sample."""
        kept = (g for g in self.gates if len(g.qubits) == 1 or g.name in PREPARATIONS)
        return replace(self, gates=tuple(kept))

    @cached_property
    def rowwise(self) -> Circuit:
        """This circuit with every slot per sample, the shared ones after the others."""

        def moved(slot: Slot) -> Slot:
            return replace(slot, index=slot.index + slot.shared * self.sample_slots, shared=False)

        if not self.shared_slots:
            return self
        gates = (
            replace(g, angle=moved(g.angle)) if isinstance(g.angle, Slot) else g for g in self.gates
        )
        slots = self.sample_slots + self.shared_slots
        return Circuit(self.qubits, tuple(gates), self.observables, sample_slots=slots)


def _check_order(gates: tuple[Gate, ...]) -> None:
    touched, measured = set[int](), set[int]()
    for gate in gates:
        if gate.name in PREPARATIONS and not touched.isdisjoint(gate.qubits):
            raise QlegoError(
                f"{gate.name} prepares qubits that no gate has touched, and {gate.qubits} have "
                "been. Amplitudes can be encoded only once, at the start."
            )
        if gate.cond and (unread := dict(gate.cond).keys() - measured):
            raise QlegoError(
                f"The cond of {gate.name} names qubit {min(unread)}, before any MEASURE of it."
            )
        touched.update(gate.qubits)
        if gate.name == "MEASURE":
            measured.update(gate.qubits)
