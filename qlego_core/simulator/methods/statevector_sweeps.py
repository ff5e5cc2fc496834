"""Grouping a state vector's gates into sweeps, each one pass over its memory.

The flips of a sweep span a subspace, and each of its cosets is a block that fits in cache and that
those gates never leave. Runs on many qubits make a layer (layer.py), and many Z rotations and CZs a
diagonal (walsh.py). A matrix is a sweep of its own (dense.py). Other gates go one at a time
(gates.py), in place or in a gathered block.
"""

from collections.abc import Iterator
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.gates import GATE
from qlego_core.simulator.kernels.layer import MOST_RUNS
from qlego_core.simulator.kernels.simd import LANE_BITS, LANES
from qlego_core.simulator.kernels.statevector import (
    DENSE,
    DIAGONAL,
    GATHERED,
    IN_PLACE,
    LAYER,
    SWEEP,
)
from qlego_core.simulator.methods.statevector_indexing import Dense, Masked, span

BLOCK_BITS = 11
_LEAST_RUNS, _LEAST_LAYER_BITS = 4, 7

# Cycles for each vector of the state, forward and back.
_ROTATION, _CZ, _GATHER, _LAYER, _LAYER_RUN, _DIAGONAL = 22, 12, 25, 45, 6, 65
_DENSE_COLUMN = 8


class Sweep(NamedTuple):
    kind: int
    gates: list[Masked]
    bits: int  # of the part of the state that the gates so far have reached

    @property
    def cost(self) -> int:
        if self.kind == DIAGONAL:
            return _DIAGONAL << self.bits
        if dense := self.gates[0].dense:
            return _GATHER + _DENSE_COLUMN * len(dense.matrix) << self.bits
        if self.kind == LAYER:
            return _LAYER + _LAYER_RUN * len(self.gates) << self.bits
        return _GATHER * (self.kind == GATHERED) + _one_by_one(self.gates) << self.bits


def _one_by_one(gates: list[Masked]) -> int:
    return sum(_ROTATION if gate.flip else _CZ for gate in gates)


def _reach(bits: int, gates: list[Masked]) -> int:
    return max(bits, *(gate.flip.bit_length() - LANE_BITS for gate in gates))


def plan_sweeps(stages: list[list[Masked]], bits: int = 0) -> list[Sweep]:
    """`bits` of the state are in use at the start."""
    found: list[Sweep] = []
    for gates in stages:
        if gates[0].diagonal and _one_by_one(gates) > _DIAGONAL:
            found.append(Sweep(DIAGONAL, gates, bits))
            continue
        bits = _reach(bits, gates)
        if gates[0].dense:
            found += (Sweep(DENSE, [gate], bits) for gate in gates)
            continue
        fusible = not gates[0].diagonal and bits >= _LEAST_LAYER_BITS
        for part in _layers(gates) if fusible else [gates]:
            fused = fusible and len(part) >= _LEAST_RUNS
            found.append(Sweep(LAYER if fused else IN_PLACE, part, bits))
    sweeps: list[Sweep] = []
    for (kind, reached), alike in groupby(found, lambda sweep: (sweep.kind, sweep.bits)):
        if kind == IN_PLACE:
            sweeps += _blocked([gate for sweep in alike for gate in sweep.gates], reached)
        else:
            sweeps += alike
    return sweeps


class _Basis:
    """Flips in reduced echelon form, of which no combination lies within a vector."""

    def __init__(self) -> None:
        self.vectors: list[int] = []

    def take(self, flip: int, most: int) -> bool:
        """Whether `flip` is now in the span."""
        for vector in self.vectors:
            flip = min(flip, flip ^ vector)
        if flip >= LANES and len(self.vectors) < most:
            self.vectors = [*(min(vector, vector ^ flip) for vector in self.vectors), flip]
            return True
        return flip == 0

    @property
    def pivots(self) -> list[int]:
        return [1 << vector.bit_length() - 1 for vector in self.vectors]


