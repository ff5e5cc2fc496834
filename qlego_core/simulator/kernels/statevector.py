"""The state vector's kernels. indexing.py describes the masks and the sweeps.

A state is a row of complex vectors, each one cache line in float32. A run of rotations is one unit
quaternion, w - i(xX + yY + zZ). In a lane where the qubit's 0 and 1 have changed places, the same
arithmetic with y and z negated is right, so lanes never exchange data within a block.

The reverse pass undoes each gate on the state ψ and on λ = Hψ, where H is the terms weighted by
their cotangents. The three Im⟨λ|σ|ψ⟩ after a run, rotated back through it, are the derivatives of
all its angles. Nothing is divided, so no angle is singular.
"""

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.simd import (
    LANES,
    Record,
    Row,
    Vector,
    complexes,
    conj,
    exchanged,
    helper,
    imag,
    join,
    kernel,
    parity,
    real,
    reals,
    zero,
)

SWEEP = np.dtype([("first", "i8"), ("last", "i8"), ("hole", "i8")])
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
TERM = np.dtype([("flip", "i8"), ("read", "i8"), ("real", "f8"), ("imag", "f8")])

# Scratch starts with (-1)^parity(mask & lane) for each mask, and their negatives. Then come a
# quaternion and its derivatives for each gate, two blocks and two states.
SIGNS, PER_GATE, STAGGER = 2 * LANES, 8, 21
_STRETCH = 256  # vectors that stay in the first cache while every term visits them


@helper
def write_signs(memory: Floats) -> None:
    for mask in range(SIGNS):
        for lane in range(LANES):
            memory[mask * LANES + lane] = 1 - 2 * parity(mask & (lane | LANES))


@helper
def _sign(signs: Row, read: int, index: int) -> Vector:
    """(-1)^parity(read & (index XOR lane))."""
    return signs[(read & (LANES - 1)) + LANES * parity(read & index)]


@helper
def pair(position: int, flip: int, read: int) -> tuple[int, int]:
    """Where the qubit is 0 and where it is 1, of the two places that `position` is one of."""
    low = position ^ (flip & -parity(position & read))
    return low, low ^ flip


@helper
def controlled_z(gate: Record, signs: Row, base: int, state: Row) -> None:
    a, b = _sign(signs, gate.read, base), _sign(signs, gate.other, base)
    read, other = gate.local_read, gate.local_other
    for at in range(gate.size):
        u, v = a * signs[LANES * parity(at & read)], b * signs[LANES * parity(at & other)]
        state[at] *= 0.5 * (1.0 + u + v - u * v)


