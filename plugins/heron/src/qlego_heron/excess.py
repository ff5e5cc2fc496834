"""A chip that differs from its calibration: as twirling makes it, or as real Herons proved to.

`python benchmarks/measured_chains.py` has the evidence for the two constants.
"""

import numpy as np

from qlego_heron.chip import Chip

EXCESS = 2.0
"""The factor on every calibrated error and rate of decay, in the noisier twin."""

STRAY_PHASE = 0.05
"""In radians, the standard deviation of the Z rotation that its CZs add to each qubit."""


class Altered(Chip):
    """`chip` with the errors of its gates and waits, and those of its readout, multiplied.

    Twirling flips half of the measurements, which evens out their errors, and averages stray phases
    away.
    """

    def __init__(
        self,
        chip: Chip,
        *,
        gates: float = 1.0,
        readout: float = 1.0,
        phase: float = 0.0,
        twirled: bool = False,
    ) -> None:
        vars(self).update(vars(chip))
        self._chip, self._gates, self._readout = chip, gates, readout
        self._phase, self._twirled = 0.0 if twirled else phase, twirled

    def error(self, gate: str, *qubits: int) -> float:
        factor = self._readout if gate == "measure" else self._gates
        return _multiplied(self._chip.error(gate, *qubits), factor)

    def coherence(self, qubit: int) -> tuple[float, float]:
        t1, t2 = self._chip.coherence(qubit)
        return t1 / self._gates, t2 / self._gates

    def misread(self, qubit: int) -> tuple[float, float]:
        up, down = (_multiplied(chance, self._readout) for chance in self._chip.misread(qubit))
        return ((up + down) / 2,) * 2 if self._twirled else (up, down)

    def stray_phases(self, first: int, second: int) -> tuple[float, float]:
        """One random draw for each coupler, which is the same for all of its gates."""
        ends = (first, second), (second, first)
        one, other = (self._phase * np.random.default_rng(end).standard_normal() for end in ends)
        return one, other


def _multiplied(error: float, factor: float) -> float:
    """An error of a half already leaves nothing of a qubit."""
    return min(factor * error, max(error, 0.5))
