"""Undoing readout error, and zero-noise extrapolation.

For the latter a gate G runs also as G G† G and as G G† G G† G: the same unitary, with 3 and 5 times
the error. The trend of the three values is then followed back to no error.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.circuit import Pauli
from qlego_core.circuit.noise import Noise

MAX_MITIGATED_WEIGHT = 10

Mitigation = bool | Literal["zne"]
Readout = Sequence[tuple[float, float]]
"""`Noise.readout` and `Noise.readout_bias` of each qubit."""

# Richardson's weights: the parabola through the three values, at 0.
_WEIGHTS = {1: 15 / 8, 3: -10 / 8, 5: 3 / 8}

# The probability at which each channel leaves nothing of what it acts on.
_SATURATED = {"depolarizing": 3 / 4, "dephasing": 1 / 2, "damping": 1.0, "two_qubit": 15 / 16}


def weights_of(mitigation: Mitigation) -> dict[int, float]:
    """Each scale of the noise to run, and its weight in the result."""
    if isinstance(mitigation, str) and mitigation != "zne":
        raise unknown("value of backend.mitigation:", mitigation, ("true", "false", "zne"))
    return _WEIGHTS if mitigation == "zne" else {1: 1.0}


def amplified(noise: Noise, scale: int) -> Noise:
    """Each gate's channels applied `scale` times. For depolarising ones, that is folding."""

    def repeated(rate: Any, most: float) -> Any:
        if not isinstance(rate, tuple):
            return most * (1 - (1 - rate / most) ** scale)
        return tuple(
            (*each[:2], repeated(each[2], most))
            if isinstance(each, tuple)
            else repeated(each, most)
            for each in rate
        )

    if scale == 1:
        return noise
    rates = {name: repeated(getattr(noise, name), most) for name, most in _SATURATED.items()}
    return Noise(**rates, readout=noise.readout, readout_bias=noise.readout_bias)


def readout_of(noise: Noise, qubits: int) -> Readout:
    return [(own.readout, own.readout_bias) for own in map(noise.on_qubit, range(qubits))]


def with_factors(observables: Sequence[Pauli]) -> tuple[Pauli, ...]:
    """The observables, followed by the shorter strings that readout error mixes into them."""
    longest = max(len(pauli.qubits) for pauli in observables)
    if longest > MAX_MITIGATED_WEIGHT:
        raise QlegoError(
            f"Readout mitigation takes observables on at most {MAX_MITIGATED_WEIGHT} qubits, and "
            f"one is on {longest}. Leave backend.mitigation off."
        )
    factors = dict.fromkeys(factor for pauli in observables for factor in _factors(pauli))
    return (*observables, *(factor for factor in factors if factor not in observables))


def check_mitigable(readout: Readout) -> None:
    flip = np.array(readout)[:, 0]
    if np.any(flip >= 0.5):
        raise QlegoError(
            f"Qubit {flip.argmax()} is read wrongly with probability {flip.max():g}, and no error "
            "of 0.5 or more can be undone. Leave backend.mitigation off."
        )


def mitigate(measured: Floats, observables: Sequence[Pauli], readout: Readout) -> Floats:
    """Undo readout error, given the `measured` values of `with_factors(observables)`.

    A letter P is read as (1 - 2r) P + 2b. So a string is the product of (read - 2b) / (1 - 2r)
    over its qubits, which expands into the measured values of its factors.
    """
    check_mitigable(readout)
    flip, bias = np.array(readout).T

    def offset(qubits: Iterable[int]) -> float:
        return float(np.prod(-2 * bias[list(qubits)]))

    columns = dict(zip(with_factors(observables), measured.T, strict=True))
    mitigated = np.empty((len(measured), len(observables)))
    for index, pauli in enumerate(observables):
        terms = (offset({*pauli.qubits} - {*f.qubits}) * columns[f] for f in _factors(pauli))
        scale = np.prod(1 - 2 * flip[list(pauli.qubits)])
        mitigated[:, index] = (offset(pauli.qubits) + sum(terms)) / scale
    return mitigated


def _factors(pauli: Pauli) -> Iterator[Pauli]:
    for size in range(1, len(pauli.qubits) + 1):
        for kept in combinations(zip(pauli.letters, pauli.qubits, strict=True), size):
            letters, qubits = zip(*kept, strict=True)
            yield Pauli("".join(letters), qubits)
