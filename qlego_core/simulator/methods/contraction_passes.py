"""A contraction's plan, written out as the kernel's tables.

Only the boundaries between stretches are kept. The reverse pass computes them again for each slice,
and those within a stretch once more, so its memory stays in cache at any width.
"""

from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.contraction import BLOCK, MATRIX, PASS
from qlego_core.simulator.methods.base import STAGGER
from qlego_core.simulator.methods.contraction_plan import Branch, Order, Sweeps
from qlego_core.simulator.methods.network import Entry, Leg, boundaries, size_of

_SLICE_BITS = 3  # for one leg's value

_Head = tuple[int, ...]  # the fields of a pass up to `factors`


class _Cell(NamedTuple):
    source: int
    target: int
    factor: int
    weight: float


class Places:
    """Where everything lies in a thread's memory, in vectors."""

    def __init__(self, order: Order, sweeps: Sweeps) -> None:
        self.terms = MATRIX * len(order.nodes)
        start = self.terms + len(sweeps.meetings)
        *kept, self.mirror = accumulate(sweeps.sizes[1:], initial=start)
        self.kept = [0, *kept]  # every matrix starts with a 1
        room = int(order.sizes.max()) + STAGGER
        self.rolling = 2 * self.mirror, 2 * self.mirror + room
        self.taped: list[int] = []  # the boundary before each node
        self.end = tape = 2 * self.mirror + 2 * room
        for nodes in sweeps.stretches:
            sizes = (int(order.sizes[node]) + STAGGER for node in nodes)
            *starts, end = accumulate(sizes, initial=tape)
            self.taped += starts
            self.end = max(self.end, end)


class Tables(NamedTuple):
    forward: Array
    backward: Array
    slices: Array
    blocks: Array
    offsets: Array


def tables(order: Order, sweeps: Sweeps, places: Places) -> Tables:
    writer = _Writer(order, places)
    sweep = [row for branch in sweeps.branches for row in writer.sweep(branch)]
    values, seeds = [], []
    written: set[int] = set()  # the boundaries whose cotangent has been started
    for term, (left, right) in enumerate(sweeps.meetings):
        head = writer.product(term, sweeps.sizes[left])
        values.append((*head, places.kept[left], places.kept[right], False, True))
        for one, other in (left, right), (right, left):
            target = places.kept[one] + places.mirror
            seeds.append((*head, places.kept[other], target, one in written, False))
            written.add(one)
    for branch in reversed(sweeps.branches):
        seeds += writer.reverse(branch, adds=branch.source in written)
        written.add(branch.source)
    keys = [0]
    for at, leg in enumerate(order.sliced):
        keys = [key | value << _SLICE_BITS * at for key in keys for value in range(leg.size)]
    return Tables(
        np.array(sweep + values, PASS),
        np.array(sweep + seeds, PASS),
        np.array(keys, np.int64),
        np.array(writer.blocks, BLOCK),
        np.concatenate(writer.offsets, dtype=np.int32),
    )


