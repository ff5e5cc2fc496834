"""Many parities of a state's index at once, by the Walsh-Hadamard transform.

Terms with the same flip differ only in the parity that signs each amplitude, and so do the Z
rotations of a diagonal block, however many CNOTs lie between them. One transform of a stretch of
the state then serves them all. It works in scratch, after the signs.
"""

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.compiling import helper
from qlego_core.simulator.kernels.gates import PER_GATE, SIGNS, sign_at
from qlego_core.simulator.kernels.simd import (
    LANE_BITS,
    Record,
    Row,
    conj,
    cos_sin,
    exchanged,
    imag,
    join,
    real,
    zero,
)

TERM = np.dtype(
    [
        ("row", "i8"),
        ("flip", "i8"),
        ("read", "i8"),
        ("odd", "i8"),  # whether it has an odd number of Y
        ("sign", "f8"),
        ("last", "i8"),  # where the terms with this flip and oddness end
    ]
)
STRETCH = 256
"""The vectors that stay in the first cache while they are worked on."""

HEAD = SIGNS + STRETCH
"""The vectors at the start of scratch that are taken."""


@helper
def _transform(work: Row, count: int) -> None:
    stride = 1
    while 4 * stride <= count:
        at, hole = 0, 3 * stride
        second, third, fourth = work + stride, work + 2 * stride, work + hole
        for _ in range(count >> 2):
            a, b = work[at] + second[at], work[at] - second[at]
            c, d = third[at] + fourth[at], third[at] - fourth[at]
            work[at], second[at], third[at], fourth[at] = a + c, b + d, a - c, b - d
            at = ((at | hole) + 1) & ~hole
        stride *= 4
    for low in range(count - stride):
        work[low], work[low + stride] = (
            work[low] + work[low + stride],
            work[low] - work[low + stride],
        )


@helper
def _clear(work: Row, count: int) -> None:
    for at in range(count):
        work[at] = 0.0


@helper
def measure(terms: Array, signs: Row, state: Row, size: int, values: Row) -> None:
    work, count = signs + SIGNS, size if size < STRETCH else STRETCH
    _clear(values, len(terms))
    for start in range(0, size, count):
        first, here = 0, state + start
        while first < len(terms):
            flip, odd, last = terms[first].flip, terms[first].odd, terms[first].last
            if flip:
                for at in range(count):
                    partner = exchanged(state[(start + at) ^ flip >> LANE_BITS], flip)
                    both = conj(here[at]) * partner
                    work[at] = imag(both) if odd else real(both)
            else:
                for at in range(count):
                    work[at] = real(conj(here[at]) * here[at])
            _transform(work, count)
            for index in range(first, last):
                term = terms[index]
                sign = term.sign * sign_at(signs, term.read, start << LANE_BITS)
                values[term.row] += sign * work[term.read >> LANE_BITS & count - 1]
            first = last


@helper
def unmeasure(
    terms: Array, signs: Row, final: Row, size: int, d_values: Row, state: Row, adjoint: Row
) -> None:
    """Add Σ cotangent × term × `final` to `adjoint`, and copy `final` to `state`."""
    work, count = signs + SIGNS, size if size < STRETCH else STRETCH
    for start in range(0, size, count):
        first, here = 0, adjoint + start
        for at in range(count):
            state[start + at], here[at] = final[start + at], 0.0
        while first < len(terms):
            flip, odd, last = terms[first].flip, terms[first].odd, terms[first].last
            _clear(work, count)
            for index in range(first, last):
                term = terms[index]
                sign = term.sign * sign_at(signs, term.read, start << LANE_BITS)
                work[term.read >> LANE_BITS & count - 1] += sign * d_values[term.row]
            _transform(work, count)
            for at in range(count):
                partner = final[(start + at) ^ flip >> LANE_BITS]
                if flip:
                    partner = exchanged(partner, flip)
                if odd:
                    partner = conj(join(imag(partner), real(partner)))
                here[at] += work[at] * partner
            first = last


@helper
def _phases(sweep: Record, gates: Array, signs: Row, angles: Row, start: int, count: int) -> None:
    """The phase that each amplitude of a stretch gains. A CZ is three rotations by ±π/2."""
    work, base = signs + SIGNS, start << LANE_BITS
    _clear(work, count)
    for position in range(sweep.first, sweep.last):
        gate, total = gates[position], zero(work)
        for index in range(gate.start, gate.stop):
            total += angles[index]
        if gate.other:
            total += np.pi / 2
            for read, half in (gate.other, -np.pi / 4), (gate.read ^ gate.other, np.pi / 4):
                work[read >> LANE_BITS & count - 1] += half * sign_at(signs, read, base)
        sign = sign_at(signs, gate.read, base)
        work[gate.read >> LANE_BITS & count - 1] -= 0.5 * total * sign
    _transform(work, count)


@helper
def apply_diagonal(sweep: Record, gates: Array, signs: Row, angles: Row, state: Row) -> None:
    work, count = signs + SIGNS, sweep.size if sweep.size < STRETCH else STRETCH
    for start in range(0, sweep.size, count):
        _phases(sweep, gates, signs, angles, start, count)
        for at in range(count):
            state[start + at] *= cos_sin(work[at])


@helper
def undo_diagonal(
    sweep: Record, gates: Array, signs: Row, angles: Row, state: Row, adjoint: Row, overlaps: Row
) -> None:
    work, count = signs + SIGNS, sweep.size if sweep.size < STRETCH else STRETCH
    for start in range(0, sweep.size, count):
        _phases(sweep, gates, signs, angles, start, count)
        for at in range(count):
            a, u, back = state[start + at], adjoint[start + at], conj(cos_sin(work[at]))
            state[start + at], adjoint[start + at], work[at] = back * a, back * u, imag(conj(u) * a)
        _transform(work, count)
        for position in range(sweep.first, sweep.last):
            read = gates[position].read
            sign = sign_at(signs, read, start << LANE_BITS)
            overlaps[PER_GATE * position + 3] += sign * work[read >> LANE_BITS & count - 1]
