"""The state vector: exact without gate noise, for circuits too tangled for a narrow window."""

from functools import cached_property
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels import statevector as kernels
from qlego_core.simulator.kernels.gates import PER_GATE
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.methods.base import Method, Simulation, Workspace
from qlego_core.simulator.methods.statevector_ends import Amplitudes, JointProbabilities
from qlego_core.simulator.methods.statevector_indexing import Indexing, in_stages
from qlego_core.simulator.methods.statevector_sweeps import (
    BLOCK_BITS,
    matrices,
    plan_sweeps,
    tables,
)
from qlego_core.simulator.operations import Z
from qlego_core.simulator.program import Program

# Beyond this, a tile of samples outgrows a core's own cache, and one sample keeps the lanes busy.
MOST_QUBITS_WITH_SAMPLES_IN_LANES = 10
_CYCLES_PER_VECTOR, _CYCLES_PER_FLIP, _CYCLES_PER_ROTATION = 12, 22, 100
_CYCLES_PER_END, _PLANES = 150, 8  # of numpy's work on amplitudes or probabilities


class StateVector(Method):
    reach = "can't apply noise to gates, only to the readout"
    holds_amplitudes = True
    description = "exact, state vector"

    def __init__(self, program: Program) -> None:
        self.program, stages = program, in_stages(program)
        wide = len(program.qubits) > MOST_QUBITS_WITH_SAMPLES_IN_LANES
        indexing = Indexing.with_amplitudes_in_lanes(program, stages) if wide else None
        self._indexing = indexing = indexing or Indexing(program, stages)
        self._amplitudes = Amplitudes(program, indexing) if program.preparations else None
        self._probabilities = JointProbabilities(program, indexing) if program.joints else None
        self._prepared = self._amplitudes.vectors if self._amplitudes else 0
        self._sweeps = plan_sweeps(indexing.stages, max(0, self._prepared.bit_length() - 1))
        self._matrices: dict[np.dtype[Any], Floats] = {}
        sides = [len(dense.matrix) for each in self._sweeps if (dense := each.gates[0].dense)]
        self._size = size = 1 << indexing.bits
        self._block = max([min(size, 1 << BLOCK_BITS), *sides])
        rotations = len(program.rotations)
        table = PER_GATE * sum(len(sweep.gates) for sweep in self._sweeps)
        saved = _even(2 * size + kernels.PER_ROTATION * rotations + table)
        states = 2 * (size + self._block) + 3 * kernels.STAGGER
        scratch = kernels.WORK + 2 * states + table + max(rotations, len(program.terms))
        flips = {tuple(pair for pair in term if pair[1] != Z) for term in program.terms}
        ends = bool(self._amplitudes) + len(program.joints)
        cycles = sum(sweep.cost for sweep in self._sweeps) + _CYCLES_PER_ROTATION * rotations
        cycles += size * (
            _CYCLES_PER_VECTOR + _CYCLES_PER_FLIP * len(flips) + _CYCLES_PER_END * ends
        )
        self._lay_out(saved, scratch, cycles, LANES)
        self.tile = indexing.tile
        self.temporaries = LANES * (_PLANES * size * bool(ends) + sum(2 * n * n for n in sides))

    @classmethod
    def propose(cls, simulation: Simulation) -> Method | None:
        program = simulation.pure
        return cls(program) if program and not program.noise.on_gates else None

    @cached_property
    def _tables(self) -> tuple[Array | None, ...]:
        shape = self._size, self._block, self._indexing.in_lanes, self._prepared
        axes = np.array([rotation.axis for rotation in self.program.rotations], np.int64)
        return np.array([shape], kernels.SHAPE), *tables(self._sweeps), self._indexing.terms(), axes

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        program, dtype = self.program, angles.dtype
        values = np.empty((program.results, angles.shape[1]), dtype)
        saved = space.saved[: angles.shape[1] // self.tile]
        if dtype not in self._matrices:
            self._matrices[dtype] = matrices(self._sweeps, dtype)
        if self._amplitudes:
            self._amplitudes.write(angles[len(program.rotations) :], saved)
        kernels.forward(*self._tables, self._matrices[dtype], angles, *space, values)
        if self._probabilities:
            self._probabilities.read(saved, values[len(program.terms) :])
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result, saved = np.empty_like(angles), space.saved[: angles.shape[1] // self.tile]
        tiles = len(saved) if self._amplitudes or self._probabilities else 0
        adjoints = np.zeros((tiles, 2 * LANES * self._size), angles.dtype)
        if self._probabilities:
            self._probabilities.unread(saved, cotangents[len(self.program.terms) :], adjoints)
        dense = self._matrices[angles.dtype]
        kernels.backward(*self._tables, dense, *space, cotangents, adjoints, result)
        if self._amplitudes:
            rotations = len(self.program.rotations)
            self._amplitudes.unwrite(angles[rotations:], adjoints, result[rotations:])
        return result


def _even(vectors: int) -> int:
    """So that each tile's complex vectors start on a cache line."""
    return vectors + vectors % 2
