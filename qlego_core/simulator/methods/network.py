"""A program as a tensor network in the Pauli basis, and the order in which to contract it.

A leg is a stretch of one qubit's wire, with its four letters, or the bond between the two halves of
a two-qubit gate. The boundary after some nodes has an index for each leg that leads to a later
node. Two kinds of order keep it small:

- By qubit: all of one qubit's halves, then all of the next's. The boundary holds bonds, of 4 terms
  each, or 5 with noise. This suits brick walls.
- By ray: whole gates, along a path that changes qubit at each. The boundary holds wires, so noise
  is free. A ring is one long helix, whose rays are slanted columns that close into a cylinder.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from qlego_core.simulator.operations import TwoQubitGate
from qlego_core.simulator.program import Program, Run

MAX_BOUNDARY = 2**28
"""Memory would allow more, but time would not. A ring of 7 layers has this many entries."""

Entry = tuple[tuple[int, ...], int, float]
"""A value for each of a node's legs, a place in its run's 4×4 matrix, and a weight for that."""


class Leg(NamedTuple):
    qubit: int  # -1 for a bond
    place: int
    size: int = 4


class Node(NamedTuple):
    """A run, and then a whole gate, half a gate, a measurement or nothing.

    The legs are the run's input unless it `enters` from |0⟩, then the outputs on its qubit, then a
    half's bond, or the input and output of a whole gate's other qubit.
    """

    run: Run
    enters: bool
    legs: tuple[Leg, ...]
    gate: TwoQubitGate | None = None
    whole: bool = False
    measures: bool = False

    def entries(self, letter: int) -> tuple[Entry, ...]:
        """The tensor's entries that can be other than zero. A measurement reads `letter`."""
        side = self.gate.qubits.index(self.run.qubit) if self.gate else 0
        gate = self.gate and self.gate._replace(qubits=())
        read = letter if self.measures else None
        rotates = self.run.stop > self.run.start
        return _entries(gate, side, self.whole, read, rotates, self.enters)


def orders(program: Program) -> Iterator[list[Node]]:
    """The orders that are worth pricing."""
    wires = _Wires(program)
    walk = wires.walk()
    candidates = [wires.by_ray(), wires.by_qubit(program.qubits)]
    if walk != program.qubits:
        candidates.append(wires.by_qubit(walk))
    for candidate in candidates:
        if nodes := _within_limit(candidate):
            yield nodes


def boundaries(nodes: Iterable[Node], without: Iterable[Leg] = ()) -> Iterator[list[Leg]]:
    """The open legs after each node, outermost first. A new leg takes the place of a closed one."""
    legs: list[Leg] = []
    ignored = set(without)
    for node in nodes:
        opened = [leg for leg in node.legs if leg not in legs and leg not in ignored]
        kept = [
            opened.pop() if leg in node.legs else leg
            for leg in legs
            if leg not in node.legs or opened
        ]
        legs = opened + kept
        yield legs


def size_of(legs: Iterable[Leg]) -> int:
    return math.prod(leg.size for leg in legs)


def _within_limit(candidate: Iterator[Node]) -> list[Node]:
    """All the nodes, or none. It stops early, since most deep circuits are hopeless at once."""
    nodes, legs = [], set[Leg]()
    for node in candidate:
        nodes.append(node)
        legs.symmetric_difference_update(node.legs)
        if size_of(legs) > MAX_BOUNDARY:
            return []
    return nodes


