"""The window's kernels: a density matrix in the Pauli basis, one sample in each lane.

A state is a row of real vectors. Each live qubit is one base-4 digit of the index (I, X, Y, Z), and
the entry is the expectation of that Pauli string. A run of rotations and channels is a 4×4 matrix
(matrices.py), at the start of scratch. A step maps one state to the next, out of place, in strands:

- Mixing: a strand reads the four letters of one qubit, multiplies by the matrix, and writes each
  result, weighted, to where a two-qubit gate sends it. A new qubit is read with stride 0, and its
  matrix starts as a reset to |0⟩.
- Leaving: a strand contracts the qubit with one row of the matrix.

Noise can't be undone, so the reverse pass recomputes each segment's states from a checkpoint. A
tile's checkpoints follow the cosine and sine of each of its angles.
"""

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper, kernel
from qlego_core.simulator.kernels.matrices import MATRIX_COTANGENT, build_matrix, unbuild_matrix
from qlego_core.simulator.kernels.simd import (
    LANES,
    Record,
    Row,
    Vector,
    complexes,
    cos_sin,
    inverse_root,
    less,
    reals,
    zero,
)

STEP = np.dtype(
    [
        ("leaves", "i8"),
        ("enters", "i8"),
        ("start", "i8"),  # the run's rotations
        ("stop", "i8"),
        ("first", "i8"),  # the strands
        ("last", "i8"),
        ("hole", "i8"),  # the index bits of the qubits acted on
        ("stride", "i8"),
        ("size", "i8"),  # of the state before the step
        ("checkpoint", "i8"),  # where that state is in `saved`, or -1
        ("rolling", "i8"),  # otherwise, where it is in scratch during the forward pass
        ("taped", "i8"),  # and during the reverse pass
    ]
)
STRAND = np.dtype(
    [
        ("count", "i8"),
        ("source", "i8"),
        ("targets", "i8", 4),
        ("weights", "f8", 4),
        ("letter", "i8"),
        ("term", "i8"),  # the term that this strand completes, or -1
    ]
)


@helper
def _weighted_row(m: Row, strand: Record, letter: int) -> tuple[Row, ...]:
    row, weight = m + 4 * letter, strand.weights[letter]
    return row[0] * weight, row[1] * weight, row[2] * weight, row[3] * weight


@helper
def _mix(step: Record, strand: Record, m: Row, before: Row, after: Row) -> None:
    hole, stride, shift = step.hole, step.stride, 2 * step.enters
    w = m[0] * strand.weights[0]
    x, y, z = _weighted_row(m, strand, 1), _weighted_row(m, strand, 2), _weighted_row(m, strand, 3)
    source, targets = before + strand.source, strand.targets
    t0, t1, t2, t3 = after + targets[0], after + targets[1], after + targets[2], after + targets[3]
    at = 0
    for _ in range(strand.count):
        here = source + (at >> shift)
        a, b, c, d = here[0], here[stride], here[2 * stride], here[3 * stride]
        t0[at] = w * a
        t1[at] = x[0] * a + x[1] * b + x[2] * c + x[3] * d
        t2[at] = y[0] * a + y[1] * b + y[2] * c + y[3] * d
        t3[at] = z[0] * a + z[1] * b + z[2] * c + z[3] * d
        at = ((at | hole) + 1) & ~hole


