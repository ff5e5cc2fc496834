"""Keeping traces of a QNode, and knowing when none of them stands for it any more."""

from collections.abc import Sequence
from typing import Any

import autoray
import torch
from torch import Tensor, nn

from qlego_core import QlegoError, Trace
from qlego_pennylane.bridge.calling import Work, record, work_of
from qlego_pennylane.bridge.closures import Watch
from qlego_pennylane.bridge.translation import Job

_SHAPES_KEPT = 32
_BRANCHES_KEPT = 8
# After this many calls in a row that no trace served, only one call in `_RETRY` is traced.
_PATIENCE = 4
_RETRY = 64
# A trace holds an index for each number, and so large a batch hides the function's own time.
_MOST_TRACED = 2**18
_CHANGES = "changes what it reads"


def _allclose(first: Any, second: Any, *args: Any, **kwargs: Any) -> bool:
    """Torch's takes no plain number, so PennyLane would check a norm in numpy, out of a trace."""
    if not isinstance(second, int | float):
        return torch.allclose(first, second, *args, **kwargs)
    first = first.to(torch.promote_types(first.dtype, torch.float64))
    return bool(torch.isclose(first, torch.full_like(first, second), *args, **kwargs).all())


autoray.register_function("torch", "allclose", _allclose)


class _NotBroadcastError(Exception):
    """The function made no circuit for each row of a batch."""


