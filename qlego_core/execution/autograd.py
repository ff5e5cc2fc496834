"""The torch adapter of a compiled circuit.

A first derivative takes the pullback that came with the values. Everything else (a derivative of a
derivative, forward mode, `torch.func`) goes by `jvp` and `vjp`, whose own derivatives are the same
two functions with one more tangent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import once_differentiable

from qlego_core._util.arrays import Floats
from qlego_core.execution.compiled import CompiledCircuit

# No public function tells these. The older vmap serves `vectorize=True` and `is_grads_batched`.
_in_torch_func: Callable[[], bool] = torch._C._are_functorch_transforms_active
_in_older_vmap: Callable[[Tensor], bool] = torch._C._functorch.is_legacy_batchedtensor
_backward_pass: Callable[[], int] = torch._C._current_graph_task_id
_unpack_dual: Callable[[Tensor], forward_ad.UnpackedDualTensor] = forward_ad.unpack_dual

_CALLS_REMEMBERED = 4096
_positions: WeakKeyDictionary[CompiledCircuit, dict[int, tuple[int, int]]] = WeakKeyDictionary()


def torch_call(compiled: CompiledCircuit, per_sample: Tensor, shared: Tensor) -> Tensor:
    """A compiled circuit's outputs as a tensor, with derivatives of every order.

    Parameters
    ----------
    compiled : CompiledCircuit
        What to run.
    per_sample, shared : torch.Tensor
        (batch, sample_slots) and (shared_slots,). The result is (batch, columns), in the dtype and
        on the device of `per_sample`.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import Circuit, CompiledCircuit, Gate, Slot, torch_call
    >>> cosine = CompiledCircuit(Circuit(1, [Gate("RY", (0,), Slot(0))]))
    >>> torch_call(cosine, torch.zeros(1, 1), torch.zeros(0))
    tensor([[1.]])
    """
    if compiled.circuit.counts_shots:
        per_sample, shared = per_sample.detach(), shared.detach()
    if _in_torch_func() or _has_tangent(per_sample) or _has_tangent(shared):
        source = compiled.for_training if torch.is_grad_enabled() else compiled
        return _derivative(_Kind(source), per_sample, shared.to(per_sample)[None])
    tracked = torch.is_grad_enabled() and (per_sample.requires_grad or shared.requires_grad)
    if tracked:
        values: Tensor = _FirstOrder.apply(compiled.for_training, per_sample, shared)
        return values
    return _like(_repeatable(compiled, compiled.run, per_sample, shared), per_sample)


def as_array(tensor: Tensor, dtype: torch.dtype) -> Floats:
    """In float64 for that dtype, and in float32 for any other."""
    dtype = dtype if dtype is torch.float64 else torch.float32
    if tensor.dtype is not dtype:
        tensor = tensor.detach().to("cpu", dtype)
    return tensor.numpy(force=True)


def _like(array: Floats, tensor: Tensor) -> Tensor:
    # A copy, since a backend may keep its array, and torch adds to gradients in place.
    copy = torch.from_numpy(np.array(array, order="C"))
    return copy if copy.dtype is tensor.dtype and tensor.is_cpu else copy.to(tensor)


def _has_tangent(tensor: Tensor) -> bool:
    return _unpack_dual(tensor).tangent is not None


def _repeatable(
    compiled: CompiledCircuit,
    run: Callable[..., Any],
    per_sample: Tensor,
    shared: Tensor,
    *more: Any,
) -> Any:
    """`run` on the arrays. When a checkpoint repeats a call, it gets the same seed as before.

    Otherwise the backward pass would see other shots than the forward pass, and pay for them too.
    """
    rows, vector = as_array(per_sample, per_sample.dtype), as_array(shared, per_sample.dtype)
    if not compiled.is_random:
        return run(rows, vector, *more)
    seen, key = _positions.setdefault(compiled, {}), hash((rows.tobytes(), vector.tobytes()))
    now = compiled.position
    if _backward_pass() == -1 or key not in seen:
        seen.pop(key if key in seen or len(seen) < _CALLS_REMEMBERED else next(iter(seen)), None)
        seen[key] = now
        return run(rows, vector, *more)
    compiled.position = seen[key]
    try:
        return run(rows, vector, *more)
    finally:
        compiled.position = now


class WithPullback(torch.autograd.Function):
    """A NumPy function that returns its result and its pullback, applied to one tensor."""

    @staticmethod
    def forward(ctx: Any, function: Callable[[Floats], Any], tensor: Tensor) -> Tensor:
        result, ctx.pullback = function(as_array(tensor, tensor.dtype))
        return _like(result, tensor)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[None, Tensor]:
        return None, _like(ctx.pullback(as_array(cotangent, cotangent.dtype)), cotangent)


class _FirstOrder(torch.autograd.Function):
    """In torch's older style, since the newer one inspects a signature at every call."""

    @staticmethod
    def forward(ctx: Any, compiled: CompiledCircuit, per_sample: Tensor, shared: Tensor) -> Tensor:
        ctx.compiled, wanted = compiled, ctx.needs_input_grad[1:]
        ctx.save_for_backward(per_sample, shared)
        run = compiled.run_with_vjp
        values, ctx.pullback = _repeatable(compiled, run, per_sample, shared, wanted)
        return _like(values, per_sample)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        per_sample, shared = ctx.saved_tensors
        wanted = ctx.needs_input_grad[1:]
        if torch.is_grad_enabled() or _in_torch_func() or _in_older_vmap(cotangent):
            point = per_sample, shared.to(per_sample)[None]
            rows, each = _halves(_derivative(_Kind(ctx.compiled, wanted), *point, cotangent), point)
            return None, rows, each.sum(0).to(shared)
        by_sample, by_shared = ctx.pullback(as_array(cotangent, per_sample.dtype))
        return (
            None,
            _like(by_sample, per_sample) if wanted[0] else None,
            _like(by_shared, shared) if wanted[1] else None,
        )


