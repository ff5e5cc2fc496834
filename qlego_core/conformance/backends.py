"""The rules for backends."""

import math
import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.stats import chi2, t

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.conformance import probes, reference
from qlego_core.conformance.subject import (
    ROUNDING,
    Rule,
    Subject,
    generators_untouched,
    require,
    require_close,
)
from qlego_core.execution.shifts import parameter_shift
from qlego_core.protocols.backend import Backend, Pullback, Request
from qlego_core.remote import RemoteBackend

FALSE_ALARM = 1e-7
"""The chance that one sampled value of a correct backend falls outside its margin."""

_SHOTS = 8192
_REPEATS = 64
_SEEDS = 16
# Not after a dot, where it is only part of a device's name, as in vendor.simulator. The default
# plan matches too, so that a backend with nothing but `run` can be checked.
_SAYS_SIMULATION = re.compile(r"(?<!\.)simulat", re.IGNORECASE)


class BackendSubject(Subject):
    def rules(self) -> list[Rule]:
        backend = self.backend
        self._refuse_to_spend()
        samples = backend.samples_shots or backend.default_shots
        return [
            gives_a_value_for_each_sample_and_observable,
            keeps_the_order_of_qubits,
            agrees_with_the_reference,
            leaves_the_request_unchanged,
            gives_one_result_for_one_seed,
            has_shift_gradients_that_match_finite_differences,
            *([has_own_gradients_that_match_finite_differences] if backend.differentiates else []),
            *([applies_or_refuses_each_noise_channel] if backend.applies_noise else []),
            *([samples_shots_with_the_right_mean_and_variance] if samples else []),
        ]

    @cached_property
    def backend(self) -> Backend:
        backend: Backend = self.make().instance
        return backend

    @property
    def shots(self) -> int | None:
        """None where the backend gives exact values by default."""
        return _SHOTS if self.backend.default_shots else None

    def run(self, request: Request) -> Floats:
        self.backend.plan(request)
        return self.backend.run(request)

    def margin(self, request: Request, expected: Floats) -> Floats:
        """How far a correct backend may be from values of the size `expected`."""
        own = 0.0
        if isinstance(self.backend, RemoteBackend):
            # A rehearsal adds the device's noise, which its twin matches only roughly.
            twin = replace(request, noise=self.backend.twin_noise(request.circuit, request.noise))
            own = 2 * np.abs(reference.expectations(twin) - reference.expectations(request)).max()
        variance = 1 - np.clip(np.abs(expected) - own, 0, 1) ** 2
        sampling = _bernstein(variance, request.shots) if request.shots else np.zeros_like(variance)
        margin: Floats = ROUNDING + own + sampling
        return margin

    def require_agreement(self, request: Request, what: str) -> None:
        expected = reference.expectations(request)
        values, scatter = _estimate(self.run, request)
        require_close(values, expected, what, self.margin(request, expected) + scatter)

    def _refuse_to_spend(self) -> None:
        if isinstance(self.backend, RemoteBackend):
            device = self.backend.device()
            where, free = device.executed_on, device.runs != "service"
        else:
            request = probes.request_for(probes.ONE_QUBIT, 1, self.backend.default_shots)
            where = self.backend.plan(request).executed_on
            free = bool(_SAYS_SIMULATION.search(where))
        if not free:
            raise QlegoError(
                f"The checks run hundreds of circuits, and never where they might be billed. "
                f"{self.name} runs on: {where}. Check it on a simulated device. If it is one, "
                'have its `plan` say "simulation".'
            )


def gives_a_value_for_each_sample_and_observable(subject: BackendSubject) -> None:
    shots = subject.backend.default_shots
    for circuit, batch, dtype in (
        (probes.ONE_QUBIT, 1, np.float32),
        (probes.ONE_QUBIT, 7, np.float64),
        (probes.BITS, 2, np.float32),
        (probes.EVERY_GATE, 1, np.float32),
    ):
        values = subject.run(probes.request_for(circuit, batch, shots, dtype))
        needed = (batch, len(circuit.observables))
        require(
            isinstance(values, np.ndarray) and values.shape == needed and values.dtype.kind == "f",
            f"It gave a {type(values).__name__} of shape {np.shape(values)}, where a real array "
            f"(samples, observables) = {needed} is needed.",
        )


def keeps_the_order_of_qubits(subject: BackendSubject) -> None:
    values = subject.run(probes.request_for(probes.BITS, 1, subject.shots))
    read = "".join("1" if value < 0 else "0" for value in np.ravel(values))
    require(read == "11000", f"X(0), CNOT(0, 1), CNOT(3, 0) read {read} from qubit 0, not 11000.")


def agrees_with_the_reference(subject: BackendSubject) -> None:
    for what, circuit, dtype in (
        ("A circuit of every gate", probes.EVERY_GATE, np.float64),
        ("A circuit of distant pairs", probes.SCRAMBLED, np.float32),
    ):
        # As many samples as qubits, where a transposed array would go unnoticed by its shape.
        request = probes.request_for(circuit, circuit.qubits, subject.shots, dtype)
        subject.require_agreement(request, what)


def leaves_the_request_unchanged(subject: BackendSubject) -> None:
    request = probes.request_for(probes.SCRAMBLED, 2, subject.backend.default_shots)
    before = deepcopy(request)
    subject.run(request)
    require(np.array_equal(request.angles(), before.angles()), "It wrote into the slots' arrays.")


