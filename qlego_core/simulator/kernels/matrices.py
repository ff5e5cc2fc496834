"""A run of rotations and channels as a 4×4 matrix in the Pauli basis, and its derivatives.

The matrix's first row is (1, 0, 0, 0). It lies in row order at the start of its memory. Then come
its cotangent, and the two rows that each rotation leaves.
"""

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.compiling import helper
from qlego_core.simulator.kernels.simd import Record, Row, Vector, zero

CLEAN, SHRINKS, MIXES = range(3)
ROTATION = np.dtype(
    [
        ("first", "i8"),  # where the two rows that it rotates start
        ("second", "i8"),
        ("kind", "i8"),  # of the channel that follows
        ("channel", "f8", 16),  # that channel's matrix
    ]
)
RUN = np.dtype([("start", "i8"), ("stop", "i8"), ("enters", "i8")])
MATRIX_COTANGENT, TRAIL, TRAIL_STEP = 16, 32, 8

Four = tuple[Vector, Vector, Vector, Vector]


@helper
def _read(row: Row) -> Four:
    return row[0], row[1], row[2], row[3]


@helper
def _write(row: Row, u: Four) -> None:
    row[0], row[1], row[2], row[3] = u


@helper
def _rotated(c: Vector, s: Vector, u: Four, v: Four) -> Four:
    return c * u[0] + s * v[0], c * u[1] + s * v[1], c * u[2] + s * v[2], c * u[3] + s * v[3]


@helper
def _apply_channel(rotation: Record, across: int, down: int, m: Row) -> None:
    """Multiply by the channel's 3×3 part or, with the strides swapped, by its transpose."""
    channel = rotation.channel
    for i in range(4):
        x, y, z = m[4 + i], m[8 + i], m[12 + i]
        if rotation.kind == SHRINKS:
            m[4 + i], m[8 + i], m[12 + i] = channel[5] * x, channel[10] * y, channel[15] * z
            continue
        for letter in range(3):
            at = 5 + letter * down
            mixed = channel[at] * x + channel[at + across] * y + channel[at + 2 * across] * z
            m[4 + 4 * letter + i] = mixed


@helper
def build_matrix(run: Record, rotations: Array, cos: Row, sin: Row, stride: int, m: Row) -> None:
    """A run that `enters` starts with a reset to |0⟩."""
    nothing = zero(m)
    reset = nothing + run.enters
    _write(m, (nothing + 1.0, nothing, nothing, nothing))
    _write(m + 4, (nothing, 1.0 - reset, nothing, nothing))
    _write(m + 8, (nothing, nothing, 1.0 - reset, nothing))
    _write(m + 12, (reset, nothing, nothing, 1.0 - reset))
    for index in range(run.start, run.stop):
        rotation, trail = rotations[index], m + TRAIL + TRAIL_STEP * (index - run.start)
        c, s = cos[index * stride], sin[index * stride]
        first, second = m + rotation.first, m + rotation.second
        u, v = _read(first), _read(second)
        u, v = _rotated(c, 0.0 - s, u, v), _rotated(c, s, v, u)
        _write(first, u)
        _write(second, v)
        _write(trail, u)
        _write(trail + 4, v)
        if rotation.kind != CLEAN:
            _apply_channel(rotation, 1, 4, m)
            m[4] += rotation.channel[4]
            m[8] += rotation.channel[8]
            m[12] += rotation.channel[12]


@helper
def unbuild_matrix(
    run: Record, rotations: Array, cos: Row, sin: Row, stride: int, m: Row, d_angles: Row
) -> None:
    dm = m + MATRIX_COTANGENT
    for index in range(run.stop - 1, run.start - 1, -1):
        rotation, trail = rotations[index], m + TRAIL + TRAIL_STEP * (index - run.start)
        c, s = cos[index * stride], sin[index * stride]
        first, second = dm + rotation.first, dm + rotation.second
        if rotation.kind != CLEAN:
            _apply_channel(rotation, 4, 1, dm)
        u, v = _read(first), _read(second)
        ahead = v[0] * trail[0] + v[1] * trail[1] + v[2] * trail[2] + v[3] * trail[3]
        behind = u[0] * trail[4] + u[1] * trail[5] + u[2] * trail[6] + u[3] * trail[7]
        d_angles[index * stride] = ahead - behind
        _write(first, _rotated(c, s, u, v))
        _write(second, _rotated(c, 0.0 - s, v, u))
