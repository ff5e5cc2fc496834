"""The sliding window: exact with any noise, at a cost set by the qubits alive at once.

A Pauli string on several qubits outlives the first of them. So above the live qubits' digits, the
state's index has one more digit, for the distinct beginnings of the terms that are still open.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.wording import count
from qlego_core.simulator.kernels import window as kernels
from qlego_core.simulator.kernels.compiling import with_lanes
from qlego_core.simulator.kernels.matrices import TRAIL, TRAIL_STEP
from qlego_core.simulator.methods.base import STAGGER, Method, Simulation, Workspace
from qlego_core.simulator.methods.channels import rotation_table
from qlego_core.simulator.methods.window_order import Leave, moves
from qlego_core.simulator.operations import TwoQubitGate
from qlego_core.simulator.program import Program, Run
from qlego_core.simulator.resources import Buffer

_CYCLES_PER_ENTRY, _CYCLES_PER_ROTATION = 10, 300


class Window(Method):
    worth = math.inf  # its time is bounded by the memory that it fits in

    def __init__(self, program: Program) -> None:
        self.program = program
        self._layout = layout = _Layout(program)
        sizes = [step["size"] for step in layout.steps]
        rotations, (saved, scratch) = len(program.rotations), _place_states(layout.steps)
        cycles = _CYCLES_PER_ENTRY * sum(sizes) + _CYCLES_PER_ROTATION * rotations
        self._lay_out(saved + 2 * rotations, scratch + 2 * rotations, cycles)
        self.description = f"exact, sliding window of {count(layout.widest, 'qubit')}"
        if layout.widest == len(program.qubits):
            self.description = "exact, full density matrix"

    @classmethod
    def propose(cls, simulation: Simulation) -> Method | None:
        return cls(simulation.in_paulis) if simulation.in_paulis else None

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        steps = _table(self._layout.steps, kernels.STEP)
        return steps, _table(self._layout.strands, kernels.STRAND), rotation_table(self.program)

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        values = np.empty((len(self.program.terms), angles.shape[1]), angles.dtype)
        with_lanes(kernels.forward, self.tile)(*self._tables, angles, *space, values)
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result = np.empty_like(angles)
        with_lanes(kernels.backward, self.tile)(*self._tables, *space, cotangents, result)
        return result

    def sample(self, angles: Floats, space: Workspace, draws: Floats) -> None:
        """Replace uniform `draws`, as (terms, shots, samples), with the bits of single shots."""
        steps, _, rotations = self._tables
        vectors = (2 + TRAIL_STEP) * len(rotations) + 16 * len(steps) + TRAIL
        table = Buffer(vectors * self.tile, angles.dtype)
        kernel = with_lanes(kernels.sample, self.tile)
        kernel(*self._tables, angles, table.array, space.scratch, draws)


class _Layout:
    """The kernels' steps and strands, found by following the state's shape through the moves."""

    def __init__(self, program: Program) -> None:
        self.steps: list[dict[str, int]] = []
        self.strands: list[dict[str, Any]] = []
        self.widest = 0
        self._alive: list[int] = []  # the qubit of each digit, lowest first
        self._unread = [dict(term) for term in program.terms]
        self._open = dict.fromkeys(range(len(program.terms)), 0)  # each open term's top digit
        self._beginnings = 1
        for move in moves(program):
            if isinstance(move, Leave):
                self._leave(move.run)
            else:
                self._mix(*move)
        self.steps.append({"size": 0})

    @property
    def _size(self) -> int:
        return self._beginnings << 2 * len(self._alive)

    def _stride(self, qubit: int) -> int:
        return 1 << 2 * self._alive.index(qubit)

    def _add(self, run: Run, strands: list[dict[str, Any]], **step: int) -> None:
        first = len(self.strands)
        self.strands += strands
        span = {"start": run.start, "stop": run.stop, "first": first, "last": len(self.strands)}
        self.steps.append(step | span)

    def _mix(self, run: Run, gate: TwoQubitGate | None) -> None:
        size, enters = self._size, run.qubit not in self._alive
        if enters:
            self._alive.insert(0, run.qubit)
            self.widest = max(self.widest, len(self._alive))
        stride = self._stride(run.qubit)
        if gate is None:
            other, count = 0, self._size // 4
            images = [[(letter * stride, 1.0) for letter in range(4)]]
        else:
            first, second = map(self._stride, gate.qubits)
            other, count = first + second - stride, self._size // 16
            order = 1 if stride == first else -1
            images = [
                [
                    (a * first + b * second, weight)
                    for a, b, weight in (gate.conjugate(*(own, fixed)[::order]) for own in range(4))
                ]
                for fixed in range(4)
            ]
        strands = [
            {
                "count": count,
                "source": fixed * other >> 2 * enters,
                "targets": [target for target, _ in image],
                "weights": [weight for _, weight in image],
                "term": -1,
            }
            for fixed, image in enumerate(images)
        ]
        hole = 3 * (stride + other)
        self._add(run, strands, size=size, enters=enters, hole=hole, stride=0 if enters else stride)

    def _leave(self, run: Run) -> None:
        size, stride = self._size, self._stride(run.qubit)
        self._alive.remove(run.qubit)
        rest = 1 << 2 * len(self._alive)
        continued: dict[tuple[int, int], int] = {}
        strands = []

        def strand(beginning: int, letter: int, **fields: Any) -> dict[str, Any]:
            return {"source": 4 * rest * beginning, "letter": letter, "weights": [1] * 4, **fields}

        for term, beginning in list(self._open.items()):
            key = beginning, self._unread[term].pop(run.qubit, 0)
            if self._unread[term]:
                self._open[term] = continued.setdefault(key, len(continued))
            else:  # every other live qubit is traced out, which is its entry for I
                del self._open[term]
                strands.append(strand(*key, count=1, term=term))
        for key, index in continued.items():
            strands.append(strand(*key, count=rest, term=-1, targets=[index * rest] * 4))
        self._beginnings = len(continued)
        self._add(run, strands, size=size, leaves=True, hole=3 * stride, stride=stride)


def _place_states(steps: list[dict[str, int]]) -> tuple[int, int]:
    """Give each state its places in memory. Returns the vectors in `saved` and in scratch.

    A checkpoint goes wherever the window has just narrowed, and otherwise often enough to balance
    the checkpoints' memory against the tape's.
    """
    sizes = [step["size"] for step in steps]
    longest_run = max(step["stop"] - step["start"] for step in steps[:-1])
    start = TRAIL + TRAIL_STEP * longest_run
    room = max(sizes) + STAGGER
    longest_tape = math.isqrt(sum(sizes) * max(sizes))
    saved = tape = most_tape = 0
    for index, (step, size) in enumerate(zip(steps, sizes, strict=True)):
        step["rolling"] = start + index % 2 * room
        at_an_end = index in (0, len(steps) - 1)
        if at_an_end or sizes[index - 1] > size < sizes[index + 1] or tape > longest_tape:
            step["checkpoint"], saved, tape = saved, saved + size + size % 2, 0
        else:
            step["checkpoint"], step["taped"] = -1, start + 2 * room + tape
            tape += size + STAGGER
            most_tape = max(most_tape, tape)
    return saved, start + 2 * room + most_tape


def _table(rows: list[dict[str, Any]], dtype: np.dtype[Any]) -> Array:
    return np.array([tuple(row.get(name, 0) for name in dtype.names or ()) for row in rows], dtype)