def gives_one_result_for_one_seed(subject: BackendSubject) -> None:
    backend = subject.backend
    shots = backend.default_shots or (256 if backend.samples_shots else None)
    request = probes.request_for(probes.ONE_QUBIT, 8, shots)
    subject.run(request)  # An SDK may draw from a global generator as it is imported.
    with generators_untouched():
        first, other, again = (subject.run(replace(request, seed=seed)) for seed in (1, 2, 1))
    require_close(again, first, "The same request and seed, run again", 0 if shots else ROUNDING)
    require(not (shots and np.array_equal(first, other)), "Two seeds gave the same shots.")


def has_shift_gradients_that_match_finite_differences(subject: BackendSubject) -> None:
    circuit = probes.EVERY_GATE
    if subject.shots:  # One observable and sample, so that the margin stays under the slopes.
        circuit = replace(circuit, observables=circuit.observables[:1])

    def pullback_of(request: Request) -> Pullback:
        return parameter_shift(subject.backend, request, np.arange(len(circuit.slots)))[1]

    for batch in (1,) if subject.shots else (1, circuit.qubits, 7):
        request = probes.request_for(circuit, batch, subject.shots)
        # The gates that read any one slot have scales that add up to less than 2.
        _require_gradients(request, pullback_of, 2 * subject.margin(request, np.zeros(1)).max())


def has_own_gradients_that_match_finite_differences(subject: BackendSubject) -> None:
    backend = subject.backend

    def pullback_of(request: Request) -> Pullback:
        values, pullback = backend.run_with_vjp(request)
        # A pullback must survive its own first call, and a later request.
        pullback(np.ones_like(values))
        backend.run_with_vjp(replace(request, per_sample=request.per_sample + 1))
        return pullback

    for batch in (1, 3):
        request = probes.request_for(probes.EVERY_GATE, batch, None)
        values = backend.run_with_vjp(request)[0]
        require_close(values, reference.expectations(request), "run_with_vjp's values", ROUNDING)
        _require_gradients(request, pullback_of, ROUNDING)
    noisy = replace(request, noise=probes.NOISES["all five channels"])
    if backend.applies_noise and _accepts(backend, noisy):
        _require_gradients(noisy, pullback_of, ROUNDING)


def applies_or_refuses_each_noise_channel(subject: BackendSubject) -> None:
    clean = probes.request_for(probes.FRAGILE, 2, subject.shots)
    requests = {what: replace(clean, noise=noise) for what, noise in probes.NOISES.items()}
    accepted = [what for what, request in requests.items() if _accepts(subject.backend, request)]
    require(accepted, "It sets applies_noise, and its `plan` refuses every channel.")
    for what in accepted:
        subject.require_agreement(requests[what], f"With {what}")


def samples_shots_with_the_right_mean_and_variance(subject: BackendSubject) -> None:
    request = probes.request_for(probes.FRAGILE, 1, _SHOTS)
    subject.require_agreement(request, f"With {_SHOTS:,} shots")
    shots = 200
    halfway = np.full((_REPEATS, 1), 1.2)
    values = subject.run(Request(probes.ONE_QUBIT, halfway, np.zeros(0), shots=shots))
    ratio = values.var(ddof=1) * shots / (1 - math.cos(1.2) ** 2)
    low, high = chi2.ppf([FALSE_ALARM, 1 - FALSE_ALARM], _REPEATS - 1) / (_REPEATS - 1)
    require(
        low <= ratio <= high,
        f"{_REPEATS} equal samples with {shots} shots each have {ratio:.2f} times the variance "
        f"that shots give, not {low:.2f} to {high:.2f}. Each sample needs shots of its own.",
    )


def _accepts(backend: Backend, request: Request) -> bool:
    try:
        backend.plan(request)
    except QlegoError:
        return False
    return True


def _require_gradients(
    request: Request, pullback_of: Callable[[Request], Pullback], margin: float
) -> None:
    shape = (len(request.per_sample), len(request.circuit.observables))
    cotangent = np.random.default_rng(0).uniform(-1, 1, shape)
    cotangent /= np.abs(cotangent).max()
    expected = reference.gradients(request, cotangent)

    def joined(request: Request) -> Floats:
        found = pullback_of(request)(cotangent)
        shapes, needed = ([np.shape(part) for part in pair] for pair in (found, expected))
        require(shapes == needed, f"Its gradients have the shapes {shapes}, not {needed}.")
        return np.append(*found)

    found, scatter = _estimate(joined, request)
    what = f"The {'noisy ' if request.noise else ''}gradient, per-sample slots and then shared"
    require_close(found, np.append(*expected), what, margin + scatter)


def _estimate(compute: Callable[[Request], Floats], request: Request) -> tuple[Floats, float]:
    """The result, or its mean over seeds with a margin, if the backend samples the noise."""
    first = compute(request)
    if request.shots or not request.noise or np.allclose(first, compute(replace(request, seed=2))):
        return first, 0.0
    results = np.array([compute(replace(request, seed=3 + seed)) for seed in range(_SEEDS)])
    standard_error = results.std(axis=0, ddof=1).max() / math.sqrt(_SEEDS)
    return results.mean(axis=0), t.isf(FALSE_ALARM / 2, _SEEDS - 1) * standard_error


def _bernstein(variance: Floats, shots: int) -> Floats:
    """The distance that a mean of ±1 outcomes exceeds with a chance of at most FALSE_ALARM."""
    logarithm = math.log(2 / FALSE_ALARM)
    bound: Floats = np.sqrt(2 * variance * logarithm / shots) + 4 * logarithm / (3 * shots)
    return bound
