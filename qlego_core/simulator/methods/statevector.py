"""The state vector: exact without gate noise, for circuits too tangled for a narrow window."""

from functools import cached_property

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels import statevector as kernels
from qlego_core.simulator.kernels.indexing import Indexing
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.methods.base import Method, Workspace
from qlego_core.simulator.program import Program

# Up to this width, the state and its adjoint for a tile of samples fit a core's own cache.
MOST_QUBITS_WITH_SAMPLES_IN_LANES = 12
BLOCK_BITS = 11
_CYCLES_PER_VECTOR, _CYCLES_PER_TERM, _CYCLES_PER_ROTATION = 18, 5, 100


class StateVector(Method):
    description = "exact, state vector"

    def __init__(self, program: Program) -> None:
        self._program = program
        wide = len(program.qubits) > MOST_QUBITS_WITH_SAMPLES_IN_LANES
        indexing = Indexing.with_amplitudes_in_lanes(program) if wide else None
        self._indexing = indexing = indexing or Indexing(program)
        self.tile = 1 if indexing.in_lanes else LANES
        self._copies = LANES // self.tile  # the lanes that one sample takes
        self._block_bits = min(BLOCK_BITS, indexing.bits) * indexing.in_lanes
        size, gates = 1 << indexing.bits, len(indexing.gates)
        self.saved = 2 * LANES * size
        states = 2 * (size + (1 << self._block_bits)) + 3 * kernels.STAGGER
        self.scratch = LANES * (kernels.SIGNS + kernels.PER_GATE * gates + 2 * states)
        self.cost = _CYCLES_PER_ROTATION * len(program.rotations) + size * (
            _CYCLES_PER_VECTOR * (gates - indexing.opening + 2)
            + _CYCLES_PER_TERM * len(program.terms)
        )

    @cached_property
    def _tables(self) -> tuple[Array, ...]:
        axes = np.array([rotation.axis for rotation in self._program.rotations], np.int64)
        return *self._indexing.tables(self._block_bits), axes

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        origin = (np.arange(LANES) < self.tile).astype(angles.dtype)
        values = np.empty((len(self._program.terms), angles.shape[1] * self._copies), angles.dtype)
        kernels.forward(*self._tables, origin, *self._halves(angles), *space, values)
        return self._by_sample(values)

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        cos, sin = self._halves(angles)
        result = np.empty_like(cos)
        kernels.backward(*self._tables, cos, sin, *space, self._by_lane(cotangents), result)
        return self._by_sample(result)

    def _halves(self, angles: Floats) -> tuple[Floats, Floats]:
        halves = self._by_lane(angles) / 2
        return np.cos(halves), np.sin(halves)

    def _by_lane(self, columns: Floats) -> Floats:
        return columns.repeat(LANES, axis=1) if self._indexing.in_lanes else columns

    def _by_sample(self, lanes: Floats) -> Floats:
        if not self._indexing.in_lanes:
            return lanes
        sums: Floats = lanes.reshape(len(lanes), lanes.shape[1] // LANES, LANES).sum(axis=2)
        return sums