@dataclass(frozen=True)
class _Kind:
    """`compiled.jvp`, or `compiled.vjp` if it says which slots are wanted."""

    compiled: CompiledCircuit
    wanted: tuple[bool, bool] | None = None


def _derivative(kind: _Kind, per_sample: Tensor, shared: Tensor, *linear: Tensor) -> Tensor:
    """`linear` are the tangents, after the cotangent of a vjp. All have one number of axes."""
    for place, hidden in enumerate(linear):
        if _in_older_vmap(hidden):
            # Such a tensor can't be read, but it can multiply the result for each basis vector.
            given = [each.unsqueeze(-2) for each in (per_sample, shared, *linear)]
            basis = torch.eye(hidden.shape[-1]).to(per_sample)
            given[2 + place] = basis[(None,) * (hidden.dim() - 1)]
            return (hidden.unsqueeze(-1) * _derivative(kind, *given)).sum(-2)
    result: Tensor = _AnyOrder.apply(kind, per_sample, shared, *linear)
    return result


class _AnyOrder(torch.autograd.Function):
    @staticmethod
    def forward(kind: _Kind, *tensors: Tensor) -> Tensor:
        compiled, wanted = kind.compiled, kind.wanted
        per_sample, shared, *linear = tensors
        slots = _joined(per_sample, shared)
        arrays = [as_array(each, slots.dtype) for each in (slots, *linear)]
        result = compiled.vjp(*arrays, wanted=wanted) if wanted else compiled.jvp(*arrays)
        return _like(result, slots)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.kind = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, kind: Any, *tensors: Tensor) -> tuple[Tensor, int]:
        pairs = zip(tensors, in_dims[1:], strict=True)
        stacked = (each[None] if dim is None else each.movedim(dim, 0) for each, dim in pairs)
        return cls.apply(kind, *stacked), 0

    @staticmethod
    def backward(ctx: Any, incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        """The result times `incoming` is linear in one cotangent, and symmetric in its tangents."""
        tensors, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if incoming is None:
            return (None,) * (1 + len(tensors))
        point, linear, compiled = tensors[:2], tensors[2:], ctx.kind.compiled
        is_vjp = ctx.kind.wanted is not None
        factors = [*linear, incoming] if is_vjp else [incoming, *linear]
        gradients: list[Tensor | None] = [None] * len(tensors)
        if any(needed[:2]):
            gradients[:2] = _halves(
                _derivative(_Kind(compiled, needed[:2]), *point, *factors), point
            )
        for index in range(len(linear)):
            if needed[2 + index]:
                place = index if is_vjp else index + 1
                kind = _Kind(compiled, (True, True) if place else None)
                others = factors[:place] + factors[place + 1 :]
                gradients[2 + index] = _derivative(kind, *point, *others)
        return None, *gradients

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        # Torch turns forward mode off here, which would zero the tangents of outer levels.
        with forward_ad._set_fwd_grad_enabled(True):
            tensors = [_unpack_dual(each).primal for each in ctx.saved_tensors]
            terms = [
                _derivative(ctx.kind, *tensors[:place], tangent, *tensors[place + 1 :])
                for place, tangent in enumerate(tangents[2:], 2)
                if tangent is not None
            ]
            if tangents[0] is not None or tangents[1] is not None:
                pairs = zip(tangents[:2], tensors, strict=False)
                moved = _joined(*(torch.zeros_like(at) if t is None else t for t, at in pairs))
                terms.append(_derivative(ctx.kind, *tensors, moved))
            return sum(terms[1:], terms[0])


def _joined(*parts: Tensor) -> Tensor:
    shape = np.broadcast_shapes(*(each.shape[:-1] for each in parts))
    return torch.cat([each.expand(*shape, -1) for each in parts], dim=-1)


def _halves(joined: Tensor, point: Sequence[Tensor]) -> list[Tensor]:
    first, second = (each.shape[-1] for each in point)
    return [joined.narrow(-1, 0, first), joined.narrow(-1, first, second)]
