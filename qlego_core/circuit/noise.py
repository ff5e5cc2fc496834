"""The noise model: the same channels on every backend that can apply them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.circuit.checks import distinct, real, set_fields
from qlego_core.circuit.table import PAULIS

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
    The change of basis that measures X or Y is free of noise. Any gate but RX, RY, RZ, H, S, X,
    CNOT and CZ is first rewritten as those, and the channels follow each of them.

    Parameters
    ----------
    depolarizing, dephasing, damping, readout, readout_bias : float or sequence of float
        One for all qubits, or one for each.
    two_qubit : float or sequence of (int, int, float)
        One for all pairs, or one for each pair listed.

    Examples
    --------
    >>> from qlego_core import Noise
    >>> Noise(depolarizing=0.01, damping=(0, 0.2)).channels((1,))
    {'depolarizing': 0.01, 'damping': 0.2}
    """

    depolarizing: PerQubit = 0.0
    dephasing: PerQubit = 0.0
    damping: PerQubit = 0.0
    two_qubit: PerPair = 0.0
    readout: PerQubit = 0.0
    readout_bias: PerQubit = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            if np.iterable(given := getattr(self, field.name)) and not isinstance(given, str):
                set_fields(self, **{field.name: tuple(_entry(field.name, each) for each in given)})
            for value in self._values(field.name):
                if not 0 <= real(f"Noise {field.name}", value) <= 1 and field.name in CHANNELS:
                    raise QlegoError(
                        f"Noise {field.name}={value} is not a probability from 0 to 1."
                    )
        flips, biases = self._values("readout"), self._values("readout_bias")
        both = isinstance(self.readout, tuple) and isinstance(self.readout_bias, tuple)
        for flip, bias in zip(flips, biases, strict=False) if both else product(flips, biases):
            if abs(bias) > min(flip, 1 - flip) + 1e-9:
                raise QlegoError(
                    f"Noise readout_bias={bias} is too large for readout={flip}: their sum and "
                    "their difference are the chances of misreading a 1 and a 0."
                )

    @classmethod
    def parse(cls, spec: str | None) -> Noise:
        """Read `depolarizing=0.01,readout=0.02`. None, "" and "none" mean no noise.

        Rates by qubit are written `readout=[0.01 0.02]`, and by pair `two_qubit=[0 1 0.01; 1 2 0]`.
        """
        if spec is None or spec.strip().lower() in ("", "none"):
            return cls()
        given: dict[str, Any] = {}
        for part in spec.strip(", ").split(","):
            name, _, value = (word.strip().lower() for word in part.partition("="))
            try:
                probability = _rates(name, value)
            except ValueError:
                raise QlegoError(
                    f"Noise {spec!r}: {part.strip()!r} is not CHANNEL=PROBABILITY. "
                    "Write it like depolarizing=0.01,readout=0.02."
                ) from None
            if name not in (channels := (*CHANNELS, "readout_bias")):
                raise unknown("noise channel", name, channels)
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

    def channels(self, qubits: tuple[int, ...]) -> dict[str, float]:
        """The channels that follow a gate on one or two qubits, in order, and their chances."""
        if len(qubits) == 2:
            chances = {"two_qubit": self.on_pair(*qubits)}
        else:
            chances = dict(zip(CHANNELS[:3], self.on_qubit(*qubits), strict=False))
        return {channel: float(chance) for channel, chance in chances.items() if chance}

    @staticmethod
    def kraus(channel: str, probability: float) -> list[Array]:
        """The Kraus matrices of one of the channels that follow gates."""
        if channel == "damping":
            kept, lost = [[1, 0], [0, 1 - probability]], [[0, probability], [0, 0]]
            return list(np.sqrt(np.array([kept, lost], complex)))
        one, x, y, z = PAULIS.values()
        pairs = [np.kron(*pair) for pair in product((one, x, y, z), repeat=2)]
        strings = {"depolarizing": [one, x, y, z], "dephasing": [one, z], "two_qubit": pairs}
        if channel not in strings:
            raise unknown("channel", channel, CHANNELS[:4])
        nothing, *errors = strings[channel]
        each = np.sqrt(probability / len(errors))
        return [np.sqrt(1 - probability) * nothing, *(each * error for error in errors)]

    def readout_kraus(self, qubit: int) -> list[Array]:
        """The Kraus matrices that misread `qubit`, to apply just before measuring it in Z."""
        *_, flip, bias = self.on_qubit(qubit)
        up, down = flip - bias, flip + bias
        chances = [[[1 - up, 0], [0, 1 - down]], [[0, 0], [up, 0]], [[0, down], [0, 0]]]
        return list(np.sqrt(np.array(chances).clip(0, 1).astype(complex)))

    def _values(self, name: str) -> list[float]:
        value = getattr(self, name)
        if not isinstance(value, tuple):
            return [value]
        return [entry[2] for entry in value] if name == "two_qubit" else list(value)


def noise_spec(noise: Noise) -> str:
    """The text that `Noise.parse` reads as `noise`."""

    def text(name: str, rate: Any) -> str:
        if not isinstance(rate, tuple):
            return str(float(rate))
        if name != "two_qubit":
            return f"[{' '.join(str(float(each)) for each in rate)}]"
        return f"[{'; '.join(f'{a} {b} {float(p)}' for a, b, p in rate)}]"

    rates = ((field.name, getattr(noise, field.name)) for field in fields(noise))
    return ",".join(f"{name}={text(name, rate)}" for name, rate in rates if rate) or "none"


def _rates(channel: str, text: str) -> Any:
    if not (text.startswith("[") and text.endswith("]")):
        return float(text)
    if channel != "two_qubit":
        return tuple(map(float, text[1:-1].split()))
    return tuple((int(a), int(b), float(p)) for a, b, p in map(str.split, text[1:-1].split(";")))


def _entry(channel: str, given: Any) -> Any:
    if channel != "two_qubit":
        return given
    if not np.iterable(given) or len(entry := tuple(given)) != 3:
        raise QlegoError(f"Noise two_qubit lists (qubit, qubit, probability), not {given!r}.")
    distinct("Noise two_qubit", entry[:2])
    return entry
