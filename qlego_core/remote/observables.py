"""From measured bits to expectations, and undoing readout error."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.noise import Noise

MAX_MITIGATED_WEIGHT = 10

Readout = Sequence[tuple[float, float]]
"""`Noise.readout` and `Noise.readout_bias` of each qubit."""


def strings_of(circuit: Circuit) -> list[Pauli]:
    """The outputs of a circuit that has been lowered for a device."""
    circuit.bases()  # It refuses any other kind.
    return [output for output in circuit.observables if isinstance(output, Pauli)]


def readout_of(noise: Noise, qubits: int) -> Readout:
    return [(own.readout, own.readout_bias) for own in map(noise.on_qubit, range(qubits))]


def expectations(bits: Sequence[Array], observables: Sequence[Pauli], groups: int = 1) -> Floats:
    """The mean of each observable over each group of each row's shots, which are in its basis."""
    masks = np.zeros((bits[0].shape[1], len(observables)), dtype=np.float32)
    for column, pauli in enumerate(observables):
        masks[list(pauli.qubits), column] = 1
    means = []
    for shots in bits:
        # A service may return fewer shots than there are groups.
        odd = np.tile((shots @ masks).astype(np.int32) & 1, (-(-groups // len(shots)), 1))
        edges = np.arange(groups + 1) * len(odd) // groups
        means.append(np.add.reduceat(odd, edges[:-1]) / np.diff(edges)[:, None])
    return np.asarray(1.0 - 2.0 * np.concatenate(means))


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
