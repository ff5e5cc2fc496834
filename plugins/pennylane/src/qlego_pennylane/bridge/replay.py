"""A trace run by NumPy, with its first derivative, in a tenth of the time that torch takes.

All segments lie end to end in one vector, so a read is one lookup and its derivative one
`bincount`. An operator that the table lacks is left to torch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qlego_core import Trace

Floats = NDArray[np.floating[Any]]
Step = Any
Pullback = Callable[[Sequence[Floats]], list[Floats]]
Rule = tuple[Callable[..., Any], ...]
"""A function, and its derivative in each argument given the result and the arguments."""

_POINTWISE: dict[str, Rule] = {
    "add": (np.add, lambda *_: 1.0, lambda *_: 1.0),
    "sub": (np.subtract, lambda *_: 1.0, lambda *_: -1.0),
    "rsub": (lambda a, b: b - a, lambda *_: -1.0, lambda *_: 1.0),
    "mul": (np.multiply, lambda y, a, b: b, lambda y, a, b: a),
    "div": (np.divide, lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "pow": (np.power, lambda y, a, b: np.where(b == 0, 0, b * a ** (b - 1))),
    "neg": (np.negative, lambda *_: -1.0),
    "abs": (np.abs, lambda y, a: np.sign(a)),
    "sqrt": (np.sqrt, lambda y, a: 0.5 / y),
    "exp": (np.exp, lambda y, a: y),
    "sin": (np.sin, lambda y, a: np.cos(a)),
    "cos": (np.cos, lambda y, a: -np.sin(a)),
    "tanh": (np.tanh, lambda y, a: 1 - y * y),
    "asin": (np.arcsin, lambda y, a: 1 / np.sqrt(1 - a * a)),
    "acos": (np.arccos, lambda y, a: -1 / np.sqrt(1 - a * a)),
    "atan": (np.arctan, lambda y, a: 1 / (1 + a * a)),
    "log": (np.log, lambda y, a: 1 / a),
    "reciprocal": (np.reciprocal, lambda y, a: -y * y),
    "sigmoid": (lambda a: 1 / (1 + np.exp(-a)), lambda y, a: y * (1 - y)),
    "nextafter": (np.nextafter, lambda y, a, b: a != b, lambda *_: 0.0),
    "eq": (np.equal,),
    "ne": (np.not_equal,),
    "gt": (np.greater,),
    "ge": (np.greater_equal,),
    "lt": (np.less,),
    "le": (np.less_equal,),
}
_WITHOUT_GRADIENT = {"any.default": np.ndarray.any, "all.default": np.ndarray.all}
_SINGLE = (torch.float32, torch.uint8, torch.bool)
_EXACT_INTEGERS = 2**53


class Replay:
    """Gives some of a trace's results, which must be tensors, for arrays like the examples."""

    def __init__(self, trace: Trace, examples: Sequence[torch.Tensor], chosen: slice) -> None:
        graph, count = trace.graph(*examples), len(examples)
        steps, results = graph.steps, graph.results[chosen]
        starts = np.cumsum([0, *graph.sizes])
        spans = [slice(*ends) for ends in pairwise(starts.tolist())]
        self._arguments = [(spans[k], tuple(each.shape)) for k, each in enumerate(examples)]
        self._given = slice(spans[count].start)
        # In single precision where torch would be, so that comparisons and roundings agree.
        integers = any(r.dtype not in (None, torch.bool) for step in steps for r in step.reads)
        double = integers or any(each.dtype not in _SINGLE for each in examples)
        self._blank = np.zeros(starts[-1], np.float64 if double or not count else np.float32)
        self._blank[spans[count]] = graph.constants
        self._has_integers = integers
        self._steps = [
            (_operator(step), [read.places(starts) for read in step.reads], span)
            for step, span in zip(steps, spans[count + 1 :], strict=True)
        ]
        self._forward = _merged(self._steps)
        self._results = [read.places(starts) for read in results]
        self._all_results = np.concatenate([places.ravel() for places in self._results])
        self._guards, self._expected = graph.guards.places(starts), graph.expected
        self._graph = steps, results
        self._paths: dict[Sequence[bool], list[Any]] = {}

    def run(
        self, arrays: Sequence[Any], wanted: Sequence[bool] = ()
    ) -> tuple[list[Floats], Pullback] | None:
        """The results and their pullback to `wanted` arguments, or None if it doesn't hold."""
        values = self._blank.copy()
        if arrays:
            np.concatenate(arrays, axis=None, out=values[self._given])
        if self._steps:
            with np.errstate(all="ignore"):
                for operator, reads, span in self._forward:
                    values[span] = operator.forward(*[values[places] for places in reads])
            if self._has_integers and np.abs(values).max() >= _EXACT_INTEGERS:
                return None
        if self._expected and values[self._guards].tolist() != self._expected:
            return None
        return [values[places] for places in self._results], partial(self._back, values, wanted)

    def depends(self, wanted: Sequence[bool]) -> list[bool]:
        """Whether each result is computed from any of those arguments."""
        moves = self._moves(wanted)[0]
        return [any(moves[segment] for segment in read.segments) for read in self._graph[1]]

    def _back(
        self, values: Floats, wanted: Sequence[bool], cotangents: Sequence[Floats]
    ) -> list[Floats]:
        size = len(values)
        slopes: Any = np.bincount(self._all_results, np.concatenate(cotangents, axis=None), size)
        if (path := self._paths.get(wanted)) is None:
            path = self._paths[wanted] = self._path(wanted)
        for (operator, reads, span), moving in path:
            taken = [values[places] for places in reads]
            with np.errstate(all="ignore"):
                found = operator.backward(slopes[span], values[span], taken, moving)
            for index, slope in zip(moving, found, strict=True):
                slopes += np.bincount(reads[index].ravel(), slope.ravel(), size)
        return [slopes[span].reshape(shape) for span, shape in self._arguments]

    def _path(self, wanted: Sequence[bool]) -> list[Any]:
        """The steps from the results back to the wanted arguments, and which reads lead there."""
        (steps, results), reads = self._graph, self._moves(wanted)[1]
        needed, path = {segment for read in results for segment in read.segments}, []
        for index in reversed(range(len(steps))):
            if reads[index] and index + len(wanted) + 1 in needed:
                path.append((self._steps[index], reads[index]))
                needed.update(s for k in reads[index] for s in steps[index].reads[k].segments)
        return path

    def _moves(self, wanted: Sequence[bool]) -> tuple[list[bool], list[list[int]]]:
        """Whether each segment moves with the wanted arguments, and each step's reads that do."""
        moves, reads = [*wanted, False], []
        for step in self._graph[0]:
            floats = (k for k, read in enumerate(step.reads) if read.dtype is None)
            reads.append([k for k in floats if any(moves[s] for s in step.reads[k].segments)])
            moves.append(bool(reads[-1]))
        return moves, reads


