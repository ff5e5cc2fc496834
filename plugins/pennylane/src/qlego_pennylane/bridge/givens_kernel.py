"""A handler of XLA's foreign function interface that runs `givens.Tables` as machine code.

XLA's own code takes about 10 microseconds over the gradient of two qubits, and two calls of Python
take 40. So a tiny circuit runs here instead, without the GIL. Its arrays are float64, with a column
for each sample. Gradients come by the adjoint method.

The operands are the size of the state, the four tables, the slots, and for a gradient the
cotangent. XLA's structures, which `xla` declares, are read here as arrays of 64-bit words.
"""

# mypy: disable-error-code="untyped-decorator"

import math
from functools import cache
from typing import Any

import jax
import numpy as np
from numba import carray, cfunc, types
from numba.extending import intrinsic, register_jitable

from qlego_pennylane.bridge.givens import Tables
from qlego_pennylane.bridge.xla import API_VERSION, METADATA_EXTENSION

_TARGET = "qlego_givens_rotations"
_EXTENSION, _COUNT, _OPERANDS, _RESULTS = 1, 7, 9, 14  # of a call's frame
_TYPE, _DATA, _SHAPE = 2, 3, 5  # of a buffer
_FLOAT32 = 11

# A step costs as much as so many further samples, and past this work the simulator is quicker.
_STEP, _MOST_WORK = 12, 30_000


def is_quicker(tables: Tables, samples: int) -> bool:
    """Whether this is likely to take less time than a call of the simulator."""
    return sum(map(len, tables)) * (samples + _STEP) <= _MOST_WORK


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
    pairs, terms, slots = _table(given[3]), _table(given[4]), _columns(given[5], True)
    state = _zeros(_integers(_words(given[0])[_DATA])[0], slots.shape[1])
    factors = _prepare(prepared, slots, state)
    cosines, sines = _turns(rotations, slots)
    start = 0
    for gate in range(len(rotations)):
        start = _rotate(pairs, start, int(rotations[gate, 3]), cosines[gate], sines[gate], state)
    answer = _columns(result, False)
    if frame[_COUNT] == 6:
        for term in range(len(terms)):
            column, a, b = int(terms[term, 0]), int(terms[term, 1]), int(terms[term, 2])
            _add_product(answer, column, terms[term, 3], state, a, state, b)
    else:
        cotangent, adjoint = _columns(given[6], True), _zeros(len(state), state.shape[1])
        for term in range(len(terms)):
            column, a, b = int(terms[term, 0]), int(terms[term, 1]), int(terms[term, 2])
            _add_product(adjoint, a, terms[term, 3], cotangent, column, state, b)
            _add_product(adjoint, b, terms[term, 3], cotangent, column, state, a)
        _undo_rotations(rotations, pairs, cosines, sines, state, adjoint, answer)
        _undo_preparation(prepared, factors, state, adjoint, answer)
    _write(result, answer)
    return 0


@register_jitable
def _prepare(prepared: Any, slots: Any, state: Any) -> Any:
    """Write the first state, and return what normalised it. All zeros, or none, give |0…0⟩."""
    factors = _zeros(1, state.shape[1])[0]
    for at in range(len(factors)):
        for read in range(len(prepared)):
            factors[at] += slots[int(prepared[read, 0]), at] ** 2
        factors[at] = 1 / math.sqrt(factors[at]) if factors[at] else 0.0
        for read in range(len(prepared)):
            state[int(prepared[read, 1]), at] = slots[int(prepared[read, 0]), at] * factors[at]
        state[0, at] += factors[at] == 0
    return factors


@register_jitable
def _undo_preparation(prepared: Any, factors: Any, state: Any, adjoint: Any, gradient: Any) -> None:
    for at in range(len(factors)):
        radial = 0.0
        for read in range(len(prepared)):
            radial += adjoint[int(prepared[read, 1]), at] * state[int(prepared[read, 1]), at]
        for read in range(len(prepared)):
            slot, entry = int(prepared[read, 0]), int(prepared[read, 1])
            gradient[slot, at] += factors[at] * (adjoint[entry, at] - radial * state[entry, at])