@helper
def _unmix(step: Record, strand: Record, m: Row, before: Row, d_before: Row, d_after: Row) -> None:
    hole, stride, shift = step.hole, step.stride, 2 * step.enters
    w = m[0] * strand.weights[0]
    x, y, z = _weighted_row(m, strand, 1), _weighted_row(m, strand, 2), _weighted_row(m, strand, 3)
    t0, t1 = d_after + strand.targets[0], d_after + strand.targets[1]
    t2, t3 = d_after + strand.targets[2], d_after + strand.targets[3]
    source, d_source = before + strand.source, d_before + strand.source
    at = 0
    for _ in range(strand.count):
        here, p, q, r = d_source + (at >> shift), t1[at], t2[at], t3[at]
        here[3 * stride] = x[3] * p + y[3] * q + z[3] * r
        here[2 * stride] = x[2] * p + y[2] * q + z[2] * r
        here[stride] = x[1] * p + y[1] * q + z[1] * r
        here[0] = w * t0[at] + x[0] * p + y[0] * q + z[0] * r  # last, as the stride may be 0
        at = ((at | hole) + 1) & ~hole
    # A loop of its own, since twelve sums and twelve coefficients don't fit in 16 registers.
    x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = zero(m)
    at = 0
    for _ in range(strand.count):
        here, p, q, r = source + (at >> shift), t1[at], t2[at], t3[at]
        a, b, c, d = here[0], here[stride], here[2 * stride], here[3 * stride]
        x0, y0, z0 = x0 + p * a, y0 + q * a, z0 + r * a
        x1, y1, z1 = x1 + p * b, y1 + q * b, z1 + r * b
        x2, y2, z2 = x2 + p * c, y2 + q * c, z2 + r * c
        x3, y3, z3 = x3 + p * d, y3 + q * d, z3 + r * d
        at = ((at | hole) + 1) & ~hole
    _add_row(m, 1, strand.weights[1], (x0, x1, x2, x3))
    _add_row(m, 2, strand.weights[2], (y0, y1, y2, y3))
    _add_row(m, 3, strand.weights[3], (z0, z1, z2, z3))


@helper
def _add_row(m: Row, letter: int, weight: float, sums: tuple[Row, ...]) -> None:
    row = m + MATRIX_COTANGENT + 4 * letter
    row[0] += weight * sums[0]
    row[1] += weight * sums[1]
    row[2] += weight * sums[2]
    row[3] += weight * sums[3]


@helper
def _leave(step: Record, strand: Record, m: Row, before: Row, target: Row) -> None:
    hole, stride, row = step.hole, step.stride, _weighted_row(m, strand, strand.letter)
    source, at = before + strand.source, 0
    for index in range(strand.count):
        a, b, c, d = (
            source[at],
            source[at + stride],
            source[at + 2 * stride],
            source[at + 3 * stride],
        )
        target[index] = row[0] * a + row[1] * b + row[2] * c + row[3] * d
        at = ((at | hole) + 1) & ~hole


@helper
def _unleave(step: Record, strand: Record, m: Row, before: Row, d_before: Row, d_out: Row) -> None:
    hole, stride, row = step.hole, step.stride, _weighted_row(m, strand, strand.letter)
    source, d_source, at = before + strand.source, d_before + strand.source, 0
    a = b = c = d = zero(m)
    for index in range(strand.count):
        here, d_here, p = source + at, d_source + at, d_out[index]
        a, b = a + p * here[0], b + p * here[stride]
        c, d = c + p * here[2 * stride], d + p * here[3 * stride]
        d_here[0] += row[0] * p
        d_here[stride] += row[1] * p
        d_here[2 * stride] += row[2] * p
        d_here[3 * stride] += row[3] * p
        at = ((at | hole) + 1) & ~hole
    _add_row(m, strand.letter, strand.weights[strand.letter], (a, b, c, d))


@helper
def _state(step: Record, saved: Row, scratch: Row, place: int) -> Row:
    return saved + step.checkpoint if step.checkpoint >= 0 else scratch + place


@helper
def _advance(step: Record, strands: Array, m: Row, before: Row, after: Row) -> None:
    for index in range(step.first, step.last):
        strand = strands[index]
        if not step.leaves:
            _mix(step, strand, m, before, after)
        elif strand.term < 0:
            _leave(step, strand, m, before, after + strand.targets[0])


@kernel
def forward(
    steps: Array,
    strands: Array,
    rotations: Array,
    angles: Floats,
    checkpoints: Floats,
    memory: Floats,
    values: Floats,
) -> None:
    """Fill `values` and `checkpoints`. The last of `steps` only places the final state."""
    tiles, scratch = values.shape[1] // LANES, reals(memory)
    for tile in range(tiles):
        cos = reals(checkpoints[tile])
        saved = cos + 2 * len(rotations)
        for index in range(len(rotations)):
            complexes(cos)[index] = cos_sin(reals(angles[index])[tile])
        saved[0] = 1.0
        for index in range(len(steps) - 1):
            step, following = steps[index], steps[index + 1]
            before = _state(step, saved, scratch, step.rolling)
            after = _state(following, saved, scratch, following.rolling)
            build_matrix(step, rotations, cos, cos + 1, 2, scratch)
            _advance(step, strands, scratch, before, after)
            for position in range(step.first, step.last):
                strand = strands[position]
                if strand.term >= 0:
                    _leave(step, strand, scratch, before, reals(values[strand.term]) + tile)


