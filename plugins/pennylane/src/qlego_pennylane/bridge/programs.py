"""From a function's arrays to its results as one step of torch's or autograd's record.

On a small circuit, the frameworks' bookkeeping costs more than the simulation. So the angles'
arithmetic, the circuits and the readings all run in NumPy, and give one pullback together.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import autograd.numpy as anp
import numpy as np
import torch
from autograd.core import VJPNode, defvjp_argnums
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.tracer import isbox, primitive
from pennylane.numpy import tensor as PennyLaneTensor
from torch import Tensor
from torch.autograd import forward_ad

from qlego_core import QlegoError, Trace
from qlego_pennylane.bridge.measurements import Drawn
from qlego_pennylane.bridge.randomness import generators_put_back
from qlego_pennylane.bridge.reading import Reader
from qlego_pennylane.bridge.replay import Replay
from qlego_pennylane.bridge.translation import Engine, Job
from qlego_pennylane.bridge.values import as_array

Pullback = Callable[[Any], list[Any]]
"""From the cotangent of the results, side by side, to that of each argument."""

in_torch_func: Callable[[], bool] = torch._C._are_functorch_transforms_active
_NUMPY_TYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)
_NOTHING_TO_DO = nullcontext()
_NO_FACTORS = np.zeros(0)


class Program:
    """A function of tensors that makes a `Job`, traced: from arrays to the job's results.

    The function returns the job and may add what else it found: first any description, which
    must be the same at every call, and then tensors. Raises QlegoError, with a message that
    completes "The function ...", if no trace can stand for it.
    """

    def __init__(
        self,
        engine: Engine,
        function: Callable[..., Sequence[Any]],
        examples: Sequence[Tensor],
        dtype: torch.dtype,
    ) -> None:
        calls: list[Sequence[Any]] = []

        def tensors(*arguments: Tensor) -> list[Tensor]:
            calls.append(found := function(*arguments))
            if drew():
                raise QlegoError("draws random numbers")
            if (found[0], *found[4:5]) != (calls[0][0], *calls[0][4:5]):
                raise QlegoError("gives other gates than its trace")
            return [*found[1:4], *found[5:]]

        with generators_put_back() as drew:
            self.trace = trace = Trace(tensors, *examples)
            # The examples may be special, as zeros are, and hide a difference.
            if point := next((p for p in nearby(examples) if trace(*p) is not None), None):
                trace.verify(tensors, *point)
        job, self.description = Job(*calls[0][:4]), calls[0][4:5]
        self._engine, self._dtype = engine, dtype
        self._slots = Replay(trace, examples, slice(3))
        self._translation = translation = job.translation
        if job.factors.ndim > 1:
            raise QlegoError("has an observable for each sample")
        self._precision = np.float64 if dtype is torch.float64 else np.float32
        self._batched = job.per_sample.ndim > 1
        self._slots_wanted: dict[tuple[bool, ...], tuple[bool, ...]] = {}
        # Samples and counts have no gradient, and are left to PennyLane's own reading.
        self._drawn = all(isinstance(reading, Drawn) for reading in translation.readings)
        if not self._drawn:
            self._reader = Reader(translation)
        self._places = [] if self._drawn else self._reader.places
        # With a seed at stake, a checkpoint's second call must be recognised, as `torch_call` does.
        self._fuses_torch = not (self._drawn or engine.first.is_random) and all(
            each.dtype in _NUMPY_TYPES and each.is_cpu for each in examples
        )

    def __call__(self, arrays: Sequence[Any], joined: bool = False, wrap: bool = False) -> Any:
        """A list of results, or with `joined` perhaps one tensor of them all side by side.

        `wrap` asks for PennyLane's tensors in place of NumPy's arrays. The result is None where
        the trace doesn't hold.
        """
        boxes = []
        for array in arrays:
            if type(array) is ArrayBox:
                boxes.append(array)
            elif isinstance(array, Tensor):
                return self._under_torch(arrays, joined)
        if boxes and not self._drawn:
            return self._under_autograd(arrays, boxes)
        if boxes:
            arrays = [array._value if type(array) is ArrayBox else array for array in arrays]
        if (found := self._slots.run(arrays)) is None:
            return None
        if self._drawn:
            return self._engine.results(Job(self._translation, *found[0]))
        values = self._values(found[0])
        if wrap:
            return [_wrapped(values[..., place]) for place in self._places]
        return [values[..., place][()] for place in self._places]

    def composed(self, arrays: Sequence[Any]) -> list[Any] | None:
        """By torch's own operators, which have every order of derivative."""
        tensors = [a if isinstance(a, Tensor) else torch.tensor(np.asarray(a)) for a in arrays]
        if (found := self.trace(*(tensor.cpu() for tensor in tensors))) is None:
            return None
        numbers = (each.to(self._dtype) for each in found[:3])
        return self._engine.results(Job(self._translation, *numbers))

    @cached_property
    def _circuits(self) -> list[Any]:
        return [self._engine.compiled(circuit) for circuit in self._translation.circuits]

    def _values(self, slots: list[Any]) -> Any:
        rows, shared = self._request(slots)
        columns = [circuit.run(rows, shared) for circuit in self._circuits]
        values = columns[0]
        if self._reader.is_needed:
            values = self._reader(rows, shared, slots[2], columns)[0]
        return values if self._batched else values[0]

    def _with_pullback(
        self, arrays: Sequence[Any], wanted: tuple[bool, ...]
    ) -> tuple[Any, Pullback] | None:
        if (found := self._slots.run(arrays, wanted)) is None:
            return None
        slots, to_arguments = found
        if (needed := self._slots_wanted.get(wanted)) is None:
            needed = self._slots_wanted[wanted] = tuple(self._slots.depends(wanted)[:2])
        rows, shared = self._request(slots)
        if not self._reader.is_needed:
            values, to_slots = self._circuits[0].run_with_vjp(rows, shared, needed)

            def pullback(cotangent: Any) -> list[Any]:
                return to_arguments([*to_slots(cotangent.reshape(values.shape)), _NO_FACTORS])

            return values if self._batched else values[0], pullback
        runs = [circuit.run_with_vjp(rows, shared, needed) for circuit in self._circuits]
        read, to_columns = self._reader(rows, shared, slots[2], [columns for columns, _ in runs])

        def through_readings(cotangent: Any) -> list[Any]:
            by_rows, by_shared, by_factors, by_columns = to_columns(cotangent.reshape(read.shape))
            for (_, to_slots), each in zip(runs, by_columns, strict=True):
                more = to_slots(each)
                by_rows, by_shared = by_rows + more[0], by_shared + more[1]
            return to_arguments([by_rows, by_shared, by_factors])

        return read if self._batched else read[0], through_readings

    def _request(self, slots: list[Any]) -> tuple[Any, Any]:
        rows = slots[0] if self._batched else slots[0][None]
        return rows.astype(self._precision, copy=False), slots[1]

    def _under_autograd(self, arrays: Sequence[Any], boxes: list[Any]) -> list[Any] | None:
        wanted = tuple([type(array) is ArrayBox for array in arrays])
        plain = [array._value if type(array) is ArrayBox else array for array in arrays]
        if (found := self._with_pullback(plain, wanted)) is None:
            return None
        values, pullback = found
        result = values[..., self._places[0]] if len(self._places) == 1 else values

        def to_boxes(cotangent: Any) -> list[Any]:
            if isbox(cotangent):
                # It is linear, so a cotangent that is itself differentiated multiplies a Jacobian.
                rows = zip(*map(to_boxes, np.eye(result.size)), strict=True)
                return [anp.tensordot(anp.ravel(cotangent), np.array(each), 1) for each in rows]
            slopes = pullback(np.asarray(cotangent))
            return [slope for slope, is_box in zip(slopes, wanted, strict=True) if is_box]

        boxed = _attached(result, to_boxes, *boxes)
        return [boxed] if len(self._places) == 1 else [boxed[..., place] for place in self._places]

    def _under_torch(self, arrays: Sequence[Any], joined: bool) -> Any:
        if not self._fuses_torch or in_torch_func() or forward_ad._current_level >= 0:
            return self.composed(arrays)
        plain = [a.numpy(force=True) if isinstance(a, Tensor) else a for a in arrays]
        wanted = tuple([isinstance(a, Tensor) and a.requires_grad for a in arrays])
        places = [slice(None)] if joined else self._places
        if True in wanted and torch.is_grad_enabled():
            if (found := self._with_pullback(plain, wanted)) is None:
                return None
            results = _Attached.apply((self, places, *found), *arrays)
        elif (slots := self._slots.run(plain)) is None:
            return None
        else:
            results = _tensors(self._values(slots[0]), places)
        return results[0] if joined else results


