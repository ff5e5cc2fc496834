"""Qiskit's observables as qlego's. The last letter of a label is qubit 0."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparseObservable, SparsePauliOp
from qiskit.quantum_info.operators.base_operator import BaseOperator

from qlego_core import Pauli, PauliSum, QlegoError


def outputs_of(observables: Any, qubits: int) -> tuple[Pauli | PauliSum, ...]:
    if observables is None:
        return (Pauli("Z" * qubits, tuple(range(qubits))),)
    one = isinstance(observables, BaseOperator | SparseObservable | str)
    listed = list(observables) if isinstance(observables, Iterable) and not one else [observables]
    if not listed:
        raise QlegoError("observables is empty. Leave it out to measure Z⊗Z⊗…⊗Z.")
    return tuple(_output(observable, qubits) for observable in listed)


def _as_sum(observable: Any) -> Any:
    try:
        if isinstance(observable, Operator):
            return SparsePauliOp.from_operator(observable, atol=0, rtol=0)
        if isinstance(observable, SparseObservable):
            return SparsePauliOp.from_sparse_observable(observable)
        return SparsePauliOp(observable).simplify(atol=0, rtol=0)
    except (QiskitError, TypeError, ValueError) as error:
        raise QlegoError(
            f"An observable is a SparsePauliOp, Pauli, label or Operator: not {observable!r}."
        ) from error


def pauli_terms(observable: Any) -> tuple[tuple[tuple[float, Pauli], ...], float]:
    """Each Pauli string after its weight, and the weight of the identity."""
    whole = _as_sum(observable)
    weights = whole.coeffs
    if weights.dtype == object or not np.allclose(weights.imag, 0):
        raise QlegoError(f"An observable's coefficients must be real constants: not {weights}.")
    listed = whole.to_sparse_list()
    terms = tuple((weight.real, Pauli(word, tuple(on))) for word, on, weight in listed if word)
    return terms, sum(weight.real for word, _, weight in listed if not word)


def _output(observable: Any, qubits: int) -> Pauli | PauliSum:
    whole = _as_sum(observable)
    if whole.num_qubits != qubits:
        raise QlegoError(
            f"An observable acts on {whole.num_qubits} qubits, and the circuit has {qubits}."
        )
    terms, constant = pauli_terms(whole)
    if len(terms) == 1 and terms[0][0] == 1 and not constant:
        return terms[0][1]
    return PauliSum(terms, constant)
