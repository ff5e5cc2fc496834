"""The contraction's kernel: it runs a list of passes over boundaries, one sample in each lane.

A boundary is a row of real vectors. A pass takes a node's tensor, as blocks of up to 4×4 between
the legs that it closes and those that it opens, along every value of the other legs, whose places
come from a table of offsets. Each entry of a block is a weight times a factor: one number of a
run's matrix, or a term's cotangent. A pass either applies the tensor, or adds to each factor's sum
what two boundaries give for its entries, which makes a term's value or a matrix's cotangent.

Memory holds each node's matrix, then a factor for each term, then the boundaries. Whatever lies at
some place has its sum or cotangent `mirror` vectors further on.
"""

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper, kernel
from qlego_core.simulator.kernels.matrices import MATRIX_COTANGENT, build_matrix, unbuild_matrix
from qlego_core.simulator.kernels.simd import LANES, Record, Row, Vector, reals, zero

BLOCK = np.dtype(
    [
        ("sources", "i8", 4),
        ("targets", "i8", 4),
        ("factors", "i8", 16),  # by target, then by source
        ("weights", "f8", 16),
        ("columns", "i8"),  # how many sources count, and how many targets
        ("rows", "i8"),
        ("adds", "i8"),  # whether an earlier block has written the targets
        ("varies", "i8"),  # whether any factor has a sum worth taking
    ]
)
PASS = np.dtype(
    [
        ("mask", "i8"),  # the pass belongs to the slices that have `key` in these bits
        ("key", "i8"),
        ("first", "i8"),  # the blocks
        ("last", "i8"),
        ("count", "i8"),  # the values of the other legs
        ("reads", "i8"),  # where their offsets start, for the source
        ("writes", "i8"),  # and for the target
        ("factors", "i8"),
        ("source", "i8"),
        ("target", "i8"),
        ("adds", "i8"),
        ("sums", "i8"),
    ]
)
MATRIX = 16


@helper
def _row(block: Record, factors: Row, at: int) -> tuple[Vector, ...]:
    places, weights = block.factors, block.weights
    return (
        factors[places[at]] * weights[at],
        factors[places[at + 1]] * weights[at + 1],
        factors[places[at + 2]] * weights[at + 2],
        factors[places[at + 3]] * weights[at + 3],
    )


@helper
def _apply(
    block: Record, adds: int, factors: Row, source: Row, target: Row, reads: Array, writes: Array
) -> None:
    sources, targets, w = block.sources, block.targets, _row(block, factors, 0)
    s0, s1 = source + sources[0], source + sources[1]
    s2, s3, t0 = source + sources[2], source + sources[3], target + targets[0]
    if block.rows == 1:
        for at in range(len(reads)):
            i, o = reads[at], writes[at]
            p = w[0] * s0[i] + w[1] * s1[i] + w[2] * s2[i] + w[3] * s3[i]
            t0[o] = t0[o] + p if adds else p
        return
    x, y, z = _row(block, factors, 4), _row(block, factors, 8), _row(block, factors, 12)
    t1, t2, t3 = target + targets[1], target + targets[2], target + targets[3]
    if block.columns == 1 and not adds:
        for at in range(len(reads)):
            a, o = s0[reads[at]], writes[at]
            t3[o], t2[o], t1[o], t0[o] = z[0] * a, y[0] * a, x[0] * a, w[0] * a
        return
    for at in range(len(reads)):
        i, o = reads[at], writes[at]
        a, b, c, d = s0[i], s1[i], s2[i], s3[i]
        p = w[0] * a + w[1] * b + w[2] * c + w[3] * d
        q = x[0] * a + x[1] * b + x[2] * c + x[3] * d
        r = y[0] * a + y[1] * b + y[2] * c + y[3] * d
        s = z[0] * a + z[1] * b + z[2] * c + z[3] * d
        if adds:
            p, q, r, s = p + t0[o], q + t1[o], r + t2[o], s + t3[o]
        t3[o], t2[o], t1[o], t0[o] = s, r, q, p  # backwards, as spare targets repeat the first


@helper
def _add_row(block: Record, sums: Row, at: int, values: tuple[Vector, ...]) -> None:
    for column in range(4):
        sums[block.factors[at + column]] += values[column] * block.weights[at + column]


@helper
def _sum(block: Record, sums: Row, source: Row, target: Row, reads: Array, writes: Array) -> None:
    sources = block.sources
    s0, s1 = source + sources[0], source + sources[1]
    s2, s3 = source + sources[2], source + sources[3]
    for row in range(0, block.rows, 2):  # two at a time, so that their sums stay in registers
        t0, t1 = target + block.targets[row], target + block.targets[row + 1]
        x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = zero(sums)
        for at in range(len(reads)):
            i, o = reads[at], writes[at]
            a, b, c, d, p, q = s0[i], s1[i], s2[i], s3[i], t0[o], t1[o]
            x0, x1, x2, x3 = x0 + p * a, x1 + p * b, x2 + p * c, x3 + p * d
            y0, y1, y2, y3 = y0 + q * a, y1 + q * b, y2 + q * c, y3 + q * d
        _add_row(block, sums, 4 * row, (x0, x1, x2, x3))
        _add_row(block, sums, 4 * row + 4, (y0, y1, y2, y3))


@helper
def _run(job: Record, blocks: Array, offsets: Array, memory: Row, mirror: int) -> None:
    source, target, factors = memory + job.source, memory + job.target, memory + job.factors
    reads = offsets[job.reads : job.reads + job.count]
    writes = offsets[job.writes : job.writes + job.count]
    for index in range(job.first, job.last):
        block = blocks[index]
        if not job.sums:
            _apply(block, job.adds | block.adds, factors, source, target, reads, writes)
        elif block.varies:
            _sum(block, factors + mirror, source, target, reads, writes)


@kernel
def contract(
    passes: Array,
    slices: Array,
    blocks: Array,
    offsets: Array,
    runs: Array,
    rotations: Array,
    mirror: int,
    cosines: Floats,
    sines: Floats,
    scratch: Floats,
    terms: Floats,
    d_angles: Floats,
) -> None:
    """Sum over `slices`: into `d_angles` from the cotangents in `terms`, or else into `terms`.

    Between contractions, the memory past the mirror's end serves for building the matrices.
    """
    tiles, memory, first_term = terms.shape[1] // LANES, reals(scratch), MATRIX * len(runs)
    work = memory + 2 * mirror
    for tile in range(tiles):
        cos, sin, columns = reals(cosines) + tile, reals(sines) + tile, reals(terms) + tile
        for node in range(len(runs)):
            build_matrix(runs[node], rotations, cos, sin, tiles, work)
            for entry in range(MATRIX):
                memory[MATRIX * node + entry] = work[entry]
        for term in range(len(terms)):
            memory[first_term + term] = columns[term * tiles]
        for place in range(first_term + len(terms)):
            memory[mirror + place] = 0.0
        for at in range(len(slices)):
            for index in range(len(passes)):
                if slices[at] & passes[index].mask == passes[index].key:
                    _run(passes[index], blocks, offsets, memory, mirror)
        if not len(d_angles):
            for term in range(len(terms)):
                columns[term * tiles] = memory[mirror + first_term + term]
            continue
        for node in range(len(runs)):
            build_matrix(runs[node], rotations, cos, sin, tiles, work)
            for entry in range(MATRIX):
                work[MATRIX_COTANGENT + entry] = memory[mirror + MATRIX * node + entry]
            unbuild_matrix(runs[node], rotations, cos, sin, tiles, work, reals(d_angles) + tile)