def nearby(arrays: Sequence[Any]) -> Iterator[list[Any]]:
    """The arrays with their floats moved a little: all of them, and then all but each in turn.

    One may have to stay as it is, such as amplitudes of norm 1. They move towards a quarter, which
    keeps a value within the domain of `arcsin`, `sqrt` or `log`.
    """
    generator, moved = np.random.default_rng(0), []
    for array in arrays:
        if isinstance(array, Tensor) and array.is_floating_point():
            share = array.new_tensor(generator.uniform(0, 0.1, array.shape))
        elif not isinstance(array, Tensor) and (plain := as_array(array)).dtype.kind == "f":
            share = generator.uniform(0, 0.1, plain.shape).astype(plain.dtype)
            share = share.item() if type(array) is float else share
        else:
            share = None
        moved.append(array if share is None else array + (0.25 - array) * share)
    yield moved
    for kept, array in enumerate(arrays):
        yield [*moved[:kept], array, *moved[kept + 1 :]]


def is_first_order(arrays: Sequence[Any]) -> bool:
    """Whether a program can take them: none is JAX's, and autograd follows them at most once."""
    jax, levels = sys.modules.get("jax"), set()
    for array in arrays:
        if type(array) is ArrayBox:
            if isbox(array._value) or type(array._node) is not VJPNode:
                return False
            levels.add(array._trace)
        elif jax and type(array) is not Tensor and isinstance(array, jax.Array):
            return False
    return len(levels) < 2


