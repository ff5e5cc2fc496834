"""A state vector's forward and reverse pass, as a list of sweeps. statevector_sweeps.py plans them.

A tile's row of `saved` holds its final state, then for each rotation the cosine and sine of the
half angle, then the angle itself, and each gate's quaternion. Where amplitudes fill the lanes, a
tile is one sample, whose angles go to every lane.
"""

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper, kernel
from qlego_core.simulator.kernels.dense import multiply, unmultiply
from qlego_core.simulator.kernels.gates import (
    PER_GATE,
    build_quaternions,
    controlled_z,
    gather,
    rotate,
    scatter,
    sign_at,
    unbuild_quaternions,
    unrotate,
    write_signs,
)
from qlego_core.simulator.kernels.layer import (
    LAYER_SCRATCH,
    apply_layer,
    finish_layer,
    prepare_layer,
    undo_layer,
)
from qlego_core.simulator.kernels.simd import (
    LANES,
    Record,
    Row,
    complexes,
    cos_sin,
    lane_sum,
    reals,
)
from qlego_core.simulator.kernels.walsh import (
    HEAD,
    apply_diagonal,
    measure,
    undo_diagonal,
    unmeasure,
)

IN_PLACE, GATHERED, LAYER, DIAGONAL, DENSE = range(5)
SWEEP = np.dtype(
    [
        ("kind", "i8"),
        ("first", "i8"),  # the gates
        ("last", "i8"),
        ("size", "i8"),  # the vectors beyond which every amplitude is still zero
        ("offsets", "i8"),  # in `places`: the indices within a block, then the blocks' bases
        ("bases", "i8"),
        ("end", "i8"),
        ("matrix", "i8"),  # where a dense one starts
    ]
)
SHAPE = np.dtype(
    [
        ("size", "i8"),  # of the state, in vectors
        ("block", "i8"),
        ("in_lanes", "i8"),
        ("prepared", "i8"),  # the vectors of the first state that `saved` already holds
    ]
)
PER_ROTATION = 3
STAGGER = 21  # vectors between states, so that their equal strides fall in different cache sets
WORK = HEAD + LAYER_SCRATCH


@helper
def _read_tile(columns: Floats, tile: int, in_lanes: int, count: int, rows: Row) -> None:
    for row in range(count):
        if in_lanes:
            rows[row] = columns[row, tile]
        else:
            rows[row] = reals(columns[row])[tile]


@helper
def _write_tile(rows: Row, count: int, in_lanes: int, tile: int, columns: Floats) -> None:
    for row in range(count):
        if in_lanes:
            columns[row, tile] = lane_sum(rows[row])
        else:
            reals(columns[row])[tile] = rows[row]


@helper
def _apply(sweep: Record, gates: Array, signs: Row, table: Row, base: int, state: Row) -> None:
    for index in range(sweep.first, sweep.last):
        gate = gates[index]
        if gate.local_flip:
            rotate(gate, table + PER_GATE * index, sign_at(signs, gate.read, base), state)
        else:
            controlled_z(gate, signs, base, state)


@helper
def _undo(
    sweep: Record,
    gates: Array,
    signs: Row,
    table: Row,
    base: int,
    state: Row,
    adjoint: Row,
    overlaps: Row,
) -> None:
    for index in range(sweep.last - 1, sweep.first - 1, -1):
        gate, at = gates[index], PER_GATE * index
        if gate.local_flip:
            sign = sign_at(signs, gate.read, base)
            unrotate(gate, table + at, sign, state, adjoint, overlaps + at)
        else:
            controlled_z(gate, signs, base, state)
            controlled_z(gate, signs, base, adjoint)


