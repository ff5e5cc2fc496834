"""What the Sampler returns for a register: its shots, or its exact probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.primitives import BitArray, DataBin, SamplerPubResult

# Rounding leaves about this much on an outcome that can't occur.
_IMPOSSIBLE = 1e-30

Places = Sequence[int | None]
"""For each bit of a register, the lowest first: which bit of an outcome it is, or None for 0."""


class Shots(BitArray):  # type: ignore[misc]
    """A `BitArray` that counts in NumPy. Qiskit's loop takes longer than the simulation."""

    def get_int_counts(self, loc: Any = None) -> dict[int, int]:
        if self.num_bits > 62:
            return dict(super().get_int_counts(loc))
        packed = (self.array if loc is None else self.array[loc]).reshape(-1, self.array.shape[-1])
        if self.num_bits <= 8:
            counts = np.bincount(packed[:, 0]).tolist()
            return {outcome: count for outcome, count in enumerate(counts) if count}
        numbers = packed[:, 0].astype(np.int64)
        for byte in packed.T[1:]:
            numbers = numbers << 8 | byte
        outcomes, times = np.unique(numbers, return_counts=True)
        return dict(zip(outcomes.tolist(), times.tolist(), strict=True))

    def get_counts(self, loc: Any = None) -> dict[str, int]:
        return _in_binary(self.get_int_counts(loc), self.num_bits)


class Distribution:
    """A register's exact probabilities, in place of a `BitArray`. Its counts add up to 1."""

    num_shots = None

    def __init__(self, probabilities: NDArray[Any], places: Places) -> None:
        self._probabilities, self.num_bits = probabilities, len(places)
        self.shape = probabilities.shape[:-1]
        self._masks = [(place, 1 << bit) for bit, place in enumerate(places) if place is not None]

    def get_int_counts(self, loc: Any = None) -> dict[int, float]:
        """The probability of each outcome at `loc`, or by default the mean over all bindings."""
        chosen = self._probabilities if loc is None else self._probabilities[loc]
        if chosen.ndim > 1:
            chosen = chosen.reshape(-1, chosen.shape[-1]).mean(axis=0)
        possible, counts = np.flatnonzero(chosen > _IMPOSSIBLE), dict[int, float]()
        for outcome, probability in zip(possible.tolist(), chosen[possible].tolist(), strict=True):
            number = sum(value for place, value in self._masks if outcome >> place & 1)
            counts[number] = counts.get(number, 0.0) + probability
        return counts

    def get_counts(self, loc: Any = None) -> dict[str, float]:
        """The same, by bit string."""
        return _in_binary(self.get_int_counts(loc), self.num_bits)


class SampledResult(SamplerPubResult):  # type: ignore[misc]
    def join_data(self, names: Iterable[str] | None = None) -> Any:
        if names is None and len(self.data) == 1:
            return next(iter(self.data.values()))
        joined = super().join_data(names)
        return Shots(joined.array, joined.num_bits)


class ExactResult(SamplerPubResult):  # type: ignore[misc]
    """`probabilities` has the outcomes of all the measured qubits along its last axis."""

    def __init__(
        self, probabilities: NDArray[Any], registers: Mapping[str, Places], metadata: dict[str, Any]
    ) -> None:
        data = {name: Distribution(probabilities, places) for name, places in registers.items()}
        super().__init__(DataBin(**data, shape=probabilities.shape[:-1]), metadata)
        self._probabilities, self._registers = probabilities, registers

    def join_data(self, names: Iterable[str] | None = None) -> Distribution:
        chosen = self._registers if names is None else names
        places = [place for name in chosen for place in self._registers[name]]
        return Distribution(self._probabilities, places)


def packed(outcomes: NDArray[Any], places: Places) -> NDArray[np.uint8]:
    """A register's bytes for each outcome, as a `BitArray` holds them."""
    array = np.zeros((*outcomes.shape, -(-len(places) // 8)), np.uint8)
    for bit, place in enumerate(places):
        if place is not None:
            array[..., -1 - bit // 8] |= (outcomes >> place & 1).astype(np.uint8) << bit % 8
    return array


def _in_binary(counts: Mapping[int, Any], width: int) -> dict[str, Any]:
    return {bin(outcome)[2:].zfill(width): count for outcome, count in counts.items()}
