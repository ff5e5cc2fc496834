"""Contraction across the qubits: exact with any noise, at a cost set by the gates across a cut."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.wording import count
from qlego_core.simulator.kernels import contraction as kernels
from qlego_core.simulator.kernels.compiling import with_lanes
from qlego_core.simulator.kernels.matrices import RUN, TRAIL, TRAIL_STEP
from qlego_core.simulator.methods.base import CHUNK_CYCLES, Method, Simulation, Workspace
from qlego_core.simulator.methods.channels import rotation_table
from qlego_core.simulator.methods.contraction_passes import Places, Tables, tables
from qlego_core.simulator.methods.contraction_plan import Order, Sweeps, best_order
from qlego_core.simulator.program import Program

_PASSES = 5  # over each branch: for the values, then again, onto the tape, for its sums, and back
_CYCLES_PER_ROTATION = 400
_CYCLES_PER_CALL = 100 * CHUNK_CYCLES  # so that Ctrl-C never waits long


class Contraction(Method):
    reach = "needs few gates across each cut between the qubits, as in a ring of up to 7 layers"

    def __init__(self, program: Program, order: Order) -> None:
        self.program, self._order = program, order
        self._sweeps = Sweeps(program, order)
        self._places = places = Places(order, self._sweeps)
        longest_run = max(node.run.stop - node.run.start for node in order.nodes)
        scratch = max(places.end, 2 * places.mirror + TRAIL + TRAIL_STEP * longest_run)
        cycles = _PASSES * self._sweeps.cycles + _CYCLES_PER_ROTATION * len(program.rotations)
        self._lay_out(0, scratch, cycles)
        width = count(order.widest, "number")
        self.description = f"exact, contraction across the qubits, {width} wide"

    @classmethod
    def propose(cls, simulation: Simulation) -> Method | None:
        program = simulation.in_paulis
        return cls(program, order) if program and (order := best_order(program)) else None

    @cached_property
    def _tables(self) -> tuple[Tables, Array, Array]:
        runs = [(node.run.start, node.run.stop, node.enters) for node in self._order.nodes]
        passes = tables(self._order, self._sweeps, self._places)
        return passes, np.array(runs, RUN), rotation_table(self.program)

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        values = np.zeros((len(self.program.terms), angles.shape[1]), angles.dtype)
        part = np.zeros_like(values)
        for _ in self._contract(self._tables[0].forward, angles, space, part, part[:0]):
            values += part
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result, part = np.zeros_like(angles), np.empty_like(angles)
        if len(angles):
            for _ in self._contract(self._tables[0].backward, angles, space, cotangents, part):
                result += part
        return result

    def _contract(
        self, passes: Array, angles: Floats, space: Workspace, terms: Floats, d_angles: Floats
    ) -> Iterator[None]:
        """Run the slices a group at a time, and stop after each."""
        (*_, slices, blocks, offsets), runs, channels = self._tables
        fixed = blocks, offsets, runs, channels, self._places.mirror, np.cos(angles), np.sin(angles)
        group = max(1, len(slices) * _CYCLES_PER_CALL // self.cost)
        for start in range(0, len(slices), group):
            with_lanes(kernels.contract, self.tile)(
                passes, slices[start : start + group], *fixed, space.scratch, terms, d_angles
            )
            yield
