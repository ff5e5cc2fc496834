"""Runs on different qubits, applied together at a third of the arithmetic.

Each run's matrix is a diagonal, a real shear [[1, -t], [t, 1]], and another diagonal. All the first
diagonals are applied as a block is gathered, and all the second as it is scattered, each from two
small tables. A shear is then one multiply-add for each number, and two qubits share a pass. In the
block, bit j of the position is the qubit of the sweep's run j.

The overlaps are taken beside the shears and rotated to the run's end, so the derivatives come from
gates.py as ever, and are no more singular than there.
"""

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.compiling import helper
from qlego_core.simulator.kernels.gates import PER_GATE, column
from qlego_core.simulator.kernels.simd import (
    LANE_BITS,
    LANES,
    Record,
    Row,
    Vector,
    complexes,
    conj,
    exchanged,
    has_room,
    imag,
    inverse_root,
    join,
    lane_sum,
    less,
    prefetch,
    real,
    reals,
    zero,
)

MOST_RUNS = 10
_LOW_BITS, _STRETCH_BITS = 5, 8
_TABLE = 1 << _LOW_BITS

# In real vectors: a record for each run and for a partner of the last, then the tables of phases
# before and after the shears, and the z overlaps, each for the low bits and for the high ones.
_SHEAR, _SQUARE, _X, _Y, _PHASE, _RUN = 0, 1, 2, 3, 4, 6
_BEFORE = _RUN * (MOST_RUNS + 1)
_AFTER, _Z = _BEFORE + 4 * _TABLE, _BEFORE + 8 * _TABLE
LAYER_SCRATCH = _Z + 2 * _TABLE


@helper
def prepare_layer(sweep: Record, gates: Array, signs: Row, quaternions: Row, work: Row) -> bool:
    """False if the runs come so close to flipping their qubits that the shears could overflow."""
    before, after, squares = complexes(work + _BEFORE), complexes(work + _AFTER), zero(work) + 1.0
    before[0] = before[_TABLE] = after[0] = after[_TABLE] = 1.0
    count = sweep.last - sweep.first
    for j in range(count):
        position, run = sweep.first + j, work + _RUN * j
        sign = signs[gates[position].read & (LANES - 1)]
        alpha, beta = column(quaternions + PER_GATE * position, sign)
        beta += 2e-16 * less(real(conj(beta) * beta), 1e-32)  # so that it has a phase
        cos2, sin2 = real(conj(alpha) * alpha), real(conj(beta) * beta)
        secant, cosecant = inverse_root(cos2), inverse_root(sin2)
        late = beta * cosecant * conj(alpha) * secant
        early = conj(beta) * (cosecant * cos2 * secant)
        run[_SHEAR], run[_SQUARE], run[_X], run[_Y] = sin2 * cosecant * secant, cos2, 0.0, 0.0
        complexes(run + _PHASE)[0] = late
        squares *= cos2
        first, filled = (0, 1 << j) if j < _LOW_BITS else (_TABLE, 1 << j - _LOW_BITS)
        for at in range(first, first + filled):
            before[at], before[at + filled] = before[at] * alpha, before[at] * early
            after[at + filled] = after[at] * late
    work[_RUN * count + _SHEAR] = 0.0
    work[_RUN * count + _X] = work[_RUN * count + _Y] = 0.0
    for at in range(2 * _TABLE):
        work[_Z + at] = 0.0
    return bool(lane_sum(less(squares, 1e-24)) == 0)


