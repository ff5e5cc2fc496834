"""A state vector that draws amplitude damping's jumps: each column is one trajectory."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.simulator.kernels import damping as kernels
from qlego_core.simulator.kernels.indexing import Indexing
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.kernels.statevector import SIGNS
from qlego_core.simulator.methods.base import Method, Workspace
from qlego_core.simulator.program import Program, Run

_CYCLES_PER_VECTOR, _CYCLES_PER_ROTATION = 50, 1000


class DampedStateVector(Method):
    """Of the program's noise it applies only the damping, after each rotation that is noisy."""

    def __init__(self, program: Program) -> None:
        self._program, self._indexing = program, Indexing(program)
        self._size, gates = 1 << self._indexing.bits, len(self._indexing.gates)
        self._spacing = math.isqrt(gates) + 1
        factors, checkpoints = 8 * len(program.rotations), -(-gates // self._spacing) + 1
        self.saved = 2 * LANES * (factors + checkpoints * self._size)
        self.scratch = LANES * SIGNS + 2 * LANES * (factors + (self._spacing + 1) * self._size)
        self.cost = _CYCLES_PER_VECTOR * (gates + 1) * self._size
        self.cost += _CYCLES_PER_ROTATION * len(program.rotations)

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        noise, rotations = self._program.noise, self._program.rotations
        table = [
            (rotation.axis, noise.on_qubit(run.qubit).damping * rotation.noisy)
            for run in self._program.steps
            if isinstance(run, Run)
            for rotation in rotations[run.start : run.stop]
        ]
        _, _, gates, terms = self._indexing.tables(block_bits=0)
        return gates, terms, np.array(table, kernels.ROTATION), self._size, self._spacing

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        draws = np.random.default_rng(seed).random(angles.shape, angles.dtype)
        values = np.empty((len(self._program.terms), angles.shape[1]), angles.dtype)
        kernels.forward(
            *self._tables, np.cos(angles / 2), np.sin(angles / 2), draws, *space, values
        )
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result = np.empty((angles.shape[1] // LANES, len(angles), LANES), angles.dtype)
        kernels.backward(*self._tables, *space, cotangents, result)
        return result.swapaxes(0, 1).reshape(angles.shape)
