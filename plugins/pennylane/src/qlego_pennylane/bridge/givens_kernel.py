"""A handler of XLA's foreign function interface that runs `givens.Tables` as machine code.

XLA's own code takes about 10 microseconds over the gradient of two qubits, and two calls of Python
take 40. So a tiny circuit runs here instead, without the GIL. It takes eight samples at a time:
each row of its arrays is a vector of eight float64. Gradients come by the adjoint method.

The operands are the size of the state, the four tables, the slots, and for a gradient the
cotangent. XLA's structures, which `xla` declares, are read here as arrays of 64-bit words.
"""

# mypy: disable-error-code="untyped-decorator"

import math
from functools import cache
from typing import Any

import jax
import numpy as np
from llvmlite import ir
from numba import carray, cfunc, types
from numba.extending import intrinsic, register_jitable

from qlego_pennylane.bridge.givens import Tables
from qlego_pennylane.bridge.xla import API_VERSION, METADATA_EXTENSION

_TARGET = "qlego_givens_rotations"
_EXTENSION, _COUNT, _OPERANDS, _RESULTS = 1, 7, 9, 14  # of a call's frame
_TYPE, _DATA, _SHAPE = 2, 3, 5  # of a buffer
_FLOAT32 = 11

_LANES = 8
_MOST_WORK = 7000  # rows of the tables times vectors of samples


def is_quicker(tables: Tables, samples: int) -> bool:
    """Whether this is likely to take less time than a call of the simulator."""
    steps = sum(map(len, tables)) + _LANES * len(tables.rotations)
    return steps * math.ceil(samples / _LANES) <= _MOST_WORK


def call(tables: Tables, qubits: int, result: Any, *operands: Any) -> Any:
    """The outputs of (samples, slots), or given their cotangent too, the slots' gradient."""
    _registered()
    # As pairs of integers, since JAX rounds a float64 unless it is told to have them.
    constants = [np.int32(2 << qubits), *(table.view(np.uint32) for table in tables)]
    return jax.ffi.ffi_call(_TARGET, result)(*constants, *operands)


@cache
def _registered() -> Any:
    signature = types.intp(types.intp)
    try:
        handler = cfunc(signature, error_model="numpy", cache=True)(_handle)
    except RuntimeError:  # with no folder to write in, each process compiles for itself
        handler = cfunc(signature, error_model="numpy")(_handle)
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler.ctypes), platform="cpu")
    return handler


def _handle(address: int) -> int:
    frame = _words(address)
    if frame[_EXTENSION] and _integers(frame[_EXTENSION])[2] == METADATA_EXTENSION:
        metadata = _integers(_words(frame[_EXTENSION])[3])
        metadata[6], metadata[7], metadata[8] = API_VERSION[0], API_VERSION[1], 0
        return 0
    given, result = _words(frame[_OPERANDS]), _words(frame[_RESULTS])[0]
    prepared, rotations = _table(given[1]), _table(given[2])
    pairs, terms = _table(given[3]), _table(given[4])
    size, samples = _integers(_words(given[0])[_DATA])[0], _words(_words(result)[_SHAPE])[0]
    for first in range(0, samples, _LANES):
        slots, answer = _read(given[5], first), _read(result, samples)
        state, factors = _prepare(prepared, slots, size)
        turns = _turns(rotations, slots)
        for gate in range(len(rotations)):
            for pair in range(int(rotations[gate, 3]), int(rotations[gate, 4])):
                _turn(state, int(pairs[pair, 0]), int(pairs[pair, 1]), turns, 2 * gate)
        if frame[_COUNT] == 6:
            for term in range(len(terms)):
                column, a, b = int(terms[term, 0]), int(terms[term, 1]), int(terms[term, 2])
                _add_product(answer, column, terms[term, 3], state, a, state, b)
        else:
            cotangent, adjoint = _read(given[6], first), _zeros(size)
            for term in range(len(terms)):
                column, a, b = int(terms[term, 0]), int(terms[term, 1]), int(terms[term, 2])
                _add_product(adjoint, a, terms[term, 3], cotangent, column, state, b)
                _add_product(adjoint, b, terms[term, 3], cotangent, column, state, a)
            _undo_rotations(rotations, pairs, turns, state, adjoint, answer)
            _undo_preparation(prepared, factors, state, adjoint, answer)
        _write(result, first, answer)
    return 0


@register_jitable
def _prepare(prepared: Any, slots: Any, size: int) -> Any:
    """The first state, and the factors that normalised it. All zeros, or none, give |0…0⟩."""
    state, factors = _zeros(size), _zeros(1)[0]
    for at in range(_LANES):
        for read in range(len(prepared)):
            factors[at] += slots[int(prepared[read, 0]), at] ** 2
        factors[at] = 1 / math.sqrt(factors[at]) if factors[at] else 0.0
        for read in range(len(prepared)):
            state[int(prepared[read, 1]), at] = slots[int(prepared[read, 0]), at] * factors[at]
        state[0, at] += factors[at] == 0
    return state, factors


@register_jitable
def _undo_preparation(prepared: Any, factors: Any, state: Any, adjoint: Any, gradient: Any) -> None:
    for at in range(_LANES):
        radial = 0.0
        for read in range(len(prepared)):
            radial += adjoint[int(prepared[read, 1]), at] * state[int(prepared[read, 1]), at]
        for read in range(len(prepared)):
            slot, entry = int(prepared[read, 0]), int(prepared[read, 1])
            gradient[slot, at] += factors[at] * (adjoint[entry, at] - radial * state[entry, at])


