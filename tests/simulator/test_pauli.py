"""Pauli propagation: exact against PennyLane, and truncated against exact methods."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, QuantumLayer, Slot
from qlego_core.circuit.lowering import lower_gates
from qlego_core.simulator import resources
from qlego_core.simulator.backend import Simulator
from qlego_core.simulator.methods import pauli
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    circuits,
    device_noise,
    layered,
    outcome,
    request_for,
)
from tests.simulator.reference import reference

PAULI, WINDOW = Simulator(method="pauli"), Simulator(method="window")


def data_at_the_start(circuit):
    """The same gates with every slot shared, after a rotation of each qubit by its sample."""
    opening = [Gate("RY", (u,), Slot(u % 4)) for u in range(circuit.qubits)]
    gates = (
        replace(gate, angle=replace(gate.angle, shared=True))
        if isinstance(gate.angle, Slot)
        else gate
        for gate in circuit.gates
    )
    return replace(circuit, gates=(*opening, *gates))


@settings(max_examples=6)
@given(circuit=circuits(most=3, gates=16), shared=st.booleans(), data=st.data())
def test_values_and_gradients_match_pennylane(circuit, shared, data):
    noise = data.draw(st.just(Noise()) | device_noise(circuit.qubits))
    circuit = data_at_the_start(circuit) if shared else circuit
    request = request_for(circuit, 2, dtype=np.float64, noise=noise)
    assert_same(outcome(PAULI, request), reference(request), 1e-6)


@settings(max_examples=15)
@given(circuit=circuits(least=2, most=6, gates=50), shared=st.booleans(), data=st.data())
def test_values_and_gradients_match_the_window(circuit, shared, data):
    noise = data.draw(
        st.sampled_from([Noise(), Noise(dephasing=0.1, two_qubit=0.1), EVERY_CHANNEL])
    )
    circuit = data_at_the_start(circuit) if shared else circuit
    request = request_for(circuit, 19 if shared else 2, dtype=np.float64, noise=noise)
    assert_same(outcome(PAULI, request), outcome(WINDOW, request), 1e-10)


def test_any_channel_on_one_qubit_matches_the_window():
    isometry = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 2, 2)) @ [1, 1j])[0]
    reset = [[[1, 0], [0, 0]], [[0, 1], [0, 0]]]
    gates = [*layered(3, 2).gates, Gate("KRAUS", (0,), matrix=isometry.reshape(2, 2, 2))]
    gates += Gate("KRAUS", (1,), matrix=reset), Gate("CZ", (1, 2)), Gate("H", (2,))
    request = request_for(Circuit(3, gates), dtype=np.float64)
    assert_same(outcome(PAULI, request), outcome(WINDOW, request), 1e-10)


def test_strings_of_several_words_match_the_window():
    """In a ladder of CNOTs, the last qubit's Z becomes a string on all 70."""
    gates = [*layered(70, 1).gates, Gate("RX", (69,), Slot(0, shared=True))]
    request = request_for(Circuit(70, gates, [Pauli("Z", (69,))]), dtype=np.float64, spread=0.1)
    request = replace(request, per_sample=request.per_sample / 20)
    expected = outcome(WINDOW, request)
    assert expected[0].min() > 0.1
    assert_same(outcome(PAULI, request), expected, 1e-10)


@pytest.mark.parametrize("tolerance", [None, 0.01])
def test_weights_of_zero_have_their_gradient(tolerance):
    request = request_for(layered(6, 3), spread=0)
    backend = Simulator(method="pauli", tolerance=tolerance)
    assert_same(outcome(backend, request), outcome(WINDOW, request), 1e-5)


@pytest.mark.parametrize("noise", [Noise(), Noise(damping=0.001), EVERY_CHANNEL])
@pytest.mark.parametrize("spread", [0.1, 0.5, 3])
def test_the_true_error_is_below_the_estimate_and_that_below_the_tolerance(noise, spread):
    request = request_for(layered(7, 5, "heavy-hex"), noise=noise, spread=spread)
    backend = Simulator(method="pauli", tolerance=0.01)
    error = np.abs(backend.run(request) - WINDOW.run(request)).max()
    assert 1e-6 < error < backend.estimated_error <= 0.01
    assert "exact" not in backend.plan(request).executed_on


