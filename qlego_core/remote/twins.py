"""Running a request on the twins of a device's regions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Request
from qlego_core.remote.copies import seating
from qlego_core.remote.extrapolation import Mitigation, amplified, weights_of
from qlego_core.remote.layout import Layout
from qlego_core.remote.measuring import Part, simulated

# Of `Plan.seconds` for the few samples that `sim` works on at once.
_MOST_SECONDS, _MOST_SLOWDOWN = 8.0, 10


class Twins:
    """The compiled circuit where `sim` can afford it, or else `circuit` with averaged noise."""

    def __init__(self, circuit: Circuit, layout: Layout, mitigation: Mitigation) -> None:
        # Imported here because it loads numba, which a billed device never needs.
        from qlego_core.simulator.backend import Simulator

        self._circuit, self._layout, self._mitigation = circuit, layout, mitigation
        self._simulator = Simulator()
        own = self._seconds(*layout.twin(0, 1)) if layout.twin else np.inf
        averaged = self._seconds(circuit, layout.noises[0]) if own > _MOST_SECONDS else 0.0
        self.compiled = bool(own < np.inf and own <= max(_MOST_SECONDS, _MOST_SLOWDOWN * averaged))

    @property
    def description(self) -> str:
        if self.compiled:
            return "the compiled circuit, with the calibrated noise of each gate and wait"
        if self._layout.noises[0]:
            return "the circuit as written, with the device's noise averaged over its gates"
        return "the circuit with no noise, since no calibration is at hand"

    def seconds(self, rows: int) -> float:
        """A forecast for so many rows: infinite if `sim` can't hold the circuit."""
        return len(weights_of(self._mitigation)) * self._seconds(*self._twin(0, 1), rows)

    def parts(self, request: Request, copies: int, groups: int) -> Iterator[Part]:
        angles = request.angles().astype(request.per_sample.dtype)
        for copy, seats in enumerate(seating(len(angles), copies, request.seed).T):
            rows: Ints = seats[seats >= 0]
            at_scale = partial(self._request, request, angles[rows], copy)
            yield from simulated(self._simulator, request, rows, at_scale, self._mitigation, groups)

    def _twin(self, copy: int, scale: int) -> tuple[Circuit, Noise]:
        if self.compiled and self._layout.twin:
            return self._layout.twin(copy, scale)
        return self._circuit, amplified(self._layout.noises[copy], scale)

    def _request(self, request: Request, angles: Floats, copy: int, scale: int) -> Request:
        circuit, noise = self._twin(copy, scale)
        seed = derive_seed(request.seed, "copy", copy) if copy else request.seed
        slots = {"per_sample": angles, "shared": request.shared[:0]}
        return replace(request, circuit=circuit, noise=noise, seed=seed, **slots)

    def _seconds(self, circuit: Circuit, noise: Noise, rows: int = 1) -> float:
        angles = np.zeros((rows, circuit.sample_slots), np.float32)
        try:
            plan = self._simulator.plan(Request(circuit, angles, angles[0, :0], noise=noise))
        except QlegoError:
            return np.inf
        return plan.seconds or 0.0
