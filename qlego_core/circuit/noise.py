"""The noise model: the same channels on every backend that can apply them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import NamedTuple

from qlego_core._util.errors import QlegoError, unknown

CHANNELS = ("depolarizing", "dephasing", "damping", "two_qubit", "readout")

PerQubit = float | tuple[float, ...]
PerPair = float | tuple[tuple[int, int, float], ...]


class QubitNoise(NamedTuple):
    depolarizing: float
    dephasing: float
    damping: float
    readout: float
    readout_bias: float


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Probabilities of error: one number each, or a tuple with one for each qubit.

    After every one-qubit gate come `depolarizing` (X, Y or Z, each with a third of it),
    `dephasing` (Z) and `damping` (amplitude damping), in that order. After every two-qubit gate,
    `two_qubit` is the total probability of one of the 15 non-identity Paulis; as a tuple it lists
    (qubit, qubit, probability), in either order, and unlisted pairs are clean.

    A measured 1 reads as 0 with probability `readout + readout_bias`, and a 0 as 1 with
    `readout - readout_bias`. So each measured letter P becomes (1 - 2 readout) P + 2 readout_bias.
    The change of basis that measures X or Y is free of noise.
    """

    depolarizing: PerQubit = 0.0
    dephasing: PerQubit = 0.0
    damping: PerQubit = 0.0
    two_qubit: PerPair = 0.0
    readout: PerQubit = 0.0
    readout_bias: PerQubit = 0.0

    def __post_init__(self) -> None:
        for channel in CHANNELS:
            for probability in self._values(channel):
                if not 0 <= probability <= 1:
                    raise QlegoError(
                        f"Noise {channel}={probability} is not a probability from 0 to 1."
                    )

    @classmethod
    def parse(cls, spec: str | None) -> Noise:
        """Read `depolarizing=0.01,readout=0.02`. None, "" and "none" mean no noise."""
        if spec is None or spec.strip().lower() in ("", "none"):
            return cls()
        given: dict[str, float] = {}
        for part in spec.strip(", ").split(","):
            name, _, value = (word.strip().lower() for word in part.partition("="))
            try:
                probability = float(value)
            except ValueError:
                raise QlegoError(
                    f"Noise {spec!r}: {part.strip()!r} is not CHANNEL=PROBABILITY. "
                    "Write it like depolarizing=0.01,readout=0.02."
                ) from None
            if name not in CHANNELS:
                raise unknown("noise channel", name, CHANNELS)
            if name in given:
                raise QlegoError(f"Noise {spec!r} gives {name} twice.")
            given[name] = probability
        return cls(**given)

    def __bool__(self) -> bool:
        return any(any(self._values(field.name)) for field in fields(self))

    @property
    def on_gates(self) -> bool:
        """Whether any channel but readout is on, so that the state is mixed."""
        return any(any(self._values(name)) for name in CHANNELS if name != "readout")

    def on_qubit(self, qubit: int) -> QubitNoise:
        """The five probabilities that hold for `qubit`."""
        values = (getattr(self, name) for name in QubitNoise._fields)
        return QubitNoise(*(v[qubit] if isinstance(v, tuple) else v for v in values))

    def on_pair(self, first: int, second: int) -> float:
        """The probability of an error after a gate on these two qubits."""
        if not isinstance(self.two_qubit, tuple):
            return self.two_qubit
        return next((p for a, b, p in self.two_qubit if {a, b} == {first, second}), 0.0)

    def _values(self, name: str) -> list[float]:
        value = getattr(self, name)
        if not isinstance(value, tuple):
            return [value]
        return [entry[2] for entry in value] if name == "two_qubit" else list(value)