class Tracer:
    """Gives the work of a call: from a trace where one holds, and else from the function itself.

    A function that broadcasts is traced for each shape of batch, so it may do anything with the
    batch. One written for a single sample is traced once, and the trace runs on all the rows.
    """

    def __init__(
        self, qnode: Any, names: Sequence[str], shots: int | None, owner: nn.Module
    ) -> None:
        self.qnode, self._names, self._shots, self._owner = qnode, names, shots, owner
        self._watch: Watch | None = None
        self._traces: dict[Any, list[Trace]] = {}
        self._refused: set[Any] = set()
        self._by_row: dict[torch.Size, bool] = {}
        self._misses = 0
        self.problem: str | None = None

    def works(self, inputs: Tensor, weights: list[Tensor]) -> Work | list[Work]:
        """The work for the whole of `inputs`, or a list with that of each row."""
        if self._watch is None or self._watch.changed():
            self._watch = Watch(self.qnode, self._owner)
            self._traces.clear()
            self._refused.clear()
            self._by_row.clear()
        if inputs.ndim == 1:
            return self._work(inputs, weights)
        if self._by_row.get(inputs.shape):
            return self._of_rows(inputs, weights)
        try:
            return self._work(inputs, weights)
        except Exception as error:
            failure = error
        try:
            works = self._of_rows(inputs, weights)
        except Exception as error:
            if isinstance(failure, _NotBroadcastError) or isinstance(error, QlegoError):
                raise
            raise failure from None
        self._by_row[inputs.shape] = True
        return works

    def _work(self, inputs: Tensor, weights: list[Tensor]) -> Work:
        key = inputs.shape, inputs.dtype, *(weight.shape for weight in weights)
        if work := self._replay(key, inputs, weights):
            return work
        # Under `torch.func`, PennyLane's checks of values fail, and only a trace can make them.
        if torch._C._are_functorch_transforms_active():
            return self._newly_traced(key, inputs, weights) or self._direct(inputs, weights)
        # First as PennyLane calls it, to see whether it changes anything that it reads.
        work = self._direct(inputs, weights)
        return self._newly_traced(key, inputs, weights) or work

    def _direct(self, inputs: Tensor, weights: list[Tensor]) -> Work:
        tape, layout = self._checked(inputs, *weights)
        return work_of(self.qnode, tape, layout, _real(inputs, weights), bake=False)

    def _newly_traced(self, key: Any, inputs: Tensor, weights: list[Tensor]) -> Work | None:
        if self._worth_tracing(key, inputs) and self._trace(key, inputs, weights):
            return self._replay(key, inputs, weights, again=False)
        return None

    def _checked(self, inputs: Tensor, *weights: Tensor) -> tuple[Any, Any]:
        tape, layout = self._record(inputs, *weights)
        if inputs.ndim > 1 and not self._broadcasts(tape, inputs, weights):
            raise _NotBroadcastError
        return tape, layout

    def _of_rows(self, inputs: Tensor, weights: list[Tensor]) -> Work | list[Work]:
        key = "rows", inputs.shape[1], inputs.dtype, *(weight.shape for weight in weights)
        if key not in self._traces and self._worth_tracing(key, inputs[0]):
            self._trace(key, inputs[0], weights, rows=True)
        if (work := self._replay(key, inputs, weights)) is None:
            return [self._work(row, weights) for row in inputs]
        (job,) = work.jobs
        job = job._replace(per_sample=job.per_sample.expand(len(inputs), -1))
        return work._replace(jobs=[job])

    def _broadcasts(self, tape: Any, inputs: Tensor, weights: Sequence[Tensor]) -> bool:
        rows, features = inputs.shape
        if tape.batch_size != rows:
            return False
        if rows != features or inputs.shape in self._by_row:
            return True
        # In a square batch, `inputs[i]` is a row that looks like a column. One more row tells.
        try:
            size = self._record(torch.cat([inputs, inputs[:1]]), *weights)[0].batch_size
        except Exception:
            size = None
        self._by_row[inputs.shape] = size == features
        return bool(size != features)

    def _replay(
        self, key: Any, inputs: Tensor, weights: list[Tensor], *, again: bool = True
    ) -> Work | None:
        assert self._watch
        for trace in self._traces.get(key, ()):
            if results := trace(inputs, *weights, *self._watch.trainable):
                self._misses *= not again
                self.problem = None
                return Work(results[0], [Job(*results[1:])])
        return None

    def _worth_tracing(self, key: Any, inputs: Tensor) -> bool:
        assert self._watch
        self._misses += 1
        if self._watch.changed():
            blind = self._watch.blind
            self.problem = f"uses {blind}, which can't be watched" if blind else _CHANGES
            return False
        if inputs.numel() > _MOST_TRACED:
            self.problem = f"gets over {_MOST_TRACED:,} numbers at once"
            return False
        patient = self._misses <= _PATIENCE or self._misses % _RETRY == 0
        room = len(self._traces.get(key, ())) < _BRANCHES_KEPT
        if key not in self._refused and not (patient and room):
            self.problem = "gets another shape or makes other gates at nearly every call"
        return patient and room and key not in self._refused

    def _trace(
        self, key: Any, inputs: Tensor, weights: list[Tensor], *, rows: bool = False
    ) -> bool:
        try:
            trace = self._traced(inputs, weights)
            if rows:
                # The first trace tells which of the shared values are really a sample's own.
                trace = self._traced(inputs, weights, trace.depends(3, 0), alone=True)
        except Exception as error:
            # The function itself is always right, and raises its own errors when it is called.
            self.problem = str(error) if isinstance(error, QlegoError) else f"raises {error!r}"
            self._refused.add(key)
            return False
        if key not in self._traces and len(self._traces) == _SHAPES_KEPT:
            del self._traces[next(iter(self._traces))]
        self._traces.setdefault(key, []).append(trace)
        return True

    def _traced(
        self,
        inputs: Tensor,
        weights: list[Tensor],
        varying: Sequence[bool] = (),
        alone: bool = False,
    ) -> Trace:
        dtype = _real(inputs, weights)

        def function(*arguments: Tensor) -> list[Any]:
            tape, layout = self._checked(*arguments)
            if alone and tape.batch_size is not None:
                raise QlegoError("makes a batch of circuits for each sample")
            work = work_of(self.qnode, tape, layout, dtype, bake=True, varying=varying)
            if work.finish:
                raise QlegoError("has a transform that combines results")
            return [layout, *work.jobs[0]]

        assert self._watch
        trace = Trace(function, inputs, *weights, captured=self._watch.trainable)
        if self._watch.changed():
            raise QlegoError(_CHANGES)
        return trace

    def _record(self, *arguments: Tensor) -> tuple[Any, Any]:
        return record(self.qnode, dict(zip(self._names, arguments, strict=True)), self._shots)


def _real(inputs: Tensor, weights: list[Tensor]) -> torch.dtype:
    double = any(t.dtype in (torch.float64, torch.complex128) for t in (inputs, *weights))
    return torch.float64 if double else torch.float32