@kernel
def backward(
    steps: Array,
    strands: Array,
    rotations: Array,
    checkpoints: Floats,
    memory: Floats,
    d_values: Floats,
    d_angles: Floats,
) -> None:
    """Fill `d_angles`. The states' cotangents take the places that the forward pass rolled over."""
    tiles, scratch = d_values.shape[1] // LANES, reals(memory)
    slopes = scratch + len(memory) // LANES + -2 * len(rotations)
    for tile in range(tiles):
        cos = reals(checkpoints[tile])
        saved = cos + 2 * len(rotations)
        for index in range(len(steps) - 2, -1, -1):
            if steps[index + 1].checkpoint >= 0:
                opening = index
                while steps[opening].checkpoint < 0:
                    opening -= 1
                for again in range(opening, index):
                    step, after = steps[again], scratch + steps[again + 1].taped
                    build_matrix(step, rotations, cos, cos + 1, 2, scratch)
                    _advance(
                        step, strands, scratch, _state(step, saved, scratch, step.taped), after
                    )
            step = steps[index]
            before = _state(step, saved, scratch, step.taped)
            d_before, d_after = scratch + step.rolling, scratch + steps[index + 1].rolling
            build_matrix(step, rotations, cos, cos + 1, 2, scratch)
            for entry in range(16):
                scratch[MATRIX_COTANGENT + entry] = 0.0
            for entry in range(step.size if step.leaves else 0):
                d_before[entry] = 0.0
            for position in range(step.first, step.last):
                strand = strands[position]
                if not step.leaves:
                    _unmix(step, strand, scratch, before, d_before, d_after)
                    continue
                d_out = d_after + strand.targets[0]
                if strand.term >= 0:
                    d_out = reals(d_values[strand.term]) + tile
                _unleave(step, strand, scratch, before, d_before, d_out)
            unbuild_matrix(step, rotations, cos, cos + 1, 2, scratch, slopes)
        for index in range(len(rotations)):
            reals(d_angles[index])[tile] = slopes[2 * index]


@helper
def _measure(step: Record, letter: int, m: Row, before: Row, draw: Vector) -> Vector:
    """A bit from a uniform `draw`. The matrix's first row becomes the projector onto that bit."""
    row, stride = m + 4 * letter, step.stride
    mean = row[0] * before[0] + row[1] * before[stride]
    mean += row[2] * before[2 * stride] + row[3] * before[3 * stride]
    bit = less(0.5 + 0.5 * mean, draw)
    sign = 1.0 - 2.0 * bit
    root = inverse_root(1.0 + sign * mean)
    scale = root * root
    m[0], sign = scale * (1.0 + sign * row[0]), scale * sign
    m[1], m[2], m[3] = sign * row[1], sign * row[2], sign * row[3]
    return bit


@kernel
def sample(
    steps: Array,
    strands: Array,
    rotations: Array,
    angles: Floats,
    table: Floats,
    memory: Floats,
    draws: Floats,
) -> None:
    """Replace `draws`, which is (terms, shots, samples), with bits. Each term is one letter.

    A qubit is measured as it leaves, and the others go on in the state that its bit implies.
    `table` holds the angles' cosines and sines, and then each step's matrix.
    """
    scratch, cos = reals(memory), reals(table)
    matrices = cos + 2 * len(rotations)
    for tile in range(angles.shape[1] // LANES):
        for index in range(len(rotations)):
            complexes(cos)[index] = cos_sin(reals(angles[index])[tile])
        for index in range(len(steps) - 1):
            build_matrix(steps[index], rotations, cos, cos + 1, 2, matrices + 16 * index)
        for shot in range(draws.shape[1]):
            scratch[steps[0].rolling] = 1.0
            for index in range(len(steps) - 1):
                step, m = steps[index], matrices + 16 * index
                before = scratch + step.rolling
                if step.last > step.first and strands[step.first].term >= 0:
                    strand = strands[step.first]
                    bits = reals(draws[strand.term, shot])
                    bits[tile] = _measure(step, strand.letter, m, before, bits[tile])
                _advance(step, strands, m, before, scratch + steps[index + 1].rolling)
