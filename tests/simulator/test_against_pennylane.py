"""Values and both gradients, against default.qubit and default.mixed."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import Noise
from qlego_core.circuit import ENTANGLERS
from qlego_core.circuit.noise import CHANNELS
from qlego_core.simulator.backend import Simulator
from tests.simulator.circuits import (
    assert_same,
    circuits,
    device_noise,
    layered,
    outcome,
    request_for,
)
from tests.simulator.reference import reference

pytestmark = pytest.mark.filterwarnings("ignore:Output seems independent of input")

EXACT = Simulator(method="window"), Simulator(method="statevector")


def assert_exact_methods_match(request, tolerance=1e-5):
    expected = reference(request)
    for backend in EXACT:
        assert_same(outcome(backend, request), expected, tolerance)


@settings(max_examples=40)
@given(circuits(most=5))
def test_random_circuits_match_default_qubit(circuit):
    assert_exact_methods_match(request_for(circuit, 2))


@pytest.mark.parametrize("reupload", [False, True])
@pytest.mark.parametrize("entangler", ENTANGLERS)
def test_every_entangler_matches_default_qubit(entangler, reupload):
    assert_exact_methods_match(request_for(layered(5, 3, entangler, reupload=reupload), 2))


@pytest.mark.parametrize("weight", [0, 1e-4, np.pi])
def test_gradients_hold_where_euler_angles_are_singular(weight):
    request = request_for(layered(4, 3, "ring"), 2)
    assert_exact_methods_match(replace(request, shared=np.full_like(request.shared, weight)))


def test_float64_requests_are_exact_to_float64():
    request = request_for(layered(4, 3, "ring"), 2, dtype=np.float64)
    assert {array.dtype for array in outcome(Simulator(), request)} == {np.dtype(np.float64)}
    assert_exact_methods_match(request, 1e-12)


def test_a_state_vector_of_several_blocks_matches_default_qubit():
    request = request_for(layered(15, 3, "ring", reupload=True), 1, spread=0.5)
    assert_same(outcome(Simulator(method="statevector"), request), reference(request), 1e-5)


@pytest.mark.parametrize("channel", CHANNELS)
@settings(max_examples=5)
@given(circuit=circuits(least=2), chance=st.floats(0.01, 1))
def test_each_channel_matches_default_mixed_on_random_circuits(channel, circuit, chance):
    request = request_for(circuit, 1, noise=Noise(**{channel: chance}))
    assert_same(outcome(Simulator(), request), reference(request), 1e-5)


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("entangler", ["chain", "ring"])
def test_each_channel_matches_default_mixed_on_chains_and_rings(entangler, channel):
    request = request_for(layered(4, 3, entangler), 1, noise=Noise(**{channel: 0.03}))
    assert_same(outcome(Simulator(), request), reference(request), 1e-5)


@given(st.data())
def test_noise_that_differs_by_qubit_and_pair_matches_default_mixed(data):
    circuit = data.draw(circuits(least=2))
    request = request_for(circuit, 1, noise=data.draw(device_noise(circuit.qubits)))
    assert_same(outcome(Simulator(), request), reference(request), 1e-5)
