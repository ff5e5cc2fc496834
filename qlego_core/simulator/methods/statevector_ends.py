"""A state vector's two ends: amplitudes written into it, and probabilities read from it.

A tile's row holds vectors of real parts and of imaginary parts in turn. Leaving that aside, its
numbers go by basis state and then by sample of the tile. A basis state's place is the XOR of its
qubits' flips. Amplitudes and probabilities have a column for each sample.
"""

from functools import cached_property, reduce

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper, kernel
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.methods.statevector_indexing import Indexing, span
from qlego_core.simulator.program import Program


@helper
def _real_part(number: int) -> int:
    """Where a tile's row has it. The imaginary part is LANES later."""
    return 2 * number - (number & LANES - 1)


@kernel
def _write(places: Array, tile: int, amplitudes: Floats, states: Floats, reverse: bool) -> None:
    """`amplitudes` has a row for each place, or rows of real and imaginary parts in turn.

    In `reverse`, they get their cotangents from the states Hψ. The derivative of ⟨ψ|H|ψ⟩ is 2Hψ.
    """
    parts = len(amplitudes) // len(places)
    for row in range(len(states)):
        for index in range(len(amplitudes)):
            first, shift = places[index // parts] * tile, index % parts * LANES
            for sample in range(tile):
                at = _real_part(first + sample) + shift
                if reverse:
                    amplitudes[index, row * tile + sample] = 2 * states[row, at]
                else:
                    states[row, at] = amplitudes[index, row * tile + sample]


@kernel
def _read(own: Array, others: Array, tile: int, saved: Floats, probabilities: Floats) -> None:
    for row in range(len(saved)):
        for outcome in range(len(own)):
            for sample in range(tile):
                total = 0.0
                for other in range(len(others)):
                    at = _real_part((own[outcome] ^ others[other]) * tile + sample)
                    real, imaginary = saved[row, at], saved[row, at + LANES]
                    total += real * real + imaginary * imaginary
                probabilities[outcome, row * tile + sample] = total


@kernel
def _read_backward(
    own: Array, others: Array, tile: int, saved: Floats, weights: Floats, adjoints: Floats
) -> None:
    """Add Hψ, where H is diagonal and holds each outcome's weight."""
    for row in range(len(saved)):
        for outcome in range(len(own)):
            for other in range(len(others)):
                for sample in range(tile):
                    at = _real_part((own[outcome] ^ others[other]) * tile + sample)
                    weight = weights[outcome, row * tile + sample]
                    adjoints[row, at] += weight * saved[row, at]
                    adjoints[row, at + LANES] += weight * saved[row, at + LANES]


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
        if len(self._preparations) > 1:
            product = reduce(_outer, self._factors(slots))
            slots = np.stack([product.real, product.imag], axis=1).reshape(-1, slots.shape[1])
        saved[:, : 2 * LANES * self.vectors] = 0
        _write(self._places, self._tile, slots, saved, False)

    def unwrite(self, slots: Floats, adjoints: Floats, d_slots: Floats) -> None:
        if len(self._preparations) == 1:
            _write(self._places, self._tile, d_slots, adjoints, True)
            return
        parts = np.empty((2 * len(self._places), slots.shape[1]), slots.dtype)
        _write(self._places, self._tile, parts, adjoints, True)
        whole, factors = parts[::2] + 1j * parts[1::2], self._factors(slots)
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
        self._program, self._tile = program, indexing.tile
        noises = (program.noise.on_qubit(qubit) for qubits in program.joints for qubit in qubits)
        self._misreads = any(noise.readout for noise in noises)
        self._flips = indexing.last_flips

    @cached_property
    def _places(self) -> list[tuple[Array, Array]]:
        """For each output, the places of its outcomes, and of the other qubits' values."""
        return [
            (
                span([self._flips[qubit] for qubit in qubits[::-1]]) // self._tile,
                span([f for q, f in self._flips.items() if q not in qubits]) // self._tile,
            )
            for qubits in self._program.joints
        ]

    def read(self, saved: Floats, probabilities: Floats) -> None:
        for qubits, (own, others) in zip(self._program.joints, self._places, strict=True):
            rows, probabilities = probabilities[: len(own)], probabilities[len(own) :]
            _read(own, others, self._tile, saved, rows)
            if self._misreads:
                rows[:] = self._misread(qubits, rows, backwards=False)

    def unread(self, saved: Floats, d_probabilities: Floats, adjoints: Floats) -> None:
        """Add to `adjoints` what the outcomes' cotangents give."""
        for qubits, (own, others) in zip(self._program.joints, self._places, strict=True):
            rows, d_probabilities = d_probabilities[: len(own)], d_probabilities[len(own) :]
            if self._misreads:
                rows = self._misread(qubits, rows, backwards=True)
            _read_backward(own, others, self._tile, saved, rows, adjoints)

    def _misread(self, qubits: tuple[int, ...], values: Floats, *, backwards: bool) -> Floats:
        for place, qubit in enumerate(qubits):
            *_, flip, bias = self._program.noise.on_qubit(qubit)
            if flip:
                up, down = flip - bias, flip + bias
                errors = np.array([[1 - up, down], [up, 1 - down]], values.dtype)
                pairs = values.reshape(1 << place, 2, -1)
                values = ((errors.T if backwards else errors) @ pairs).reshape(values.shape)
        return values
