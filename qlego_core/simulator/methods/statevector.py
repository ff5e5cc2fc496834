"""The state vector: exact without gate noise, for circuits too tangled for a narrow window."""

from functools import cached_property

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels import statevector as kernels
from qlego_core.simulator.kernels.indexing import Indexing, in_stages
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.kernels.sweeps import BLOCK_BITS, plan_sweeps, tables
from qlego_core.simulator.kernels.turns import PER_GATE
from qlego_core.simulator.methods.base import Method, Workspace
from qlego_core.simulator.program import Program, Z

# Beyond this, a tile of samples outgrows a core's own cache, and one sample keeps the lanes busy.
MOST_QUBITS_WITH_SAMPLES_IN_LANES = 10
_CYCLES_PER_VECTOR, _CYCLES_PER_FLIP, _CYCLES_PER_ROTATION = 12, 22, 100


class StateVector(Method):
    description = "exact, state vector"

    def __init__(self, program: Program) -> None:
        self._program, stages = program, in_stages(program)
        wide = len(program.qubits) > MOST_QUBITS_WITH_SAMPLES_IN_LANES
        indexing = Indexing.with_amplitudes_in_lanes(program, stages) if wide else None
        self._indexing = indexing = indexing or Indexing(program, stages)
        self._sweeps = plan_sweeps(indexing.stages)
        self.tile = 1 if indexing.in_lanes else LANES
        self._size = size = 1 << indexing.bits
        self._block = min(size, 1 << BLOCK_BITS)
        rotations = len(program.rotations)
        table = PER_GATE * sum(len(sweep.gates) for sweep in self._sweeps)
        self.saved = LANES * _even(2 * size + kernels.PER_ROTATION * rotations + table)
        states = 2 * (size + self._block) + 3 * kernels.STAGGER
        rows = max(rotations, len(program.terms))
        self.scratch = LANES * (kernels.WORK + 2 * states + table + rows)
        flips = {tuple(pair for pair in term if pair[1] != Z) for term in program.terms}
        self.cost = sum(sweep.cost for sweep in self._sweeps) + _CYCLES_PER_ROTATION * rotations
        self.cost += size * (_CYCLES_PER_VECTOR + _CYCLES_PER_FLIP * len(flips))

    @cached_property
    def _tables(self) -> tuple[Array | None, ...]:
        shape = np.array([(self._size, self._block, self._indexing.in_lanes, 0)], kernels.SHAPE)
        axes = np.array([rotation.axis for rotation in self._program.rotations], np.int64)
        return shape, *tables(self._sweeps), self._indexing.terms(), axes

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        values = np.empty((len(self._program.terms), angles.shape[1]), angles.dtype)
        kernels.forward(*self._tables, angles, *space, values)
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result = np.empty_like(angles)
        kernels.backward(*self._tables, *space, cotangents, space.saved[:0], result)
        return result


def _even(vectors: int) -> int:
    """So that each tile's complex vectors start on a cache line."""
    return vectors + vectors % 2
