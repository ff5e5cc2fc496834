"""Zero-noise extrapolation: a circuit runs with its noise multiplied, and the trend is undone.

A gate G becomes G G† G, or G G† G G† G: the same unitary, with 3 or 5 times the error and time.
"""

from typing import Any, Literal

from qlego_core._util.errors import unknown
from qlego_core.circuit.noise import Noise

Mitigation = bool | Literal["zne"]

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