class _ByTorch:
    def __init__(self, step: Step) -> None:
        self.step = step

    def forward(self, *taken: Floats) -> Any:
        return self.step.apply(*self._tensors(taken)).numpy()

    def backward(self, cotangent: Floats, _: Floats, taken: Any, moving: list[int]) -> list[Any]:
        with torch.enable_grad():
            tensors = self._tensors(taken)
            leaves = [tensors[index].requires_grad_() for index in moving]
            if not (result := self.step.apply(*tensors)).requires_grad:
                return [np.zeros(leaf.shape) for leaf in leaves]
            given = torch.tensor(cotangent, dtype=result.dtype)
            found = torch.autograd.grad(result, leaves, given, materialize_grads=True)
        return [slope.numpy() for slope in found]

    def _tensors(self, taken: Sequence[Floats]) -> list[torch.Tensor]:
        pairs = zip(taken, self.step.reads, strict=True)
        return [torch.as_tensor(values, dtype=read.dtype) for values, read in pairs]


class _Pointwise(_ByTorch):
    """Its tensors come first, and any plain numbers after them."""

    def __init__(self, step: Step, rule: Rule) -> None:
        super().__init__(step)
        (self._function, *self._slopes), self.numbers = rule, step.args[len(step.reads) :]

    def forward(self, *taken: Floats) -> Any:
        return self._function(*taken, *self.numbers)

    def backward(self, cotangent: Floats, y: Floats, taken: Any, moving: list[int]) -> list[Any]:
        if moving[-1] >= len(self._slopes):
            return super().backward(cotangent, y, taken, moving)
        return [cotangent * self._slopes[k](y, *taken, *self.numbers) for k in moving]


class _RowSums(_ByTorch):
    """A sum, or a Euclidean norm, along the last axis."""

    def forward(self, *taken: Floats) -> Any:
        (rows,), is_sum = taken, self.step.name.startswith("sum")
        return (rows.sum(-1) if is_sum else np.sqrt((rows * rows).sum(-1))).ravel()

    def backward(self, cotangent: Floats, y: Floats, taken: Any, moving: list[int]) -> list[Any]:
        rows = taken[0].reshape(len(y), -1)
        if self.step.name.startswith("sum"):
            return [cotangent.repeat(rows.shape[1])]
        return [rows * np.where(y > 0, cotangent / y, 0)[:, None]]


def _merged(steps: list[Any]) -> list[Any]:
    """Like steps in a row as one. A trace keeps them apart if they read different arguments."""
    merged = steps[:1]
    for operator, reads, span in steps[1:]:
        other, earlier, before = merged[-1]
        step, last = operator.step, other.step
        alike = step.name == last.name and step.pointwise and not step.kwargs
        plain = type(operator) is type(other) is _Pointwise and operator.numbers == other.numbers
        if alike and plain and all(places.max(initial=0) < before.start for places in reads):
            reads = [np.concatenate(pair) for pair in zip(earlier, reads, strict=True)]
            merged[-1] = other, reads, slice(before.start, span.stop)
        else:
            merged.append((operator, reads, span))
    return merged


def _operator(step: Step) -> _ByTorch:
    name, reads = step.name.partition(".")[0], step.reads
    if function := _WITHOUT_GRADIENT.get(step.name):
        return _Pointwise(step, (function,))
    if name == "_to_copy" and step.kwargs == {"dtype": torch.int64}:
        return _Pointwise(step, (np.trunc,))
    # Narrow integers wrap around, and truth values saturate, as floats would not.
    if step.kwargs or any(read.dtype not in (None, torch.int64) for read in reads):
        return _ByTorch(step)
    leading = all(arg is read for arg, read in zip(step.args, reads, strict=False))
    if (rule := _POINTWISE.get(name)) and step.pointwise and leading and len(step.args) <= 2:
        return _Pointwise(step, rule)
    along_rows = {"sum": [[-1]], "linalg_vector_norm": [2, [-1]]}.get(name)
    if along_rows and step.args[1:] == along_rows and reads[0].ids.ndim and reads[0].ids.size:
        return _RowSums(step)
    return _ByTorch(step)
