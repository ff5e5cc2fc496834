"""Exponentials of operators as Pauli rotations, where PennyLane's decompositions won't serve."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import autoray
import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qlego_pennylane.bridge.values import UnsupportedError, as_array, is_constant

_WIDEST_GENERATOR = 6


def generated(operation: Any) -> list[Any] | None:
    """A rotation for each Pauli word of its generator, in a basis where the words commute."""
    wires = operation.wires
    # An evolution would look for its generator through complex numbers, out of a trace.
    if isinstance(operation, qml.ops.Evolution):
        generator = -1 * operation.base
    else:
        generator = operation.generator() if operation.has_generator else None
    if generator is None or not is_constant(generator):
        return None
    words, before, after = generator.pauli_rep, [], []
    if words is None or not _commute(words):
        if len(wires) > _WIDEST_GENERATOR:
            return None
        matrix = as_array(qml.matrix(generator, wires))
        words = qml.pauli_decompose(matrix, wire_order=wires, pauli=True)
    if not _commute(words):
        values, vectors = np.linalg.eigh(matrix)
        words = qml.pauli_decompose(np.diag(values), wire_order=wires, pauli=True)
        before, after = ([qml.QubitUnitary(u, wires)] for u in (vectors.conj().T, vectors))
    turns = (
        qml.PauliRot(-2 * _real(weight) * operation.data[0], "".join(word.values()), list(word))
        for word, weight in words.items()
        if word
    )
    return [*before, *turns, *after]


def to_first_order(operation: Any) -> list[Any]:
    """A `SpecialUnitary`, whose decomposition has the right first derivative and no other."""
    given: Tensor = operation.data[0]

    def refuse(_: Tensor) -> None:
        raise UnsupportedError(
            "SpecialUnitary has no second derivative in its parameters. Use qml.ArbitraryUnitary."
        )

    def guarded(slope: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return slope
        (link := given.clone()).register_hook(refuse)  # type: ignore[no-untyped-call]
        return slope + 0 * link

    if (angles := given.clone()).requires_grad:
        angles.register_hook(guarded)  # type: ignore[no-untyped-call]
    return list(qml.SpecialUnitary(angles, operation.wires).decomposition())


def _commute(words: Iterable[Any]) -> bool:
    return all(first.commutes_with(second) for first, second in combinations(words, 2))


def _real(weight: Any) -> float:
    if abs((number := complex(as_array(weight))).imag) > 1e-9:
        raise UnsupportedError("An evolution under an operator that isn't Hermitian is no gate.")
    return number.real


def _real_if_close(values: Tensor) -> Tensor:
    """Torch lacks it, and PennyLane decomposes `qml.exp` with it."""
    if values.is_complex() and values.imag.abs().max() > 1e-9:
        raise UnsupportedError("An exponential that isn't unitary is no gate.")
    return values.real


autoray.register_function("torch", "real_if_close", _real_if_close)
