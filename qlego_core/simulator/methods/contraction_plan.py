"""What a contraction does and costs: its order, the legs that it slices, and its sweeps.

A leg that stays open for most of the way, as a ring's closing wires do, is only an index that
nothing touches. It is sliced: the whole contraction runs once for each of its values, in a fraction
of the memory.

The nodes fall into stretches, each with one qubit's measurement. A term is a boundary swept
from the left times one swept from the right, and terms share a sweep for as long as their letters
agree. So all of a ring's outputs take one sweep each way.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.methods.network import Leg, Node, orders, size_of
from qlego_core.simulator.program import Program

_CYCLES_PER_ENTRY, _CYCLES_PER_NODE = 3.4, 250
_CACHED_ENTRIES = 4096  # in a larger boundary, an entry costs up to twice as much
_MOST_SLICED = 10


class Branch(NamedTuple):
    """One stretch of a sweep, from one kept boundary to another."""

    forwards: bool
    nodes: range  # in the order of the network, whichever way it goes
    letter: int
    source: int
    target: int


class Order:
    """Nodes, with the legs whose slicing makes a sweep cheapest."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.sliced = nodes, list[Leg]()
        ends: dict[Leg, list[int]] = {}
        for index, node in enumerate(nodes):
            for leg in node.legs:
                ends.setdefault(leg, []).append(index + 1)
        self.sizes = np.ones(len(nodes) + 1, np.int64)  # of the boundary before each node
        for leg, (opened, closed) in ends.items():
            self.sizes[opened:closed] *= leg.size
        self.widest = int(self.sizes.max())
        self.cycles = _cycles(self.sizes)  # of each node in one sweep, over all the slices
        sizes, longest = (
            self.sizes.copy(),
            sorted(ends, key=lambda leg: ends[leg][0] - ends[leg][1]),
        )
        for count, leg in enumerate(longest[:_MOST_SLICED], 1):
            sizes[slice(*ends[leg])] //= leg.size
            cycles = size_of(longest[:count]) * _cycles(sizes)
            if cycles.sum() < self.cycles.sum():
                self.sizes, self.sliced, self.cycles = sizes.copy(), longest[:count], cycles


def _cycles(sizes: Array) -> Floats:
    touched = sizes * (1 + np.clip(np.log2(sizes / _CACHED_ENTRIES) / 8, 0, 1))
    cycles: Floats = _CYCLES_PER_ENTRY / 2 * (touched[1:] + touched[:-1]) + _CYCLES_PER_NODE
    return cycles


def best_order(program: Program) -> Order | None:
    """None if too many gates cross some cut in every order that was tried."""
    return min(map(Order, orders(program)), key=lambda order: order.cycles.sum(), default=None)


class Sweeps:
    """The branches, parents first, and for each term the two boundaries that meet in it.

    Boundaries are numbered, and the first is the number 1, which both sweeps start from.
    """

    def __init__(self, program: Program, order: Order) -> None:
        self._order = order
        readings = [index for index, node in enumerate(order.nodes) if node.measures]
        cuts = [0, *(index + 1 for index in readings[:-1]), len(order.nodes)]
        self.stretches = [range(*pair) for pair in pairwise(cuts)]
        place = {order.nodes[index].run.qubit: at for at, index in enumerate(readings)}
        letters = np.zeros((len(place), len(program.terms)), np.int64)
        for column, term in enumerate(program.terms):
            for qubit, letter in term:
                letters[place[qubit], column] = letter
        costs = np.add.reduceat(order.cycles, cuts[:-1])
        lefts, to_left = _beginnings(letters, costs)
        rights, to_right = _beginnings(letters[::-1], costs[::-1])
        meetings = np.argmin(to_left + to_right[::-1], axis=0)
        self.sizes, self.branches = [1], list[Branch]()
        left = self._grow(letters, lefts, meetings, forwards=True)
        right = self._grow(letters[::-1], rights, len(place) - meetings, forwards=False)
        self.meetings = list(zip(left, right, strict=True))

    @cached_property
    def cycles(self) -> float:
        """For all the branches, once each."""
        before = np.concatenate([[0], np.cumsum(self._order.cycles)])
        return float(sum(before[b.nodes.stop] - before[b.nodes.start] for b in self.branches))

    def _grow(self, letters: Array, kinds: Array, lengths: Array, *, forwards: bool) -> list[int]:
        """Add the branches that the terms need from one side. Returns each term's last boundary."""
        reached = np.zeros(len(lengths), np.int64)
        for depth, nodes in enumerate(self.stretches if forwards else self.stretches[::-1]):
            going = np.flatnonzero(lengths > depth)
            _, firsts, which = np.unique(
                kinds[depth, going], return_index=True, return_inverse=True
            )
            start = len(self.sizes)
            for term in going[firsts]:
                ends = int(reached[term]), len(self.sizes)
                self.branches.append(Branch(forwards, nodes, int(letters[depth, term]), *ends))
                self.sizes.append(int(self._order.sizes[nodes.stop if forwards else nodes.start]))
            reached[going] = start + which
        return [int(boundary) for boundary in reached]


def _beginnings(letters: Array, costs: Floats) -> tuple[Array, Floats]:
    """After each stretch, a number for each distinct beginning of the terms; and before each, what
    a term has paid so far if all that begin alike share the cost."""
    kinds, paid = np.zeros_like(letters), np.zeros((len(letters) + 1, letters.shape[1]))
    for depth, row in enumerate(letters):
        _, kinds[depth], counts = np.unique(
            4 * kinds[depth - 1] + row, return_inverse=True, return_counts=True
        )
        paid[depth + 1] = paid[depth] + costs[depth] / counts[kinds[depth]]
    return kinds, paid
