"""`qlego_qiskit.TorchConnector` beside Qiskit Machine Learning's."""

import copy

import numpy as np
import pytest
import torch
from qiskit import ClassicalRegister, generate_preset_pass_manager
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import CouplingMap

from qlego_core import QlegoError
from qlego_qiskit import Sampler, TorchConnector

networks = pytest.importorskip("qiskit_machine_learning.neural_networks")
connectors = pytest.importorskip("qiskit_machine_learning.connectors")

ENCODING, ANSATZ = zz_feature_map(3, reps=1), real_amplitudes(3, reps=1)
CIRCUIT = ENCODING.compose(ANSATZ)
PARAMETERS = {"input_params": list(ENCODING.parameters)[::-1], "weight_params": ANSATZ.parameters}
X = torch.rand(2, 3, generator=torch.Generator().manual_seed(0))


def sampler_qnn(circuit=CIRCUIT, **given):
    return networks.SamplerQNN(circuit=circuit, **PARAMETERS, **given)


def partly_measured():
    circuit = CIRCUIT.copy()
    circuit.add_register(ClassicalRegister(2, "meas"))
    circuit.measure([2, 0], [0, 1])
    return circuit


NETWORKS = {
    "estimator": lambda: networks.EstimatorQNN(circuit=CIRCUIT, **PARAMETERS),
    "observables": lambda: networks.EstimatorQNN(
        circuit=CIRCUIT,
        observables=[SparsePauliOp(["IXZ", "YII"], [1, 0.5]), SparsePauliOp("ZZI")],
        input_gradients=True,
        **PARAMETERS,
    ),
    "sampler": sampler_qnn,
    "interpret": lambda: sampler_qnn(
        interpret=lambda k: k % 3, output_shape=3, input_gradients=True
    ),
    "partly measured": lambda: sampler_qnn(partly_measured()),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_it_has_a_connectors_weights_values_and_gradients(name):
    network, found = NETWORKS[name](), []
    for cls in (TorchConnector, connectors.TorchConnector):
        torch.manual_seed(0)
        module, x = cls(network), X.clone().requires_grad_()
        values = module(x)
        (values * torch.rand(values.shape)).sum().backward()
        found.append([module.state_dict(), values, module(X[0]), module.weight.grad, x.grad])
    torch.testing.assert_close(*found)


def test_interpret_may_give_tuples_and_the_output_may_be_sparse():
    network = sampler_qnn(interpret=lambda k: (k % 2, k // 3), output_shape=(2, 3))
    module = copy.deepcopy(TorchConnector(network, np.arange(6), sparse=True))
    expected = network.forward(X.numpy(), np.arange(6))
    np.testing.assert_allclose(module(X).to_dense().detach(), expected, atol=1e-6)


def test_a_network_may_have_no_inputs():
    network = networks.SamplerQNN(circuit=ANSATZ, weight_params=ANSATZ.parameters)
    ours, theirs = (cls(network, np.ones(6)) for cls in (TorchConnector, connectors.TorchConnector))
    torch.testing.assert_close([ours(), ours(torch.tensor([]))], [theirs(), theirs()])


@pytest.mark.parametrize("measured", [False, True])
def test_a_network_that_was_transpiled_gives_the_outcomes_of_its_own_qubits(measured):
    passes = generate_preset_pass_manager(
        1,
        coupling_map=CouplingMap.from_line(40),
        basis_gates=["cz", "rz", "sx"],
        initial_layout=[31, 30, 32],
        seed_transpiler=0,
    )
    circuit = CIRCUIT.measure_all(inplace=False) if measured else CIRCUIT
    placed, plain = sampler_qnn(circuit, pass_manager=passes), sampler_qnn()
    torch.testing.assert_close(*(TorchConnector(each, np.ones(6))(X) for each in (placed, plain)))


def test_a_noisy_primitive_is_not_silently_replaced():
    network = sampler_qnn(sampler=Sampler(noise="readout=0.5"))
    with pytest.raises(QlegoError, match="Sampler may have noise"):
        TorchConnector(network)
    values = TorchConnector(network, noise="readout=0.5")(X)
    torch.testing.assert_close(values, torch.full((2, 8), 1 / 8))


def test_aers_primitives_are_told_apart_by_their_noise():
    aer, noise = (pytest.importorskip(f"qiskit_aer.{name}") for name in ("primitives", "noise"))
    assert TorchConnector(sampler_qnn(sampler=aer.SamplerV2()))(X).shape == (2, 8)
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    noisy = aer.SamplerV2(options={"backend_options": {"noise_model": model}})
    with pytest.raises(QlegoError, match="may have noise"):
        TorchConnector(sampler_qnn(sampler=noisy))


def test_bad_arguments_are_named():
    with pytest.raises(QlegoError, match="not a QuantumCircuit"):
        TorchConnector(CIRCUIT)
    with pytest.raises(QlegoError, match=r"interpret\(2\) is 2, .* shape \(2,\)"):
        TorchConnector(sampler_qnn(interpret=lambda k: k, output_shape=2))
