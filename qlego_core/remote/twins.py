"""Running a request on the twins of a device's regions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Request
from qlego_core.remote.copies import assign_rows
from qlego_core.remote.extrapolation import Mitigation, amplified, weights_of
from qlego_core.remote.jobs import as_sent
from qlego_core.remote.layout import Layout
from qlego_core.remote.measuring import Part, simulated, to_read
from qlego_core.remote.observables import strings_of
from qlego_core.remote.rounds import MOST_SHOTS
from qlego_core.simulator.shots import seconds_to_sample

# Of `Plan.seconds` for the few samples that `sim` works on at once.
_MOST_SECONDS, _MOST_SLOWDOWN = 8.0, 10


@cache
def _simulator() -> Backend:
    """One for all twins, since the way to draw a circuit's shots is remembered by backend."""
    # Imported here because it loads numba, which a billed device never needs.
    from qlego_core.simulator.backend import Simulator

    return Simulator()


class Twins:
    """The compiled circuit where `sim` can afford it, or else `circuit` with averaged noise."""

    def __init__(self, circuit: Circuit, layout: Layout, mitigation: Mitigation) -> None:
        self._circuit, self._layout, self._mitigation = as_sent(circuit), layout, mitigation
        self._simulator = _simulator()
        own = self._seconds(*layout.twin(0, 1)) if layout.twin else np.inf
        averaged = self._seconds(self._circuit, layout.noises[0]) if own > _MOST_SECONDS else 0.0
        self.compiled = bool(own < np.inf and own <= max(_MOST_SECONDS, _MOST_SLOWDOWN * averaged))
        self._read = to_read(strings_of(circuit), mitigation)

    @property
    def description(self) -> str:
        words = "the circuit with no noise, since no calibration is at hand"
        if self.compiled:
            words = "the compiled circuit, with the calibrated noise of each gate and wait"
        elif self._layout.noises[0]:
            words = "the circuit as written, with the device's noise averaged over its gates"
        return words

    def seconds(self, rows: int) -> float:
        """A forecast for so many rows, with shots: infinite if `sim` can't hold the circuit."""
        circuit, noise = self._twin(0, 1)
        once = self._seconds(replace(circuit, observables=self._read), noise, rows, MOST_SHOTS)
        return len(weights_of(self._mitigation)) * once

    def parts(self, request: Request, copies: int, groups: int) -> Iterator[Part]:
        angles = request.angles().astype(request.per_sample.dtype)
        for copy, assigned in enumerate(assign_rows(len(angles), copies, request.seed).T):
            rows: Ints = assigned[assigned >= 0]
            at_scale = partial(self._request, request, angles[rows], copy)
            yield from simulated(self._simulator, request, rows, at_scale, self._mitigation, groups)

    def _twin(self, copy: int, scale: int) -> tuple[Circuit, Noise]:
        if self.compiled and self._layout.twin:
            return self._layout.twin(copy, scale)
        return self._circuit, amplified(self._layout.noises[copy], scale)

    def _request(self, request: Request, angles: Floats, copy: int, scale: int) -> Request:
        circuit, noise = self._twin(copy, scale)
        seed = derive_seed(request.seed, "copy", copy) if copy else request.seed
        own = replace(request, circuit=circuit, per_sample=angles, shared=request.shared[:0])
        return replace(own, noise=noise, seed=seed)

    def _seconds(
        self, circuit: Circuit, noise: Noise, rows: int = 1, shots: int | None = None
    ) -> float:
        angles = np.zeros((rows, circuit.sample_slots), np.float32)
        request = Request(circuit, angles, angles[0, :0], noise=noise, shots=shots)
        try:
            if shots:
                return seconds_to_sample(self._simulator, request, training=False)
            return self._simulator.plan(request).seconds or 0.0
        except QlegoError:
            return np.inf
