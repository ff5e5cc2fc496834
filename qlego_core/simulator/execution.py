"""Running a batch: slots to angles, chunks over threads, terms to observables, and back.

A batch is cut into chunks by the method's cost alone, and sums over chunks go in a fixed order, so
no result depends on the number of threads. A small circuit's kernels take microseconds, so whatever
is done for every call is counted here.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Slot
from qlego_core.protocols.backend import VALUES_SHARE, Pullback, Request
from qlego_core.simulator import resources
from qlego_core.simulator.kernels import slots
from qlego_core.simulator.methods.base import CYCLES_A_SECOND, Method, Workspace
from qlego_core.simulator.methods.window import Window
from qlego_core.simulator.sparse import sparse

_ARRAYS_PER_CHUNK = 4  # angles and terms, their cotangents, and a method's temporaries
_KEPT_SHARE = 4  # forward states wait for the pullback only within 1/4 of the budget
_KEPT_SCHEDULES = 8


class _Slots(NamedTuple):
    """What an execution reads of a request."""

    per_sample: Floats
    shared: Floats
    seed: int = 1


class Compiled:
    """Everything about a circuit, its noise and a dtype that doesn't change from batch to batch."""

    def __init__(self, circuit: Circuit, method: Method, dtype: np.dtype[Any], budget: int) -> None:
        program = method.program
        self.method, self.dtype, self.budget = method, dtype, budget
        self.observables, self.terms = circuit.columns, program.results
        angles, own = [rotation.angle for rotation in program.rotations], circuit.sample_slots
        firsts = [each.first.index + each.first.shared * own for each in program.preparations]
        lengths = [each.reads for each in program.preparations]
        *rows, self.angles = accumulate(lengths, initial=len(angles))
        entries = (
            (row, slot.index + slot.shared * own, slot.scale)
            for row, slot in enumerate(angles)
            if isinstance(slot, Slot)
        )
        self.inputs = sparse(entries, zip(rows, firsts, lengths, strict=True))
        self.offsets = np.zeros(self.angles)
        self.offsets[: len(angles)] = [a.offset if isinstance(a, Slot) else a for a in angles]
        self.outputs, self.baseline = program.readout, np.array(program.baseline, float)
        self._schedules: dict[tuple[int, int], Schedule] = {}

    def run(
        self, per_sample: Floats, shared: Floats, differentiable: bool
    ) -> tuple[Floats, Pullback]:
        """The values and their pullback, for an exact method."""
        execution = Execution(self, _Slots(per_sample, shared), differentiable=differentiable)
        return execution.values(), execution.pullback

    def thread_bytes(self, tiles: int = 1) -> int:
        """The memory of one thread that works on `tiles` tiles at a time."""
        method = self.method
        columns = _ARRAYS_PER_CHUNK * (self.angles + self.terms) * method.tile + method.temporaries
        return (method.scratch + tiles * (method.saved + columns)) * self.dtype.itemsize

    def schedule(self, batch: int) -> "Schedule":
        key = batch, resources.thread_count()
        if (schedule := self._schedules.get(key)) is None:
            if len(self._schedules) == _KEPT_SCHEDULES:
                self._schedules = {}
            schedule = self._schedules[key] = Schedule(self, *key)
        return schedule


