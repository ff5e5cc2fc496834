"""Widths beyond PennyLane's reach, where the methods check each other."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from qlego_core import Circuit, Gate, Noise, Pauli, Slot
from qlego_core.simulator.backend import Simulator
from qlego_core.simulator.methods import statevector_indexing as indexing
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    circuits,
    layered,
    outcome,
    renumbered,
    request_for,
)

STATE_VECTOR = Simulator(method="statevector")


def test_the_first_qubits_of_a_156_qubit_chain_match_a_state_vector_of_their_light_cone():
    layers, first = 6, 8
    cone = first + layers
    wide = request_for(layered(156, layers), 2, spread=0.5)
    weights = wide.shared.reshape(layers, 156, 3)[:, :cone].ravel()
    narrow = replace(
        wide, circuit=layered(cone, layers), per_sample=wide.per_sample[:, :cone], shared=weights
    )
    results = []
    for backend, request in (Simulator(), wide), (STATE_VECTOR, narrow):
        values, pullback = backend.run_with_vjp(request)
        d_inputs, d_weights = pullback(np.ones_like(values) * (np.arange(len(values.T)) < first))
        d_weights = d_weights.reshape(layers, -1, 3)
        results.append((values[:, :first], d_inputs[:, :cone], d_weights[:, :cone]))
    assert np.abs(results[0][0]).max() > 0.1
    assert_same(*results, 1e-5)


def test_a_string_across_a_wide_chain_keeps_the_window_narrow():
    """On a GHZ state, X on every qubit is the cosine of the sum of the RZ angles."""
    chain = [Gate("CNOT", (u, u + 1)) for u in range(99)]
    turns = [Gate("RZ", (u,), Slot(0, scale=0.01)) for u in range(100)]
    strings = Pauli("X" * 100, range(100)), Pauli("ZZ", (0, 99))
    request = request_for(Circuit(100, [Gate("H", (0,)), *chain, *turns], strings))
    assert "window of 2 qubits" in Simulator().plan(request).executed_on
    expected = np.column_stack([np.cos(request.per_sample[:, 0]), np.ones(3)])
    np.testing.assert_allclose(Simulator().run(request), expected, atol=1e-4)


def test_the_window_stays_narrow_however_the_qubits_are_numbered():
    chain = layered(40, 3)
    requests = [request_for(circuit, noise=EVERY_CHANNEL) for circuit in (chain, renumbered(chain))]
    assert all("window of 3 qubits" in Simulator().plan(each).executed_on for each in requests)
    assert_same(*(outcome(Simulator(), each) for each in requests), 1e-6)


@settings(max_examples=15)
@given(circuits(least=13, most=16, gates=60))
def test_amplitudes_in_the_lanes_match_samples_in_the_lanes(circuit):
    opening = layered(circuit.qubits, 2, "ring").gates
    circuit = Circuit(circuit.qubits, [*opening, *circuit.gates], circuit.observables)
    request = request_for(circuit, 2, spread=0.3)
    in_lanes = outcome(STATE_VECTOR, request)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "_MIXTURES", 0)
        # Another budget is another entry in the cache of compiled circuits.
        plain = outcome(Simulator(method="statevector", memory_gb=1), request)
    assert_same(in_lanes, plain, 2e-5)


def test_a_wide_chain_is_the_same_by_window_and_by_state_vector():
    request = request_for(layered(17, 5, reupload=True), 2, spread=0.5, noise=Noise(readout=0.1))
    assert_same(outcome(Simulator(method="window"), request), outcome(STATE_VECTOR, request), 1e-5)
