"""Contraction across the qubits: each order and slicing against PennyLane, and wide circuits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, Slot, entangling_layer
from qlego_core.simulator.backend import Simulator
from qlego_core.simulator.execution import Compiled, Execution
from qlego_core.simulator.methods import contraction, contraction_plan
from qlego_core.simulator.methods.network import orders
from qlego_core.simulator.program import lower
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    brick_wall,
    circuits,
    cotangents_for,
    device_noise,
    layered,
    outcome,
    renumbered,
    request_for,
)
from tests.simulator.reference import reference

CONTRACTION = Simulator(method="contraction")


def every_outcome(request, sliced):
    """From each order that the planner prices, with `sliced` legs whether that pays or not."""
    program = lower(request.circuit, request.noise)
    for nodes in orders(program):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(contraction_plan, "_MOST_SLICED", sliced)
            patch.setattr(contraction_plan, "_cycles", lambda sizes: sizes[1:] ** 8.0)
            order = contraction_plan.Order(nodes)
        if order.widest <= 4**7:
            order.cycles = np.ones(len(nodes))
            method = contraction.Contraction(program, order)
            compiled = Compiled(request.circuit, method, np.dtype(np.float32), 10**9)
            execution = Execution(compiled, request, differentiable=True)
            yield execution.values(), *execution.pullback(cotangents_for(request))


@settings(max_examples=30)
@given(circuit=circuits(most=5, gates=18), sliced=st.integers(0, 3), data=st.data())
def test_every_order_matches_pennylane_on_random_circuits(circuit, sliced, data):
    noise = data.draw(device_noise(circuit.qubits) | st.just(Noise()))
    request = request_for(circuit, 1, noise=noise)
    outcomes = list(every_outcome(request, sliced))
    assume(outcomes)
    expected = reference(request)
    for actual in outcomes:
        assert_same(actual, expected, 1e-5)


@pytest.mark.parametrize(
    "circuit",
    [layered(5, 3, "ring"), brick_wall(5, 3), brick_wall(4, 3, "CZ"), brick_wall(4, 2, "ZZ")],
    ids=["ring", "brick wall", "CZ wall", "IQP"],
)
@settings(max_examples=1)
@given(data=st.data())
def test_shallow_circuits_match_default_mixed(circuit, data):
    strings = Pauli("XY", (0, 3)), Pauli("YZX", (3, 1, 2)), *circuit.observables
    noise = data.draw(device_noise(circuit.qubits))
    request = request_for(replace(circuit, observables=strings), 1, spread=0.6, noise=noise)
    expected = reference(request)
    for actual in outcome(CONTRACTION, request), *every_outcome(request, 2):
        assert_same(actual, expected, 1e-5)


@pytest.mark.parametrize(
    "circuit", [layered(16, 4, "ring", reupload=True), layered(14, 5, "ring"), brick_wall(16, 4)]
)
def test_it_matches_the_state_vector_beyond_pennylanes_reach(circuit):
    request = request_for(circuit, 2, spread=0.2, noise=Noise(readout=0.1))
    request = replace(request, per_sample=request.per_sample / 10)
    expected = outcome(Simulator(method="statevector"), request)
    assert np.abs(expected[0]).max() > 0.1
    assert_same(outcome(CONTRACTION, request), expected, 1e-5)


def test_slices_run_in_groups_add_up_over_several_tiles(monkeypatch):
    request = request_for(layered(7, 4, "ring"), 35, spread=0.4, noise=EVERY_CHANNEL)
    monkeypatch.setattr(contraction, "_CYCLES_PER_CALL", 1)
    assert len(CONTRACTION._compile(request).method._tables[0].slices) > 1
    assert_same(outcome(CONTRACTION, request), outcome(Simulator(method="window"), request), 1e-5)


def test_a_noisy_ring_of_100_qubits_that_stays_classical_matches_its_closed_form():
    """RZ leaves bits alone, so each ⟨Z⟩ only shrinks at each link that its parity passes."""
    layer = [*(Gate("RZ", (u,), Slot(u)) for u in range(100)), *entangling_layer(100, "ring")]
    request = request_for(Circuit(100, layer * 4), 1, noise=Noise(two_qubit=0.002))
    assert "exact" in Simulator().plan(request).executed_on
    passed = np.zeros(100)
    parities = np.eye(100, dtype=bool)
    for control, target in reversed([gate.qubits for gate in layer[100:]] * 4):
        passed += parities[control] | parities[target]
        parities[control] ^= parities[target]
    for backend in Simulator(), CONTRACTION:
        np.testing.assert_allclose(backend.run(request)[0], (1 - 0.002 * 16 / 15) ** passed, 1e-4)


@pytest.mark.parametrize("circuit", [layered(40, 3, "ring"), brick_wall(40, 4)])
def test_the_plan_is_the_same_however_the_qubits_are_numbered(circuit):
    requests = [request_for(each, noise=EVERY_CHANNEL) for each in (circuit, renumbered(circuit))]
    first, second = (CONTRACTION.plan(request).executed_on for request in requests)
    assert first == second
    assert_same(*(outcome(CONTRACTION, request) for request in requests), 1e-5)


def test_all_the_outputs_of_a_ring_cost_in_proportion_to_its_width():
    narrow, wide = (
        CONTRACTION._compile(request_for(layered(qubits, 4, "ring"), noise=EVERY_CHANNEL)).method
        for qubits in (50, 100)
    )
    assert wide.cost < 2.1 * narrow.cost


def test_a_circuit_with_too_many_gates_across_every_cut_is_refused():
    with pytest.raises(QlegoError, match="few gates across each cut"):
        CONTRACTION.plan(request_for(layered(20, 12, "ring")))
