"""A SIMD vector as a numba type, so that kernels read as scalar maths and always vectorise.

A `Lanes` value is LANES real numbers, or LANES complex ones held as a real and an imaginary vector.
It has +, - and *, among its kind and with scalars. `reals(array)` and `complexes(array)` see a
float array as a row of such values, which can be indexed, or advanced with +. Nothing is checked
against bounds. LLVM maps the vectors onto whatever registers the processor has.
"""

import math
import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qlego_core._util.errors import unknown


def _lanes() -> int:
    """The floats in the processor's widest register: AVX-512, AVX, or NEON and SSE."""
    if forced := os.environ.get("QLEGO_LANES"):
        if forced not in (choices := ("4", "8", "16")):
            raise unknown("value of QLEGO_LANES:", forced, choices)
        return int(forced)
    named = config.CPU_FEATURES
    features = (get_host_cpu_features() if named is None else named).split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


LANES = _lanes()
LANE_BITS = LANES.bit_length() - 1

# Names for annotations. These types exist only inside compiled code.
Vector = Any
Row = Any
Record = Any

_FLAGS = ("contract", "reassoc", "nsz")  # fused multiply-adds, while NaN still propagates
_INT = ir.IntType(32)

_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic
_lowering: Callable[..., Callable[[Any], Any]] = lower_builtin


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int, parts: int) -> None:
        self.dtype, self.count, self.parts = dtype, count, parts
        super().__init__(f"Lanes({dtype}, {count}, {parts})")

    def with_parts(self, parts: int) -> "_Lanes":
        return _Lanes(self.dtype, self.count, parts)

    @property
    def vector(self) -> Any:
        return ir.VectorType(
            ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.count
        )


class _Row(types.Type):  # type: ignore[misc]
    def __init__(self, item: _Lanes) -> None:
        self.item = item
        super().__init__(f"Row({item})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(lanes.vector, lanes.parts))


@register_model(_Row)
class _RowModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, row.item.vector.as_pointer())


def _operation(name: Any, typer: Callable[..., Any], *operands: Any) -> Callable[[Any], Any]:
    """Give the function or operator `name` a result type, and decorate what emits its code."""
    type_callable(name)(lambda context: typer)
    return _lowering(name, *operands)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT, len(order)), order)
    )


def _parts(context: Any, builder: Any, value: Any, kind: Any, like: _Lanes) -> list[Any]:
    """The real and perhaps imaginary vector of `value`. A scalar fills every lane."""
    if isinstance(kind, _Lanes):
        return list(cgutils.unpack_tuple(builder, value, kind.parts))
    scalar = context.cast(builder, value, kind, like.dtype)
    first = builder.insert_element(like.vector(ir.Undefined), scalar, _INT(0))
    return [_shuffle(builder, first, [0] * like.count)]


def _combined(left: Any, right: Any) -> _Lanes | None:
    vectors = [kind for kind in (left, right) if isinstance(kind, _Lanes)]
    return max(vectors, key=lambda kind: kind.parts, default=None)


