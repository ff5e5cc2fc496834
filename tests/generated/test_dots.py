from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core.data import generated as dots

seeds = st.integers(0, 2**32 - 1)


def devices(seed, labels):
    return dots.draw_devices(np.random.RandomState(seed), np.array(labels))


@given(seeds)
def test_cold_dots_hold_the_charges_of_least_energy(seed):
    cold = replace(devices(seed, [1]), temperature=np.full((1, 1, 1), 1e-12))
    induced = dots.induced_charge(cold)
    states = np.array(list(product(range(-1, 10), repeat=2)))
    first, second = states.T[:, :, None, None, None] - induced[:, None]
    energy = first**2 / 2 + second**2 / 2 + cold.coupling * first * second
    expected = np.moveaxis(states[energy.argmin(axis=0)], -1, 0)
    np.testing.assert_allclose(dots.occupation(cold, induced), expected, atol=1e-6)


@given(seeds)
def test_a_single_dot_fills_by_the_fermi_function(seed):
    single = devices(seed, [0])
    induced = dots.induced_charge(single)
    steps = np.arange(12)[:, None, None, None] + 0.5
    expected = (0.5 + np.tanh((induced[0] - steps) / (2 * single.temperature)) / 2).sum(axis=0)
    np.testing.assert_allclose(dots.occupation(single, induced)[0], expected, atol=2e-3)


def test_pink_noise_falls_as_one_over_the_frequency():
    noise = dots._pink(np.random.RandomState(0), 200).reshape(200, -1)
    power = (np.abs(np.fft.rfft(noise)) ** 2).mean(axis=0)[1:-1]
    slope = np.polyfit(np.log(np.arange(1, len(power) + 1)), np.log(power), 1)[0]
    assert slope == pytest.approx(-1, abs=0.02)


def test_telegraph_noise_has_two_levels_and_flips_at_its_rate():
    signal = dots._telegraph(np.random.RandomState(0), np.full((50, 1, 1), 0.02)).reshape(50, -1)
    assert set(np.unique(signal)) == {-0.5, 0.5}
    assert (np.diff(signal) != 0).mean() == pytest.approx(0.02, rel=0.1)


def test_latching_delays_a_transition_and_never_advances_it():
    step = np.broadcast_to(np.arange(51) >= 10, (4000, 51)).astype(float)
    delay = (step - dots._latch(np.random.RandomState(0), step, stay=np.array(0.3))).sum(axis=1)
    assert delay.min() == 0
    assert delay.mean() == pytest.approx(0.3 / 0.7, rel=0.1)
