"""Circuits in torch's autograd.

A first derivative takes the executor's pullback. Everything else (a derivative of a derivative,
forward mode, `torch.func`) goes by two functions of each gate's angle in each sample: the values,
and their slopes along a cotangent. Both are sinusoids in every angle, so the derivative of either
is a difference of the same two functions at ±π/2. That gives every order exactly, on any backend.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from qlego_core._util.arrays import Floats, Ints
from qlego_core.circuit.lightcone import live_angles
from qlego_core.execution.lowered import Lowered
from qlego_core.protocols.backend import Request

if TYPE_CHECKING:
    from qlego_core.execution.executor import Executor

_Pair = tuple[Tensor, Tensor]
"""Something for the per-sample slots, and the same for the shared ones."""

# No public function tells either. The older vmap serves `vectorize=True` and `is_grads_batched`.
_in_torch_func: Callable[[], bool] = torch._C._are_functorch_transforms_active
_in_older_vmap: Callable[[Tensor], bool] = torch._C._functorch.is_legacy_batchedtensor
_unpack_dual: Callable[[Tensor], forward_ad.UnpackedDualTensor] = forward_ad.unpack_dual


def transformed(per_sample: Tensor, shared: Tensor) -> bool:
    """Whether these carry more than their numbers: a batch of `vmap`, or a tangent."""
    return (
        _in_torch_func()
        or _unpack_dual(per_sample).tangent is not None
        or _unpack_dual(shared).tangent is not None
    )


def as_array(tensor: Tensor, dtype: torch.dtype) -> Floats:
    """In float64 for that dtype, and in float32 for any other."""
    dtype = dtype if dtype is torch.float64 else torch.float32
    if tensor.dtype is not dtype:
        tensor = tensor.detach().to("cpu", dtype)
    return np.ascontiguousarray(tensor.numpy(force=True))


def like(array: Floats, tensor: Tensor) -> Tensor:
    # A copy, since a backend may keep its array, and torch adds to gradients in place.
    copy = torch.from_numpy(np.array(array, order="C"))
    return copy if copy.dtype is tensor.dtype and tensor.is_cpu else copy.to(tensor)


class FirstOrder(torch.autograd.Function):
    """In torch's older style, since the newer one inspects a signature at every call."""

    @staticmethod
    def forward(ctx: Any, executor: Executor, per_sample: Tensor, shared: Tensor) -> Tensor:
        values, ctx.pullback = executor.differentiate(per_sample, shared)
        ctx.executor = executor
        ctx.save_for_backward(per_sample, shared)
        return like(values, per_sample)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        per_sample, shared = slots = ctx.saved_tensors
        if torch.is_grad_enabled() or _in_torch_func() or _in_older_vmap(cotangent):
            return None, *_again(ctx.executor, slots, ctx.needs_input_grad[1:], cotangent)
        by_sample, by_shared = ctx.pullback(as_array(cotangent, per_sample.dtype))
        _, sample_wanted, shared_wanted = ctx.needs_input_grad
        return (
            None,
            like(by_sample, per_sample) if sample_wanted else None,
            like(by_shared, shared) if shared_wanted else None,
        )


def _again(
    executor: Executor, slots: _Pair, wanted: Sequence[bool], cotangent: Tensor
) -> list[Tensor | None]:
    """The gradient, as something that torch can differentiate."""
    graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that a path from one of the two to the other isn't counted twice.
        views = [each.view_as(each) for each in slots]
        values = any_order(executor, *views)
    inputs = [view for view, needed in zip(views, wanted, strict=True) if needed]
    found = iter(torch.autograd.grad(values, inputs, cotangent, create_graph=graph))
    return [next(found) if needed else None for needed in wanted]


def any_order(executor: Executor, per_sample: Tensor, shared: Tensor) -> Tensor:
    """The values of `executor.lowered.circuit`."""
    angled = executor.angled
    values: Tensor = _Values.apply(angled, False, *angled.angles(per_sample, shared))
    return values


