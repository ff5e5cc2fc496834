"""A function that is traced once for each kind of call, and checked now and then."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
import torch
from autograd.tracer import trace_stack
from torch import Tensor

from qlego_core import QlegoError, QlegoWarning
from qlego_pennylane.bridge.arguments import describe, rebuild
from qlego_pennylane.bridge.calling import Layout, Recording
from qlego_pennylane.bridge.captures import Captures, Holders
from qlego_pennylane.bridge.contents import Contents
from qlego_pennylane.bridge.fingerprints import OpaqueError
from qlego_pennylane.bridge.programs import in_torch_func, is_first_order
from qlego_pennylane.bridge.standins import tracing_floats
from qlego_pennylane.bridge.tapes import Runner
from qlego_pennylane.bridge.traces import IN_PLACE, JaxTrace, TorchTrace
from qlego_pennylane.bridge.values import UnsupportedError, library_of

LONGEST_UNCHECKED = 128
# A pause is where a program most often changes something: a new epoch, or a notebook's next cell.
_PAUSE_SECONDS = 1.0
_KINDS_KEPT = 256
_BRANCHES_KEPT = 16
# Once so many traces of one function have gone unused, a kind of call must recur to get another.
_UNUSED_ALLOWED = 16
_RECURRENCES = 8
_MISSES_IN_A_ROW = 64
_DIFFERS = "gives other gates than its trace"

# By the function's code, since a program may make a new QNode of it for every call.
_unused: Counter[object] = Counter()
_made_anew: Counter[object] = Counter()  # QNodes in a row that were called only once


@dataclass
class _Kind:
    """Calls that differ only in their arrays' numbers, and a trace for each way of branching."""

    under_jax: bool
    traces: list[Any] = field(default_factory=list)
    wraps: bool = False
    refused: bool = False
    unsupported: str | None = None
    calls: int = 0
    next_check: int = 2
    last_called: float = 0.0
    holders: list[Holders] = field(default_factory=list)


