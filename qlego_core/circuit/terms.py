"""An observable, and its square, as a weighted sum of what backends measure."""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.circuit.outputs import Hermitian, Observable, Pauli, PauliSum, Probabilities
from qlego_core.circuit.table import PAULIS

_ROUNDING = 1e-14


class Term(NamedTuple):
    """One column of an output. No output stands for the constant 1."""

    output: Pauli | Probabilities | None
    column: int = 0


def terms_of(observable: Observable, *, squared: bool = False) -> dict[Term, float]:
    if isinstance(observable, Pauli):
        observable = PauliSum(((1.0, observable),))
    if isinstance(observable, PauliSum):
        return _of_sum(observable, squared)
    if isinstance(observable, Hermitian):
        matrix = np.array(observable.matrix)
        return _of_matrix(matrix @ matrix if squared else matrix, observable.qubits)
    # A projector is its own square.
    state, qubits = observable.state, observable.qubits
    if len(state) == len(qubits):
        return {Term(Probabilities(qubits), int("".join(map(str, state)), 2)): 1.0}
    return _of_matrix(np.outer(state, np.conj(state)), qubits)


def _of_sum(total: PauliSum, squared: bool) -> dict[Term, float]:
    strings = [(w, dict(zip(p.qubits, p.letters, strict=True))) for w, p in total.terms]
    strings.append((total.constant, {}))
    if squared:
        pairs = ((a * b, *_times(one, other)) for (a, one), (b, other) in product(strings, strings))
        # The products of strings that anticommute are imaginary, and cancel in pairs.
        strings = [(weight * phase.real, letters) for weight, phase, letters in pairs]
    terms: dict[Term, float] = defaultdict(float)
    for weight, letters in strings:
        if weight:
            terms[_term(letters)] += weight
    return terms


def _times(first: dict[int, str], second: dict[int, str]) -> tuple[complex, dict[int, str]]:
    phase, letters = 1 + 0j, first | second
    for qubit in first.keys() & second.keys():
        pair = first[qubit] + letters.pop(qubit)
        if pair[0] != pair[1]:
            (letters[qubit],) = set("XYZ") - set(pair)
            phase *= 1j if pair in "XYZX" else -1j
    return phase, letters


def _of_matrix(matrix: Array, qubits: tuple[int, ...]) -> dict[Term, float]:
    """Trace out one qubit at a time against I, X, Y and Z, whose index goes last."""
    weights, basis = matrix.reshape((2,) * 2 * len(qubits)), np.array(list(PAULIS.values())) / 2
    for left in range(len(qubits), 0, -1):
        weights = np.tensordot(weights, basis, ((0, left), (2, 1)))
    terms = {}
    for word in np.argwhere(np.abs(weights.real) > _ROUNDING * np.abs(weights).max()):
        letters = {q: "IXYZ"[letter] for q, letter in zip(qubits, word, strict=True) if letter}
        terms[_term(letters)] = float(weights[tuple(word)].real)
    return terms


def _term(letters: dict[int, str]) -> Term:
    qubits = tuple(sorted(letters))
    return Term(Pauli("".join(letters[qubit] for qubit in qubits), qubits) if qubits else None)