class Angled:
    """A circuit as a function of the angles that per-sample slots give, and of the others.

    The two are kept apart so that a penalty on the inputs' gradient shifts no weight's angle.
    """

    def __init__(self, executor: Executor, lowered: Lowered) -> None:
        self._executor, self._lowered = executor, lowered
        circuit = lowered.circuit
        shared = np.array([slot.shared for slot in circuit.slots], bool)
        self._groups = np.flatnonzero(~shared), np.flatnonzero(shared)
        self._live, self.columns = np.array(live_angles(circuit), bool), circuit.columns

    def angles(self, per_sample: Tensor, shared: Tensor) -> _Pair:
        circuit = self._lowered.circuit
        columns, scales, offsets = circuit.angle_map
        own, common = (
            slots[..., (columns[group] - first).tolist()] * slots.new_tensor(scales[group])
            + slots.new_tensor(offsets[group])
            for slots, group, first in zip(
                self._lowered.fill(per_sample, shared.to(per_sample)),
                self._groups,
                (0, circuit.sample_slots),
                strict=True,
            )
        )
        return own, common.expand(len(own), -1)

    def values(self, angles: _Pair, *, for_derivative: bool) -> Tensor:
        runner, request = self._lowered.runner, self._request(angles)
        if for_derivative:
            runner, request = self._executor.derived_from(runner, request)
        return like(runner.run(request), angles[0])

    def slopes(self, angles: _Pair, cotangent: Tensor, wanted: Sequence[bool]) -> _Pair:
        executor = self._executor
        runner, request = executor.derived_from(self._lowered.runner, self._request(angles))
        pullback = executor.with_pullback(runner, request, self._lowered.circuit, wanted)[1]
        by_angle = pullback(as_array(cotangent, angles[0].dtype))[0]
        own, common = (like(by_angle[:, group], angles[0]) for group in self._groups)
        return own, common

    def along(
        self,
        function: Callable[..., Sequence[Tensor]],
        angles: _Pair,
        tangents: Sequence[Tensor | None],
        *more: Tensor,
    ) -> list[Tensor] | None:
        """The derivative of `function(*angles, *more)` along the tangents, or None if it is 0."""
        moved = [
            (group[self._live[group]], tangent.index_select(1, self._alive(group, tangent)))
            for group, tangent in zip(self._groups, tangents, strict=True)
            if tangent is not None and self._live[group].any()
        ]
        if not moved:
            return None
        columns, weights = zip(*moved, strict=True)
        steps = math.pi / 2 * (np.concatenate(columns)[:, None] == np.arange(len(self._live)))
        steps = np.concatenate([steps, -steps])
        rows = [
            (each[:, None] + each.new_tensor(steps[:, group])).flatten(0, 1)
            for each, group in zip(angles, self._groups, strict=True)
        ]
        results = function(*rows, *(each.repeat_interleave(len(steps), 0) for each in more))
        shares = torch.cat([*weights, *(-weight for weight in weights)], dim=1).unsqueeze(-1) / 2
        return [(shares * torch.unflatten(each, 0, (-1, len(steps)))).sum(1) for each in results]

    def _alive(self, group: Ints, tensor: Tensor) -> Tensor:
        return torch.as_tensor(np.flatnonzero(self._live[group]), device=tensor.device)

    def _request(self, angles: _Pair) -> Request:
        own, common = (as_array(each, angles[0].dtype) for each in angles)
        rows = np.empty((len(own), len(self._live)), own.dtype)
        rows[:, self._groups[0]], rows[:, self._groups[1]] = own, common
        empty = np.zeros(0, own.dtype)
        return self._executor.next_request(self._lowered.circuit.unshared, rows, empty)


