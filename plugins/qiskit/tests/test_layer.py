"""`qlego_qiskit.TorchLayer` beside Qiskit's own simulation."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector, library
from qiskit.quantum_info import (
    DensityMatrix,
    Kraus,
    Operator,
    Pauli,
    SparseObservable,
    SparsePauliOp,
    random_clifford,
    random_hermitian,
    random_unitary,
)

from qlego_core import QlegoError
from qlego_qiskit import TorchLayer

X, W = ParameterVector("x", 4), ParameterVector("w", 4)
OBSERVABLES = [SparsePauliOp(["IIXZ", "YZII", "IIII"], [0.5, -1, 2]), SparsePauliOp("XIYI")]
STANDARD = {
    name: gate
    for name, gate in library.get_standard_gate_name_mapping().items()
    if isinstance(gate, Gate) and 1 <= gate.num_qubits <= 4
}


def rows(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def started():
    """A circuit that reads every parameter, and leaves no qubit on an axis."""
    circuit = QuantumCircuit(4, 2)
    for qubit in range(4):
        circuit.ry(X[qubit], qubit)
        circuit.rx(W[qubit], qubit)
    return circuit


def layer_of(circuit, inputs=X, **settings):
    torch.manual_seed(0)
    weights = [parameter for parameter in circuit.parameters if parameter not in list(inputs)]
    settings = {"observables": OBSERVABLES} | settings
    return TorchLayer(circuit, input_params=inputs, weight_params=weights, **settings).double()


def assert_matches(circuit, inputs=X, *, reference=None, **settings):
    """In its values, and in its derivative along a random direction."""
    layer, x = layer_of(circuit, inputs, **settings), rows(2, len(inputs)).requires_grad_()
    order = [*inputs, *(p for p in circuit.parameters if p not in list(inputs))]

    def exact(point):
        bound = (reference or circuit).assign_parameters(dict(zip(order, point, strict=True)))
        return np.real([DensityMatrix(bound).expectation_value(each) for each in OBSERVABLES])

    values, point = layer(x)[1], torch.cat([x[1], layer.weight]).detach().numpy()
    np.testing.assert_allclose(values.detach(), exact(point), atol=1e-9)
    by_input, by_weight = torch.autograd.grad(values.sum(), (x, layer.weight))
    step = 1e-6 * np.random.default_rng(0).standard_normal(len(point))
    change = (exact(point + step) - exact(point - step)).sum() / 2
    assert torch.cat([by_input[1], by_weight]).numpy() @ step == pytest.approx(change, abs=1e-12)


@pytest.mark.parametrize(
    ("encode", "ansatz", "observables"),
    [
        (library.zz_feature_map, library.real_amplitudes, None),
        (library.z_feature_map, library.efficient_su2, [*map(SparsePauliOp, ["IXZ", "ZIY"])]),
    ],
)
def test_it_is_an_estimator_qnn_in_a_connector(encode, ansatz, observables):
    networks = pytest.importorskip("qiskit_machine_learning.neural_networks")
    connectors = pytest.importorskip("qiskit_machine_learning.connectors")
    encoding, trained = encode(3), ansatz(3, reps=1)
    given = {
        "input_params": list(encoding.parameters)[::-1],
        "weight_params": list(trained.parameters),
        "observables": observables,
    }
    circuit = encoding.compose(trained)
    network = networks.EstimatorQNN(
        circuit=circuit, input_gradients=True, default_precision=0, **given
    )
    layers = []
    for make in lambda: TorchLayer(circuit, **given), lambda: connectors.TorchConnector(network):
        torch.manual_seed(0)
        layers.append(make())
    ours, theirs = layers
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    for x in rows(3), rows(2, 3):
        torch.testing.assert_close(ours(x), theirs(x))
    # The connector rounds to single precision, and the network doesn't.
    point = rows(1, 3), ours.double().weight.detach()
    found = torch.func.jacrev(
        lambda x, w: torch.func.functional_call(ours, {"weight": w}, x), (0, 1)
    )
    by_input, by_weight = found(*point)
    arrays = [each.numpy() for each in point]
    np.testing.assert_allclose(ours(point[0]).detach(), network.forward(*arrays), atol=1e-9)
    for pair in zip((by_input[:, :, 0], by_weight), network.backward(*arrays), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-7)


def with_gates(drawn):
    circuit = started()
    for name, qubits in drawn:
        gate = STANDARD[name]
        angles = [W[k] * X[k - 1] + 0.5 for k in range(len(gate.params))]
        circuit.append(gate.base_class(*angles), qubits[: gate.num_qubits])
    return circuit


def test_a_raw_feature_vector_is_an_amplitude_embedding():
    raw = pytest.importorskip("qiskit_machine_learning.circuit.library").raw_feature_vector(16)
    assert_matches(raw.compose(library.real_amplitudes(4, reps=1)), list(raw.parameters))
    with pytest.raises(QlegoError, match="doesn't decompose"):
        layer_of(raw.assign_parameters({raw.parameters[0]: 1.0}), [])


def test_every_standard_gate_matches():
    assert len(STANDARD) > 45
    assert_matches(
        with_gates((n, np.roll([2, 0, 3, 1], k).tolist()) for k, n in enumerate(STANDARD))
    )


@given(st.lists(st.tuples(st.sampled_from(list(STANDARD)), st.permutations(range(4))), max_size=4))
def test_any_gates_match_before_a_channel(drawn):
    circuit = with_gates(drawn)
    circuit.append(Kraus([0.6 * np.eye(4), 0.8 * random_unitary(4, seed=0).data]), [3, 0])
    assert_matches(circuit)


def test_any_expression_and_composite_gate_matches():
    circuit, gamma = started(), Parameter("gamma")
    circuit.rz((X[0] * W[1]).sin() / (2 + W[0].cos()) - X[1] ** 2 + 2 ** W[2] - gamma, 0)
    circuit.rx(
        X[2].arcsin() * X[3].log() + abs(W[3]).exp() + (gamma / 2).arccos() * X[0].tan().arctan(), 1
    )
    circuit.unitary(random_unitary(4, seed=1), [2, 0])
    circuit.append(library.RYGate(W[0]).control(2, ctrl_state=1, annotated=True), [1, 3, 0])
    circuit.cx(0, 1, ctrl_state=0)
    circuit.append(random_clifford(2, seed=0), [3, 1])
    circuit.append(library.PauliEvolutionGate(SparsePauliOp("XY"), W[1]), [0, 2])
    circuit.append(library.QFTGate(3), [3, 1, 2])
    circuit.reset(2)
    circuit.barrier()
    assert_matches(circuit)


def test_measurements_conditions_and_loops_match():
    circuit, deferred = started(), started()
    with circuit.for_loop(range(3)) as turn:
        circuit.rz(turn * W[0], 2)
    circuit.measure([0, 1], [0, 1])
    with circuit.if_test((circuit.cregs[0], 2)) as otherwise:
        circuit.ry(W[1], 3)
    with otherwise, circuit.if_test((circuit.clbits[0], 1)):
        circuit.h(2)
    deferred.rz(3 * W[0], 2)
    deferred.append(library.RYGate(W[1]).control(2, ctrl_state=2, annotated=True), [0, 1, 3])
    deferred.ch(0, 2)
    for qubit in 0, 1:
        deferred.append(Kraus([np.diag([1, 0]), np.diag([0, 1])]), [qubit])
    circuit.measure_all()
    assert_matches(circuit, reference=deferred)


def test_noise_follows_each_basic_gate():
    circuit, by_hand = started(), QuantumCircuit(4)
    damping = Kraus([np.diag([1, 0.9**0.5]), np.array([[0, 0.1**0.5], [0, 0]])])
    for step in circuit.data:
        by_hand.append(step)
        by_hand.append(damping, step.qubits)
    assert_matches(circuit, reference=by_hand, noise="damping=0.1")


def test_shots_scatter_about_the_exact_values():
    exact, drawn = (
        layer_of(started(), observables="IIZX", shots=n)(rows(3, 4)) for n in (None, 400)
    )
    assert 0 < (drawn - exact).abs().max() < 5 / 400**0.5
    assert drawn.requires_grad


def test_observables_come_in_any_of_qiskits_forms():
    kinds = ["IXIZ", Pauli("-YIIZ"), random_hermitian(16, seed=0), SparseObservable("I0+Z")]
    layer, x = layer_of(circuit := started(), observables=kinds), rows(4)
    state = DensityMatrix(circuit.assign_parameters([*layer.weight.tolist(), *x.tolist()]))
    kinds[0], kinds[3] = Pauli(kinds[0]), Operator.from_label("I0+Z")
    np.testing.assert_allclose(layer(x).detach(), [state.expectation_value(k).real for k in kinds])


def test_it_behaves_as_torch_does():
    circuit = started()
    circuit.rzz(X[0] * W[1], 0, 1)
    layer, x = layer_of(circuit), rows(3, 4)
    torch.testing.assert_close(torch.func.vmap(layer)(x), layer(x))
    assert layer(x.expand(2, 3, 4)).shape == (2, 3, 2)

    def call(x, weight):
        return torch.func.functional_call(layer, {"weight": weight}, x)

    assert torch.autograd.gradgradcheck(call, (x[0].requires_grad_(), layer.weight), fast_mode=True)
    empty = layer(x[:0])
    assert empty.shape == (0, 2)
    assert not torch.autograd.grad(empty.sum(), layer.weight)[0].any()
    for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert torch.equal(other(x), layer(x))


def test_it_may_have_no_inputs_or_no_weights():
    circuit = QuantumCircuit(1)
    circuit.ry(X[0], 0)
    trained = TorchLayer(circuit, weight_params=[X[0]], initial_weights=[0.5])
    fixed = TorchLayer(circuit, input_params=[X[0]])
    torch.testing.assert_close(trained(), torch.tensor([0.5]).cos())
    torch.testing.assert_close(trained(torch.zeros(2, 0)), fixed(torch.full((2, 1), 0.5)))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"weight_params": W[:3]}, r"leave out .*w\[3\]"),
        ({"weight_params": [*W, X[0]]}, "twice"),
        ({"weight_params": [*W, Parameter("v")]}, "no parameter of the circuit: v"),
        ({"observables": "ZZ"}, "acts on 2 qubits"),
        ({"observables": SparsePauliOp("ZZZZ", 1j)}, "real constants"),
        ({"observables": [3]}, "An observable is"),
        ({"initial_weights": [1, 2]}, r"not \(4,\)"),
        ({}, r"shape \(..., 4\), not \(3, 5\)"),
    ],
)
def test_bad_arguments_are_named(settings, words):
    with pytest.raises(QlegoError, match=words):
        TorchLayer(started(), **{"input_params": X, "weight_params": W} | settings)(rows(3, 5))


def test_what_has_no_gates_is_refused():
    opaque, looping = started(), started()
    opaque.append(Gate("secret", 1, []), [0])
    with looping.while_loop((looping.clbits[0], 0)):
        looping.measure(0, 0)
    for circuit, name in (opaque, "secret"), (looping, "while_loop"):
        with pytest.raises(QlegoError, match=f"{name} doesn't decompose"):
            layer_of(circuit)
