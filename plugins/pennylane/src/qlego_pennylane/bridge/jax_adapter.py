"""The JAX adapter of a compiled circuit: one primitive, for its `jvp` and its `vjp`.

The operands are the slots, then the cotangent of a vjp, then the tangents. They have one number of
axes and broadcast together, so that any nesting of `vmap` is still one call of the engine.
"""

import math
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from qlego_core import CompiledCircuit
from qlego_pennylane.bridge import givens, givens_kernel, xla

_NO_SLOTS = np.zeros(0)
_primitive = Primitive("qlego_circuit")
_latest: WeakKeyDictionary[CompiledCircuit, tuple[bytes, Any]] = WeakKeyDictionary()
"""The pullback that came with a circuit's latest values, which spares a vjp its forward pass."""


def jax_call(compiled: CompiledCircuit, per_sample: Any, shared: Any) -> Any:
    """From (..., sample_slots) and (shared_slots,) to (..., columns)."""
    wanted = isinstance(per_sample, jax.core.Tracer), isinstance(shared, jax.core.Tracer)
    rows = jnp.broadcast_to(shared, (*per_sample.shape[:-1], len(shared)))
    slots = jnp.concatenate([per_sample, rows], axis=-1) if per_sample.shape[-1] else rows
    if slots.dtype not in (np.float32, np.float64):
        slots = slots.astype(float)
    if compiled.circuit.counts_shots:
        slots = jax.lax.stop_gradient(slots)
    return _Call(compiled, wanted).bind(slots)


@dataclass(frozen=True)
class _Call:
    """What the primitive computes. With `keeps`, a derivative of these values will follow."""

    compiled: CompiledCircuit
    wanted: tuple[bool, bool]
    is_vjp: bool = False
    keeps: bool = False

    def bind(self, *operands: Any) -> Any:
        return _primitive.bind(*operands, call=self)

    def __call__(self, slots: Any, *linear: Any) -> Any:
        compiled = self.compiled
        if self.keeps:
            rows = slots.reshape(math.prod(slots.shape[:-1]), slots.shape[-1])
            values, kept = compiled.rowwise.run_with_vjp(rows, _NO_SLOTS)
            _latest[compiled] = slots.tobytes(), kept
            return values.reshape(*slots.shape[:-1], values.shape[-1])
        if not self.is_vjp:
            return compiled.jvp(slots, *linear)
        point, pullback = _latest.pop(compiled, (b"", None))
        cotangent, *tangents = linear
        same_rows = cotangent.shape[:-1] == slots.shape[:-1] and slots.size and not tangents
        if pullback and same_rows and point == slots.tobytes():
            return pullback(cotangent.reshape(-1, cotangent.shape[-1]))[0].reshape(slots.shape)
        return compiled.vjp(slots, *linear, wanted=self.wanted)


def _eagerly(*operands: Any, call: _Call) -> Any:
    return jax.device_put(call(*map(np.asarray, operands)))


def _result(*operands: Any, call: _Call) -> Any:
    slots, compiled = operands[0], call.compiled
    shape = np.broadcast_shapes(*(each.shape[:-1] for each in operands))
    width = slots.shape[-1] if call.is_vjp else compiled.columns
    return jax.core.ShapedArray((*shape, width), slots.dtype)


def _on_cpu(context: Any, *operands: Any, call: _Call) -> Any:
    # A circuit that the backend refuses is refused here, where the error keeps its type.
    compiled, (result,) = call.compiled.rowwise, context.avals_out
    compiled.plan(1)
    rows, circuit = result.shape[:-1], compiled.circuit
    first_order = len(operands) == 1 + call.is_vjp and compiled.gradient == "exact"
    tables = givens.tables_of(circuit) if first_order and compiled.is_ideal else None
    if not (tables and givens_kernel.is_quicker(tables, math.prod(rows))):
        return xla.lowering(context, operands, call, random=compiled.is_random)

    def natively(*arrays: Any) -> Any:
        whole = (jnp.broadcast_to(each, (*rows, each.shape[-1])) for each in arrays)
        matrices = (each.reshape(math.prod(rows), each.shape[-1]) for each in whole)
        flat = jax.ShapeDtypeStruct((math.prod(rows), result.shape[-1]), result.dtype)
        return givens_kernel.call(tables, circuit.qubits, flat, *matrices).reshape(result.shape)

    return mlir.lower_fun(natively, multiple_results=False)(context, *operands)


def _by_callback(*operands: Any, call: _Call) -> Any:
    def on_host(*arrays: Any) -> Any:
        return call(*map(np.asarray, arrays))

    return jax.pure_callback(on_host, _result(*operands, call=call), *operands)


def _batched(operands: Any, axes: Any, *, call: _Call) -> tuple[Any, int]:
    pairs = zip(operands, axes, strict=True)
    return call.bind(*(x[None] if at is None else jnp.moveaxis(x, at, 0) for x, at in pairs)), 0


def _jvp(operands: Any, tangents: Any, *, call: _Call) -> tuple[Any, Any]:
    call = primal = replace(call, compiled=call.compiled.for_training, keeps=False)
    if len(operands) == 1 and call.compiled.gradient == "exact":
        primal = replace(call, keeps=True)
    terms = [
        call.bind(*operands[:place], tangent, *operands[place + 1 :])
        if place
        else call.bind(*operands, tangent)
        for place, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero)
    ]
    return primal.bind(*operands), sum(terms[1:], terms[0])


def _transposed(incoming: Any, slots: Any, *linear: Any, call: _Call) -> list[Any]:
    """The result times `incoming` is linear in one cotangent, and symmetric in its tangents."""
    gradients: list[Any] = [None] * (1 + len(linear))
    if isinstance(incoming, ad.Zero):
        return gradients
    (index,) = (at for at, each in enumerate(linear) if ad.is_undefined_primal(each))
    factors = [*linear, incoming] if call.is_vjp else [incoming, *linear]
    del factors[place := index if call.is_vjp else index + 1]
    gradient = replace(call, is_vjp=place > 0).bind(slots, *factors)
    sizes = zip(gradient.shape, linear[index].aval.shape, strict=True)
    spread = tuple(axis for axis, (found, given) in enumerate(sizes) if found != given)
    gradients[1 + index] = gradient.sum(spread, keepdims=True) if spread else gradient
    return gradients


_primitive.def_impl(_eagerly)
_primitive.def_abstract_eval(_result)
mlir.register_lowering(_primitive, _on_cpu, platform="cpu")
mlir.register_lowering(_primitive, mlir.lower_fun(_by_callback, multiple_results=False))
batching.primitive_batchers[_primitive] = _batched
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transposed
