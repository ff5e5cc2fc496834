"""Evaluating a jaxpr of many small steps as a few large ones.

A circuit's angles are cut out of arrays one at a time, perhaps scaled, and stacked again. XLA takes
longer over those steps, and their transposes, than the simulator takes over the circuit. So here
each number gets an id. Indexing only moves ids, and arithmetic waits until a result is needed: then
all steps of one kind and depth run as one, on numbers that one gather collects.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, Primitive
from jax.interpreters import ad, batching, mlir

_BLOCK = 32  # an id is its block's number, shifted by this, plus its place in the block
_MOST_DEFERRED = 4096  # numbers in one step; a larger step gains nothing by waiting
_ELEMENTWISE = {
    *("abs", "add", "convert_element_type", "div", "imag", "mul", "neg", "real", "square", "sub"),
    *("exp", "integer_pow", "log", "logistic", "pow", "sqrt", "tanh"),
    *("acos", "asin", "atan", "atan2", "cos", "sin", "tan"),
}


def _broadcast(ids: Any, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(ids, new_axes), shape)


def _slice(ids: Any, *, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return ids[tuple(map(slice, start_indices, limit_indices, strides or (1,) * ids.ndim))]


def _reshape(ids: Any, *, new_sizes: Any, dimensions: Any, **_: Any) -> Any:
    return (ids if dimensions is None else ids.transpose(dimensions)).reshape(new_sizes)


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *ids, dimension: np.concatenate(ids, dimension),
    "reshape": _reshape,
    "slice": _slice,
    "squeeze": lambda ids, *, dimensions: ids.squeeze(dimensions),
    "transpose": lambda ids, *, permutation: ids.transpose(permutation),
}


def evaluate(closed: Any, *arguments: Any) -> list[Any]:
    """What `jax.core.eval_jaxpr` gives for a closed jaxpr. Call it under `jax.jit`."""
    jaxpr, pool = closed.jaxpr, _Pool()
    arrays = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))
    ids: dict[Any, Any] = {}

    def array_of(variable: Any) -> Any:
        if isinstance(variable, Literal):
            return np.asarray(variable.val, variable.aval.dtype)
        if variable not in arrays:
            arrays[variable] = pool.take(ids[variable], variable.aval.dtype)
        return arrays[variable]

    def ids_of(variable: Any) -> Any:
        if isinstance(variable, Literal):
            return pool.add(array_of(variable))
        if variable not in ids:
            ids[variable] = pool.add(arrays[variable])
        return ids[variable]

    for step in jaxpr.eqns:
        name, results = step.primitive.name, step.outvars
        plain = all(
            isinstance(v.aval.dtype, np.dtype) for v in step.invars if hasattr(v.aval, "dtype")
        )
        if plain and name in _MOVES:
            ids[results[0]] = np.asarray(_MOVES[name](*map(ids_of, step.invars), **step.params))
        elif plain and name in _ELEMENTWISE and results[0].aval.size <= _MOST_DEFERRED:
            ids[results[0]] = pool.defer(step, np.broadcast_arrays(*map(ids_of, step.invars)))
        else:
            functions, params = step.primitive.get_bind_params(step.params)
            found = step.primitive.bind(*functions, *map(array_of, step.invars), **params)
            found = found if step.primitive.multiple_results else [found]
            arrays |= zip(results, found, strict=True)
    return [jnp.asarray(array_of(variable)) for variable in jaxpr.outvars]


@dataclass
class _Block:
    """The numbers of one array: from `start` in an array of the pool, once they are computed."""

    depth: int = 0
    array: int | None = None
    start: int = 0


class _Pool:
    """The arrays that ids stand for, and the steps that wait to be computed."""

    def __init__(self) -> None:
        self._arrays: list[Any] = []
        self._blocks: list[_Block] = []
        self._waiting: dict[tuple[int, Hashable], list[Any]] = defaultdict(list)

    def add(self, array: Any) -> Any:
        self._arrays.append(array)
        return self._new_ids(_Block(array=len(self._arrays) - 1), np.shape(array))

    def defer(self, step: Any, operands: Sequence[Any]) -> Any:
        sources = (self._blocks[block] for ids in operands for block in np.unique(ids >> _BLOCK))
        block = _Block(1 + max((each.depth for each in sources if each.array is None), default=0))
        kind = step.primitive, *step.params.items(), *(each.aval.dtype for each in step.invars)
        self._waiting[block.depth, kind].append((step, operands, block))
        return self._new_ids(block, operands[0].shape)

    def take(self, ids: Any, dtype: Any) -> Any:
        if not ids.size:
            return np.zeros(ids.shape, dtype)
        numbers, firsts, which = np.unique(ids.ravel() >> _BLOCK, True, True)
        blocks = [self._blocks[number] for number in numbers]
        if any(block.array is None for block in blocks):
            self._compute()
        used: list[Any] = list(dict.fromkeys(blocks[at].array for at in np.argsort(firsts)))
        arrays = [self._arrays[number] for number in used]
        starts = dict(zip(used, accumulate(map(np.size, arrays), initial=0), strict=False))
        places = np.array([starts[block.array] + block.start for block in blocks])[which]
        return _picked(_joined(arrays), places + ids.ravel() % (1 << _BLOCK)).reshape(ids.shape)

    def _new_ids(self, block: _Block, shape: tuple[int, ...]) -> Any:
        self._blocks.append(block)
        first = len(self._blocks) - 1 << _BLOCK
        return np.arange(first, first + np.prod(shape, dtype=int), dtype=np.int64).reshape(shape)

    def _compute(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for key in sorted(waiting, key=lambda key: key[0]):
            (step, *_), operands, blocks = zip(*waiting[key], strict=True)
            columns = (np.concatenate(ids, axis=None) for ids in zip(*operands, strict=True))
            taken = [
                self.take(ids, v.aval.dtype) for ids, v in zip(columns, step.invars, strict=True)
            ]
            self._arrays.append(step.primitive.bind(*taken, **step.params))
            starts = accumulate((each[0].size for each in operands), initial=0)
            for block, start in zip(blocks, starts, strict=False):
                block.array, block.start = len(self._arrays) - 1, start


def _picked(flat: Any, places: Any) -> Any:
    """Numbers along the last axis, by a slice if they are consecutive."""
    if (np.diff(places) == 1).all():
        return flat[..., places[0] : places[-1] + 1]
    if isinstance(flat, np.ndarray):
        return flat[..., places]
    unique = len(np.unique(places)) == len(places)
    return flat.at[..., places].get(mode="promise_in_bounds", unique_indices=unique)


def _joined(arrays: Sequence[Any]) -> Any:
    """All their numbers, in one vector."""
    if all(isinstance(array, np.ndarray) for array in arrays):
        return np.concatenate(arrays, axis=None)
    return _join.bind(*arrays) if len(arrays) > 1 else jnp.ravel(arrays[0])


def _concatenated(*arrays: Any) -> Any:
    return jax.lax.concatenate([jax.lax.reshape(each, (np.size(each),)) for each in arrays], 0)


def _join_batched(arrays: Sequence[Any], axes: Sequence[Any]) -> tuple[Any, int]:
    """Unbatched arrays are joined first, so that one sum over the batch serves their gradients."""
    batched = [jnp.moveaxis(a, at, 0) for a, at in zip(arrays, axes, strict=True) if at is not None]
    rows = jax.vmap(_concatenated)(*batched)
    if len(batched) == len(arrays):
        return rows, 0
    same = _joined([array for array, axis in zip(arrays, axes, strict=True) if axis is None])
    parts = [rows, jnp.broadcast_to(same, (len(rows), len(same)))]
    pairs = zip(arrays, axes, strict=True)
    sizes = [
        np.prod(np.delete(np.shape(a), [] if at is None else at), dtype=int) for a, at in pairs
    ]
    # The kind of the first array goes first, which spares a gather if the other kind follows it.
    is_second = np.repeat([(axis is None) != (axes[0] is None) for axis in axes], sizes)
    whole = jnp.concatenate(parts[::-1] if axes[0] is None else parts, axis=1)
    return _picked(whole, np.argsort(np.argsort(is_second, kind="stable"))), 0


def _join_jvp(arrays: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    return _join.bind(*arrays), _concatenated(*map(ad.instantiate_zeros, tangents))


_join = Primitive("qlego_join")
_join.def_impl(_concatenated)
_join.def_abstract_eval(
    lambda *a: jax.core.ShapedArray((sum(each.size for each in a),), a[0].dtype)
)
mlir.register_lowering(_join, mlir.lower_fun(_concatenated, multiple_results=False))
batching.primitive_batchers[_join] = _join_batched
ad.primitive_jvps[_join] = _join_jvp
