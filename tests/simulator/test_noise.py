"""Each channel's closed form, trajectories and shots."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, Slot
from qlego_core.simulator.backend import Simulator
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    circuits,
    device_noise,
    layered,
    outcome,
    request_for,
)

P = 0.2
ONE_QUBIT = Circuit(1, [Gate("RY", (0,), Slot(0))], [Pauli("X", (0,)), Pauli("Z", (0,))])


@pytest.mark.parametrize(
    ("noise", "x_factor", "z_factor", "x_shift", "z_shift"),
    [
        (Noise(depolarizing=P), 1 - 4 * P / 3, 1 - 4 * P / 3, 0, 0),
        (Noise(dephasing=P), 1 - 2 * P, 1, 0, 0),
        (Noise(damping=P), np.sqrt(1 - P), 1 - P, 0, P),
        (Noise(readout=P), 1 - 2 * P, 1 - 2 * P, 0, 0),
        (Noise(readout=P, readout_bias=0.05), 1 - 2 * P, 1 - 2 * P, 0.1, 0.1),
    ],
)
def test_each_channel_matches_its_one_qubit_closed_form(
    noise, x_factor, z_factor, x_shift, z_shift
):
    request = request_for(ONE_QUBIT, noise=noise)
    angles = request.per_sample
    expected = np.hstack([x_factor * np.sin(angles) + x_shift, z_factor * np.cos(angles) + z_shift])
    np.testing.assert_allclose(Simulator().run(request), expected, atol=1e-6)


def test_a_two_qubit_error_shrinks_both_qubits_by_its_closed_form():
    request = request_for(Circuit(2, [Gate("CNOT", (0, 1))]), noise=Noise(two_qubit=P))
    np.testing.assert_allclose(
        Simulator().run(request), np.full((3, 2), 1 - 16 * P / 15), atol=1e-6
    )


def test_zero_noise_equals_no_noise():
    request = request_for(layered(4, 2))
    zero = replace(request, noise=Noise(damping=(0.0,) * 4, two_qubit=((0, 1, 0.0),)))
    assert_same(outcome(Simulator(), zero), outcome(Simulator(), request), 0)


def test_noise_must_list_every_qubit():
    with pytest.raises(QlegoError, match="damping lists 2 qubits, but the circuit has 3"):
        Simulator().plan(request_for(layered(3, 1), noise=Noise(damping=(0.1, 0.1))))


def test_readout_bias_on_a_very_long_string_is_refused():
    circuit = Circuit(30, [], [Pauli("Z" * 30, range(30))])
    with pytest.raises(QlegoError, match="Set readout_bias to 0"):
        Simulator().plan(request_for(circuit, noise=Noise(readout=0.1, readout_bias=0.01)))


def assert_trajectories_are_unbiased(request, trajectories, repeats=30):
    """The mean of independent estimates lies within five of its own standard errors."""
    sampler = Simulator(method="trajectories", trajectories=trajectories)
    draws = [outcome(sampler, replace(request, seed=seed + 1)) for seed in range(repeats)]
    exact = outcome(Simulator(method="window"), request)
    for estimates, expected in zip(zip(*draws, strict=True), exact, strict=True):
        errors = np.std(estimates, axis=0, ddof=1) / np.sqrt(repeats)
        np.testing.assert_array_less(abs(np.mean(estimates, axis=0) - expected), 5 * errors + 1e-5)
    spread = np.std([values for values, *_ in draws], axis=0, ddof=1)
    assert spread.max() < 1.6 / np.sqrt(trajectories)  # the stated bound, seen through 30 draws


@pytest.mark.parametrize(
    "noise", [Noise(damping=0.2), EVERY_CHANNEL, replace(EVERY_CHANNEL, damping=0.0)]
)
def test_trajectories_agree_with_the_density_matrix_at_4_qubits(noise):
    request = request_for(layered(4, 3, "ring"), 1, spread=0.6, noise=noise)
    assert_trajectories_are_unbiased(request, 1001)


@pytest.mark.parametrize("damped", [False, True])
@settings(max_examples=8)
@given(data=st.data())
def test_trajectories_are_unbiased_on_random_circuits(damped, data):
    circuit = data.draw(circuits(least=2))
    noise = data.draw(device_noise(circuit.qubits))
    noise = noise if damped else replace(noise, damping=0.0)
    assert_trajectories_are_unbiased(request_for(circuit, 1, noise=noise), 400)


def test_trajectories_are_unbiased_with_amplitudes_in_the_lanes():
    noise = Noise(depolarizing=0.01, two_qubit=0.05)
    assert_trajectories_are_unbiased(request_for(layered(13, 2), 1, spread=0.6, noise=noise), 40)


def test_trajectories_survive_certain_damping():
    assert_trajectories_are_unbiased(request_for(layered(3, 2), 1, noise=Noise(damping=1.0)), 64)


def test_values_and_derivatives_come_from_independent_trajectories():
    """One trajectory gives ±cos θ and ∓sin θ: the two signs must not be the same draw."""
    circuit = replace(ONE_QUBIT, observables=[Pauli("Z", (0,))])
    request = request_for(circuit, 400, noise=Noise(depolarizing=0.75))
    values, pullback = Simulator(method="trajectories", trajectories=1).run_with_vjp(request)
    slopes, _ = pullback(np.ones_like(values))
    agreement = np.sign(values * np.cos(request.per_sample) * slopes * np.sin(request.per_sample))
    assert abs(agreement.mean()) < 5 / np.sqrt(400)


def test_shots_have_the_right_mean_and_variance():
    shots, repeats = 100, 4000
    request = request_for(layered(3, 2), 1, spread=0.5, noise=EVERY_CHANNEL)
    exact = Simulator().run(request)[0]
    many = replace(request, per_sample=request.per_sample.repeat(repeats, axis=0), shots=shots)
    values = Simulator().run(many)
    variance = (1 - exact**2) / shots
    np.testing.assert_array_less(abs(values.mean(axis=0) - exact), 5 * np.sqrt(variance / repeats))
    np.testing.assert_allclose(values.var(axis=0), variance, rtol=5 * np.sqrt(2 / repeats))


def test_shots_leave_the_derivative_exact():
    request = request_for(layered(3, 2))
    _, *sampled = outcome(Simulator(), replace(request, shots=10))
    assert_same(sampled, outcome(Simulator(), request)[1:], 0)


@pytest.mark.parametrize(("method", "shots"), [("auto", 100), ("trajectories", None)])
def test_the_request_seed_is_the_only_randomness(method, shots):
    request = request_for(layered(3, 2), noise=EVERY_CHANNEL, shots=shots, seed=5)
    first = outcome(Simulator(method=method), request)
    assert_same(outcome(Simulator(method=method), request), first, 0)
    assert (Simulator(method=method).run(replace(request, seed=6)) != first[0]).any()