class Schedule:
    """How a batch fits the budget: its chunks, its threads, and whether states are kept."""

    def __init__(self, compiled: Compiled, batch: int, threads: int) -> None:
        method, budget = compiled.method, compiled.budget
        tiles = -(-batch // method.tile)
        self.tiles = max(1, min(method.chunk_tiles, tiles))
        while self.tiles > 1 and compiled.thread_bytes(self.tiles) > budget:
            self.tiles //= 2
        self.chunks = -(-tiles // self.tiles)
        self.width, self.columns = self.tiles * method.tile, tiles * method.tile
        each = compiled.thread_bytes(self.tiles)
        self.threads = max(1, min(threads, self.chunks, budget // each))
        per_tile = method.saved + compiled.angles * method.tile
        kept = self.chunks * self.tiles * per_tile * compiled.dtype.itemsize
        self.memory_bytes = self.threads * each
        self.keeps = not method.sampled and kept <= min(
            budget // _KEPT_SHARE, budget - self.memory_bytes
        )
        self.memory_bytes += self.keeps * kept
        tiles_a_thread = min(tiles, -(-self.chunks // self.threads) * self.tiles)
        passes = 1 if self.keeps else 1 + VALUES_SHARE
        widened = compiled.dtype.itemsize / 4  # costs are those of float32
        self.seconds = tiles_a_thread * passes * widened * method.cost / CYCLES_A_SECOND


class Execution:
    """One request's forward pass, and any number of reverse passes."""

    def __init__(
        self, compiled: Compiled, request: Request | _Slots, *, differentiable: bool
    ) -> None:
        self._compiled, self._seed = compiled, request.seed
        # Copies, since an optimiser may change the caller's arrays before the pullback.
        self._per_sample = np.array(request.per_sample, compiled.dtype, order="C")
        self._shared = np.array(request.shared, compiled.dtype)
        self._schedule = schedule = compiled.schedule(len(self._per_sample))
        self._values_shape = len(self._per_sample), compiled.observables
        self._kept: dict[int, tuple[Floats, Floats]] = {}  # each chunk's angles and saved states
        self._memory = None
        self.errors = [0.0]  # estimated, in each chunk's values
        if differentiable and schedule.keeps:
            count = schedule.chunks * schedule.tiles * compiled.method.saved
            self._memory = resources.Buffer(count, compiled.dtype)

    def values(self) -> Floats:
        compiled = self._compiled
        values = np.empty(self._values_shape, compiled.dtype)

        def run(chunk: int) -> None:
            _memory, angles, space = self._prepare(chunk)
            terms = compiled.method.forward(angles, space, (self._seed, 0, chunk))
            if compiled.method.error:
                self.errors.append(compiled.method.estimated_error(space))
            start = chunk * self._schedule.width
            slots.to_values(compiled.outputs, compiled.baseline, terms, start, values)

        resources.for_each(run, self._schedule.chunks, self._schedule.threads)
        return values

    def sample(self, method: Window, draws: Floats) -> None:
        """`Window.sample` for the whole batch."""

        def run(chunk: int) -> None:
            _memory, angles, space = self._prepare(chunk)
            own = draws[:, :, chunk * self._schedule.width :][:, :, : angles.shape[1]]
            padded = np.zeros((*own.shape[:2], angles.shape[1]), angles.dtype)
            padded[:, :, : own.shape[2]] = own
            method.sample(angles, space, padded)
            own[:] = padded[:, :, : own.shape[2]]

        resources.for_each(run, self._schedule.chunks, self._schedule.threads)

    def pullback(self, cotangents: Floats) -> tuple[Floats, Floats]:
        compiled, schedule, method = self._compiled, self._schedule, self._compiled.method
        if cotangents.shape != self._values_shape:
            raise QlegoError(
                f"The pullback takes cotangents of shape {self._values_shape}, "
                f"not {cotangents.shape}."
            )
        d_values = np.array(cotangents, compiled.dtype, order="C")  # one kind, to compile for one
        d_per_sample = np.zeros(self._per_sample.shape, compiled.dtype)
        d_shared = np.zeros((schedule.chunks, len(self._shared)))

        def run(chunk: int) -> None:
            _memory, angles, space = self._prepare(chunk)
            start, seed = chunk * schedule.width, (self._seed, 1, chunk)
            if self._memory is None and not method.sampled:
                method.forward(angles, space, seed)
            d_terms = np.zeros((compiled.terms, angles.shape[1]), compiled.dtype)
            slots.from_values(compiled.outputs, d_values, start, d_terms)
            d_angles = method.backward(angles, space, seed, d_terms)
            slots.from_angles(compiled.inputs, d_angles, start, d_per_sample, d_shared[chunk])

        resources.for_each(run, schedule.chunks, schedule.threads)
        total = d_shared[0] if schedule.chunks == 1 else d_shared.sum(axis=0)
        return d_per_sample, total.astype(compiled.dtype)

    def _prepare(self, chunk: int) -> tuple[resources.Buffer, Floats, Workspace]:
        """A chunk's angles, and memory that is its own while it runs and holds the buffer."""
        compiled, schedule, method = self._compiled, self._schedule, self._compiled.method
        size = schedule.tiles * method.saved
        own = size if self._memory is None else 0
        buffer = resources.scratch(own + method.scratch, compiled.dtype)
        if chunk in self._kept:
            angles, saved = self._kept[chunk]
            return buffer, angles, Workspace(saved, buffer.array)
        start = chunk * schedule.width
        width = min(schedule.width, schedule.columns - start)
        angles = np.empty((compiled.angles, width), compiled.dtype)
        slots.to_angles(
            compiled.inputs, compiled.offsets, self._per_sample, self._shared, start, angles
        )
        if self._memory is None:
            saved = buffer.array[:size].reshape(schedule.tiles, method.saved)
            return buffer, angles, Workspace(saved, buffer.array[size:])
        saved = self._memory.array[chunk * size : (chunk + 1) * size]
        saved = saved.reshape(schedule.tiles, method.saved)
        self._kept[chunk] = angles, saved
        return buffer, angles, Workspace(saved, buffer.array)
