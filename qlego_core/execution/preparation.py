"""State preparations: normalised for a backend that runs them, or else turned into rotations.

Möttönen's angles have no derivative where neighbouring amplitudes are both 0, as they are in
padded or sparse data. So the rotations prepare the state with every qubit tilted by a fixed angle,
which leaves no such pair but by coincidence, and one more rotation a qubit takes the tilt away.

Each function of arrays here returns its result and the pullback from that result's cotangent.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.limits import check_range
from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.checks import MAX_LOWERED_QUBITS
from qlego_core.circuit.synthesis import multiplexor
from qlego_core.circuit.table import PREPARATIONS
from qlego_core.execution.transforms import HALF_WALSH, on_every_bit

_TINY = 1e-30
_TILT = 0.8
_COS, _SIN = math.cos(_TILT / 2), math.sin(_TILT / 2)

_Pullback = Callable[[Floats], Floats]
_Merged = tuple[Floats, Floats, Callable[[Floats, Floats], Array]]


class _Step(NamedTuple):
    """The slots that a preparation was given, and the further ones that it now reads."""

    shared: bool
    given: slice
    added: slice
    native: bool
    has_phases: bool


class Preparations:
    """`circuit` has further slots after the given circuit's, which `fill` computes from those."""

    def __init__(self, circuit: Circuit, native: Collection[str]) -> None:
        self.steps: list[_Step] = []
        self._given = circuit.sample_slots, circuit.shared_slots
        used, gates = list(self._given), list[Gate]()
        for gate in circuit.gates:
            if gate.name not in PREPARATIONS or not isinstance(slot := gate.angle, Slot):
                gates.append(gate)
                continue
            first, kept = replace(slot, index=used[slot.shared]), gate.name in native
            gates += [replace(gate, angle=first)] if kept else _rotations(gate, first)
            used[slot.shared] += gate.reads - (0 if kept else PREPARATIONS[gate.name])
            given = slice(slot.index, slot.index + gate.reads)
            added = slice(first.index, used[slot.shared])
            self.steps.append(_Step(slot.shared, given, added, kept, gate.name == "STATE"))
        self.circuit = replace(circuit, gates=tuple(gates)) if self.steps else circuit

    def fill(self, slots: Floats, *, shared: bool = False) -> tuple[Floats, _Pullback]:
        """The per-sample or the shared slots of `circuit`, from those of the given circuit."""
        steps = [step for step in self.steps if step.shared == shared]
        if not steps:
            return slots, lambda cotangent: cotangent
        parts = [_added_slots(step, slots[..., step.given]) for step in steps]
        filled = np.concatenate([slots, *(part for part, _ in parts)], axis=-1, dtype=slots.dtype)

        def pullback(cotangent: Floats) -> Floats:
            gradient = cotangent[..., : self._given[shared]].copy()
            for step, (_, through) in zip(steps, parts, strict=True):
                gradient[..., step.given] += through(cotangent[..., step.added])
            return gradient

        return filled, pullback

    def sources(self) -> Ints:
        """For each slot of `circuit`, per-sample ones first, a given slot that it comes from."""
        sources = [list(range(count)) for count in self._given]
        for step in self.steps:
            sources[step.shared] += [step.given.start] * (step.added.stop - step.added.start)
        return np.array([*sources[0], *(self._given[0] + index for index in sources[1])], int)


def unit_vectors(vectors: Floats) -> tuple[Floats, Floats]:
    """The vectors at length 1, and the factors that took them there. Zeros give |0…0⟩, and 0."""
    squares = np.einsum("...i,...i", vectors, vectors, dtype=np.float64)[..., None]
    if squares.size and _TINY < squares.min() <= squares.max() < 1 / _TINY:
        factor = (squares**-0.5).astype(vectors.dtype)
        return vectors * factor, factor
    # Scaled first, so that the squares of very large or small numbers can be summed.
    largest = np.abs(vectors).max(axis=-1, keepdims=True)
    empty = largest == 0
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = vectors / (largest + empty)
        scaled[..., :1] += empty
        factor = 1 / np.sqrt(np.square(scaled).sum(axis=-1, keepdims=True))
        return scaled * factor, factor * ~empty / (largest + empty)


