"""Where a state vector's amplitudes lie, so that no CNOT ever moves one.

Each qubit's value is a parity of the index's bits (its `read` mask), and flipping that qubit alone
is an XOR of the index (its `flip` mask). A CNOT only changes two masks.

The lowest three bits of an index are the SIMD lane. With samples in the lanes, no mask has them.
With amplitudes in the lanes, the masks start as a random mixture, so that no gate pairs two lanes
of one vector. Gates are then grouped into sweeps. The flips of a sweep span a subspace, and each of
its cosets is a block that fits in cache and that those gates never leave.
"""

import random
from itertools import count
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.kernels.statevector import GATE, SWEEP, TERM
from qlego_core.simulator.program import Program, Run, X, Y, Z, qubits_of

LANE_BITS = LANES.bit_length() - 1
_MIXTURES = 64


class Masked(NamedTuple):
    """A run on the qubit with these masks or, where `flip` is 0, a CZ on the two that are read."""

    flip: int
    read: int
    other: int = 0
    start: int = 0
    stop: int = 0


class Indexing:
    """A program's gates and terms as masks. The first `opening` gates build a product state."""

    def __init__(self, program: Program, mixture: int | None = None) -> None:
        self.in_lanes = mixture is not None
        seen: set[int] = set()
        opening, rest = [], []
        for step in program.steps:
            if isinstance(step, Run) and step.qubit not in seen:
                opening.append(step)
            else:
                rest.append(step)
            seen.update(qubits_of(step))
        order = list(dict.fromkeys([*(run.qubit for run in opening), *program.qubits]))
        self.bits = len(order) - LANE_BITS * self.in_lanes
        flip = {qubit: LANES << position for position, qubit in enumerate(order)}
        read = dict(flip)
        if self.in_lanes:
            coin = random.Random(mixture)
            for lane, last in enumerate(order[self.bits :]):
                flip[last] = read[last] = 1 << lane
                for qubit in order[: self.bits]:
                    if coin.getrandbits(1):
                        flip[last] ^= flip[qubit]
                        read[qubit] ^= read[last]
        self.opening = min(len(opening), self.bits)
        self.gates: list[Masked] = []
        for step in (*opening, *rest):
            if isinstance(step, Run):
                self.gates.append(Masked(flip[step.qubit], read[step.qubit], 0, *step[1:]))
            elif step.name == "CZ":
                self.gates.append(Masked(0, *(read[qubit] for qubit in step.qubits)))
            else:
                control, target = step.qubits
                read[target] ^= read[control]
                flip[control] ^= flip[target]
        self._terms = []
        for term in program.terms:
            flips = reads = 0
            for qubit, letter in term:
                flips ^= flip[qubit] * (letter != Z)
                reads ^= read[qubit] * (letter != X)
            phase = (-1j) ** sum(letter == Y for _, letter in term)
            self._terms.append((flips, reads, phase.real, phase.imag))

    @classmethod
    def with_amplitudes_in_lanes(cls, program: Program) -> "Indexing | None":
        """None if each mixture tried leaves a gate within one vector, as in a very long circuit."""
        mixtures = (cls(program, mixture) for mixture in range(_MIXTURES))
        return next((m for m in mixtures if not any(0 < g.flip < LANES for g in m.gates)), None)

    def tables(self, block_bits: int) -> tuple[Array, Array, Array, Array]:
        """The kernels' sweeps, each sweep's offsets, the gates and the terms.

        The first sweep works in place: on the opening, or on all gates if the state is one block.
        """
        in_place = self.opening if self.in_lanes else len(self.gates)
        gates, reached = [], 0
        for gate in self.gates[:in_place]:
            reached |= gate.flip >> LANE_BITS  # beyond this, every amplitude is still zero
            local = [mask >> LANE_BITS for mask in gate[:3]]
            gates.append(_gate_row(gate, local, reached.bit_length()))
        sweeps, offsets = [(0, len(gates), 0)], [np.zeros(1 << block_bits, np.int64)]
        while len(gates) < len(self.gates):
            first = len(gates)
            taken, basis = _widest_sweep(self.gates[first:], block_bits)
            pivots = [1 << vector.bit_length() - 1 for vector in basis]
            for gate in self.gates[first : first + taken]:
                pairs = (gate.flip, pivots), (gate.read, basis), (gate.other, basis)
                gates.append(_gate_row(gate, [_parities(*pair) for pair in pairs], block_bits))
            sweeps.append((first, len(gates), sum(pivots) >> LANE_BITS))
            offsets.append(_span(basis))
        rows = np.array(gates, GATE), np.array(self._terms, TERM)
        return np.array(sweeps, SWEEP), np.array(offsets), *rows


def _gate_row(gate: Masked, local: list[int], bits: int) -> tuple[int, ...]:
    pivot = 1 << local[0].bit_length() >> 1
    return gate.start, gate.stop, gate.read, gate.other, *local, pivot, 1 << bits


def _parities(mask: int, vectors: list[int]) -> int:
    return sum((mask & vector).bit_count() % 2 << at for at, vector in enumerate(vectors))


def _span(basis: list[int]) -> Array:
    span = np.zeros(1, np.int64)
    for vector in basis:
        span = np.concatenate([span, span ^ vector])
    return span


def _widest_sweep(gates: list[Masked], bits: int) -> tuple[int, list[int]]:
    """How many of `gates` fit one sweep, and its basis: `bits` vectors in reduced echelon form."""
    basis: list[int] = []

    def take(flip: int) -> bool:
        for vector in basis:
            flip = min(flip, flip ^ vector)
        if flip >= LANES and len(basis) < bits:
            basis[:] = [*(min(vector, vector ^ flip) for vector in basis), flip]
            return True
        return flip == 0

    taken = next((at for at, gate in enumerate(gates) if not take(gate.flip)), len(gates))
    positions = count()
    while len(basis) < bits:  # neighbouring vectors make the cheapest padding
        take(LANES << next(positions))
    return taken, sorted(basis)