def test_a_truncated_gradient_is_close_to_the_true_one():
    request = request_for(layered(12, 5, "heavy-hex"), spread=0.3)
    _, *slopes = outcome(Simulator(method="pauli", tolerance=0.002), request)
    for ours, exact in zip(slopes, outcome(Simulator(), request)[1:], strict=True):
        assert np.linalg.norm(ours - exact) < 0.02 * np.linalg.norm(exact)


def test_auto_takes_it_where_it_drops_nothing_and_is_cheapest():
    """RZZ and RX on a chain are free fermions, so few strings arise in cones of 26 qubits."""
    gates = [Gate("H", (u,)) for u in range(30)]
    for layer in range(12):
        gates += (Gate("RZZ", (u, u + 1), Slot(layer, shared=True)) for u in range(29))
        gates += (Gate("RX", (u,), 0.7) for u in range(30))
    request = request_for(lower_gates(Circuit(30, gates, [Pauli("ZZ", (14, 15))])))
    assert "exact, Pauli propagation" in Simulator().plan(request).executed_on


def test_a_truncated_result_needs_the_tolerance_that_the_refusal_suggests():
    options = {"head.entangler": "heavy-hex"}
    with pytest.raises(QlegoError, match=r'"backend\.tolerance": 0\.01'):
        QuantumLayer(50, 6, options=options)
    with pytest.raises(QlegoError, match=r'don.t fit.*"backend\.tolerance": 0\.01'):
        QuantumLayer(
            50, 6, options=options | {"backend.method": "pauli", "backend.memory_gb": 0.01}
        )
    layer = QuantumLayer(50, 6, seed=0, options=options | {"backend.tolerance": 0.01})
    layer(torch.ones(2, 50)).sum().backward()
    assert 0 < layer.estimated_error <= 0.01
    assert layer.weights.grad.abs().max() > 0.1


def test_a_tolerance_that_the_memory_cannot_meet_stops_with_one_that_it_can():
    circuit = replace(layered(20, 5, "heavy-hex"), observables=[Pauli("Z", (9,))])
    request = request_for(circuit, spread=0.5)
    with pytest.raises(QlegoError, match=r"can't meet backend\.tolerance=1e-06") as refusal:
        Simulator(method="pauli", tolerance=1e-6, memory_gb=0.01).run(request)
    suggested = float(str(refusal.value).split('{"backend.tolerance": ')[1].split("}")[0])
    backend = Simulator(method="pauli", tolerance=suggested, memory_gb=0.01)
    assert_same([backend.run(request)], [Simulator().run(request)], suggested)


def test_no_result_depends_on_the_threads(monkeypatch):
    request, results = request_for(layered(20, 4, "heavy-hex"), 20, spread=0.3), []
    for threads in 1, 3:
        for module in pauli, resources:
            monkeypatch.setattr(module, "thread_count", lambda threads=threads: threads)
        backend = Simulator(method="pauli", tolerance=0.01, memory_gb=1 + threads)
        results.append(outcome(backend, request))
    assert_same(*results, 0)


def test_nan_reaches_the_values_that_depend_on_it_and_spoils_no_other():
    backend = Simulator(method="pauli", tolerance=0.001)
    request = request_for(layered(6, 4), spread=1)
    request.per_sample[0] = np.nan
    assert_same([backend.run(request)], [WINDOW.run(request)], 0.001)
    request.shared[-5] = np.nan
    assert np.isnan(backend.run(request)[:, -1]).all()


def test_a_tolerance_that_cannot_be_honoured_is_an_error():
    with pytest.raises(QlegoError, match=r"method=trajectories can't use backend\.tolerance"):
        Simulator(method="trajectories", tolerance=0.01)
    with pytest.raises(QlegoError, match="different methods"):
        Simulator(trajectories=10, tolerance=0.01)
