"""A function's arithmetic, recorded once and checked."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from qlego_core._util.errors import QlegoError
from qlego_core.execution.tracing.merging import merge
from qlego_core.execution.tracing.recording import Recorder
from qlego_core.execution.tracing.steps import Graph, Read, from_json, to_json

Function = Callable[..., Sequence[Any]]

_STORED = ("_shapes", "_steps", "_guards", "_expected", "_results")


class Trace:
    """What a function does with its tensors, as a few vector operations that run without it.

    The function is run on the examples, and again on nearby values, where its results and their
    gradients must be the trace's. A branch on a tensor becomes a condition of the trace.

    Call the trace as the function. Any argument may gain a leading axis of rows, which the results
    that depend on it then have too. It returns None if a branch would have gone another way.

    Parameters
    ----------
    function : callable
        Takes tensors, and returns a sequence. Members that are no tensors must be equal from call
        to call, and the trace returns them as they are.
    *examples : torch.Tensor
        Its arguments.
    captured : sequence of torch.Tensor, optional
        Trainable tensors that it reads without being given them. The trace takes them as further
        arguments.

    Raises
    ------
    QlegoError
        If no trace can stand for the function. The message completes "The function ...".

    Examples
    --------
    >>> import torch
    >>> from qlego_core import Trace
    >>> def angles(x, w):
    ...     return [torch.stack([w[k] * x[k] for k in range(2)]), w + 1]
    >>> trace = Trace(angles, torch.ones(2), torch.ones(2))
    >>> trace(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), torch.tensor([10.0, 20.0]))
    [tensor([[10., 40.],
            [30., 80.]]), tensor([11., 21.])]
    """

    def __init__(
        self, function: Function, *examples: Tensor, captured: Sequence[Tensor] = ()
    ) -> None:
        with _plain_torch(), _drawing_nothing():
            leaves = [_leaf(_unwrapped(example, first=True).cpu()) for example in examples]
            results = self._record(function, leaves, captured)
            if not self._verify(results, [*leaves, *captured]):
                raise QlegoError("gives other results than its trace")
            self._verify_nearby(function, leaves, captured)

    def __call__(self, *arguments: Tensor) -> list[Any] | None:
        segments, dtype = self._segments(arguments)
        if self._expected:
            broken = self._guards.take(segments, torch.float64) != self._constants.new_tensor(
                self._expected
            )
            if _unwrapped(broken).any():
                return None
        return [r.take(segments, dtype) if isinstance(r, Read) else r for r in self._results]

    def graph(self, *arguments: Tensor) -> Graph:
        """Its steps, for running them without torch on arguments of these shapes."""
        with _plain_torch(), torch.no_grad():
            sizes = [segment.numel() for segment in self._segments(arguments)[0]]
        conditions = self._guards, self._expected
        return Graph(sizes, self._constants.numpy(), self._steps, self._results, *conditions)

    def _segments(self, arguments: Sequence[Tensor]) -> tuple[list[Tensor], torch.dtype]:
        dtype = reduce(torch.promote_types, (a.dtype for a in arguments), torch.float32)
        segments = [
            argument.reshape(*argument.shape[: argument.ndim - len(shape)], size)
            for argument, (shape, size) in zip(arguments, self._shapes, strict=True)
        ]
        segments.append(self._constants)
        for step in self._steps:
            segments.append(step.run(segments, dtype))
        return segments, dtype

    def _record(
        self, function: Function, leaves: list[Tensor], captured: Sequence[Tensor]
    ) -> Sequence[Any]:
        given = _handed(leaves)
        recorder = Recorder([*given, *captured])
        with recorder.watching():
            results = function(*given)
        reads = [recorder.read(result) for result in results if isinstance(result, Tensor)]
        if recorder.problem:
            raise QlegoError(recorder.problem)
        guards = Read(np.array([guarded for guarded, _ in recorder.guards], np.int64))
        constants, self._steps, (self._guards, *reads) = merge(recorder.blocks, [guards, *reads])
        self._shapes = [(tuple(t.shape), t.numel()) for t in (*leaves, *captured)]
        self._constants = torch.from_numpy(constants)
        self._expected = [float(value) for _, value in recorder.guards]
        rest = iter(reads)
        self._results = [next(rest) if isinstance(r, Tensor) else r for r in results]
        return results

    def _verify_nearby(
        self, function: Function, leaves: list[Tensor], captured: Sequence[Tensor]
    ) -> None:
        """Move as many arguments as its conditions allow: inputs may have to stay of norm 1."""
        generator = torch.Generator().manual_seed(0)
        moved = [_leaf(_nearby(leaf.detach(), generator)) for leaf in leaves]
        for kept in range(len(leaves) + 1):
            point = [*leaves[:kept], *moved[kept:]]
            if self(*point, *captured) is not None:
                if not self._verify(function(*_handed(point)), [*point, *captured]):
                    raise QlegoError("gives other results than its trace")
                return

    def _verify(self, expected: Sequence[Any], arguments: list[Tensor]) -> bool:
        found = self(*arguments)
        if found is None or len(found) != len(expected):
            return False
        pairs = list(zip(found, expected, strict=True))
        if not all(_close(a, b) if isinstance(a, Tensor) else a == b for a, b in pairs):
            return False
        slopes = zip(_slopes(found, arguments), _slopes(expected, arguments), strict=True)
        if not all(_close(*pair) for pair in slopes):
            raise QlegoError("changes gradients, as `detach` does")
        return True

    def _to_bytes(self) -> bytes:
        state = {name: getattr(self, name) for name in _STORED}
        state["_constants"] = self._constants.tolist()
        return json.dumps(state, default=to_json).encode()

    @classmethod
    def _from_bytes(cls, stored: bytes) -> Trace:
        trace = cls.__new__(cls)
        state = json.loads(stored, object_hook=from_json)
        for name in _STORED:
            setattr(trace, name, state[name])
        trace._constants = torch.tensor(state["_constants"], dtype=torch.float64)
        return trace


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Leave `no_grad`, inference mode and `torch.func`, in any of which a first call may come."""
    with temporarily_clear_interpreter_stack(), torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def _drawing_nothing() -> Iterator[None]:
    """Refuse a function that draws from a global generator, and put back what it drew."""
    python, numpy, own = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        same = map(np.array_equal, numpy, np.random.get_state())
        drew = python != random.getstate() or not all(same)
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(own)
        if drew:
            raise QlegoError("draws random numbers")