@helper
def measure(terms: Array, signs: Row, state: Row, size: int, values: Row, tiles: int) -> None:
    for index in range(len(terms)):
        values[index * tiles] = 0.0
    for start in range(0, size, _STRETCH):
        for index in range(len(terms)):
            term, total = terms[index], zero(state)
            flip, read, stop = term.flip, term.read, min(size, start + _STRETCH)
            if flip:
                for at in range(start, stop):
                    partner = exchanged(state[at ^ flip // LANES], flip)
                    total += _sign(signs, read, at * LANES) * conj(state[at]) * partner
            else:
                for at in range(start, stop):
                    total += _sign(signs, read, at * LANES) * real(conj(state[at]) * state[at])
            values[index * tiles] += term.real * real(total) - term.imag * imag(total)


@helper
def unmeasure(
    terms: Array, signs: Row, state: Row, size: int, d_values: Row, tiles: int, adjoint: Row
) -> None:
    """adjoint = Σ cotangent × term × state."""
    for start in range(0, size, _STRETCH):
        stop = min(size, start + _STRETCH)
        for at in range(start, stop):
            adjoint[at] = 0.0
        for index in range(len(terms)):
            term, weight = terms[index], d_values[index * tiles]
            flip, read, phased = term.flip, term.read, join(term.real * weight, term.imag * weight)
            if flip:
                for at in range(start, stop):
                    partner = exchanged(state[at ^ flip // LANES], flip)
                    adjoint[at] += _sign(signs, read, at * LANES) * phased * partner
            else:
                for at in range(start, stop):
                    adjoint[at] += _sign(signs, read, at * LANES) * weight * state[at]


@helper
def _build_quaternions(
    gates: Array, axes: Array, cos: Row, sin: Row, tiles: int, table: Row
) -> None:
    for position in range(len(gates)):
        gate, q = gates[position], table + PER_GATE * position
        for entry in range(PER_GATE):
            q[entry] = 1.0 if entry == 0 else 0.0
        for index in range(gate.start, gate.stop):
            c, s, i = cos[index * tiles], sin[index * tiles], axes[index]
            j, k = i % 3 + 1, (i + 1) % 3 + 1
            q[0], q[i] = c * q[0] - s * q[i], c * q[i] + s * q[0]
            q[j], q[k] = c * q[j] - s * q[k], c * q[k] + s * q[j]


@helper
def _unbuild_quaternions(
    gates: Array, axes: Array, cos: Row, sin: Row, tiles: int, table: Row, d_angles: Row
) -> None:
    for position in range(len(gates)):
        gate, g = gates[position], table + PER_GATE * position + 4
        for index in range(gate.stop - 1, gate.start - 1, -1):
            half_c, half_s, i = cos[index * tiles], sin[index * tiles], axes[index]
            c, s = half_c * half_c - half_s * half_s, 2.0 * half_c * half_s
            j, k = i % 3 + 1, (i + 1) % 3 + 1
            d_angles[index * tiles] = g[i]
            g[j], g[k] = c * g[j] + s * g[k], c * g[k] - s * g[j]


@helper
def _turn(gate: Record, q: Row, sign: Vector, state: Row) -> None:
    alpha, beta = conj(join(q[0], sign * q[3])), conj(join(sign * q[2], q[1]))
    at, flip, read, pivot = np.int64(0), gate.local_flip, gate.local_read, gate.pivot
    for _ in range(gate.size // 2):
        low, high = pair(at, flip, read)
        a, b = state[low], state[high]
        state[low], state[high] = alpha * a - conj(beta) * b, beta * a + conj(alpha) * b
        at = ((at | pivot) + 1) & ~pivot


@helper
def _unturn(gate: Record, q: Row, sign: Vector, state: Row, adjoint: Row) -> None:
    alpha, beta = join(q[0], sign * q[3]), join(sign * q[2], q[1])
    x = y = z = zero(q)
    at, flip, read, pivot = np.int64(0), gate.local_flip, gate.local_read, gate.pivot
    for _ in range(gate.size // 2):
        low, high = pair(at, flip, read)
        a, b, u, v = state[low], state[high], adjoint[low], adjoint[high]
        x += imag(conj(u) * b + conj(v) * a)
        y += real(conj(v) * a - conj(u) * b)
        z += imag(conj(u) * a - conj(v) * b)
        state[low], state[high] = alpha * a + beta * b, conj(alpha) * b - conj(beta) * a
        adjoint[low], adjoint[high] = alpha * u + beta * v, conj(alpha) * v - conj(beta) * u
        at = ((at | pivot) + 1) & ~pivot
    q[5] += x
    q[6] += sign * y
    q[7] += sign * z


@helper
def _apply(sweep: Record, gates: Array, scratch: Row, base: int, state: Row) -> None:
    for index in range(sweep.first, sweep.last):
        gate, q = gates[index], scratch + SIGNS + PER_GATE * index
        if gate.local_flip:
            _turn(gate, q, _sign(scratch, gate.read, base), state)
        else:
            controlled_z(gate, scratch, base, state)


@helper
def _undo(sweep: Record, gates: Array, scratch: Row, base: int, state: Row, adjoint: Row) -> None:
    for index in range(sweep.last - 1, sweep.first - 1, -1):
        gate, q = gates[index], scratch + SIGNS + PER_GATE * index
        if gate.local_flip:
            _unturn(gate, q, _sign(scratch, gate.read, base), state, adjoint)
        else:
            controlled_z(gate, scratch, base, state)
            controlled_z(gate, scratch, base, adjoint)


@helper
def _gather(state: Row, base: int, offsets: Array, block: Row) -> None:
    for at in range(len(offsets)):
        index = base ^ offsets[at]
        block[at] = exchanged(state[index // LANES], index)


@helper
def _scatter(state: Row, base: int, offsets: Array, block: Row) -> None:
    for at in range(len(offsets)):
        index = base ^ offsets[at]
        state[index // LANES] = exchanged(block[at], index)


@kernel
def forward(
    sweeps: Array,
    offsets: Array,
    gates: Array,
    terms: Array,
    axes: Array,
    origin: Floats,
    cosines: Floats,
    sines: Floats,
    states: Floats,
    memory: Floats,
    values: Floats,
) -> None:
    """Fill `values` and `states`, from half angles. `origin` is the first vector of |0…0⟩."""
    tiles, size, scratch = values.shape[1] // LANES, states.shape[1] // (2 * LANES), reals(memory)
    block = complexes(scratch + SIGNS + PER_GATE * len(gates))
    write_signs(memory)
    for tile in range(tiles):
        cos, sin, state = reals(cosines) + tile, reals(sines) + tile, complexes(states[tile])
        _build_quaternions(gates, axes, cos, sin, tiles, scratch + SIGNS)
        for at in range(size):
            state[at] = 0.0
        state[0] = reals(origin)[0]
        for index in range(len(sweeps)):
            sweep, at = sweeps[index], np.int64(0)  # type: ignore[assignment]
            if index == 0:
                _apply(sweep, gates, scratch, at, state)
            while index and at < size:
                _gather(state, at * LANES, offsets[index], block)
                _apply(sweep, gates, scratch, at * LANES, block)
                _scatter(state, at * LANES, offsets[index], block)
                at = ((at | sweep.hole) + 1) & ~sweep.hole
        measure(terms, scratch, state, size, reals(values) + tile, tiles)


@kernel
def backward(
    sweeps: Array,
    offsets: Array,
    gates: Array,
    terms: Array,
    axes: Array,
    cosines: Floats,
    sines: Floats,
    states: Floats,
    memory: Floats,
    d_values: Floats,
    d_angles: Floats,
) -> None:
    """Fill `d_angles`, from the final states that `forward` left."""
    tiles, size, scratch = d_values.shape[1] // LANES, states.shape[1] // (2 * LANES), reals(memory)
    block = complexes(scratch + SIGNS + PER_GATE * len(gates))
    adjoint_block = block + offsets.shape[1] + STAGGER
    state = adjoint_block + offsets.shape[1] + STAGGER
    adjoint = state + size + STAGGER
    write_signs(memory)
    for tile in range(tiles):
        cos, sin, final = reals(cosines) + tile, reals(sines) + tile, complexes(states[tile])
        _build_quaternions(gates, axes, cos, sin, tiles, scratch + SIGNS)
        for at in range(size):
            state[at] = final[at]
        unmeasure(terms, scratch, state, size, reals(d_values) + tile, tiles, adjoint)
        for index in range(len(sweeps) - 1, -1, -1):
            sweep, at = sweeps[index], np.int64(0)  # type: ignore[assignment]
            if index == 0:
                _undo(sweep, gates, scratch, at, state, adjoint)
            while index and at < size:
                _gather(state, at * LANES, offsets[index], block)
                _gather(adjoint, at * LANES, offsets[index], adjoint_block)
                _undo(sweep, gates, scratch, at * LANES, block, adjoint_block)
                _scatter(state, at * LANES, offsets[index], block)
                _scatter(adjoint, at * LANES, offsets[index], adjoint_block)
                at = ((at | sweep.hole) + 1) & ~sweep.hole
        _unbuild_quaternions(gates, axes, cos, sin, tiles, scratch + SIGNS, reals(d_angles) + tile)
