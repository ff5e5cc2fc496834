"""Basic gates for a Pauli rotation, a rotation that depends on other qubits, or any unitary."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.circuit.gates import Gate, Slot

_NO_ANGLE = 1e-12


def scaled(angle: Slot | float, factor: float) -> Slot | float:
    if isinstance(angle, Slot):
        return replace(angle, scale=angle.scale * factor, offset=angle.offset * factor + 0.0)
    return angle * factor


def pauli_rotation(word: str, qubits: Sequence[int], angle: Slot | float) -> list[Gate]:
    """The last letter's rotation, whose sign the parity of the other letters flips."""
    *others, (axis, target) = (pair for pair in zip(word, qubits, strict=True) if pair[0] != "I")
    controls = [qubit for _, qubit in others]
    into = [
        *(Gate("H", (qubit,)) for letter, qubit in others if letter == "X"),
        *(Gate("RX", (qubit,), math.pi / 2) for letter, qubit in others if letter == "Y"),
        *(Gate("CNOT", pair) for pair in pairwise(controls)),
        *(_flip(axis, control, target) for control in controls[-1:]),
    ]
    back = (replace(g, angle=-math.pi / 2) if g.name == "RX" else g for g in reversed(into))
    return [*into, Gate(f"R{axis}", (target,), angle), *back]


def multiplexor(
    axis: str, angles: Sequence[Slot | float], controls: Sequence[int], target: int
) -> Iterator[Gate]:
    """Rotate by the sum of ±angles[w], with minus where the controls in w have odd parity.

    In Gray-code order each rotation needs one two-qubit gate (Möttönen et al., quant-ph/0407010).
    """
    words = [index ^ index >> 1 for index in range(len(angles))]
    for word, following in pairwise([*words, 0]):
        yield Gate(f"R{axis}", (target,), angles[word])
        if controls:
            yield _flip(axis, controls[-(word ^ following).bit_length()], target)


def signs(bits: int) -> Array:
    """The Walsh matrix: -1 where a row's and a column's numbers share an odd count of bits."""
    numbers = np.arange(1 << bits)
    walsh: Array = 1.0 - 2.0 * (np.bitwise_count(numbers[:, None] & numbers) & 1)
    return walsh


def unitary(matrix: Array, qubits: Sequence[int]) -> Iterator[Gate]:
    """The quantum Shannon decomposition (Shende, Bullock and Markov, quant-ph/0406176)."""
    from scipy.linalg import cossin

    if len(qubits) == 1:
        a, b = matrix[:, 0] / np.sqrt(np.linalg.det(matrix))
        yield from _by_outcome("Z", np.array([-np.angle(a) - np.angle(b)]), qubits)
        yield from _by_outcome("Y", np.array([2 * math.atan2(abs(b), abs(a))]), qubits)
        yield from _by_outcome("Z", np.array([np.angle(b) - np.angle(a)]), qubits)
        return
    half = len(matrix) // 2
    after, angles, before = cossin(matrix, half, half, separate=True)
    yield from _blocks(before, qubits)
    yield from _by_outcome("Y", 2 * angles, qubits)
    yield from _blocks(after, qubits)


def _blocks(blocks: tuple[Array, Array], qubits: Sequence[int]) -> Iterator[Gate]:
    """One unitary on the other qubits if the first is 0, and another if it is 1."""
    from scipy.linalg import schur

    upper, lower = blocks
    squares, basis = schur(upper @ lower.conj().T, output="complex")
    phases = np.angle(squares.diagonal())
    yield from unitary(np.exp(0.5j * phases)[:, None] * basis.conj().T @ lower, qubits[1:])
    yield from _by_outcome("Z", -phases, qubits)
    yield from unitary(basis, qubits[1:])


def _by_outcome(axis: str, angles: Array, qubits: Sequence[int]) -> Iterator[Gate]:
    """Rotate the first qubit by the angle that the others' bits choose."""
    if np.abs(angles).max() > _NO_ANGLE:
        by_word = signs(len(qubits) - 1) @ angles / len(angles)
        yield from multiplexor(axis, by_word.tolist(), qubits[1:], qubits[0])


def _flip(axis: str, control: int, target: int) -> Gate:
    return Gate("CZ" if axis == "X" else "CNOT", (control, target))