@register_jitable
def _turns(rotations: Any, slots: Any) -> Any:
    """The cosine and sine of each half angle. A weight is the same in every sample."""
    cosines, sines = _zeros(len(rotations), slots.shape[1]), _zeros(len(rotations), slots.shape[1])
    last, cosine, sine = 0.0, 1.0, 0.0
    for gate in range(len(rotations)):
        slot, scale, offset = int(rotations[gate, 0]), rotations[gate, 1], rotations[gate, 2]
        for at in range(slots.shape[1]):
            angle = offset if slot < 0 else offset + scale * slots[slot, at]
            if angle != last:
                last, cosine, sine = angle, math.cos(angle), math.sin(angle)
            cosines[gate, at], sines[gate, at] = cosine, sine
    return cosines, sines


@register_jitable(inline="always")
def _rotate(pairs: Any, start: int, stop: int, cosine: Any, sine: Any, state: Any) -> int:
    for pair in range(start, stop):
        a, b = np.uintp(pairs[pair, 0]), np.uintp(pairs[pair, 1])
        for at in range(len(cosine)):
            x, y = state[a, at], state[b, at]
            state[a, at], state[b, at] = (
                cosine[at] * x + sine[at] * y,
                cosine[at] * y - sine[at] * x,
            )
    return stop


@register_jitable
def _undo_rotations(
    rotations: Any, pairs: Any, cosines: Any, sines: Any, state: Any, adjoint: Any, gradient: Any
) -> None:
    """Take the state and its adjoint back through the gates, adding up the slots' gradient."""
    for gate in range(len(rotations) - 1, -1, -1):
        slot, scale, stop = int(rotations[gate, 0]), rotations[gate, 1], int(rotations[gate, 3])
        start = int(rotations[gate - 1, 3]) if gate else 0
        for pair in range(start, stop if slot >= 0 else start):
            a, b = np.uintp(pairs[pair, 0]), np.uintp(pairs[pair, 1])
            for at in range(state.shape[1]):
                slope = adjoint[a, at] * state[b, at] - adjoint[b, at] * state[a, at]
                gradient[np.uintp(slot), at] += scale * slope
        for at in range(state.shape[1]):
            sines[gate, at] *= -1
        _rotate(pairs, start, stop, cosines[gate], sines[gate], state)
        _rotate(pairs, start, stop, cosines[gate], sines[gate], adjoint)


@register_jitable(inline="always")
def _add_product(
    total: Any, row: int, weight: float, first: Any, a: int, second: Any, b: int
) -> None:
    for at in range(total.shape[1]):
        total[row, at] += weight * first[a, at] * second[b, at]


@register_jitable
def _columns(buffer: int, read: bool) -> Any:
    """The transpose of a buffer of either precision, or zeros of that shape."""
    single, double, is_single = _views(buffer)
    columns = _zeros(single.shape[1], len(single))
    for row in range(len(single) if read else 0):
        for at in range(len(columns)):
            columns[at, row] = single[row, at] if is_single else double[row, at]
    return columns


@register_jitable
def _write(buffer: int, columns: Any) -> None:
    single, double, is_single = _views(buffer)
    for row in range(len(single)):
        for at in range(len(columns)):
            if is_single:
                single[row, at] = columns[at, row]
            else:
                double[row, at] = columns[at, row]


@register_jitable
def _views(buffer: int) -> Any:
    data, sizes = _pointer(_words(buffer)[_DATA]), _words(_words(buffer)[_SHAPE])
    shape, is_single = (sizes[0], sizes[1]), _integers(buffer)[2 * _TYPE] == _FLOAT32
    return carray(data, shape, np.float32), carray(data, shape, np.float64), is_single


@register_jitable
def _table(buffer: int) -> Any:
    data, sizes = _pointer(_words(buffer)[_DATA]), _words(_words(buffer)[_SHAPE])
    return carray(data, (sizes[0], sizes[1] // 2), np.float64)


@register_jitable
def _zeros(rows: int, columns: int) -> Any:
    return np.zeros((np.intp(rows), columns))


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
