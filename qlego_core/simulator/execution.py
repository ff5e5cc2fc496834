"""Running a batch: slots to angles, chunks over threads, terms to observables, and back.

A batch is cut into chunks by the method's cost alone, and sums over chunks go in a fixed order, so
no result depends on the number of threads.
"""

from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Slot
from qlego_core.protocols.backend import Request
from qlego_core.simulator import resources
from qlego_core.simulator.methods.base import CHUNK_CYCLES, Method, Workspace
from qlego_core.simulator.program import Program
from qlego_core.simulator.sparse import Sparse

_ARRAYS_PER_CHUNK = 6  # angles, cosines, sines, their cotangents, and temporaries
_KEPT_SHARE = 4  # forward states wait for the pullback only within 1/4 of the budget


class Compiled:
    """Everything about a circuit, its noise and a dtype that doesn't change from batch to batch."""

    def __init__(
        self, circuit: Circuit, program: Program, method: Method, dtype: np.dtype[Any], budget: int
    ) -> None:
        self.method, self.dtype, self.budget = method, dtype, budget
        self.sample_slots = circuit.sample_slots
        self.observables = len(circuit.observables)
        angles = [rotation.angle for rotation in program.rotations]
        shape = len(angles), self.sample_slots + circuit.shared_slots
        entries = (
            (row, slot.index + slot.shared * self.sample_slots, slot.scale)
            for row, slot in enumerate(angles)
            if isinstance(slot, Slot)
        )
        self.to_angles, self.to_observables = Sparse(shape, entries), program.readout
        self.from_angles = self.to_angles.transposed()
        self.from_observables = self.to_observables.transposed()
        offsets = [angle.offset if isinstance(angle, Slot) else angle for angle in angles]
        self.offsets = np.array(offsets, dtype).reshape(-1, 1)
        self.baseline = np.array(program.baseline, dtype)
        self._rows = sum(shape) + len(program.terms)
        self.chunk_tiles = max(1, CHUNK_CYCLES // max(1, method.cost))

    def thread_bytes(self, tiles: int = 1) -> int:
        """The memory of one thread that works on `tiles` tiles at a time."""
        per_tile = self.method.saved + _ARRAYS_PER_CHUNK * self._rows * self.method.tile
        return (self.method.scratch + tiles * per_tile) * self.dtype.itemsize


class Schedule:
    """How a batch fits the budget: its chunks, its threads, and whether states are kept."""

    def __init__(self, compiled: Compiled, batch: int) -> None:
        method, budget = compiled.method, compiled.budget
        tiles = -(-batch // method.tile)
        self.tiles = max(1, min(compiled.chunk_tiles, tiles))
        while self.tiles > 1 and compiled.thread_bytes(self.tiles) > budget:
            self.tiles //= 2
        self.chunks = -(-tiles // self.tiles)
        each = compiled.thread_bytes(self.tiles)
        self.threads = max(1, min(resources.thread_count(), self.chunks, budget // each))
        per_tile = method.saved + len(compiled.offsets) * method.tile
        kept = self.chunks * self.tiles * per_tile * compiled.dtype.itemsize
        self.memory_bytes = self.threads * each
        self.keeps = not method.sampled and kept <= min(
            budget // _KEPT_SHARE, budget - self.memory_bytes
        )
        self.memory_bytes += self.keeps * kept


class Execution:
    """One request's forward pass, and any number of reverse passes."""

    def __init__(self, compiled: Compiled, request: Request, *, differentiable: bool) -> None:
        self._compiled, self._seed = compiled, request.seed
        # Copies, since an optimiser may change the caller's arrays before the pullback.
        self._per_sample = np.array(request.per_sample, compiled.dtype)
        self._shared = np.array(request.shared, compiled.dtype)
        self._schedule = schedule = Schedule(compiled, len(self._per_sample))
        self._kept, self._kept_angles = None, dict[int, Floats]()
        if differentiable and schedule.keeps:
            count = schedule.chunks * schedule.tiles * compiled.method.saved
            self._kept = resources.Buffer(count, compiled.dtype)

    def values(self) -> Floats:
        compiled, schedule = self._compiled, self._schedule
        values = np.empty((len(self._per_sample), compiled.observables), compiled.dtype)

        def run(chunk: int) -> None:
            rows, angles = self._angles(chunk)
            _memory, space = self._workspace(chunk)
            terms = compiled.method.forward(angles, space, (self._seed, 0, chunk))
            values[rows] = (compiled.to_observables @ terms).T[: len(values[rows])]

        resources.for_each(run, schedule.chunks, schedule.threads)
        values += compiled.baseline
        return values

    def pullback(self, cotangents: Floats) -> tuple[Floats, Floats]:
        compiled, schedule, method = self._compiled, self._schedule, self._compiled.method
        if cotangents.shape != (shape := (len(self._per_sample), compiled.observables)):
            raise QlegoError(
                f"The pullback takes cotangents of shape {shape}, not {cotangents.shape}."
            )
        d_per_sample = np.empty_like(self._per_sample)
        d_shared = np.empty((schedule.chunks, len(self._shared)), compiled.dtype)

        def run(chunk: int) -> None:
            rows, angles = self._angles(chunk)
            _memory, space = self._workspace(chunk)
            count, seed = len(d_per_sample[rows]), (self._seed, 1, chunk)
            if self._kept is None and not method.sampled:
                method.forward(angles, space, seed)
            padded = np.zeros((compiled.observables, angles.shape[1]), compiled.dtype)
            padded[:, :count] = cotangents[rows].T
            d_angles = method.backward(angles, space, seed, compiled.from_observables @ padded)
            d_slots = (compiled.from_angles @ d_angles)[:, :count]
            d_per_sample[rows] = d_slots[: compiled.sample_slots].T
            d_shared[chunk] = d_slots[compiled.sample_slots :].sum(axis=1)

        resources.for_each(run, schedule.chunks, schedule.threads)
        return d_per_sample, d_shared.sum(axis=0, dtype=np.float64).astype(compiled.dtype)

    def _angles(self, chunk: int) -> tuple[slice, Floats]:
        """A chunk's rows of the batch, and its angles, padded to whole tiles."""
        compiled, tile = self._compiled, self._compiled.method.tile
        width = self._schedule.tiles * tile
        rows = slice(chunk * width, (chunk + 1) * width)
        if chunk in self._kept_angles:
            return rows, self._kept_angles[chunk]
        samples = self._per_sample[rows]
        shape = compiled.to_angles.shape[1], -(-len(samples) // tile) * tile
        slots = np.zeros(shape, compiled.dtype)
        slots[: compiled.sample_slots, : len(samples)] = samples.T
        slots[compiled.sample_slots :] = self._shared[:, None]
        angles = compiled.to_angles @ slots + compiled.offsets
        if self._kept is not None:
            self._kept_angles[chunk] = angles
        return rows, angles

    def _workspace(self, chunk: int) -> tuple[resources.Buffer, Workspace]:
        """The chunk's memory, which is its own for as long as it holds the buffer."""
        method, tiles = self._compiled.method, self._schedule.tiles
        size = tiles * method.saved
        own = size if self._kept is None else 0
        buffer = resources.Buffer(own + method.scratch, self._compiled.dtype)
        saved = buffer.array if self._kept is None else self._kept.array[chunk * size :]
        return buffer, Workspace(saved[:size].reshape(tiles, method.saved), buffer.array[own:])
