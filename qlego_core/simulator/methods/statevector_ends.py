"""A state vector's two ends: amplitudes written into it, and probabilities read from it.

Each is one pass, so numpy does it. A plane is the real or imaginary part of a chunk's states, as
(tiles, places, samples of a tile). A basis state's place is the XOR of its qubits' flips.
"""

from functools import cached_property, reduce

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.methods.statevector_indexing import Indexing, span
from qlego_core.simulator.program import Program


def _vectors(rows: Floats, count: int) -> Floats:
    """The start of each tile's row, as (tiles, vectors, real and imaginary, lanes)."""
    return rows[:, : 2 * LANES * count].reshape(len(rows), count, 2, LANES)


def _by_tile(columns: Array, tile: int) -> Array:
    return columns.reshape(len(columns), -1, tile).swapaxes(0, 1)


def _by_column(tiles: Array) -> Array:
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1)


class Amplitudes:
    """The product of a program's preparations. It fills the first `vectors` of the state."""

    def __init__(self, program: Program, indexing: Indexing) -> None:
        self._preparations, self._tile = program.preparations, indexing.tile
        self._flips = [indexing.first_flips[q] for each in self._preparations for q in each.qubits]
        self.vectors = 1 << (max(self._flips) // LANES).bit_length()

    @cached_property
    def _places(self) -> Array:
        return span(self._flips[::-1]) // self._tile

    def write(self, slots: Floats, saved: Floats) -> None:
        product = reduce(_outer, self._factors(slots))
        state = _vectors(saved, self.vectors)
        plane = np.zeros((len(saved), self.vectors * LANES // self._tile, self._tile), saved.dtype)
        for part, values in enumerate((product.real, product.imag)):
            plane[:, self._places] = _by_tile(values, self._tile)
            state[:, :, part] = plane.reshape(len(saved), -1, LANES)

    def unwrite(self, slots: Floats, adjoints: Floats, d_slots: Floats) -> None:
        """The derivative of ⟨ψ|H|ψ⟩ in ψ's real and imaginary parts is 2Hψ."""
        state, factors = _vectors(adjoints, self.vectors), self._factors(slots)
        real, imag = (
            _by_column(state[:, :, part].reshape(len(state), -1, self._tile).take(self._places, 1))
            for part in (0, 1)
        )
        whole = 2 * (real + 1j * imag if any(map(np.iscomplexobj, factors)) else real)
        start = 0
        for index, preparation in enumerate(self._preparations):
            own, d_own = whole, d_slots[start : start + preparation.reads]
            for other in factors[:index]:
                own = (own.reshape(len(other), -1, other.shape[1]) * other.conj()[:, None]).sum(0)
            for other in factors[:index:-1]:
                own = (own.reshape(-1, *other.shape) * other.conj()).sum(1)
            if preparation.has_phases:
                d_own[::2], d_own[1::2] = own.real, own.imag
            else:
                d_own[:] = own.real
            start += preparation.reads

    def _factors(self, slots: Floats) -> list[Array]:
        factors = []
        for preparation in self._preparations:
            own, slots = slots[: preparation.reads], slots[preparation.reads :]
            factors.append(own[::2] + 1j * own[1::2] if preparation.has_phases else own)
        return factors


def _outer(first: Array, second: Array) -> Array:
    product: Array = (first[:, None] * second).reshape(-1, first.shape[1])
    return product


class JointProbabilities:
    """The probabilities of a program's joint outputs, as they are read out."""

    def __init__(self, program: Program, indexing: Indexing) -> None:
        self._program, self._tile, self._size = program, indexing.tile, 1 << indexing.bits
        self._flips = indexing.last_flips

    @cached_property
    def _places(self) -> list[tuple[Array, Array]]:
        """For each output, the places of its outcomes, and of the other qubits' values."""
        return [
            (
                span([self._flips[qubit] for qubit in qubits[::-1]])[:, None] // self._tile,
                span([f for q, f in self._flips.items() if q not in qubits]) // self._tile,
            )
            for qubits in self._program.joints
        ]

    def read(self, saved: Floats, probabilities: Floats) -> None:
        state = _vectors(saved, self._size)
        plane = np.square(state[:, :, 0]) + np.square(state[:, :, 1])
        plane = plane.reshape(len(saved), -1, self._tile)
        for qubits, (own, others) in zip(self._program.joints, self._places, strict=True):
            exact = _by_column(plane.take(own ^ others, 1).sum(2))
            probabilities[: len(own)] = self._misread(qubits, exact, backwards=False)
            probabilities = probabilities[len(own) :]

    def unread(self, saved: Floats, d_probabilities: Floats, adjoints: Floats) -> None:
        """Write Hψ, where H is diagonal and holds each outcome's cotangent."""
        shape = len(saved), self._size * LANES // self._tile, self._tile
        plane, total = np.empty(shape, saved.dtype), np.zeros(shape, saved.dtype)
        for qubits, (own, others) in zip(self._program.joints, self._places, strict=True):
            exact = self._misread(qubits, d_probabilities[: len(own)], backwards=True)
            plane[:, own ^ others] = _by_tile(exact, self._tile)[:, :, None]
            total += plane
            d_probabilities = d_probabilities[len(own) :]
        weights = total.reshape(len(saved), self._size, 1, LANES)
        np.multiply(_vectors(saved, self._size), weights, out=_vectors(adjoints, self._size))

    def _misread(self, qubits: tuple[int, ...], values: Floats, *, backwards: bool) -> Floats:
        for place, qubit in enumerate(qubits):
            *_, flip, bias = self._program.noise.on_qubit(qubit)
            if flip:
                up, down = flip - bias, flip + bias
                errors = np.array([[1 - up, down], [up, 1 - down]], values.dtype)
                pairs = values.reshape(1 << place, 2, -1)
                values = ((errors.T if backwards else errors) @ pairs).reshape(values.shape)
        return values