def _added_slots(step: _Step, amplitudes: Floats) -> tuple[Floats, _Pullback]:
    unit, factor = unit_vectors(amplitudes)

    def to_amplitudes(cotangent: Floats) -> Floats:
        radial = (cotangent * unit).sum(axis=-1, keepdims=True)
        return np.asarray(factor * (cotangent - radial * unit))

    if step.native:
        return unit, to_amplitudes
    angles, to_unit = _angles(unit.astype(np.float64, order="C"), has_phases=step.has_phases)
    return angles, lambda cotangent: to_amplitudes(to_unit(cotangent))


def _rotations(gate: Gate, first: Slot) -> Iterator[Gate]:
    what = f"The number of qubits of {gate.name}, where it is lowered to rotations,"
    check_range(what, len(gate.qubits), MAX_LOWERED_QUBITS)
    index = first.index
    for axis in "YZ"[: PREPARATIONS[gate.name]]:
        for level, target in enumerate(gate.qubits):
            slots = [replace(first, index=index + word) for word in range(1 << level)]
            yield from multiplexor(axis, slots, gate.qubits[:level], target)
            index += len(slots)
    yield from (Gate("RY", (qubit,), -_TILT) for qubit in gate.qubits)


def _angles(unit: Floats, *, has_phases: bool) -> tuple[Floats, _Pullback]:
    """The slots of `_rotations`: those of RY from the sizes, then those of RZ from the phases."""
    tilt, untilt = ((_COS, -_SIN), (_SIN, _COS)), ((_COS, _SIN), (-_SIN, _COS))
    tilted = on_every_bit(tilt, unit.view(complex) if has_phases else unit)
    if not has_phases:
        angles, to_tilted = _tree(tilted, _merge_sizes)
        return angles, lambda cotangent: on_every_bit(untilt, to_tilted(cotangent))
    sizes, phases, from_polar = _polar(tilted)
    (y, to_sizes), (z, to_phases) = _tree(sizes, _merge_sizes), _tree(phases, _merge_phases)

    def pullback(cotangent: Floats) -> Floats:
        by_y, by_z = np.split(cotangent, 2, axis=-1)
        return on_every_bit(untilt, from_polar(to_sizes(by_y), to_phases(by_z))).view(np.float64)

    return np.concatenate([y, z], axis=-1), pullback


def _tree(nodes: Floats, merge: Callable[[Floats, Floats], _Merged]) -> tuple[Floats, _Pullback]:
    """Merge neighbours from the last qubit to the first. Each merge gives that qubit's angles."""
    levels: list[_Merged] = []
    while nodes.shape[-1] > 1:
        levels.insert(0, merge(nodes[..., ::2], nodes[..., 1::2]))
        nodes = levels[0][0]

    def pullback(cotangent: Floats) -> Floats:
        by_node = np.zeros(nodes.shape)
        for depth, (_, _, to_pairs) in enumerate(levels):
            size = 1 << depth
            by_angle = on_every_bit(HALF_WALSH, cotangent[..., size - 1 : 2 * size - 1])
            by_node = to_pairs(by_node, by_angle).view(np.float64)
        return by_node

    by_word = [on_every_bit(HALF_WALSH, angles) for _, angles, _ in levels]
    return np.concatenate(by_word, axis=-1), pullback


# A pullback below packs the cotangents of a pair as the two parts of one complex number.


def _polar(numbers: Array) -> _Merged:
    sizes = np.abs(numbers)

    def pullback(by_size: Floats, by_phase: Floats) -> Array:
        return np.ascontiguousarray(numbers / sizes * (by_size + 1j * by_phase / sizes))

    return sizes, np.angle(numbers), pullback


def _merge_sizes(even: Floats, odd: Floats) -> _Merged:
    sizes, halves, pullback = _polar(even + 1j * odd)
    return sizes, 2 * halves, lambda by_size, by_angle: pullback(by_size, 2 * by_angle)


def _merge_phases(even: Floats, odd: Floats) -> _Merged:
    def pullback(by_mean: Floats, by_angle: Floats) -> Array:
        return np.ascontiguousarray(by_mean / 2 - by_angle + 1j * (by_mean / 2 + by_angle))

    return (even + odd) / 2, odd - even, pullback