def _add(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    sums = [builder.fadd(a, b, flags=_FLAGS) for a, b in zip(left, right, strict=False)]
    return sums + left[len(sums) :] + right[len(sums) :]


def _subtract(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    return _add(builder, left, [builder.fneg(part, flags=_FLAGS) for part in right])


def _multiply(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    products = [builder.fmul(a, b, flags=_FLAGS) for a in left for b in right]
    if len(products) < 4:
        return products
    rr, ri, ir_, ii = products
    return [builder.fsub(rr, ii, flags=_FLAGS), builder.fadd(ri, ir_, flags=_FLAGS)]


def _define_arithmetic(name: Any, emit: Callable[..., list[Any]]) -> None:
    @_operation(name, _combined, _Lanes, _Lanes)
    @_lowering(name, _Lanes, types.Number)
    @_lowering(name, types.Number, _Lanes)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (
            _parts(context, builder, value, kind, signature.return_type)
            for value, kind in zip(values, signature.args, strict=True)
        )
        return cgutils.pack_array(builder, emit(builder, *operands))


for _name, _emit in (("add", _add), ("sub", _subtract), ("mul", _multiply)):
    _define_arithmetic(getattr(operator, _name), _emit)
    _define_arithmetic(getattr(operator, f"i{_name}"), _emit)


def _address(context: Any, builder: Any, signature: Any, values: Any, part: int = 0) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.mul(index, index.type(signature.args[0].item.parts))
    return builder.gep(values[0], [builder.add(first, index.type(part))])


def _advanced(row: Any, index: Any) -> Any:
    return row if isinstance(row, _Row) else None


def _loaded(row: Any, index: Any) -> Any:
    return row.item if isinstance(row, _Row) else None


def _stored(row: Any, index: Any, value: Any) -> Any:
    return types.none if isinstance(row, _Row) else None


_operation(operator.add, _advanced, _Row, types.Integer)(_address)


@_operation(operator.getitem, _loaded, _Row, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    parts = range(signature.return_type.parts)
    addresses = (_address(context, builder, signature, values, part) for part in parts)
    return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])


@_operation(operator.setitem, _stored, _Row, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    item = signature.args[0].item
    parts = [*_parts(context, builder, values[2], signature.args[2], item), item.vector(None)]
    for part in range(item.parts):
        builder.store(parts[part], _address(context, builder, signature, values, part), align=4)
    return context.get_dummy_value()


def _view(array: Any, parts: int, count: int) -> Any:
    given = array.item if isinstance(array, _Row) else _Lanes(array.dtype, count, parts)
    row = _Row(given.with_parts(parts))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(array, _Row):
            return values[0]
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, row.item.vector.as_pointer())

    return row(array), emit


def views(lanes: int) -> dict[str, Callable[..., Any]]:
    """What sees a contiguous array, or another row, as a row of real or of complex vectors."""
    return {
        "reals": _intrinsic(lambda typing, array: _view(array, 1, lanes)),
        "complexes": _intrinsic(lambda typing, array: _view(array, 2, lanes)),
    }


reals, complexes = views(LANES).values()


def _lanewise(result: _Lanes, kinds: tuple[Any, ...], emit: Callable[..., list[Any]]) -> Any:
    """An intrinsic whose `emit` maps the parts of each argument to those of the result."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, kinds, strict=True)
        parts = (_parts(context, builder, value, kind, result) for value, kind in pairs)
        return cgutils.pack_array(builder, emit(builder, *parts))

    return result(*kinds), lower


@_intrinsic
def zero(typing: Any, row: Any) -> Any:
    """A zero of the kind that `row` holds."""
    return row.item(row), lambda context, *_: context.get_constant_null(row.item)


@_intrinsic
def has_room(typing: Any, row: Any) -> Any:
    """Whether the registers hold 32 of the row's real vectors, as AVX-512's and NEON's do."""
    room = LANES != 8 and row.item.dtype.bitwidth == 32
    return types.boolean(row), lambda context, *_: context.get_constant(types.boolean, room)


@_intrinsic
def real(typing: Any, z: Any) -> Any:
    return _lanewise(z.with_parts(1), (z,), lambda builder, parts: parts[:1])


@_intrinsic
def imag(typing: Any, z: Any) -> Any:
    return _lanewise(z.with_parts(1), (z,), lambda builder, parts: parts[1:])


@_intrinsic
def conj(typing: Any, z: Any) -> Any:
    return _lanewise(z, (z,), lambda builder, parts: [parts[0], *map(builder.fneg, parts[1:])])


@_intrinsic
def join(typing: Any, x: Any, y: Any) -> Any:
    """x + iy."""
    return _lanewise(x.with_parts(2), (x, y), lambda builder, first, second: first + second)


@_intrinsic
def exchanged(typing: Any, z: Any, mask: Any) -> Any:
    """`z` with lane l taken from lane l XOR mask, of which only the lanes' bits count."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        indices = ir.VectorType(_INT, z.count)
        low = builder.and_(builder.trunc(values[1], _INT), _INT(z.count - 1))
        spread = builder.insert_element(indices(ir.Undefined), low, _INT(0))
        order = builder.xor(_shuffle(builder, spread, [0] * z.count), indices(list(range(z.count))))
        results = []
        for part in cgutils.unpack_tuple(builder, values[0], z.parts):
            result = z.vector(ir.Undefined)
            for lane in map(_INT, range(z.count)):  # LLVM turns this into one variable permute
                picked = builder.extract_element(part, builder.extract_element(order, lane))
                result = builder.insert_element(result, picked, lane)
            results.append(result)
        return cgutils.pack_array(builder, results)

    def emit_by_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, values[0], z.parts)
        for bit in (1 << place for place in range(z.count.bit_length() - 1)):
            swaps = cgutils.is_true(builder, builder.and_(values[1], values[1].type(bit)))
            order = [lane ^ bit for lane in range(z.count)]
            parts = [builder.select(swaps, _shuffle(builder, p, order), p) for p in parts]
        return cgutils.pack_array(builder, parts)

    # Only a single AVX register has a variable permute. Elsewhere it would go through memory.
    return z(z, types.int64), emit if z.count >= 8 and z.dtype.bitwidth == 32 else emit_by_bits


@_intrinsic
def parity(typing: Any, bits: Any) -> Any:
    """1 if an odd number of bits are set, else 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(builder.ctpop(values[0]), values[0].type(1))

    return types.int64(types.int64), emit


@_intrinsic
def less(typing: Any, x: Any, y: Any) -> Any:
    """1 in the lanes where x < y, else 0."""

    def emit(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
        return [builder.uitofp(builder.fcmp_ordered("<", left[0], right[0]), x.vector)]

    return _lanewise(x, (x, y), emit)


def _call(builder: Any, name: str, vector: Any) -> Any:
    """One of LLVM's functions from a vector to a vector."""
    name = f"llvm.{name}.v{vector.type.count}{vector.type.element.intrinsic_name}"
    kind = ir.FunctionType(vector.type, [vector.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


@_intrinsic
def inverse_root(typing: Any, x: Any) -> Any:
    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        return [builder.fdiv(x.vector([1.0] * x.count), _call(builder, "sqrt", parts[0]))]

    return _lanewise(x, (x,), emit)


# π in three parts, the first two so short that their products with a whole number are exact.
_PI_PARTS = 3.141592651605606, 1.984187036896401e-09, 1.2246467991473532e-16


@_intrinsic
def cos_sin(typing: Any, x: Any) -> Any:
    """cos x + i sin x: whole half turns are taken off in float64, then Taylor's series."""
    single, wide = x.dtype.bitwidth == 32, ir.VectorType(ir.DoubleType(), x.count)

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        def affine(value: Any, scale: Any, shift: Any) -> Any:
            scale, shift = (
                value.type([n] * x.count) if isinstance(n, float) else n for n in (scale, shift)
            )
            fused = ("contract",)  # but never reordered
            return builder.fadd(builder.fmul(value, scale, flags=fused), shift, flags=fused)

        def nearest(value: Any, scale: float) -> Any:
            return _call(builder, "rint", builder.fmul(value, value.type([scale] * x.count)))

        def series(first: int) -> Any:
            powers = reversed(range(first, 14 if single else 22, 2))
            factors = [(-1) ** (power // 2) / math.factorial(power) for power in powers]
            total = x.vector([factors[0]] * x.count)
            for factor in factors[1:]:
                total = affine(total, square, factor)
            return total

        rest = builder.fpext(parts[0], wide) if single else parts[0]
        turns = nearest(rest, 1 / math.pi)
        for part in (math.pi,) if single else _PI_PARTS:
            rest = affine(turns, -part, rest)
        odd = affine(nearest(turns, 0.5), -2.0, turns)
        rest, odd = (builder.fptrunc(v, x.vector) if single else v for v in (rest, odd))
        # An angle so large that it has no digits left must still give a bounded number.
        beyond = builder.fcmp_ordered(">", _call(builder, "fabs", rest), x.vector([2.0] * x.count))
        rest = builder.select(beyond, x.vector(None), rest)
        square = builder.fmul(rest, rest)
        sign = affine(_call(builder, "fabs", odd), -2.0, 1.0)
        return [builder.fmul(sign, series(0)), builder.fmul(builder.fmul(sign, rest), series(1))]

    return _lanewise(x.with_parts(2), (x,), emit)


@_intrinsic
def lane_sum(typing: Any, x: Any) -> Any:
    """The sum of a real vector's lanes, as a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = builder.extract_value(values[0], 0)
        for bit in range(x.count.bit_length() - 1):
            partners = [lane ^ 1 << bit for lane in range(x.count)]
            total = builder.fadd(total, _shuffle(builder, total, partners))
        return builder.extract_element(total, _INT(0))

    return x.dtype(x), emit


@_intrinsic
def prefetch(typing: Any, row: Any) -> Any:
    """Start to bring the row's first value into the second cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(values[0], cgutils.voidptr_t)
        for line in range(0, row.item.parts * row.item.count * row.item.dtype.bitwidth // 8, 64):
            builder.call(function, [builder.gep(start, [_INT(line)]), _INT(0), _INT(2), _INT(1)])
        return context.get_dummy_value()

    return types.none(row), emit