@kernel
def forward(
    shapes: Array,
    sweeps: Array,
    places: Array | None,
    gates: Array,
    terms: Array,
    axes: Array,
    matrices: Floats,
    all_angles: Floats,
    saved: Floats,
    memory: Floats,
    values: Floats,
) -> None:
    """Fill `values` and `saved`. With no `places`, what needs them is not even compiled."""
    shape, signs = shapes[0], reals(memory)
    block, work = complexes(signs + WORK), signs + HEAD
    write_signs(memory, LANES)
    for tile in range(values.shape[1] if shape.in_lanes else values.shape[1] // LANES):
        state = complexes(saved[tile])
        halves = state + shape.size
        angles = reals(halves + len(axes))
        table = angles + len(axes)
        _read_tile(all_angles, tile, shape.in_lanes, len(axes), angles)
        for index in range(len(axes)):
            halves[index] = cos_sin(0.5 * angles[index])
        build_quaternions(gates, axes, halves, table)
        for at in range(shape.prepared, shape.size):
            state[at] = 0.0
        for lane in range(0 if shape.prepared else 1 if shape.in_lanes else LANES):
            saved[tile, lane] = 1.0
        for index in range(len(sweeps)):
            sweep = sweeps[index]
            if sweep.kind == IN_PLACE:
                _apply(sweep, gates, signs, table, 0, state)
            elif sweep.kind == DIAGONAL:
                apply_diagonal(sweep, gates, signs, angles, state)
            elif places is not None:
                offsets = places[sweep.offsets : sweep.bases]
                fused = sweep.kind == LAYER and prepare_layer(sweep, gates, signs, table, work)
                for at in range(sweep.bases, sweep.end):
                    if fused:
                        apply_layer(sweep, offsets, places[at], places[at + 1], work, state, block)
                        continue
                    gather(state, places[at], offsets, block)
                    if sweep.kind == DENSE:
                        matrix = complexes(matrices) + sweep.matrix
                        multiply(matrix, block, places[at], offsets, state)
                        continue
                    _apply(sweep, gates, signs, table, places[at], block)
                    scatter(state, places[at], offsets, block)
        measure(terms, signs, state, shape.size, reals(block))
        _write_tile(reals(block), len(terms), shape.in_lanes, tile, values)


@kernel
def backward(
    shapes: Array,
    sweeps: Array,
    places: Array | None,
    gates: Array,
    terms: Array,
    axes: Array,
    matrices: Floats,
    saved: Floats,
    memory: Floats,
    d_values: Floats,
    adjoints: Floats,
    d_angles: Floats,
) -> None:
    """Fill `d_angles`. A row of `adjoints`, if any, adds to a tile's last λ and gets its first."""
    shape, signs = shapes[0], reals(memory)
    work, apart = signs + HEAD, shape.block + STAGGER
    block = complexes(signs + WORK)
    state = block + 2 * apart
    adjoint = state + shape.size + STAGGER
    overlaps = reals(adjoint + shape.size)
    rows = overlaps + PER_GATE * len(gates)  # the terms' cotangents, and then the angles'
    write_signs(memory, LANES)
    for tile in range(d_angles.shape[1] if shape.in_lanes else d_angles.shape[1] // LANES):
        final = complexes(saved[tile])
        halves = final + shape.size
        angles = reals(halves + len(axes))
        table = angles + len(axes)
        for at in range(PER_GATE * len(gates)):
            overlaps[at] = 0.0
        _read_tile(d_values, tile, shape.in_lanes, len(terms), rows)
        unmeasure(terms, signs, final, shape.size, rows, state, adjoint)
        for at in range(shape.size if len(adjoints) else 0):
            adjoint[at] += complexes(adjoints[tile])[at]
        for index in range(len(sweeps) - 1, -1, -1):
            sweep = sweeps[index]
            if sweep.kind == IN_PLACE:
                _undo(sweep, gates, signs, table, 0, state, adjoint, overlaps)
            elif sweep.kind == DIAGONAL:
                undo_diagonal(sweep, gates, signs, angles, state, adjoint, overlaps)
            elif places is not None:
                offsets = places[sweep.offsets : sweep.bases]
                fused = sweep.kind == LAYER and prepare_layer(sweep, gates, signs, table, work)
                for at in range(sweep.bases, sweep.end):
                    base, following = places[at], places[at + 1]
                    if fused:
                        undo_layer(
                            sweep, offsets, base, following, work, state, adjoint, block, apart
                        )
                        continue
                    gather(state, base, offsets, block)
                    gather(adjoint, base, offsets, block + apart)
                    if sweep.kind == DENSE:
                        matrix = complexes(matrices) + sweep.matrix
                        unmultiply(matrix, block, block + apart, base, offsets, state, adjoint)
                        continue
                    _undo(sweep, gates, signs, table, base, block, block + apart, overlaps)
                    scatter(state, base, offsets, block)
                    scatter(adjoint, base, offsets, block + apart)
                if fused:
                    finish_layer(sweep, gates, signs, work, overlaps)
        for at in range(shape.prepared):
            complexes(adjoints[tile])[at] = adjoint[at]
        unbuild_quaternions(gates, axes, halves, overlaps, rows)
        _write_tile(rows, len(axes), shape.in_lanes, tile, d_angles)