def _layers(gates: list[Masked]) -> Iterator[list[Masked]]:
    """Commuting runs in as few parts as can be, of even sizes, with near flips together."""
    waiting = sorted(gates)
    while waiting:
        room = min(MOST_RUNS, max(gate.flip for gate in waiting).bit_length() - LANE_BITS)
        parts = -(-len(waiting) // room)
        most, basis = min(room, 2 * -(-len(waiting) // (2 * parts))), _Basis()
        taken = [gate for gate in waiting if basis.take(gate.flip, most)]
        waiting = [gate for gate in waiting if gate not in taken]
        yield taken


def _blocked(gates: list[Masked], bits: int) -> Iterator[Sweep]:
    first = 0
    while first < len(gates):
        basis, last = _Basis(), first
        while last < len(gates) and basis.take(gates[last].flip, BLOCK_BITS):
            last += 1
        part, first = gates[first:last], last
        crosses_lanes = any(gate.flip % LANES for gate in part)
        gathers = crosses_lanes or (bits > BLOCK_BITS + 1 and len(part) > 2)
        yield Sweep(GATHERED if gathers else IN_PLACE, part, bits)


def tables(sweeps: list[Sweep]) -> tuple[Array, Array | None, Array]:
    """The kernels' sweeps, places and gates."""
    rows, places, gates, filled = [], [], list[tuple[int, ...]](), 0
    entries = 0
    for sweep in sweeps:
        first, blocks = len(gates), [np.zeros(0, np.int64)] * 2
        if sweep.kind in (IN_PLACE, DIAGONAL):
            gates += (in_place_row(gate, sweep.bits) for gate in sweep.gates)
        elif dense := sweep.gates[0].dense:
            blocks = [span(dense.flips), span(_bases(dense.flips, dense.reads, sweep.bits))]
        else:
            pivots, basis, others = (_layer_axes if sweep.kind == LAYER else _block_axes)(sweep)
            for gate in sweep.gates:
                pairs = (gate.flip, pivots), (gate.read, basis), (gate.other, basis)
                gates.append(_gate_row(gate, [_parities(*pair) for pair in pairs], len(basis)))
            blocks = [span(basis), span(others)]
        bases = filled + len(blocks[0])
        end = bases + len(blocks[1])
        rows.append((sweep.kind, first, len(gates), 1 << sweep.bits, filled, bases, end, entries))
        entries += len(blocks[0]) ** 2 if sweep.kind == DENSE else 0
        places += blocks
        filled = end
    ended = np.concatenate([*places, [0]]) if filled else None  # each base has one after it
    return np.array(rows, SWEEP), ended, np.array(gates, GATE)


def _block_axes(sweep: Sweep) -> tuple[list[int], list[int], list[int]]:
    """What reads each bit of a position in the block, what flips it, and what moves the block."""
    basis, bits, positions = _Basis(), min(BLOCK_BITS, sweep.bits), count()
    for gate in sweep.gates:
        basis.take(gate.flip, bits)
    while len(basis.vectors) < bits:  # neighbouring vectors make the cheapest padding
        basis.take(LANES << next(positions), bits)
    basis.vectors.sort()
    return basis.pivots, basis.vectors, _others(basis, sweep.bits)


def _layer_axes(sweep: Sweep) -> tuple[list[int], list[int], list[int]]:
    flips, reads = [gate.flip for gate in sweep.gates], [gate.read for gate in sweep.gates]
    return reads, flips, _bases(flips, reads, sweep.bits)


def _bases(flips: list[int], reads: list[int], bits: int) -> list[int]:
    """What moves a block of these qubits, so that each is 0 at every block's base."""
    basis = _Basis()
    for flip in flips:
        basis.take(flip, len(flips))
    others = _others(basis, bits)
    for flip, read in zip(flips, reads, strict=True):
        others = [move ^ flip * ((move & read).bit_count() % 2) for move in others]
    return others


def matrices(sweeps: list[Sweep], dtype: np.dtype[Any]) -> Floats:
    """The dense sweeps' matrices, as rows of complex vectors."""
    found = [_in_lanes(dense) for sweep in sweeps if (dense := sweep.gates[0].dense)]
    return np.concatenate([np.zeros(0), *found], dtype=dtype)


def _in_lanes(dense: Dense) -> Floats:
    values = np.arange(len(dense.matrix))[:, None] ^ [
        _parities(n, dense.reads) for n in range(LANES)
    ]
    entries = np.array(dense.matrix, complex)[values[:, None], values]
    return np.stack([entries.real, entries.imag], axis=2).ravel()


def _others(basis: _Basis, bits: int) -> list[int]:
    return [LANES << bit for bit in range(bits) if LANES << bit not in basis.pivots]


def in_place_row(gate: Masked, bits: int) -> tuple[int, ...]:
    return _gate_row(gate, [mask >> LANE_BITS for mask in gate[:3]], bits)


def _gate_row(gate: Masked, local: list[int], bits: int) -> tuple[int, ...]:
    pivot = 1 << local[0].bit_length() >> 1
    return gate.start, gate.stop, gate.read, gate.other, *local, pivot, 1 << bits


def _parities(mask: int, vectors: list[int]) -> int:
    return sum((mask & vector).bit_count() % 2 << at for at, vector in enumerate(vectors))
