"""A layer draws, exports and prices itself, and runs nothing to do so."""

import json
import re

import numpy as np
import pytest
import torch
from qiskit import qasm3
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector

import qlego_qiskit
from qlego_core import Circuit, CircuitLayer, Gate, Probabilities, QlegoError, QuantumLayer, Slot
from qlego_core.execution.redirection import scaled_requests


def qiskit_layer():
    encoding, ansatz = zz_feature_map(3), real_amplitudes(3, reps=1)
    return qlego_qiskit.TorchLayer(
        encoding.compose(ansatz),
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
        observables=["IIZ", "ZZI"],
    )


def expectations_by_qiskit(program):
    state = Statevector(qasm3.loads(program).remove_final_measurements(inplace=False))
    values = []
    for name in json.loads(re.search("observables = (.*)", program)[1]):
        letters, qubits = re.findall("[XYZ]", name), [*map(int, re.findall(r"\d+", name))]
        term = SparsePauliOp.from_sparse_list([("".join(letters), qubits, 1)], state.num_qubits)
        values.append(state.expectation_value(term).real)
    return values


@pytest.mark.parametrize("make", [lambda: QuantumLayer(3, 2, head="reupload"), qiskit_layer])
def test_the_program_of_one_sample_gives_the_layers_values(make):
    torch.manual_seed(0)
    layer, sample = make(), torch.rand(3)
    expected = layer(sample).detach()
    np.testing.assert_allclose(expectations_by_qiskit(layer.qasm(sample)), expected, atol=1e-5)
    assert "input float" not in layer.qasm(sample) and "input float" in layer.qasm()
    assert layer.draw().count("\nq2 ") >= 1


def test_amplitudes_and_outcomes_are_exported_as_gates_and_bits():
    gates = [Gate("AMPLITUDES", (0, 1), Slot(0)), Gate("CRX", (0, 1), Slot(0, shared=True))]
    layer = CircuitLayer(Circuit(2, gates, [Probabilities((0, 1))]))
    arguments = torch.tensor([0.1, -0.7, 0.5, 0.5]), torch.tensor([0.8])
    program = qasm3.loads(layer.qasm(*arguments)).remove_final_measurements(inplace=False)
    np.testing.assert_allclose(
        Statevector(program).probabilities([1, 0]), layer(*arguments), atol=1e-5
    )


def test_inspecting_leaves_the_next_shots_as_they_were():
    first, second = (QuantumLayer(2, 1, head="reupload", shots=50, seed=3) for _ in range(2))
    first.draw(), first.qasm()
    assert torch.equal(first(torch.ones(4, 2)), second(torch.ones(4, 2)))


def test_a_price_follows_the_list_price():
    layer = QuantumLayer(3, 1, head="reupload")
    options = {"backend.seconds_per_job": 2, "backend.seconds_per_shot": 0.001}
    estimate = layer.estimate(50, backend="heron", shots=100, options=options)
    assert (estimate.circuits, estimate.shots, estimate.jobs) == (50, 5000, 1)
    assert (estimate.qpu_seconds, estimate.usd) == pytest.approx((7, 7 * 96 / 60))
    assert estimate.depth > estimate.two_qubit_gates > 0
    assert "fake_fez" in repr(estimate) and "$11.20" in repr(estimate)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda layer: layer.estimate(10), "sim is no device"),
        (lambda layer: layer.estimate(0, backend="heron"), "samples must be from 1"),
        (lambda layer: layer.estimate(5, options={"backend.device": "x"}), "need their backend"),
        (lambda layer: layer.qasm(index=1), "index must be from 0 to 0"),
        (lambda layer: layer.draw(torch.ones(0, 2)), "no samples"),
    ],
)
def test_what_has_no_answer_is_refused(ask, message):
    with pytest.raises(QlegoError, match=message):
        ask(QuantumLayer(2, 1, head="reupload"))


def test_batched_requests_grow_and_single_ones_repeat():
    assert scaled_requests([3, 3, 12], 3, 100) == [100, 100, 400]
    assert scaled_requests([1] * 6, 3, 10) == [1] * 20
