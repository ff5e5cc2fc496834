"""The two kernels: what is measured, and how a similarity follows from it.

A sample becomes a `point`: its Bloch vectors, or the angles that prepare its state.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.blocks.kernel.states import joined_sets, overlaps, states
from qlego_core.circuit import Circuit, Gate, Pauli, Slot
from qlego_core.circuit.outputs import Projector
from qlego_core.protocols.solved import Runner

PROFILES = ("gaussian", "matern")
MOST_JOINED = 12
_PAIRS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Projected:
    """A function of the distance between the qubits' reduced states (Huang et al., 2021).

    `length` is the distance over which it falls.
    """

    profile: str
    length: float

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        squares = a.square().sum(1, keepdim=True) + b.square().sum(1) - 2 * a @ b.T
        if self.profile == "gaussian":
            return torch.exp(squares * (-0.5 / self.length**2))
        distances = squares.clamp_min(1e-30).sqrt() * (math.sqrt(3) / self.length)
        return (1 + distances) * torch.exp(-distances)

    def among(self, points: Tensor) -> Tensor:
        return self(points, points)


@dataclass(frozen=True)
class Fidelity:
    """|⟨ψ(a)|ψ(b)⟩|², from one `circuit` a pair or, with no runner, from the exact states."""

    circuit: Circuit
    run: Runner | None

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        if self.run is None:
            return overlaps(self._states(a), self._states(b))
        pairs = torch.cartesian_prod(torch.arange(len(a)), torch.arange(len(b)))
        return self._measured(a, b, pairs).view(len(a), len(b))

    def among(self, points: Tensor) -> Tensor:
        if self.run is None:
            return overlaps(factors := self._states(points), factors)
        rows, columns = pairs = torch.triu_indices(len(points), len(points))
        upper = points.new_zeros(len(points), len(points))
        upper[rows, columns] = self._measured(points, points, pairs.T)
        return upper + upper.triu(1).T

    def _measured(self, a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
        assert self.run is not None
        pieces = torch.split(pairs.T, _PAIRS_AT_ONCE, dim=1)
        slots = (torch.cat([a[i], b[j]], 1) for i, j in pieces)
        return torch.cat([all_zeros(self.circuit, self.run(piece)) for piece in slots])

    def _states(self, points: Tensor) -> list[Tensor]:
        gates = self.circuit.gates
        return states(Circuit(self.circuit.qubits, gates[: len(gates) // 2]), points)


Kernel = Projected | Fidelity


def overlap_circuit(preparation: Circuit) -> Circuit:
    """Prepare one state and undo another. Each set of joined qubits is then read on its own.

    The chance of all zeros is the product of the sets' chances, and estimating it that way takes
    far fewer shots than waiting for every qubit to read 0 at once.
    """
    sets, slots = joined_sets(preparation), preparation.sample_slots
    if (joined := max(map(len, sets))) > MOST_JOINED:
        raise QlegoError(
            f"The fidelity kernel takes at most {MOST_JOINED} qubits that are entangled with each "
            f"other, and this circuit has {joined}. Use {setting('qubits', MOST_JOINED)}, or "
            f"{setting('head.kernel', 'projected')}, which has no such limit."
        )
    undoing = (_inverse(gate, slots) for gate in reversed(preparation.gates))
    outputs = (Projector([0] * len(s), s) if len(s) > 1 else Pauli("Z", s) for s in sets)
    gates = (*preparation.gates, *undoing)
    return Circuit(preparation.qubits, gates, tuple(outputs), sample_slots=2 * slots)


def all_zeros(circuit: Circuit, measured: Tensor) -> Tensor:
    """The overlap, from the outputs of an `overlap_circuit`."""
    lone = torch.tensor([isinstance(output, Pauli) for output in circuit.observables])
    return torch.where(lone, (1 + measured) / 2, measured).prod(dim=1)


def _inverse(gate: Gate, first_slot: int) -> Gate:
    """One basic gate that undoes a basic gate, but for a global phase."""
    if isinstance(slot := gate.angle, Slot):
        undone = Slot(first_slot + slot.index, scale=-slot.scale, offset=-slot.offset)
        return replace(gate, angle=undone)
    if isinstance(gate.angle, float):
        return replace(gate, angle=-gate.angle)
    return Gate("RZ", gate.qubits, -math.pi / 2) if gate.name == "S" else gate
