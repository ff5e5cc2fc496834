"""Kernels for trajectories with amplitude damping: a state vector with one trajectory a lane.

Before each run, one sweep finds the qubit's 2×2 density matrix. That gives the probability of a
jump after each rotation, and the run with its jumps becomes one 2×2 matrix, a tuple in row order.
Each Kraus operator is divided by the root of its probability. The reverse pass holds that divisor
constant, which keeps the derivative unbiased although the probabilities depend on the angles.

A jump can't be undone. So `saved` holds the Kraus operators that were drawn, then the state before
every `spacing`-th gate and the final one; the reverse pass recomputes the states between.
"""

import math

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper, kernel
from qlego_core.simulator.kernels.gates import controlled_z, pair, write_signs
from qlego_core.simulator.kernels.simd import (
    LANES,
    Record,
    Row,
    Vector,
    complexes,
    conj,
    inverse_root,
    join,
    less,
    real,
    reals,
    zero,
)
from qlego_core.simulator.kernels.walsh import HEAD, measure, unmeasure
from qlego_core.simulator.operations import X, Y, Z

ROTATION = np.dtype([("axis", "i8"), ("damping", "f8")])
Matrix = tuple[Vector, Vector, Vector, Vector]


@helper
def _product(m: Matrix, n: Matrix) -> Matrix:
    a, b, c, d = m
    return a * n[0] + b * n[2], a * n[1] + b * n[3], c * n[0] + d * n[2], c * n[1] + d * n[3]


@helper
def _dagger(m: Matrix) -> Matrix:
    return conj(m[0]), conj(m[2]), conj(m[1]), conj(m[3])


@helper
def _rotation(axis: int, c: Vector, s: Vector) -> Matrix:
    x, y, z = s * int(axis == X), s * int(axis == Y), s * int(axis == Z)
    return conj(join(c, z)), 0.0 - join(y, x), conj(join(y, x)), join(c, z)


@helper
def _identity(matrices: Row) -> Matrix:
    nothing = zero(matrices)
    return nothing + 1.0, nothing, nothing, nothing + 1.0


@helper
def _load(matrices: Row, index: int) -> Matrix:
    row = matrices + 4 * index
    return row[0], row[1], row[2], row[3]


@helper
def _store(matrices: Row, index: int, m: Matrix) -> None:
    row = matrices + 4 * index
    row[0], row[1], row[2], row[3] = m