class Frozen:
    """`record` takes a call's args and kwargs, and gives the tapes that the QNode would run."""

    def __init__(self, qnode: Any, record: Callable[..., Recording], runner: Runner) -> None:
        self._qnode, self._record, self._runner = qnode, record, runner
        self._code = getattr(qnode.func, "__code__", type(qnode.func))
        self._kinds: dict[object, _Kind] = {}
        self._misses = 0
        self.cause: str | None = None

    def __call__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dtype: torch.dtype = torch.float64,
        joined: bool = False,
    ) -> tuple[Layout, Any]:
        """The layout, and the results as `Runner.run` gives them."""
        leaves: list[Any] = []
        # While gradients are taken, what the function reads from outside may have one too.
        differentiating = trace_stack.top >= 0
        mode = differentiating, torch.is_grad_enabled(), dtype
        try:
            named = describe(kwargs, leaves) if kwargs else None
            key = mode, named, *[describe(arg, leaves) for arg in args]
        except (OpaqueError, RecursionError) as error:
            self.warn(f"it is given {error}")
            return self._run(self._record(args, kwargs), dtype, joined)
        kind = self._kinds.get(key)
        if kind is None or (kind.holders and any(map(Holders.have_changed, kind.holders))):
            if len(self._kinds) >= _KINDS_KEPT:
                self._kinds.pop(next(iter(self._kinds)), None)
            under_jax = self._qnode.interface.startswith("jax") or _has_jax(leaves)
            kind = self._kinds[key] = _Kind(under_jax)
        if differentiating and not is_first_order(leaves):
            return self._run(self._record(args, kwargs), dtype, joined)
        kind.calls += 1
        before, kind.last_called = kind.last_called, time.monotonic()
        if kind.traces and (
            kind.calls >= kind.next_check or kind.last_called > before + _PAUSE_SECONDS
        ):
            self._check(kind, _Call(self._record, args, kwargs, leaves), dtype)
        for trace in kind.traces:
            if (results := trace.run(leaves, joined, kind.wraps)) is not None:
                self._misses = 0
                return trace.layout, results
        return self._miss(kind, _Call(self._record, args, kwargs, leaves), dtype, joined)

    def warn(self, cause: str) -> None:
        if self.cause is None:
            self.cause = cause
            name = getattr(self._qnode.func, "__name__", "the function")
            message = f"jit can't freeze {name}, so it is called every time: {cause}"
            warnings.warn(f"{message.rstrip('.')}.", QlegoWarning, stacklevel=6)

    def _miss(
        self, kind: _Kind, call: "_Call", dtype: torch.dtype, joined: bool
    ) -> tuple[Layout, Any]:
        if kind.unsupported:
            raise UnsupportedError(kind.unsupported)
        if not self._is_worth_tracing(kind):
            return self._run(call.as_given(), dtype, joined)
        recording, seen, in_place = (
            (None, Captures(()), False) if kind.under_jax else call.watched()
        )
        try:
            if in_place:
                raise QlegoError(IN_PLACE)
            trace = self._trace(kind, call, seen.found, dtype)
            if recording and not (
                trace.roughly_agrees(recording, call.leaves)
                and trace.agrees_nearby(call.with_leaves, call.leaves)
            ):
                raise QlegoError(_DIFFERS)
        except Exception as error:
            cause = _cause(error)
        else:
            cause = ""
        if cause:
            return self._refused(kind, recording or call.as_given(), cause, dtype, joined)
        kind.traces.append(trace)
        if seen.found or seen.fixed:
            kind.holders.append(Holders(seen.found, seen.fixed))
        kind.wraps = bool(recording and self._wraps(recording))
        _unused[self._code] += len(kind.traces) == 1
        if (results := trace.run(call.leaves, joined, kind.wraps)) is None:
            return self._run(recording or call.as_given(), dtype, joined)
        return trace.layout, results

    def _refused(
        self, kind: _Kind, recording: Recording, cause: str, dtype: torch.dtype, joined: bool
    ) -> tuple[Layout, Any]:
        try:
            results = self._run(recording, dtype, joined)
        except UnsupportedError as error:
            kind.unsupported = None if kind.traces else str(error)
            raise
        kind.refused = True
        self.warn(cause)
        return results

    def _is_worth_tracing(self, kind: _Kind) -> bool:
        # Under `torch.func` a tensor's numbers can't be read, to compare a trace with.
        if kind.refused or in_torch_func():
            return False
        if len(kind.traces) >= _BRANCHES_KEPT:
            self.warn(f"it branches on its arrays in over {_BRANCHES_KEPT} ways")
            return False
        self._misses += kind.calls == 1
        if self._misses == _MISSES_IN_A_ROW:
            self.warn("its arguments have new shapes, or differ in more than floats, at every call")
        is_new = len(self._kinds) == kind.calls == 1
        _made_anew[self._code] = _made_anew[self._code] + 1 if is_new else 0
        if _made_anew[self._code] == _MISSES_IN_A_ROW:
            self.warn("its QNode is made anew for each call. Make it once, outside the loop")
        return _unused[self._code] < _UNUSED_ALLOWED or kind.calls >= _RECURRENCES

    def _trace(self, kind: _Kind, call: "_Call", captured: list[Tensor], dtype: torch.dtype) -> Any:
        engine, wires = self._runner.engine, self._qnode.device.wires
        if kind.under_jax:
            return JaxTrace(call.with_leaves, call.leaves, engine, wires)
        trace = partial(TorchTrace, call.with_leaves, call.leaves, captured, engine, wires, dtype)
        try:
            return trace()
        except QlegoError as error:
            if "Python number" not in str(error):
                raise
        with tracing_floats(self._qnode.func):
            return trace()

    def _check(self, kind: _Kind, call: "_Call", dtype: torch.dtype) -> None:
        """Call the function. Where rounding could explain a difference, a new trace decides."""
        if in_torch_func():
            return
        if kind.next_check == 2:
            _unused[self._code] -= 1
            _made_anew[self._code] = 0
        # JAX takes far longer to trace than a function takes to run.
        growth, longest = (8, 8 * LONGEST_UNCHECKED) if kind.under_jax else (2, LONGEST_UNCHECKED)
        kind.next_check = min(growth * kind.calls, kind.calls + longest)
        suspect, captured = kind.traces[0], []
        if not kind.under_jax:
            recording = call.as_given()
            verdicts = ((trace, trace.agrees(recording, call.leaves)) for trace in kind.traces)
            suspect, agrees = next((v for v in verdicts if v[1] is not None), (None, True))
            if agrees:
                return
            captured = call.watched()[1].found
        unchanged = False
        with suppress(Exception):
            unchanged = suspect.equals(self._trace(kind, call, captured, dtype), call.leaves)
        if unchanged:
            if not kind.under_jax and not suspect.roughly_agrees(recording, call.leaves):
                kind.traces, kind.refused = [], True
                self.warn(f"it {_DIFFERS}, so some earlier results may be wrong")
            return
        self._kinds.clear()
        raise QlegoError(
            f"{getattr(self._qnode.func, '__name__', 'The function')} no longer does what jit "
            "traced: something that it reads from outside has changed, so some earlier results "
            "may have used the old value. Make that an argument, or take jit away."
        )

    def _run(self, recording: Recording, dtype: torch.dtype, joined: bool) -> tuple[Layout, Any]:
        results = self._runner.run(recording, self._qnode.device.wires, dtype, joined)
        if isinstance(results, list) and _is_numpy(results[0]) and self._wraps(recording):
            results = [qml.numpy.array(each) if _is_numpy(each) else each for each in results]
        return recording.layout, results

    def _wraps(self, recording: Recording) -> bool:
        """Whether the QNode would return PennyLane's tensors in place of NumPy's arrays."""
        qnode = self._qnode
        backpropagates = qnode.diff_method in ("best", "backprop") and not qnode.shots
        if not backpropagates or qnode.device.name.startswith("lightning."):
            return False
        if qnode.interface != "auto":
            return bool(qnode.interface == "autograd")
        values = (value for tape in recording.tapes for op in tape.operations for value in op.data)
        return any(isinstance(value, qml.numpy.tensor) for value in values)


@dataclass
class _Call:
    record: Callable[..., Recording]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    leaves: list[Any]

    def as_given(self) -> Recording:
        return self.record(self.args, self.kwargs)

    def with_leaves(self, leaves: Sequence[Any]) -> Recording:
        kwargs, args = rebuild((self.kwargs, self.args), iter(leaves))
        return self.record(args, kwargs)

    def watched(self) -> tuple[Recording, Captures, bool]:
        """Also the tensors that it read from outside, and whether it changed its own."""
        tensors = [t for t in self.leaves if isinstance(t, Tensor) and not t.is_inference()]
        versions = [tensor._version for tensor in tensors]
        with Captures(self.leaves) as captures:
            recording = self.as_given()
        captures.note([Contents(tape).values for tape in recording.tapes])
        return recording, captures, versions != [tensor._version for tensor in tensors]


def _has_jax(leaves: list[Any]) -> bool:
    return bool(library_of(leaves).__name__.startswith("jax"))


def _is_numpy(result: Any) -> bool:
    return isinstance(result, np.ndarray | np.generic)


def _cause(error: Exception) -> str:
    if isinstance(error, UnsupportedError):
        return str(error)
    if isinstance(error, QlegoError):
        return f"it {error}"
    return f"on traced arrays it raises {type(error).__name__}: {error}"
