"""State preparations: normalised for a backend that runs them, or else turned into rotations.

Möttönen's angles have no derivative where neighbouring amplitudes are both 0, as they are in
padded or sparse data. So the rotations prepare the state with every qubit tilted by a fixed angle,
which leaves no such pair but by coincidence, and one more rotation a qubit takes the tilt away.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from qlego_core._util.limits import check_range
from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.checks import MAX_LOWERED_QUBITS
from qlego_core.circuit.synthesis import multiplexor
from qlego_core.circuit.table import PREPARATIONS
from qlego_core.execution.transforms import HALF_WALSH, on_every_bit

_TILT = 0.8
_COS, _SIN = math.cos(_TILT / 2), math.sin(_TILT / 2)


class Preparations:
    """`circuit` has further slots after the given circuit's, which `fill` computes from those."""

    def __init__(self, circuit: Circuit, native: Collection[str]) -> None:
        self._steps: list[tuple[Gate, Slot, bool]] = []
        used, gates = [circuit.sample_slots, circuit.shared_slots], list[Gate]()
        for gate in circuit.gates:
            if gate.name not in PREPARATIONS or not isinstance(slot := gate.angle, Slot):
                gates.append(gate)
                continue
            first, kept = replace(slot, index=used[slot.shared]), gate.name in native
            gates += [replace(gate, angle=first)] if kept else _rotations(gate, first)
            used[slot.shared] += gate.reads - (0 if kept else PREPARATIONS[gate.name])
            self._steps.append((gate, slot, kept))
        self.circuit = replace(circuit, gates=tuple(gates)) if self._steps else circuit

    def fill(self, per_sample: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
        slots = [per_sample, shared]
        for gate, slot, kept in self._steps:
            given = slots[slot.shared]
            unit = _normalised(given[..., slot.index : slot.index + gate.reads])
            more = unit if kept else _angles(unit, has_phases=gate.name == "STATE")
            slots[slot.shared] = torch.cat([given, more], dim=-1)
        return slots[0], slots[1]


def _normalised(values: Tensor) -> Tensor:
    """A vector of zeros gives |0…0⟩."""
    # Scaled first, so that the squares of very large or small numbers can be summed.
    largest = values.detach().abs().amax(dim=-1, keepdim=True)
    ground = torch.arange(values.shape[-1], device=values.device) == 0
    empty = largest == 0
    scaled = torch.where(empty, ground, values / (largest + empty))
    return scaled * scaled.square().sum(dim=-1, keepdim=True).rsqrt()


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


def _angles(unit: Tensor, *, has_phases: bool) -> Tensor:
    """The slots of `_rotations`, worked out from the last qubit to the first."""
    parts = (unit[..., ::2], unit[..., 1::2]) if has_phases else (unit,)
    tilted = [on_every_bit(((_COS, -_SIN), (_SIN, _COS)), part) for part in parts]
    sizes = torch.hypot(*tilted) if has_phases else tilted[0]
    levels: list[Tensor] = []
    if has_phases:
        phases = torch.atan2(tilted[1], tilted[0])
        while phases.shape[-1] > 1:
            levels.append(phases[..., 1::2] - phases[..., ::2])
            phases = (phases[..., 1::2] + phases[..., ::2]) / 2
    while sizes.shape[-1] > 1:
        levels.append(2 * torch.atan2(sizes[..., 1::2], sizes[..., ::2]))
        sizes = torch.hypot(sizes[..., 1::2], sizes[..., ::2])
    return torch.cat([on_every_bit(HALF_WALSH, level) for level in reversed(levels)], dim=-1)
