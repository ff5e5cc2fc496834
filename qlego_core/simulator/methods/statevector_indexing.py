"""Where a state vector's amplitudes lie, so that no CNOT ever moves one.

Each qubit's value is a parity of the index's bits (its `read` mask), and flipping that qubit alone
is an XOR of the index (its `flip` mask). A CNOT only changes two masks. Qubits take the bits in the
order of their first gates, so the state starts small and doubles with each.

The lowest bits of an index are the SIMD lane. With samples in the lanes, no mask has them. With
amplitudes in the lanes, the masks start as a random mixture, so that no gate pairs two lanes of one
vector.
"""

import random
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.simd import LANE_BITS, LANES
from qlego_core.simulator.kernels.walsh import TERM
from qlego_core.simulator.operations import TwoQubitGate, X, Y, Z
from qlego_core.simulator.program import Program, Run, Term

_MIXTURES = 64
_LATE_QUBITS, _LEAST_MIXED = 5, 5  # those that enter after the lanes are filled, and before
_SET_BITS = 10  # vectors this many bits apart would fall in the same cache set

Stage = list[Run | TwoQubitGate]
"""Steps of which the runs are on different qubits or all diagonal, so that they commute."""


class Dense(NamedTuple):
    """A matrix, and its qubits' masks from the lowest bit of its rows to the highest."""

    matrix: Any
    flips: list[int]
    reads: list[int]


class Masked(NamedTuple):
    """A run on the qubit with these masks or, where `flip` is 0, a CZ on the two that are read.

    A `dense` gate has the greatest of its flips.
    """

    flip: int
    read: int
    other: int = 0
    start: int = 0
    stop: int = 0
    diagonal: bool = True
    dense: "Dense | None" = None


def entering_order(program: Program) -> list[int]:
    first = (qubit for step in program.steps for qubit in step.qubits)
    return list(dict.fromkeys([*_prepared(program), *first, *program.qubits]))


def _prepared(program: Program) -> list[int]:
    return [qubit for preparation in program.preparations for qubit in preparation.qubits]


def in_stages(program: Program) -> list[Stage]:
    """Each step as early as the qubits in its past allow, and then as early as its depth does."""
    cone = {qubit: position for position, qubit in enumerate(entering_order(program))}
    cone |= dict.fromkeys(prepared := _prepared(program), len(prepared) - 1)
    depth = dict.fromkeys(cone, 0)
    stages: dict[tuple[int, int, bool, bool], Stage] = {}
    for step in program.steps:
        qubits = step.qubits
        dense = isinstance(step, TwoQubitGate) and step.matrix is not None
        rotates = dense or (isinstance(step, Run) and not _is_diagonal(program, step))
        latest = max(cone[qubit] for qubit in qubits)
        level = max(depth[qubit] for qubit in qubits) + rotates
        for qubit in qubits:
            cone[qubit], depth[qubit] = latest, level
        stages.setdefault((latest, level, not rotates, dense), []).append(step)
    return [stages[key] for key in sorted(stages)]


def _is_diagonal(program: Program, run: Run) -> bool:
    return all(rotation.axis == Z for rotation in program.rotations[run.start : run.stop])


class Indexing:
    """A program's gates and terms as masks. A `mixture` puts amplitudes in the lanes."""

    def __init__(self, program: Program, stages: list[Stage], mixture: int | None = None) -> None:
        self._program, self.in_lanes = program, mixture is not None
        self.tile, order = 1 if self.in_lanes else LANES, entering_order(program)
        self.bits = len(order) - LANE_BITS * self.in_lanes
        mixed = max(_LEAST_MIXED, self.bits - _LATE_QUBITS) + (mixture or 0) // 4
        mixed = min(self.bits, mixed)  # each failure widens the mixture a little
        lanes = order[mixed : mixed + LANE_BITS * self.in_lanes]
        vectors = [qubit for qubit in order if qubit not in lanes]
        self._flip = {qubit: LANES << position for position, qubit in enumerate(vectors)}
        self._flip |= {qubit: 1 << position for position, qubit in enumerate(lanes)}
        self._read = dict(self._flip)
        coin = random.Random(mixture)
        for qubit in lanes:  # on |0…0⟩, CNOTs change nothing
            for target in vectors[:mixed]:
                if coin.getrandbits(1):
                    self._follow(qubit, target)
        for qubit, target in zip(vectors[_SET_BITS:], vectors, strict=False):
            self._follow(qubit, target)
        self.first_flips = dict(self._flip)
        self.stages = [gates for stage in stages if (gates := list(self._masked(stage)))]
        self.last_flips = self._flip

    @classmethod
    def with_amplitudes_in_lanes(cls, program: Program, stages: list[Stage]) -> "Indexing | None":
        """None if each mixture tried leaves a gate within one vector, as in a very long circuit."""
        for mixture in range(_MIXTURES):
            tried = cls(program, stages, mixture)
            gates = (gate for stage in tried.stages for gate in stage if not gate.dense)
            if not any(0 < gate.flip < LANES for gate in gates):
                return tried
        return None

    def _follow(self, control: int, target: int) -> None:
        self._read[target] ^= self._read[control]
        self._flip[control] ^= self._flip[target]

    def _masked(self, stage: Stage) -> Iterable[Masked]:
        for step in stage:
            if isinstance(step, Run):
                masks = self._flip[step.qubit], self._read[step.qubit]
                yield Masked(*masks, 0, step.start, step.stop, _is_diagonal(self._program, step))
            elif step.matrix is not None:
                flips, reads = (
                    [by[q] for q in step.qubits[::-1]] for by in (self._flip, self._read)
                )
                yield Masked(max(flips), 0, diagonal=False, dense=Dense(step.matrix, flips, reads))
            elif step.name == "CZ":
                yield Masked(0, self._read[step.qubits[0]], self._read[step.qubits[1]])
            else:
                self._follow(*step.qubits)

    def masks(self, term: Term) -> tuple[int, int]:
        """What a Pauli string flips and reads, at the circuit's end."""
        flips = reads = 0
        for qubit, letter in term:
            flips ^= self._flip[qubit] * (letter != Z)
            reads ^= self._read[qubit] * (letter != X)
        return flips, reads

    def terms(self) -> Array:
        rows = []
        for row, term in enumerate(self._program.terms):
            flip, read = self.masks(term)
            ys = sum(letter == Y for _, letter in term)
            rows.append((flip, ys % 2, row, read, (-1) ** (ys // 2)))
        sizes, table = Counter(row[:2] for row in rows), list[tuple[int, ...]]()
        for index, (flip, odd, row, read, sign) in enumerate(sorted(rows)):
            last = table[-1][-1] if table and index < table[-1][-1] else index + sizes[flip, odd]
            table.append((row, flip, read, odd, sign, last))
        return np.array(table, TERM)


def span(basis: list[int]) -> Array:
    """The XOR of each subset, in the order of the numbers whose bits name the subsets."""
    found = np.zeros(1, np.int64)
    for vector in basis:
        found = np.concatenate([found, found ^ vector])
    return found