def _unwrapped(tensor: Tensor, *, first: bool = False) -> Tensor:
    """The numbers behind `torch.func`'s wrappers: of all that `vmap` maps over, or the first."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        axis = torch._C._functorch.maybe_get_bdim(tensor)
        tensor = torch._C._functorch.get_unwrapped(tensor)
        tensor = tensor.select(axis, 0) if first and axis >= 0 else tensor
    return tensor.detach()


def _leaf(values: Tensor) -> Tensor:
    copy = values.clone(memory_format=torch.contiguous_format)
    return copy.requires_grad_(copy.is_floating_point())


def _handed(leaves: list[Tensor]) -> list[Tensor]:
    """Copies, since a function may write into its arguments."""
    return [leaf.clone() for leaf in leaves]


def _nearby(values: Tensor, generator: torch.Generator) -> Tensor:
    """Towards a quarter, which keeps a value within the domain of `arcsin`, `sqrt` or `log`."""
    if not values.is_floating_point():
        return values
    share = 0.1 * torch.rand(values.shape, generator=generator, dtype=values.dtype)
    return values + share * (0.25 - values)


def _slopes(results: Sequence[Any], arguments: list[Tensor]) -> Sequence[Tensor]:
    """The gradient of one fixed mixture of the results."""
    trained = [argument for argument in arguments if argument.requires_grad]
    total = sum(
        (result.flatten() * torch.arange(1.0, result.numel() + 1).sin()).sum()
        for result in results
        if isinstance(result, Tensor) and result.requires_grad
    )
    if not isinstance(total, Tensor):
        return [torch.zeros_like(argument) for argument in trained]
    return torch.autograd.grad(total, trained, materialize_grads=True, retain_graph=True)


def _close(found: Tensor, expected: Any) -> bool:
    if not isinstance(expected, Tensor) or found.shape != expected.shape:
        return False
    a, b = (t.detach().double().numpy() for t in (found, expected))
    # Loose enough for single precision: a wrong trace is wrong by far more.
    finite = np.isfinite(a) & np.isfinite(b)
    return bool(np.allclose(a[finite], b[finite], rtol=1e-3, atol=1e-4))