@register_jitable
def _turns(rotations: Any, slots: Any) -> Any:
    """Each half angle's cosine, and its sine in the next row. A weight is the same in all lanes."""
    turns, last, cosine, sine = _zeros(2 * len(rotations)), 0.0, 1.0, 0.0
    for gate in range(len(rotations)):
        slot, scale, offset = int(rotations[gate, 0]), rotations[gate, 1], rotations[gate, 2]
        for at in range(_LANES):
            angle = offset if slot < 0 else offset + scale * slots[slot, at]
            if angle != last:
                last, cosine, sine = angle, math.cos(angle), math.sin(angle)
            turns[2 * gate, at], turns[2 * gate + 1, at] = cosine, sine
    return turns


@register_jitable
def _undo_rotations(
    rotations: Any, pairs: Any, turns: Any, state: Any, adjoint: Any, gradient: Any
) -> None:
    """Take the state and its adjoint back through the gates, adding up the slots' gradient."""
    halves = _zeros(2 * len(rotations))  # of each slope, so that neither sum waits for the other
    for gate in range(len(rotations) - 1, -1, -1):
        for pair in range(int(rotations[gate, 3]), int(rotations[gate, 4])):
            a, b = int(pairs[pair, 0]), int(pairs[pair, 1])
            _add_product(halves, 2 * gate, 1.0, adjoint, a, state, b)
            _add_product(halves, 2 * gate + 1, 1.0, adjoint, b, state, a)
            _turn(state, b, a, turns, 2 * gate)
            _turn(adjoint, b, a, turns, 2 * gate)
        slot, scale = int(rotations[gate, 0]), rotations[gate, 1]
        for at in range(_LANES if slot >= 0 else 0):
            gradient[slot, at] += scale * (halves[2 * gate, at] - halves[2 * gate + 1, at])


@register_jitable
def _read(buffer: int, first: int) -> Any:
    """Samples from `first` on, of which the last fills any spare lanes. Zeros if there is none."""
    single, double, is_single = _views(buffer)
    lanes = _zeros(single.shape[1])
    for at in range(_LANES if first < len(single) else 0):
        sample = min(first + at, len(single) - 1)
        for row in range(len(lanes)):
            lanes[row, at] = single[sample, row] if is_single else double[sample, row]
    return lanes


@register_jitable
def _write(buffer: int, first: int, lanes: Any) -> None:
    single, double, is_single = _views(buffer)
    for sample in range(first, min(first + _LANES, len(single))):
        for row in range(len(lanes)):
            if is_single:
                single[sample, row] = lanes[row, sample - first]
            else:
                double[sample, row] = lanes[row, sample - first]


@register_jitable
def _views(buffer: int) -> Any:
    """A matrix in either precision, and whether the first is the true one."""
    data, sizes = _pointer(_words(buffer)[_DATA]), _words(_words(buffer)[_SHAPE])
    shape, is_single = (sizes[0], sizes[1]), _integers(buffer)[2 * _TYPE] == _FLOAT32
    return carray(data, shape, np.float32), carray(data, shape, np.float64), is_single


@register_jitable
def _table(buffer: int) -> Any:
    data, sizes = _pointer(_words(buffer)[_DATA]), _words(_words(buffer)[_SHAPE])
    return carray(data, (sizes[0], sizes[1] // 2), np.float64)


@register_jitable
def _zeros(rows: int) -> Any:
    """Each row is one cache line."""
    flat = np.zeros((np.intp(rows) + 1) * _LANES)
    return flat[-np.intp(flat.ctypes.data) // 8 % _LANES :][: rows * _LANES].reshape(-1, _LANES)


@register_jitable
def _words(address: int) -> Any:
    return carray(_pointer(address), 16, np.intp)


@register_jitable
def _integers(address: int) -> Any:
    return carray(_pointer(address), 16, np.int32)


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), cast


# numba leaves loops as short as a row scalar, so these two are written in LLVM's vectors.

_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)


@intrinsic
def _turn(context: Any, state: Any, a: Any, b: Any, turns: Any, row: Any) -> Any:
    """Rotate two rows of the state, by the cosine in `turns[row]` and the sine after it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        state, a, b, turns, row = values
        places = (state, a), (state, b), (turns, row), (turns, builder.add(row, row.type(1)))
        rows = [_row(context, builder, *place) for place in places]
        x, y, cosine, sine = (builder.load(each, align=8) for each in rows)
        builder.store(builder.fadd(builder.fmul(cosine, x), builder.fmul(sine, y)), rows[0], 8)
        builder.store(builder.fsub(builder.fmul(cosine, y), builder.fmul(sine, x)), rows[1], 8)

    return types.void(state, types.intp, types.intp, turns, types.intp), emit


@intrinsic
def _add_product(
    context: Any, total: Any, row: Any, weight: Any, first: Any, a: Any, second: Any, b: Any
) -> Any:
    """total[row] += weight * first[a] * second[b]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = [_row(context, builder, *values[at : at + 2]) for at in (0, 3, 5)]
        (before, x, y), weights = (builder.load(each, align=8) for each in rows), _VECTOR(None)
        for lane in range(_LANES):
            weights = builder.insert_element(weights, values[2], ir.IntType(32)(lane))
        builder.store(builder.fadd(before, builder.fmul(weights, builder.fmul(x, y))), rows[0], 8)

    index = types.intp
    return types.void(total, index, types.float64, first, index, second, index), emit


def _row(context: Any, builder: Any, array: Any, row: Any) -> Any:
    data = context.make_array(types.float64[:, ::1])(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])