@helper
def _sheared(
    s: Vector, t: Vector, a: Vector, b: Vector, c: Vector, d: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    a, b, c, d = a - s * b, b + s * a, c - s * d, d + s * c
    return a - t * c, b - t * d, c + t * a, d + t * b


@helper
def _strides(j: int, runs: int) -> tuple[int, int]:
    """Of runs j and j + 1. An odd last run is paired with the bit below, whose shear is 0."""
    return 1 << j, 2 << j if j + 1 < runs else 1 << j >> 1


@helper
def _shear(
    j: int, runs: int, work: Row, block: Row, count: int, state: Row, ahead: int, offsets: Array
) -> None:
    """Meanwhile, fetch a quarter of the stretch of `state` that starts at `ahead`."""
    s, t = work[_RUN * j + _SHEAR], work[_RUN * (j + 1) + _SHEAR]
    one, two = _strides(j, runs)
    at, hole, quarter = 0, one + two, count >> 2
    second, third, fourth = block + one, block + two, block + hole
    fetched = quarter * (j >> 1 & 3)
    for index in range(fetched, fetched + quarter):
        prefetch(state + ((ahead ^ offsets[np.uint64(index)]) >> LANE_BITS))
        block[at], second[at], third[at], fourth[at] = _sheared(
            s, t, block[at], second[at], third[at], fourth[at]
        )
        at = ((at | hole) + 1) & ~hole


@helper
def _unshear_four(
    s: Vector, t: Vector, ket: Row, bra: Row, one: int, two: int
) -> tuple[Vector, Vector]:
    """Complex vectors, or just their real or imaginary parts. Returns both runs' y overlaps."""
    both = one + two
    a, b, c, d = ket[0], ket[one], ket[two], ket[both]
    e, f, g, h = bra[0], bra[one], bra[two], bra[both]
    ket[0], ket[one], ket[two], ket[both] = _sheared(s, t, a, b, c, d)
    bra[0], bra[one], bra[two], bra[both] = _sheared(s, t, e, f, g, h)
    e, f, g, h = conj(e), conj(f), conj(g), conj(h)
    return real(f * a - e * b + h * c - g * d), real(g * a - e * c + h * b - f * d)


@helper
def _unshear(
    j: int,
    runs: int,
    work: Row,
    block: Row,
    apart: int,
    count: int,
    state: Row,
    adjoint: Row,
    ahead: int,
    offsets: Array,
) -> None:
    """The adjoint's block lies `apart` from the state's."""
    run, other = work + _RUN * j, work + _RUN * (j + 1)
    s, t = 0.0 - run[_SHEAR], 0.0 - other[_SHEAR]
    one, two = _strides(j, runs)
    at, hole, quarter = 0, one + two, count >> 2
    x1 = y1 = x2 = y2 = zero(work)
    fetched = quarter * (j >> 1 & 3)
    for index in range(fetched, fetched + quarter):
        place = (ahead ^ offsets[np.uint64(index)]) >> LANE_BITS
        prefetch(state + place)
        prefetch(adjoint + place)
        ket, bra = block + at, block + at + apart
        a, b, c, d = ket[0], ket[one], ket[two], ket[hole]
        e, f, g, h = conj(bra[0]), conj(bra[one]), conj(bra[two]), conj(bra[hole])
        x1 += imag(e * b + f * a + g * d + h * c)
        x2 += imag(e * c + f * d + g * a + h * b)
        if has_room(work):
            first, second = _unshear_four(s, t, ket, bra, one, two)
            y1, y2 = y1 + first, y2 + second
        at = ((at | hole) + 1) & ~hole
    # Otherwise real and imaginary parts go one at a time, and so fit in 16 registers.
    at, hole, kets, bras = 0, 2 * hole, reals(block), reals(block + apart)
    for _ in range(0 if has_room(work) else 2 * quarter):
        first, second = _unshear_four(s, t, kets + at, bras + at, 2 * one, 2 * two)
        y1, y2 = y1 + first, y2 + second
        at = ((at | hole) + 1) & ~hole
    run[_X] += x1
    run[_Y] += y1
    other[_X] += x2
    other[_Y] += y2


@helper
def _extents(sweep: Record) -> tuple[int, int, int, int]:
    """The runs, and the vectors in the block, in a stretch of it and in a table's row."""
    runs = sweep.last - sweep.first
    stretch = 1 << (runs if runs < _STRETCH_BITS else _STRETCH_BITS)
    return runs, 1 << runs, stretch, stretch if stretch < _TABLE else _TABLE


@helper
def apply_layer(
    sweep: Record, offsets: Array, base: int, following: int, work: Row, state: Row, block: Row
) -> None:
    """On the block at `base`. The one at `following` comes next."""
    before, after = complexes(work + _BEFORE), complexes(work + _AFTER)
    runs, size, stretch, width = _extents(sweep)
    for start in range(0, size, stretch):
        for row in range(start, start + stretch, width):
            factor, first = before[_TABLE + (row >> _LOW_BITS)], base ^ offsets[row]
            for at in range(width):
                index = first ^ offsets[at]
                amplitudes = exchanged(state[index >> LANE_BITS], index)
                block[row + at] = amplitudes * (factor * before[at])
        ahead = base ^ offsets[start + stretch] if start + stretch < size else following
        for j in range(0, runs if start + stretch == size else _STRETCH_BITS, 2):
            part, count = (block + start, stretch) if j < _STRETCH_BITS else (block, size)
            _shear(j, runs, work, part, count, state, ahead, offsets)
    for row in range(0, size, width):
        factor, first = after[_TABLE + (row >> _LOW_BITS)], base ^ offsets[row]
        for at in range(width):
            index = first ^ offsets[at]
            state[index >> LANE_BITS] = exchanged(block[row + at] * (factor * after[at]), index)


@helper
def undo_layer(
    sweep: Record,
    offsets: Array,
    base: int,
    following: int,
    work: Row,
    state: Row,
    adjoint: Row,
    block: Row,
    apart: int,
) -> None:
    before, after, z = complexes(work + _BEFORE), complexes(work + _AFTER), work + _Z
    runs, size, stretch, width = _extents(sweep)
    for start in range(0, size, stretch):
        for row in range(start, start + stretch, width):
            factor, first = after[_TABLE + (row >> _LOW_BITS)], base ^ offsets[row]
            total = zero(work)
            for at in range(width):
                index, back = first ^ offsets[at], conj(factor * after[at])
                a = exchanged(state[index >> LANE_BITS], index)
                u = exchanged(adjoint[index >> LANE_BITS], index)
                block[row + at], block[apart + row + at] = back * a, back * u
                overlap = imag(conj(u) * a)
                z[at] += overlap
                total += overlap
            z[_TABLE + (row >> _LOW_BITS)] += total
        ahead = base ^ offsets[start + stretch] if start + stretch < size else following
        for j in range(0, runs if start + stretch == size else _STRETCH_BITS, 2):
            part, count = (block + start, stretch) if j < _STRETCH_BITS else (block, size)
            _unshear(j, runs, work, part, apart, count, state, adjoint, ahead, offsets)
    for row in range(0, size, width):
        factor, first = before[_TABLE + (row >> _LOW_BITS)], base ^ offsets[row]
        for at in range(width):
            index, back = first ^ offsets[at], conj(factor * before[at])
            state[index >> LANE_BITS] = exchanged(back * block[row + at], index)
            adjoint[index >> LANE_BITS] = exchanged(back * block[apart + row + at], index)


@helper
def finish_layer(sweep: Record, gates: Array, signs: Row, work: Row, overlaps: Row) -> None:
    """Each pass of shears had let the numbers grow by its runs' secants."""
    scale = zero(work) + 1.0
    for j in range(sweep.last - sweep.first):
        position, run, z = sweep.first + j, work + _RUN * j, zero(work)
        if j and not j & 1:
            scale *= run[_SQUARE - _RUN] * run[_SQUARE - 2 * _RUN]
        first, bit = (_Z, j) if j < _LOW_BITS else (_Z + _TABLE, j - _LOW_BITS)
        for at in range(_TABLE):
            z += signs[LANES * (at >> bit & 1)] * work[first + at]
        sign, g = signs[gates[position].read & (LANES - 1)], overlaps + PER_GATE * position
        planar = scale * join(run[_X], run[_Y]) * complexes(run + _PHASE)[0]
        g[1], g[2], g[3] = real(planar), sign * imag(planar), sign * z
