"""Where on a chip a heavy-hex head lies, and which of its pairs fall on dead couplers."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from qlego_core import entangling_layer
from qlego_core.remote import disjoint_regions
from qlego_heron.chip import DEAD, Chip

Pair = tuple[int, int]

_LEAST_SHARE = 0.8  # of the lattice's pairs, for a circuit to count as one on that lattice
_AGAINST_DEAD = 0.01  # Errors are scaled by this, so that one dead coupler outweighs them all.


def lattice_pairs(qubits: int) -> list[Pair]:
    return [_ordered(gate.qubits) for gate in entangling_layer(qubits, "heavy-hex")]


def best_patch(chip: Chip, qubits: int, gates: Iterable[Iterable[int]]) -> tuple[int, ...] | None:
    """The chip's qubit for each of the circuit's, if its two-qubit `gates` lie on the lattice.

    The patch has the fewest gates on dead couplers, and then the least calibrated error.
    """
    counts, lattice = Counter(map(_ordered, gates)), lattice_pairs(qubits)
    if not counts.keys() <= set(lattice) or len(counts) < _LEAST_SHARE * len(lattice):
        return None
    if qubits == len(chip.working) and chip.couplers.keys() >= set(lattice):
        return tuple(range(qubits))
    pulses, errors = 2 * max(counts.values(), default=1), np.full(chip.qubits, np.inf)
    for qubit in chip.working:
        errors[qubit] = chip.error("measure", qubit) + pulses * chip.error("sx", qubit)
    couplers = {pair: _AGAINST_DEAD * e if e < DEAD else 1.0 for pair, e in chip.couplers.items()}
    on_qubits = np.tile(_AGAINST_DEAD * errors, (qubits, 1))
    regions, _ = disjoint_regions(on_qubits, {pair: counts[pair] for pair in lattice}, couplers, 1)
    return regions[0] if regions else None


def dead_pairs(chip: Chip, patch: tuple[int, ...]) -> list[Pair]:
    """Those of the lattice's pairs that this patch puts on a dead coupler."""
    return sorted(
        (first, second)
        for first, second in lattice_pairs(len(patch))
        if chip.couplers.get(_ordered((patch[first], patch[second])), 0.0) >= DEAD
    )


def _ordered(qubits: Iterable[int]) -> Pair:
    first, second = sorted(qubits)
    return first, second
