"""Each rule for backends catches the fault that it is named for."""

from dataclasses import fields, replace

import numpy as np
import pytest

from qlego_core import Noise, Pauli, Plan, QlegoError
from qlego_core.conformance import backends, check_block, checks_for
from qlego_core.remote import Device, RemoteBackend
from qlego_core.simulator.backend import Simulator
from tests.conformance.support import assert_breaks, rules_in
from tests.support import OnlyRuns


def altering(**changes):
    """A backend that runs another request than the one it was given."""

    class Altering(Simulator):
        def run(self, request):
            altered = {name: change(request) for name, change in changes.items()}
            return super().run(replace(request, **altered))

    return Altering()


def mirrored(request):
    circuit, last = request.circuit, request.circuit.qubits - 1
    observables = (Pauli(o.letters, [last - q for q in o.qubits]) for o in circuit.observables)
    return replace(circuit, observables=tuple(observables))


def without_s(request):
    return replace(request.circuit, gates=[g for g in request.circuit.gates if g.name != "S"])


def ignoring(channel):
    return altering(noise=lambda request: replace(request.noise, **{channel: 0.0}))


class Squeezed(Simulator):
    def run(self, request):
        return super().run(request).squeeze()


class Scribbling(Simulator):
    def run(self, request):
        values = super().run(request)
        request.per_sample[:] = 0
        return values


class ForgetsTheBatch(Simulator):
    def run_with_vjp(self, request):
        values, pullback = super().run_with_vjp(request)
        return values, lambda cotangent: pullback(cotangent / len(cotangent))


class OneTape(Simulator):
    def run_with_vjp(self, request):
        values, self.pullback = super().run_with_vjp(request)
        return values, lambda cotangent: self.pullback(cotangent)


class NoiselessGradient(Simulator):
    def run_with_vjp(self, request):
        return self.run(request), super().run_with_vjp(replace(request, noise=Noise()))[1]


class RefusesAllNoise(Simulator):
    def plan(self, request):
        if request.noise:
            raise QlegoError("No noise.")
        return super().plan(request)


class RefusesDamping(Simulator):
    def plan(self, request):
        if request.noise.damping:
            raise QlegoError("No damping.")
        return super().plan(request)


FAULTS = {
    "a squeezed batch": (Squeezed(), backends.gives_a_value_for_each_sample_and_observable),
    "reversed bits": (altering(circuit=mirrored), backends.keeps_the_order_of_qubits),
    "a dropped gate": (altering(circuit=without_s), backends.agrees_with_the_reference),
    "a changed request": (Scribbling(), backends.leaves_the_request_unchanged),
    "a fixed seed": (altering(seed=lambda _: 1), backends.gives_one_result_for_one_seed),
    "no seed": (
        altering(seed=lambda _: int(np.random.default_rng().integers(1, 2**31))),
        backends.gives_one_result_for_one_seed,
    ),
    "clipped angles": (
        altering(per_sample=lambda request: request.per_sample.clip(-1.6, 1.6)),
        backends.has_shift_gradients_that_match_finite_differences,
    ),
    **{
        fault.__name__: (fault(), backends.has_own_gradients_that_match_finite_differences)
        for fault in (ForgetsTheBatch, OneTape, NoiselessGradient)
    },
    "all noise refused": (RefusesAllNoise(), backends.applies_or_refuses_each_noise_channel),
    **{
        f"ignored {name}": (ignoring(name), backends.applies_or_refuses_each_noise_channel)
        for name in (field.name for field in fields(Noise))
    },
    "ignored shots": (
        altering(shots=lambda _: None),
        backends.samples_shots_with_the_right_mean_and_variance,
    ),
    "discarded shots": (
        altering(shots=lambda request: request.shots and request.shots // 10),
        backends.samples_shots_with_the_right_mean_and_variance,
    ),
}


@pytest.mark.parametrize(("backend", "rule"), FAULTS.values(), ids=list(FAULTS))
def test_the_fault_is_caught(backend, rule):
    assert_breaks(backend, rule)


def test_every_rule_has_a_fault():
    assert {rule for _, rule in FAULTS.values()} == rules_in(backends)


@pytest.mark.parametrize("backend", [OnlyRuns, RefusesDamping])
def test_a_backend_may_do_less_if_it_says_so(backend):
    check_block(backend())


def test_the_rules_follow_the_capabilities():
    least, most = ({check.rule for check in checks_for(each)} for each in (OnlyRuns(), Simulator()))
    assert most - least == {
        backends.has_own_gradients_that_match_finite_differences,
        backends.applies_or_refuses_each_noise_channel,
        backends.samples_shots_with_the_right_mean_and_variance,
    }


class Billed(RemoteBackend):
    def device(self, circuit=None):
        return Device(name="big", executed_on="a hosted simulator", runs="service", qubits=30)


class Hardware(OnlyRuns):
    def plan(self, request):
        return Plan(executed_on="the trapped ions of vendor.simulator")


@pytest.mark.parametrize("backend", [Billed, Hardware])
def test_a_device_that_may_be_billed_is_never_checked(backend):
    with pytest.raises(QlegoError, match="never where they might be billed"):
        checks_for(backend())
