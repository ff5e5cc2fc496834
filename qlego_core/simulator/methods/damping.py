"""A state vector that draws amplitude damping's jumps: each column is one trajectory."""

import math
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.simulator.kernels import damping as kernels
from qlego_core.simulator.kernels.compiling import with_lanes
from qlego_core.simulator.kernels.gates import GATE
from qlego_core.simulator.kernels.simd import LANE_BITS
from qlego_core.simulator.kernels.walsh import HEAD
from qlego_core.simulator.methods.base import NARROW, Method, Simulation, Workspace
from qlego_core.simulator.methods.statevector_indexing import Indexing
from qlego_core.simulator.methods.statevector_sweeps import in_place_row
from qlego_core.simulator.program import Program, Run, opening_first

_CYCLES_PER_VECTOR, _CYCLES_PER_ROTATION = 50, 1000


class DampedStateVector(Method):
    """Of the program's noise it applies only the damping, after each rotation that is noisy."""

    def __init__(self, program: Program) -> None:
        # The order of the jumps decides what a seed gives, so it is not tuned as in_stages' is.
        self.program, self._indexing = program, Indexing(program, opening_first(program))
        self._gates = [gate for stage in self._indexing.stages for gate in stage]
        self._size, gates = 1 << self._indexing.bits, len(self._gates)
        self._spacing = math.isqrt(gates) + 1
        factors, checkpoints = 8 * len(program.rotations), -(-gates // self._spacing) + 1
        saved = 2 * (factors + checkpoints * self._size)
        scratch = HEAD + len(program.terms) + 1 + 2 * (factors + (self._spacing + 1) * self._size)
        cycles = _CYCLES_PER_VECTOR * (gates + 1) * self._size
        # Trajectories are drawn eight at a time.
        self._lay_out(
            saved, scratch, cycles + _CYCLES_PER_ROTATION * len(program.rotations), NARROW
        )

    @classmethod
    def propose(cls, simulation: Simulation) -> None:
        """It serves only `Trajectories`."""

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        noise, rotations = self.program.noise, self.program.rotations
        table = [
            (rotation.axis, noise.on_qubit(run.qubit).damping * rotation.noisy)
            for run in self.program.steps
            if isinstance(run, Run)
            for rotation in rotations[run.start : run.stop]
        ]
        reach = accumulate((gate.flip >> LANE_BITS for gate in self._gates), max)
        rows = map(in_place_row, self._gates, map(int.bit_length, reach))
        gates, terms = np.array(list(rows), GATE), self._indexing.terms()
        return gates, terms, np.array(table, kernels.ROTATION), self._size, self._spacing

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        """`seed` ends with the number of columns that are not padding."""
        entropy, columns = seed
        draws = np.ones_like(angles)
        draws[:, :columns] = np.random.default_rng(entropy).random(
            (len(angles), columns), angles.dtype
        )
        values = np.empty((len(self.program.terms), angles.shape[1]), angles.dtype)
        with_lanes(kernels.forward, self.tile)(
            *self._tables, np.cos(angles / 2), np.sin(angles / 2), draws, *space, values
        )
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result = np.empty((angles.shape[1] // self.tile, len(angles), self.tile), angles.dtype)
        with_lanes(kernels.backward, self.tile)(*self._tables, *space, cotangents, result)
        return result.swapaxes(0, 1).reshape(angles.shape)