@helper
def _overlaps(gate: Record, kets: Row, bras: Row) -> Matrix:
    """|ket⟩⟨bra| with every other qubit traced out."""
    a = b = c = d = zero(kets)
    at, flip, read, pivot = 0, gate.local_flip, gate.local_read, gate.pivot
    for _ in range(gate.size // 2):
        low, high = pair(at, flip, read)
        u, v = conj(bras[low]), conj(bras[high])
        a, b, c, d = a + kets[low] * u, b + kets[low] * v, c + kets[high] * u, d + kets[high] * v
        at = ((at | pivot) + 1) & ~pivot
    return a, b, c, d


@helper
def _apply(gate: Record, signs: Row, m: Matrix, state: Row) -> None:
    at, flip, read, pivot = 0, gate.local_flip, gate.local_read, gate.pivot
    if not gate.local_flip:
        controlled_z(gate, signs, at, state)
        return
    for _ in range(gate.size // 2):
        low, high = pair(at, flip, read)
        a, b = state[low], state[high]
        state[low], state[high] = m[0] * a + m[1] * b, m[2] * a + m[3] * b
        at = ((at | pivot) + 1) & ~pivot


@helper
def _kraus(damping: float, density: Matrix, draw: Vector) -> Matrix:
    """The jump or its absence, drawn at random, and scaled to keep the state's norm 1."""
    norm, probability = real(density[0] + density[3]), damping * real(density[3])
    jumps = less(draw * norm, probability)
    stays, nothing = 1.0 - jumps, 0.0 * join(jumps, jumps)
    scale = nothing + inverse_root(jumps * probability + stays * (norm - probability))
    kept, lost = scale * stays, scale * jumps
    return kept, lost * math.sqrt(damping), nothing, kept * math.sqrt(1 - damping)


@helper
def _run_matrix(gate: Record, factors: Row) -> Matrix:
    m: Matrix = _identity(factors)
    for index in range(2 * gate.start, 2 * gate.stop):
        m = _product(_load(factors, index), m)
    return m


@helper
def _copy(source: Row, target: Row, size: int) -> None:
    for at in range(size):
        target[at] = source[at]


@kernel
def forward(
    gates: Array,
    terms: Array,
    rotations: Array,
    size: int,
    spacing: int,
    cosines: Floats,
    sines: Floats,
    draws: Floats,
    saved: Floats,
    memory: Floats,
    values: Floats,
) -> None:
    """Fill `values` and `saved`, from half angles and a uniform draw for each rotation."""
    tiles, signs = values.shape[1] // LANES, reals(memory)
    write_signs(memory, LANES)
    for tile in range(tiles):
        factors = complexes(saved[tile])  # each rotation, and the Kraus operator after it
        state = factors + 8 * len(rotations)
        for at in range(size):
            state[at] = 0.0 if at else 1.0
        for position in range(len(gates)):
            gate = gates[position]
            if position % spacing == 0:
                _copy(state, state + size, size)
                state = state + size
            density = _overlaps(gate, state, state)
            for index in range(gate.start, gate.stop):
                rotation, at = rotations[index], index * tiles + tile
                unitary = _rotation(rotation.axis, reals(cosines)[at], reals(sines)[at])
                density = _product(_product(unitary, density), _dagger(unitary))
                kraus = _kraus(rotation.damping, density, reals(draws)[at])
                density = _product(_product(kraus, density), _dagger(kraus))
                _store(factors, 2 * index, unitary)
                _store(factors, 2 * index + 1, kraus)
            _apply(gate, signs, _run_matrix(gate, factors), state)
        measure(terms, signs, state, size, signs + HEAD)
        for row in range(len(terms)):
            reals(values[row])[tile] = signs[HEAD + row]


@helper
def _differentiate(
    gate: Record, rotations: Array, factors: Row, overlaps: Matrix, trail: Row, d_angles: Row
) -> None:
    """Each angle's Im⟨λ|σ|ψ⟩, with ψ carried forward to its rotation and λ carried back."""
    for index in range(2 * gate.start, 2 * gate.stop):
        overlaps = _product(_load(factors, index), overlaps)
        _store(trail, index, overlaps)
    nothing, later = zero(d_angles), _identity(factors)
    for index in range(gate.stop - 1, gate.start - 1, -1):
        later = _product(later, _load(factors, 2 * index + 1))
        generator = _rotation(rotations[index].axis, nothing, nothing + 1.0)  # -iσ
        m = _product(later, _product(generator, _load(trail, 2 * index)))
        d_angles[index] = real(m[0] + m[3])
        later = _product(later, _load(factors, 2 * index))


@kernel
def backward(
    gates: Array,
    terms: Array,
    rotations: Array,
    size: int,
    spacing: int,
    saved: Floats,
    memory: Floats,
    d_values: Floats,
    d_angles: Floats,
) -> None:
    """Fill `d_angles`, which is (tiles, rotations, lanes)."""
    tiles, signs = d_values.shape[1] // LANES, reals(memory)
    trail = complexes(signs + HEAD + 2 * (len(terms) + 1 >> 1))
    adjoint = trail + 8 * len(rotations)
    tape, segments = adjoint + size, (len(gates) + spacing - 1) // spacing
    write_signs(memory, LANES)
    for tile in range(tiles):
        factors = complexes(saved[tile])
        states = factors + 8 * len(rotations)
        for row in range(len(terms)):
            signs[HEAD + row] = reals(d_values[row])[tile]
        unmeasure(terms, signs, states + segments * size, size, signs + HEAD, tape, adjoint)
        for segment in range(segments - 1, -1, -1):
            first, last = segment * spacing, min(len(gates), (segment + 1) * spacing)
            _copy(states + segment * size, tape, size)
            for position in range(first, last - 1):
                gate, after = gates[position], tape + (position + 1 - first) * size
                _copy(after + -size, after, size)
                _apply(gate, signs, _run_matrix(gate, factors), after)
            for position in range(last - 1, first - 1, -1):
                gate = gates[position]
                overlaps = _overlaps(gate, tape + (position - first) * size, adjoint)
                _differentiate(gate, rotations, factors, overlaps, trail, reals(d_angles[tile]))
                _apply(gate, signs, _dagger(_run_matrix(gate, factors)), adjoint)
