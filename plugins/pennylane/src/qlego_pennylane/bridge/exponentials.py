"""Exponentials of operators as Pauli rotations, where PennyLane's decompositions won't serve."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, product
from math import prod
from typing import Any

import autoray
import numpy as np
import pennylane as qml
import torch
from autograd.tracer import isbox
from pennylane.ops.qubit.special_unitary import pauli_basis_strings
from torch import Tensor

from qlego_pennylane.bridge.values import UnsupportedError, as_array, gathered, is_constant

_WIDEST_GENERATOR = 6
_NO_SECOND_DERIVATIVE = (
    "SpecialUnitary has no second derivative in its parameters. Use qml.ArbitraryUnitary."
)


def generated(operation: Any, controls: Mapping[Any, bool] | None = None) -> list[Any] | None:
    """A rotation for each Pauli word of its generator, in a basis where the words commute.

    `controls` gives the bit that each control wire must hold. The generator is then multiplied by
    their projector, which turns its global phase into a rotation like any other.
    """
    if (found := _exponent(operation)) is None:
        return None
    (generator, angle), wires = found, operation.wires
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
    terms = (
        (share * _real(weight), {**letters, **word})
        for letters, share in _projector(controls or {})
        for word, weight in words.items()
    )
    rotations = (
        qml.PauliRot(-2 * weight * angle, "".join(word.values()), list(word))
        for weight, word in terms
        if word
    )
    return [*before, *rotations, *after]


def _exponent(operation: Any) -> tuple[Any, Any] | None:
    """A constant G and an angle θ, if the operation is exp(iθG)."""
    if isinstance(operation, qml.ops.Adjoint | qml.ops.Pow):
        found = _exponent(operation.base)
        return found and (found[0], found[1] * getattr(operation, "z", -1))
    # An evolution would look for its generator through complex numbers, out of a trace.
    if isinstance(operation, qml.ops.Evolution):
        generator, angle = -1 * operation.base, operation.data[0]
    elif not operation.has_generator:
        return None
    elif isinstance(operation, qml.ops.Exp):
        generator, angle = operation.base, qml.math.imag(operation.coeff + 0j)
    else:
        generator, angle = operation.generator(), operation.data[0]
    return (generator, gathered(angle)) if is_constant(generator) else None


def _projector(bits: Mapping[Any, bool]) -> Iterator[tuple[dict[Any, str], float]]:
    """The words and weights of the product of (1 ± Z) / 2 over the wires."""
    for chosen in product((False, True), repeat=len(bits)):
        wires = [wire for wire, is_chosen in zip(bits, chosen, strict=True) if is_chosen]
        sign = prod(-1 if bits[wire] else 1 for wire in wires)
        yield dict.fromkeys(wires, "Z"), sign / 2 ** len(bits)


def to_first_order(operation: Any) -> list[Any]:
    """A `SpecialUnitary` as its matrix, after rotations by zero that carry its first derivative."""
    angles, wires = operation.data[0], operation.wires
    if isinstance(angles, Tensor):
        angles = _with_one_derivative(angles)
    elif not isbox(angles):
        raise UnsupportedError(
            "A trained SpecialUnitary is not supported under JAX. Use qml.ArbitraryUnitary."
        )
    elif isbox(angles._value):
        raise UnsupportedError(_NO_SECOND_DERIVATIVE)
    here = as_array(angles)
    coefficients = qml.SpecialUnitary(torch.tensor(here), wires).get_one_parameter_coeffs("torch")
    slopes, point = (qml.math.convert_like(v, angles) for v in ((2j * coefficients).real, here))
    zeros = (slopes * (angles - point)).sum(-1)
    words = pauli_basis_strings(len(wires))
    rotations = [qml.PauliRot(zeros[k], word, wires) for k, word in enumerate(words)]
    return [*rotations, qml.QubitUnitary(qml.SpecialUnitary(here, wires).matrix(), wires)]


def _with_one_derivative(given: Tensor) -> Tensor:
    def refuse(_: Tensor) -> None:
        raise UnsupportedError(_NO_SECOND_DERIVATIVE)

    def guarded(slope: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return slope
        (link := given.clone()).register_hook(refuse)  # type: ignore[no-untyped-call]
        return slope + 0 * link

    if (angles := given.clone()).requires_grad:
        angles.register_hook(guarded)  # type: ignore[no-untyped-call]
    return angles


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
