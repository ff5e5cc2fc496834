"""A state vector's gates, one at a time. statevector_indexing.py describes the masks.

A state is a row of complex vectors. A run of rotations is one unit quaternion, w - i(xX + yY + zZ).
In a lane where the qubit's 0 and 1 have changed places, the same arithmetic with y and z negated is
right, so lanes never exchange data within a block.

The reverse pass undoes each gate on the state ψ and on λ = Hψ, where H is the terms weighted by
their cotangents. The three overlaps Im⟨λ|σ|ψ⟩ after a run, rotated back through it, are the
derivatives of all its angles. Nothing is divided, so no angle is singular.
"""

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper
from qlego_core.simulator.kernels.simd import (
    LANE_BITS,
    LANES,
    Record,
    Row,
    Vector,
    conj,
    exchanged,
    imag,
    join,
    parity,
    real,
    zero,
)

GATE = np.dtype(
    [
        ("start", "i8"),  # the run's rotations
        ("stop", "i8"),
        ("read", "i8"),
        ("other", "i8"),
        ("local_flip", "i8"),  # the masks as they act on a position in the block
        ("local_read", "i8"),
        ("local_other", "i8"),
        ("pivot", "i8"),  # one bit of local_flip
        ("size", "i8"),  # the vectors to visit
    ]
)

SIGNS = 2 * LANES
"""Scratch starts with (-1)^parity(mask & lane) for each mask, and their negatives."""

PER_GATE = 4
"""The vectors of a quaternion. Its overlaps lie likewise, in the places of x, y and z."""


@helper
def write_signs(memory: Floats, lanes: int) -> None:
    for mask in range(SIGNS):
        for lane in range(lanes):
            memory[mask * lanes + lane] = 1 - 2 * parity(mask & (lane | LANES))


@helper
def sign_at(signs: Row, read: int, index: int) -> Vector:
    """(-1)^parity(read & (index XOR lane))."""
    return signs[(read & (LANES - 1)) + LANES * parity(read & index)]


@helper
def pair(position: int, flip: int, read: int) -> tuple[int, int]:
    """Where the qubit is 0 and where it is 1, of the two places that `position` is one of."""
    low = position ^ (flip & -parity(position & read))
    return low, low ^ flip


@helper
def controlled_z(gate: Record, signs: Row, base: int, state: Row) -> None:
    a, b = sign_at(signs, gate.read, base), sign_at(signs, gate.other, base)
    read, other = gate.local_read, gate.local_other
    for at in range(gate.size):
        u, v = a * signs[LANES * parity(at & read)], b * signs[LANES * parity(at & other)]
        state[at] *= 0.5 * (1.0 + u + v - u * v)


@helper
def build_quaternions(gates: Array, axes: Array, halves: Row, table: Row) -> None:
    """From the cosine and sine of each half angle."""
    for position in range(len(gates)):
        gate, q = gates[position], table + PER_GATE * position
        x = y = z = zero(table)
        w = x + 1.0
        for index in range(gate.start, gate.stop):
            c, s, axis = real(halves[index]), imag(halves[index]), axes[index]
            if axis == 1:
                w, x, y, z = c * w - s * x, c * x + s * w, c * y - s * z, c * z + s * y
            elif axis == 2:
                w, y, z, x = c * w - s * y, c * y + s * w, c * z - s * x, c * x + s * z
            else:
                w, z, x, y = c * w - s * z, c * z + s * w, c * x - s * y, c * y + s * x
        q[0], q[1], q[2], q[3] = w, x, y, z


@helper
def unbuild_quaternions(
    gates: Array, axes: Array, halves: Row, overlaps: Row, d_angles: Row
) -> None:
    for position in range(len(gates)):
        gate, g = gates[position], overlaps + PER_GATE * position
        x, y, z = g[1], g[2], g[3]
        for index in range(gate.stop - 1, gate.start - 1, -1):
            whole, axis = halves[index] * halves[index], axes[index]
            c, s = real(whole), imag(whole)
            if axis == 1:
                d_angles[index], y, z = x, c * y + s * z, c * z - s * y
            elif axis == 2:
                d_angles[index], z, x = y, c * z + s * x, c * x - s * z
            else:
                d_angles[index], x, y = z, c * x + s * y, c * y - s * x


@helper
def column(q: Row, sign: Vector) -> tuple[Vector, Vector]:
    """α and β of the matrix [[α, -β*], [β, α*]]."""
    return conj(join(q[0], sign * q[3])), conj(join(sign * q[2], q[1]))


@helper
def rotate(gate: Record, q: Row, sign: Vector, state: Row) -> None:
    alpha, beta = column(q, sign)
    at, flip, read, pivot = 0, gate.local_flip, gate.local_read, gate.pivot
    for _ in range(gate.size >> 1):
        low, high = pair(at, flip, read)
        a, b = state[low], state[high]
        state[low], state[high] = alpha * a - conj(beta) * b, beta * a + conj(alpha) * b
        at = ((at | pivot) + 1) & ~pivot


@helper
def unrotate(gate: Record, q: Row, sign: Vector, state: Row, adjoint: Row, overlaps: Row) -> None:
    alpha, beta = column(q, sign)
    x = y = z = zero(q)
    at, flip, read, pivot = 0, gate.local_flip, gate.local_read, gate.pivot
    for _ in range(gate.size >> 1):
        low, high = pair(at, flip, read)
        a, b, u, v = state[low], state[high], adjoint[low], adjoint[high]
        x += imag(conj(u) * b + conj(v) * a)
        y += real(conj(v) * a - conj(u) * b)
        z += imag(conj(u) * a - conj(v) * b)
        state[low], state[high] = conj(alpha) * a + conj(beta) * b, alpha * b - beta * a
        adjoint[low], adjoint[high] = conj(alpha) * u + conj(beta) * v, alpha * v - beta * u
        at = ((at | pivot) + 1) & ~pivot
    overlaps[1] += x
    overlaps[2] += sign * y
    overlaps[3] += sign * z


@helper
def gather(state: Row, base: int, offsets: Array, block: Row) -> None:
    for at in range(len(offsets)):
        index = base ^ offsets[at]
        block[at] = exchanged(state[index >> LANE_BITS], index)


@helper
def scatter(state: Row, base: int, offsets: Array, block: Row) -> None:
    for at in range(len(offsets)):
        index = base ^ offsets[at]
        state[index >> LANE_BITS] = exchanged(block[at], index)
