"""A function's arithmetic, recorded once and checked."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core.execution.tracing.merging import merge
from qlego_core.execution.tracing.recording import Exports, Recorder
from qlego_core.execution.tracing.steps import Graph, Read, from_json, to_json

Function = Callable[..., Sequence[Tensor]]

_STORED = ("_shapes", "_steps", "_guards", "_expected", "_results")


class Trace:
    """What a function does with its tensors, as a few vector operations that run without it.

    Call the trace as the function. Any argument may gain a leading axis of rows, which the results
    that depend on it then have too. It returns None if a branch would have gone another way.

    Parameters
    ----------
    function : callable
        Takes tensors, and returns a sequence of tensors.
    *examples : torch.Tensor
        Its arguments. The trace must give the function's results and gradients for them.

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

    @torch.inference_mode(False)
    def __init__(self, function: Function, *examples: Tensor) -> None:
        def recorded(*arguments: Tensor) -> Sequence[Tensor]:
            recorder = Recorder(arguments)
            with Exports(recorder), recorder:
                results = function(*arguments)
            reads = [Read(np.array(recorder.guards, np.int64)), *map(recorder.read, results)]
            if recorder.problem:
                raise QlegoError(recorder.problem)
            constants, self._steps, (self._guards, *self._results) = merge(recorder.blocks, reads)
            self._constants, self._expected = torch.from_numpy(constants), recorder.expected
            return results

        self._shapes = [(tuple(example.shape), example.numel()) for example in examples]
        self.verify(recorded, *examples)

    def __call__(self, *arguments: Tensor) -> list[Tensor] | None:
        segments, dtype = self._segments(arguments)
        if self._expected:
            expected = self._constants.new_tensor(self._expected)
            broken = self._guards.take(segments, torch.float64) != expected
            while torch._C._functorch.is_functorch_wrapped_tensor(broken):
                broken = torch._C._functorch.get_unwrapped(broken)
            if broken.any():
                return None
        return [read.take(segments, dtype) for read in self._results]

    @torch.inference_mode(False)
    @torch.enable_grad()
    def verify(self, function: Function, *arguments: Tensor) -> None:
        """Raise QlegoError unless the trace has the function's results and gradients here.

        Parameters
        ----------
        function : callable
            The function that was traced.
        *arguments : torch.Tensor
            Its arguments, which it gets copies of.
        """
        leaves = [a.detach().cpu().clone(memory_format=torch.contiguous_format) for a in arguments]
        trained = [leaf.requires_grad_() for leaf in leaves if leaf.is_floating_point()]
        expected, found = function(*(leaf.clone() for leaf in leaves)), self(*leaves)
        if found is None or not _close(found, expected):
            raise QlegoError("gives other results than its trace")
        if not _close(_gradients(found, trained), _gradients(expected, trained)):
            raise QlegoError("changes gradients, as `detach` does")

    def graph(self, *arguments: Tensor) -> Graph:
        """Its steps, for running them without torch on arguments of these shapes."""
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

    def _to_bytes(self) -> bytes:
        state = {name: getattr(self, name) for name in _STORED}
        state["_constants"] = self._constants.tolist()
        return json.dumps(state, default=to_json).encode()

    @classmethod
    def _from_bytes(cls, stored: bytes) -> Trace:
        trace, state = cls.__new__(cls), json.loads(stored, object_hook=from_json)
        vars(trace).update({name: state[name] for name in _STORED})
        trace._constants = torch.tensor(state["_constants"], dtype=torch.float64)
        return trace


def _gradients(results: Sequence[Tensor], trained: list[Tensor]) -> Sequence[Tensor]:
    """The gradient of one fixed mixture of the results."""
    moving = [result.flatten() for result in results if result.requires_grad]
    if not moving:
        return [torch.zeros_like(argument) for argument in trained]
    mixtures = [(result * torch.arange(1.0, len(result) + 1).sin()).sum() for result in moving]
    return torch.autograd.grad(mixtures, trained, materialize_grads=True)


def _close(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """Loose enough for single precision, since a wrong trace is wrong by far more."""
    if [each.shape for each in found] != [each.shape for each in expected]:
        return False
    pairs = ((a.double(), b.double()) for a, b in zip(found, expected, strict=True))
    return all((a.isclose(b, 1e-3, 1e-4) | ~(a - b).isfinite()).all() for a, b in pairs)