class _Wires:
    """Each qubit's gates in order, with the run before each and the run after the last."""

    def __init__(self, program: Program) -> None:
        self._gates: list[TwoQubitGate] = []
        self._on: dict[int, list[int]] = {qubit: [] for qubit in program.qubits}
        self._positions: dict[tuple[int, int], int] = {}  # of each gate, on each of its qubits
        self._runs: dict[tuple[int, int], Run] = {}  # by qubit and the gates before it
        for step in program.steps:
            if isinstance(step, Run):
                self._runs[step.qubit, len(self._on[step.qubit])] = step
                continue
            for qubit in step.qubits:
                self._positions[len(self._gates), qubit] = len(self._on[qubit])
                self._on[qubit].append(len(self._gates))
            self._gates.append(step)

    def by_qubit(self, qubits: list[int]) -> Iterator[Node]:
        for qubit in qubits:
            for position, index in enumerate(self._on[qubit]):
                gate = self._gates[index]
                bond = Leg(-1, index, _halves(gate._replace(qubits=()))[0])
                node = self._node(qubit, position, Leg(qubit, position + 1), bond)
                yield node._replace(gate=gate)
            yield self._measurement(qubit)

    def by_ray(self) -> Iterator[Node]:
        yield from (self._measurement(qubit) for qubit, gates in self._on.items() if not gates)
        rays = [self._ray(qubit) for qubit, gates in self._on.items() if gates]
        rays.sort(key=lambda ray: (ray[-1], len(ray)))
        for index in dict.fromkeys(index for ray in rays for index in ray):
            yield from self._whole(index)
            for qubit in self._gates[index].qubits:
                if self._on[qubit][-1] == index:
                    yield self._measurement(qubit)

    def walk(self) -> list[int]:
        """The qubits, each next the one that adds the fewest gates to the cut, however numbered."""
        neighbours: dict[int, Counter[int]] = defaultdict(Counter)
        for first, second in (gate.qubits for gate in self._gates):
            neighbours[first][second] += 1
            neighbours[second][first] += 1
        # Among equals, the one nearest to the latest, so that a ring is walked one way round.
        ranks = {qubit: (len(gates), 0) for qubit, gates in self._on.items()}
        order: list[int] = []
        while ranks:
            order.append(qubit := min(ranks, key=ranks.__getitem__))
            del ranks[qubit]
            for other in neighbours[qubit].keys() & ranks.keys():
                ranks[other] = ranks[other][0] - 2 * neighbours[qubit][other], -len(order)
        return order

    def _ray(self, qubit: int) -> list[int]:
        """The gates that lead to this qubit's end. Several in a row on one pair count as one."""
        ray: list[int] = []
        position = len(self._on[qubit])
        while position:
            ray.append(index := self._on[qubit][position - 1])
            other = sum(self._gates[index].qubits) - qubit
            position, across = position - 1, self._positions[index, other]
            if not (
                position and across and self._on[qubit][position - 1] == self._on[other][across - 1]
            ):
                qubit, position = other, across
        return ray[::-1]

    def _whole(self, index: int) -> Iterator[Node]:
        """A gate takes one run along. A second run, or a second new qubit, needs its own node."""
        gate = self._gates[index]
        ends = [(qubit, self._positions[index, qubit]) for qubit in gate.qubits]
        needed = [end for end in ends if end in self._runs or not end[1]]
        qubit, position = (needed or ends)[-1]
        other, across = ends[ends[0] == (qubit, position)]
        incoming = Leg(other, -1 - across if len(needed) == 2 else across)
        if len(needed) == 2:
            yield self._node(other, across, incoming)
        node = self._node(
            qubit, position, Leg(qubit, position + 1), incoming, Leg(other, across + 1)
        )
        yield node._replace(gate=gate, whole=True)

    def _measurement(self, qubit: int) -> Node:
        return self._node(qubit, len(self._on[qubit]))._replace(measures=True)

    def _node(self, qubit: int, position: int, *legs: Leg) -> Node:
        run = self._runs.get((qubit, position), Run(qubit, 0, 0))
        return Node(run, not position, (Leg(qubit, position), *legs) if position else legs)


_Map = list[tuple[int, tuple[int, ...], float]]  # a letter, what it becomes, and a weight


def _images(gate: TwoQubitGate) -> dict[tuple[int, int], tuple[tuple[int, int], float]]:
    """For each pair of letters, the pair that it becomes and a weight."""
    images = {(a, b): gate.conjugate(a, b) for a in range(4) for b in range(4)}
    return {pair: ((a, b), weight) for pair, (a, b, weight) in images.items()}


@lru_cache(maxsize=1024)
def _halves(gate: TwoQubitGate) -> tuple[int, tuple[_Map, _Map]]:
    """A gate as a sum of products of one-qubit maps: how many, and each side's maps by bond.

    Given the first letter and its image, the rest is a map of the second. Equal maps share a bond.
    """
    maps: dict[tuple[int, int], list[tuple[int, int, float]]] = defaultdict(list)
    for (a, b), ((new_a, new_b), weight) in _images(gate).items():
        maps[a, new_a].append((b, new_b, weight))
    bonds: dict[tuple[tuple[int, int, float], ...], int] = {}
    first: _Map = []
    for (a, new_a), images in maps.items():
        sign = math.copysign(1, images[0][2])
        bond = bonds.setdefault(tuple((b, new, sign * w) for b, new, w in images), len(bonds))
        first.append((a, (new_a, bond), sign))
    second: _Map = [(b, (new, bond), w) for images, bond in bonds.items() for b, new, w in images]
    return len(bonds), (first, second)


@lru_cache(maxsize=1024)
def _entries(
    gate: TwoQubitGate | None,
    side: int,
    whole: bool,
    letter: int | None,
    rotates: bool,
    enters: bool,
) -> tuple[Entry, ...]:
    after: _Map = [(a, (a,), 1.0) for a in range(4)] if letter is None else [(letter, (), 1.0)]
    if gate and whole:
        images = _images(gate)
        after = [
            (pair[side], (image[side], pair[1 - side], image[1 - side]), weight)
            for pair, (image, weight) in images.items()
        ]
    elif gate:
        after = _halves(gate)[1][side]
    if enters:  # the matrix's first column is the qubit's state
        return tuple((rest, 4 * a, weight) for a, rest, weight in after)
    return tuple(
        ((b, *rest), 4 * a + b if rotates else 0, weight)
        for a, rest, weight in after
        for b in (range(4) if a and rotates else [a])  # its first row is (1, 0, 0, 0)
    )
