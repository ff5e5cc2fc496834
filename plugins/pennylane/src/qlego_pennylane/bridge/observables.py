"""PennyLane's observables as qlego's."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pennylane as qml

from qlego_core import Hermitian, Pauli, PauliSum, Projector
from qlego_pennylane.bridge.values import (
    UnsupportedError,
    as_array,
    gathered,
    is_complex,
    is_constant,
    library_of,
)

Observable = Pauli | PauliSum | Hermitian | Projector

_WIDEST_TRAINED = 4


def observable_of(measurement: Any) -> Any:
    """What it measures, which may be given only as a value for each outcome."""
    if measurement.obs is not None:
        return measurement.obs
    return qml.Hermitian(np.diag(as_array(measurement.eigvals()).astype(float)), measurement.wires)


def fixed(observable: Any, qubits: Mapping[Any, int]) -> Observable:
    """An observable with nothing trained in it, or the Hermitian part of such an operator."""
    if observable.pauli_rep is not None:
        return _pauli_sum(observable.pauli_rep, qubits)
    where = tuple(qubits[wire] for wire in observable.wires)
    if isinstance(observable, qml.Projector):
        return Projector(as_array(observable.data[0]), where)
    if observable.has_matrix:
        matrix = as_array(observable.matrix())
    elif observable.has_sparse_matrix:
        matrix = observable.sparse_matrix().toarray()
    else:
        raise UnsupportedError(f"The observable {observable.name} is not supported.")
    return Hermitian((matrix + matrix.conj().T) / 2, where)


def _pauli_sum(sentence: Any, qubits: Mapping[Any, int]) -> Pauli | PauliSum:
    numbers = {word: complex(as_array(number)).real for word, number in sentence.items()}
    strings = [
        (number, Pauli("".join(word.values()), tuple(qubits[wire] for wire in word)))
        for word, number in numbers.items()
        if word
    ]
    constant = sum(number for word, number in numbers.items() if not word)
    if len(strings) == 1 and strings[0][0] == 1 and not constant:
        return strings[0][1]
    return PauliSum(tuple(strings), constant=constant)


def terms(observable: Any) -> list[tuple[Any, Any]]:
    """The observable as a sum of numbers, which may be trained, times operators that are not."""
    constant = is_constant(observable)
    if constant and observable.pauli_rep is not None:
        return [(1.0, observable)]
    if isinstance(observable, qml.ops.SProd):
        return [(observable.scalar * number, part) for number, part in terms(observable.base)]
    if isinstance(observable, qml.ops.Sum):
        return [term for operand in observable.operands for term in terms(operand)]
    if constant:
        return [(1.0, observable)]
    if isinstance(observable, qml.ops.Prod):
        choices = (
            zip(*chosen, strict=True) for chosen in product(*map(terms, observable.operands))
        )
        return [(prod(numbers), qml.prod(*parts)) for numbers, parts in choices]
    return _expanded(observable)


def _expanded(observable: Any) -> list[tuple[Any, Any]]:
    """A trained matrix in the Pauli basis."""
    wires = observable.wires
    if len(wires) > _WIDEST_TRAINED:
        raise UnsupportedError(
            f"A trained {observable.name} on over {_WIDEST_TRAINED} wires is not supported."
        )
    words = [
        qml.pauli.PauliWord(dict(zip(wires, letters, strict=True)))
        for letters in product("IXYZ", repeat=len(wires))
    ]
    matrix = gathered(observable.matrix()).reshape(-1)
    library = library_of([matrix])
    basis = np.array([word.to_mat(wires).ravel() for word in words]) / 2 ** len(wires)
    parts = [(basis.real, matrix)]
    if is_complex(matrix):
        parts = [(basis.real, library.real(matrix)), (basis.imag, library.imag(matrix))]
    numbers: Any = sum((qml.math.convert_like(rows, part) * part).sum(-1) for rows, part in parts)
    return [(numbers[k], word.operation(wires)) for k, word in enumerate(words)]