def outside_checkpoints() -> AbstractContextManager[Any]:
    """A checkpoint expects a repeated call to save the same tensors, and a first saves more."""
    if torch._C._autograd._top_saved_tensors_default_hooks(False) is None:
        return _NOTHING_TO_DO
    return torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)


def _wrapped(values: Any) -> Any:
    result = values.view(PennyLaneTensor)
    result.requires_grad = True
    return result


def _tensors(values: Any, places: Sequence[Any]) -> tuple[Tensor, ...]:
    return tuple([torch.from_numpy(values[..., place].copy()) for place in places])


@primitive  # type: ignore[untyped-decorator]
def _attached(result: Any, pullback: Any, *arguments: Any) -> Any:
    """A result that is already computed, as a function of the arguments."""
    return result


defvjp_argnums(_attached, lambda argnums, result, args, kwargs: args[1])


class _Attached(torch.autograd.Function):
    """The same for torch."""

    @staticmethod
    def forward(ctx: Any, call: Any, *arrays: Any) -> tuple[Tensor, ...]:
        ctx.program, ctx.places, ctx.values, ctx.pullback = call
        ctx.others = [None if isinstance(array, Tensor) else np.array(array) for array in arrays]
        ctx.save_for_backward(*[array for array in arrays if isinstance(array, Tensor)])
        return _tensors(ctx.values, ctx.places)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        hidden = any(map(torch._C._functorch.is_legacy_batchedtensor, cotangents))
        if torch.is_grad_enabled() or hidden or in_torch_func():
            return None, *_differentiable_gradient(ctx, cotangents)
        whole = np.empty_like(ctx.values)
        for place, cotangent in zip(ctx.places, cotangents, strict=True):
            whole[..., place] = cotangent.numpy(force=True)
        pairs = zip(ctx.pullback(whole), ctx.needs_input_grad[1:], strict=True)
        return None, *[torch.from_numpy(slope) if needed else None for slope, needed in pairs]


def _differentiable_gradient(ctx: Any, cotangents: Sequence[Tensor]) -> list[Tensor | None]:
    graph, wanted, saved = (
        torch.is_grad_enabled(),
        ctx.needs_input_grad[1:],
        iter(ctx.saved_tensors),
    )
    with torch.enable_grad():
        # Clones, so that a path from one argument to another isn't counted twice.
        arrays = [next(saved).clone() if other is None else other for other in ctx.others]
        results = ctx.program.composed(arrays)
        if len(results) > len(cotangents) or results[0].ndim < cotangents[0].ndim:
            rows = ctx.values.shape[:-1]
            results = [torch.cat([result.reshape(*rows, -1) for result in results], -1)]
    inputs = [array for array, needed in zip(arrays, wanted, strict=True) if needed]
    found = iter(
        torch.autograd.grad(results, inputs, cotangents, create_graph=graph, allow_unused=True)
    )
    return [next(found) if needed else None for needed in wanted]