class _Writer:
    """Makes passes, and gathers the blocks and offsets that they share."""

    def __init__(self, order: Order, places: Places) -> None:
        self._order, self._places = order, places
        self._legs = [[], *boundaries(order.nodes, without=order.sliced)]
        self.blocks: list[tuple[Any, ...]] = [_block([_Cell(0, 0, 0, 1.0)], varies=True)]
        self.offsets: list[Array] = []
        self._block_ranges: dict[Any, tuple[int, int]] = {}
        self._offset_starts: dict[tuple[tuple[int, int], ...], int] = {}
        self._heads: dict[tuple[int, int, bool], list[_Head]] = {}

    def product(self, term: int, size: int) -> _Head:
        """A whole boundary, with a term's factor."""
        start = self._offsets(((size, 1),))
        return 0, 0, 0, 1, size, start, start, self._places.terms + term

    def sweep(self, branch: Branch) -> Iterator[tuple[int, ...]]:
        nodes, kept, rolling = _in_order(branch), self._places.kept, self._places.rolling
        between = [rolling[at % 2] for at in range(len(nodes) - 1)]
        stops = [kept[branch.source], *between, kept[branch.target]]
        for at, node in enumerate(nodes):
            for head in self._node(node, branch.letter, branch.forwards):
                yield *head, stops[at], stops[at + 1], False, False

    def reverse(self, branch: Branch, *, adds: bool) -> Iterator[tuple[int, ...]]:
        """From the cotangent of a branch's target to those of its matrices and its source."""
        nodes, places = _in_order(branch), self._places
        source, target = places.kept[branch.source], places.kept[branch.target]
        stops = [source, *(places.taped[node + (not branch.forwards)] for node in nodes[1:])]
        for at, node in enumerate(nodes[:-1]):
            for head in self._node(node, branch.letter, branch.forwards):
                yield *head, stops[at], stops[at + 1], False, False
        after = target + places.mirror
        for at, node in reversed(list(enumerate(nodes))):
            before = places.rolling[at % 2] if at else source + places.mirror
            for head in self._node(node, branch.letter, branch.forwards):
                yield *head, stops[at], after, False, True
            for head in self._node(node, branch.letter, not branch.forwards):
                yield *head, after, before, adds and not at, False
            after = before

    def _node(self, index: int, letter: int, forwards: bool) -> list[_Head]:
        """One pass for each value of the node's sliced legs."""
        node, sliced = self._order.nodes[index], self._order.sliced
        name = index, letter * node.measures, forwards
        if name in self._heads:
            return self._heads[name]
        source, target = map(_strides, self._legs[index : index + 2][:: 1 if forwards else -1])
        others = [leg for leg in source if leg in target]
        reads, writes = (
            self._offsets(tuple((leg.size, side[leg]) for leg in others))
            for side in (source, target)
        )
        shape = tuple((leg.size, source.get(leg, 0), target.get(leg, 0)) for leg in node.legs)
        shifts = {
            at: _SLICE_BITS * sliced.index(leg) for at, leg in enumerate(node.legs) if leg in sliced
        }
        mask = sum(2**_SLICE_BITS - 1 << shift for shift in shifts.values())
        self._heads[name] = heads = list[_Head]()
        for values in product(*(range(node.legs[at].size) for at in shifts)):
            fixed = tuple(zip(shifts, values, strict=True))
            key = sum(value << shifts[at] for at, value in fixed)
            blocks = self._blocks(node.entries(letter), shape, fixed)
            heads.append((mask, key, *blocks, size_of(others), reads, writes, MATRIX * index))
        return heads

    def _blocks(
        self,
        entries: tuple[Entry, ...],
        shape: tuple[tuple[int, int, int], ...],
        fixed: tuple[tuple[int, int], ...],
    ) -> tuple[int, int]:
        """`shape` has each leg's size, and its strides in the source and the target, or zeros."""
        if (name := (entries, shape, fixed)) in self._block_ranges:
            return self._block_ranges[name]
        cells: list[_Cell] = []
        for values, factor, weight in entries:
            if all(values[at] == value for at, value in fixed):
                source = sum(value * leg[1] for value, leg in zip(values, shape, strict=True))
                target = sum(value * leg[2] for value, leg in zip(values, shape, strict=True))
                cells.append(_Cell(source, target, factor, weight))
        targets = _spread([(size, stride) for size, _, stride in shape if stride]).tolist()
        first = len(self.blocks)
        self.blocks += _as_blocks(cells, targets)
        self._block_ranges[name] = first, len(self.blocks)
        return first, len(self.blocks)

    def _offsets(self, axes: tuple[tuple[int, int], ...]) -> int:
        if axes not in self._offset_starts:
            self._offset_starts[axes] = sum(map(len, self.offsets))
            self.offsets.append(_spread(list(axes)))
        return self._offset_starts[axes]


def _as_blocks(cells: list[_Cell], targets: list[int]) -> list[tuple[Any, ...]]:
    """Blocks that write all of `targets`: first zeros wherever no other block is first to write."""
    groups: list[list[_Cell]] = []
    for cell in cells:
        for group in groups:
            sources, written = {each.source for each in group}, {each.target for each in group}
            related = cell.source in sources or cell.target in written
            if related and max(len(sources | {cell.source}), len(written | {cell.target})) <= 4:
                group.append(cell)
                break
        else:
            groups.append([cell])
    blocks, seen, blank = [], set[int](), set(targets)
    for group in groups:
        written = {cell.target for cell in group}
        adds = not seen.isdisjoint(written)
        blocks.append(_block(group, adds=adds, varies=any(cell.factor for cell in group)))
        seen |= written
        blank -= set() if adds else written
    zeros = [_Cell(0, target, 0, 0.0) for target in sorted(blank)]
    return [_block(zeros[at : at + 4]) for at in range(0, len(zeros), 4)] + blocks


def _block(cells: list[_Cell], *, adds: bool = False, varies: bool = False) -> tuple[Any, ...]:
    sources = sorted({cell.source for cell in cells})
    targets = sorted({cell.target for cell in cells})
    factors, weights = [0] * 16, [0.0] * 16
    for cell in cells:
        at = 4 * targets.index(cell.target) + sources.index(cell.source)
        factors[at], weights[at] = cell.factor, cell.weight
    padded = ((places + places[:1] * 3)[:4] for places in (sources, targets))
    return *padded, factors, weights, len(sources), len(targets), adds, varies


def _in_order(branch: Branch) -> range:
    return branch.nodes if branch.forwards else branch.nodes[::-1]


def _strides(legs: list[Leg]) -> dict[Leg, int]:
    return {leg: size_of(legs[at + 1 :]) for at, leg in enumerate(legs)}


def _spread(axes: list[tuple[int, int]]) -> Array:
    """Every offset along these axes, each a size and a stride, with the last the fastest."""
    offsets = np.zeros(1, np.int32)
    for size, stride in axes:
        offsets = np.add.outer(offsets, stride * np.arange(size, dtype=np.int32)).ravel()
    return offsets
