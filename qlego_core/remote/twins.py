"""Simulators that are measured as a device is: a device's twins, or any exact backend."""

from dataclasses import replace
from functools import cache

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.remote.device import Layout
from qlego_core.remote.jobs import as_sent, assign_rows
from qlego_core.remote.measuring import Measured, Measures, Tally, strings_to_read
from qlego_core.remote.mitigation import Mitigation, amplified, weights_of
from qlego_core.simulator.shots import SharesShots, seconds_to_sample

# Of `Plan.seconds` for the few samples that `sim` works on at once.
_MOST_SECONDS, _MOST_SLOWDOWN = 8.0, 10


@cache
def _simulator() -> Backend:
    """One for all twins, since the way to draw a circuit's shots is remembered by backend."""
    # Imported here because it loads numba, which a billed device never needs.
    from qlego_core.simulator.backend import Simulator

    return Simulator()


class Twins:
    """The twin of each region that holds a copy of a circuit.

    It is the compiled circuit where `sim` can afford that, or else `circuit` with averaged noise.
    """

    def __init__(self, circuit: Circuit, layout: Layout, mitigation: Mitigation) -> None:
        self._circuit, self._layout, self._mitigation = circuit, layout, mitigation
        self._calibration = layout.noises
        own = _seconds(*layout.twin(0, 1)) if layout.twin else np.inf
        averaged = _seconds(as_sent(circuit), layout.noises[0]) if own > _MOST_SECONDS else 0.0
        self._compiled = own < np.inf and own <= max(_MOST_SECONDS, _MOST_SLOWDOWN * averaged)

    @property
    def description(self) -> str:
        if self._compiled:
            return "the compiled circuit, with the calibrated noise of each gate and wait"
        if self._layout.noises[0]:
            return "the circuit as written, with the device's noise averaged over its gates"
        return "the circuit with no noise, since no calibration is at hand"

    def noisier(self) -> "Twins | None":
        """With the noise that real chips have shown. Mitigation still goes by the calibration."""
        if self._layout.noisier is None:
            return None
        layout = replace(self._layout.noisier(), copies=self._layout.copies)
        twins = Twins(self._circuit, layout, self._mitigation)
        twins._calibration = self._calibration
        return twins

    def seconds(self, rows: int, shots: int | None) -> float:
        """A forecast for so many rows: infinite if `sim` can't hold the circuit."""
        circuit, noise = self._twin(0, 1)
        read = replace(circuit, observables=strings_to_read(self._circuit, self._mitigation))
        return len(weights_of(self._mitigation)) * _seconds(read, noise, rows, shots)

    def measure(self, request: Request, groups: int = 1) -> Measured:
        """As `RemoteBackend.measure`. Each row takes the region that it would on the device."""
        tally = Tally(request, self._mitigation, groups)
        angles, shared = request.angles().astype(request.per_sample.dtype), request.shared[:0]
        assigned = assign_rows(len(angles), self._layout.copies, request.seed)
        for copy, rows in enumerate(own[own >= 0] for own in assigned.T):
            seed = derive_seed(request.seed, "copy", copy) if copy else request.seed
            for scale in weights_of(self._mitigation):
                circuit, noise = self._twin(copy, scale)
                own = Request(
                    circuit, angles[rows], shared, noise=noise, shots=request.shots, seed=seed
                )
                tally.add_simulated(rows, scale, _simulator(), own, self._calibration[copy])
        return tally.measured

    def _twin(self, copy: int, scale: int) -> tuple[Circuit, Noise]:
        if self._compiled and self._layout.twin:
            return self._layout.twin(copy, scale)
        return as_sent(self._circuit), amplified(self._layout.noises[copy], scale)


def _seconds(circuit: Circuit, noise: Noise, rows: int = 1, shots: int | None = None) -> float:
    angles = np.zeros((rows, circuit.sample_slots), np.float32)
    request = Request(circuit, angles, angles[0, :0], noise=noise, shots=shots)
    try:
        if shots:
            return seconds_to_sample(_simulator(), request, training=False)
        return _simulator().plan(request).seconds or 0.0
    except QlegoError:
        return np.inf


class Imitation(Measures, SharesShots):
    """A backend with exact values, measured as a device is: with mitigation, and in groups."""

    applies_noise = True

    def __init__(self, backend: Backend, mitigation: Mitigation) -> None:
        self._backend, self._mitigation = backend, mitigation
        self._weights, self.differentiates = weights_of(mitigation), backend.differentiates

    def plan(self, request: Request) -> Plan:
        read = strings_to_read(request.circuit, self._mitigation)
        circuit = replace(request.circuit, observables=read)
        plan = self._backend.plan(replace(request, circuit=circuit))
        return replace(plan, seconds=plan.seconds and len(self._weights) * plan.seconds)

    def measure(self, request: Request, groups: int = 1) -> Measured:
        tally, rows = Tally(request, self._mitigation, groups), np.arange(len(request.per_sample))
        for scale in self._weights:
            noisier = replace(request, noise=amplified(request.noise, scale))
            tally.add_simulated(rows, scale, self._backend, noisier, request.noise)
        return tally.measured

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        if not self._mitigation:
            return self._backend.run_with_vjp(request)
        # The mean of a corrected readout is that of a perfect one.
        noise, weights = replace(request.noise, readout=0.0, readout_bias=0.0), self._weights
        exact = (replace(request, noise=amplified(noise, scale), shots=None) for scale in weights)
        pullbacks = [self._backend.run_with_vjp(each)[1] for each in exact]

        def pullback(cotangent: Floats) -> tuple[Floats, Floats]:
            terms = (p(w * cotangent) for p, w in zip(pullbacks, weights.values(), strict=True))
            per_sample, shared = (np.sum(each, axis=0) for each in zip(*terms, strict=True))
            return per_sample, shared

        return self.run(request), pullback