class _OnRows(torch.autograd.Function):
    """A function of (angled, a setting, *tensors), in which each row is a sample of its own."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.angled, ctx.setting, *tensors = inputs
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, *inputs: Any) -> tuple[Any, int]:
        stacks = [
            each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            for each, dim in zip(inputs[2:], in_dims[2:], strict=True)
        ]
        result = cls.apply(*inputs[:2], *(stack.flatten(0, 1) for stack in stacks))
        shape = stacks[0].shape[:2]
        if isinstance(result, Tensor):
            return torch.unflatten(result, 0, shape), 0
        return tuple(each.unflatten(0, shape) for each in result), 0


class _Values(_OnRows):
    @staticmethod
    def forward(angled: Angled, for_derivative: bool, own: Tensor, common: Tensor) -> Tensor:
        return angled.values((own, common), for_derivative=for_derivative)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        if cotangent is None:
            return (None,) * 4
        own, common = ctx.saved_tensors
        return None, None, *_slopes(ctx.angled, ctx.needs_input_grad[2:], own, common, cotangent)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        with _nested_tangents(ctx) as (own, common):
            return _change(ctx.angled, (own, common), tangents[2:])


class _Slopes(_OnRows):
    @staticmethod
    def forward(
        angled: Angled, wanted: Sequence[bool], own: Tensor, common: Tensor, cotangent: Tensor
    ) -> _Pair:
        return angled.slopes((own, common), cotangent, wanted)

    @staticmethod
    def backward(ctx: Any, *directions: Tensor | None) -> tuple[Tensor | None, ...]:
        own, common, cotangent = ctx.saved_tensors
        angled, angles, wanted = ctx.angled, (own, common), ctx.needs_input_grad[2:4]
        # The Hessian is symmetric, so a cotangent of the slopes acts as a tangent of the angles.
        slopes = partial(_slopes, angled, wanted)
        by_angles = any(wanted) and angled.along(slopes, angles, directions, cotangent)
        by_cotangent = _change(angled, angles, directions) if ctx.needs_input_grad[4] else None
        return None, None, *(by_angles or (None, None)), by_cotangent

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> _Pair:
        slopes = partial(_slopes, ctx.angled, ctx.setting)
        with _nested_tangents(ctx) as (own, common, cotangent):
            moved = ctx.angled.along(slopes, (own, common), tangents[2:4], cotangent)
            first, second = moved or (torch.zeros_like(own), torch.zeros_like(common))
            if tangents[4] is None:
                return first, second
            direct = slopes(own, common, tangents[4])
            return first + direct[0], second + direct[1]


@contextmanager
def _nested_tangents(ctx: Any) -> Iterator[list[Tensor]]:
    """The saved tensors. Torch turns forward mode off in a `jvp`, which would zero outer ones."""
    with forward_ad._set_fwd_grad_enabled(True):
        yield [_unpack_dual(each).primal for each in ctx.saved_tensors]


def _slopes(
    angled: Angled, wanted: Sequence[bool], own: Tensor, common: Tensor, cotangent: Tensor
) -> Sequence[Tensor]:
    if not _in_older_vmap(cotangent):
        slopes: _Pair = _Slopes.apply(angled, wanted, own, common, cotangent)
        return slopes
    # Such a cotangent can't be read, but it can multiply the whole Jacobian.
    count = angled.columns
    rows = [each.repeat_interleave(count, 0) for each in (own, common)]
    rows.append(torch.eye(count).to(own).repeat(len(own), 1))
    jacobians = (each.unflatten(0, (-1, count)) for each in _Slopes.apply(angled, wanted, *rows))
    return [(cotangent.unsqueeze(-1) * jacobian).sum(1) for jacobian in jacobians]


def _change(angled: Angled, angles: _Pair, tangents: Sequence[Tensor | None]) -> Tensor:
    """The derivative of the values along the tangents."""
    moved = angled.along(lambda *rows: [_Values.apply(angled, True, *rows)], angles, tangents)
    return moved[0] if moved else angles[0].new_zeros(len(angles[0]), angled.columns)
