"""`qlego_pennylane.TorchLayer` beside `qml.qnn.TorchLayer`."""

import copy
import inspect
import pickle
import warnings

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import QlegoError, QlegoWarning
from qlego_pennylane import TorchLayer, jit

WIRES = range(4)
HERMITIAN = np.array([[1, 2j, 0, 1], [-2j, 0, 1, 0], [0, 1, 3, 1j], [1, 0, -1j, -1]])
FILLED = np.array([1, 1, 0, 0])


def every_z():
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


def in_all_bases():
    return [*every_z(), qml.expval(qml.X(0) @ qml.Y(2)), qml.expval(qml.Y(1) @ qml.X(3))]


def qnode(gates, measure=in_all_bases, device="default.qubit"):
    def circuit(inputs, weights):
        gates(inputs, weights)
        return measure()

    return qml.QNode(circuit, qml.device(device, wires=5))


def entangled(x, w):
    qml.AngleEmbedding(x, WIRES)
    qml.StronglyEntanglingLayers(w, WIRES)


def rows(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def pair(circuit, shape=(1, 4, 3), **settings):
    torch.manual_seed(0)
    ours = TorchLayer(circuit, {"weights": shape}, **settings).double()
    theirs = qml.qnn.TorchLayer(circuit, {"weights": shape}).double()
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


def with_gradients(layer, x, call=None):
    x = x.clone().requires_grad_()
    values = (call or layer)(x)
    total = values.flatten() @ torch.arange(1.0, values.numel() + 1).sin().to(values)
    return values, *torch.autograd.grad(total, (x, layer.weights), materialize_grads=True)


def assert_agree(ours, theirs, x, *, traced=True, by_row=False):
    """With the function called, with the program of its tape, and with the function frozen."""
    call = (lambda x: torch.stack([theirs(row) for row in x])) if by_row else None
    expected = with_gradients(theirs, x, call)
    frozen = copy.copy(ours)
    frozen.qnode = jit(ours.qnode)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", QlegoWarning)
        for layer in ours, ours, frozen:
            layer(x.flip(-1))
            torch.testing.assert_close(with_gradients(layer, x), expected, atol=1e-7, rtol=0)
    causes = [str(warning.message) for warning in caught if warning.category is QlegoWarning]
    assert (not causes) == traced, causes


def block(weights, wires):
    qml.CRY(weights[0], wires)
    qml.RX(weights[1], wires[1])


def network(template):
    return lambda w: template(WIRES, 2, block, 2, w)


# The shape of the inputs' rows, and of the weights.
EMBEDDINGS = {
    "AngleEmbedding": (4, lambda x: qml.AngleEmbedding(x, WIRES, "Y")),
    "AmplitudeEmbedding": (13, lambda x: qml.AmplitudeEmbedding(x, WIRES, pad_with=0.25)),
    "IQPEmbedding": (4, lambda x: qml.IQPEmbedding(x, WIRES, n_repeats=2)),
}
TRAINED = {
    "StronglyEntanglingLayers": ((2, 4, 3), lambda w: qml.StronglyEntanglingLayers(w, WIRES)),
    "BasicEntanglerLayers": ((2, 4), lambda w: qml.BasicEntanglerLayers(w, WIRES)),
    "RandomLayers": ((2, 6), lambda w: qml.RandomLayers(w, WIRES)),
    "SimplifiedTwoDesign": (
        (10,),
        lambda w: qml.SimplifiedTwoDesign(w[:4], w[4:].reshape(1, 3, 2), WIRES),
    ),
    "ParticleConservingU1": ((1, 3, 2), lambda w: qml.ParticleConservingU1(w, WIRES, FILLED)),
    "ParticleConservingU2": ((1, 7), lambda w: qml.ParticleConservingU2(w, WIRES, FILLED)),
    "GateFabric": ((2, 1, 2), lambda w: qml.GateFabric(w, WIRES, FILLED, include_pi=True)),
    "MPS": ((3, 2), network(qml.MPS)),
    "TTN": ((3, 2), network(qml.TTN)),
    "MERA": ((5, 2), network(qml.MERA)),
}


def test_every_template_for_qubits_is_listed():
    homes = qml.templates.embeddings, qml.templates.layers, qml.templates.tensornetworks
    names = {name for home in homes for name, kind in vars(home).items() if inspect.isclass(kind)}
    continuous = {"CVNeuralNetLayers", "DisplacementEmbedding", "SqueezingEmbedding"}
    assert names - continuous == {*EMBEDDINGS, *TRAINED, "BasisEmbedding", "QAOAEmbedding"}


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_an_embedding_matches(name):
    width, embed = EMBEDDINGS[name]
    circuit = qnode(lambda x, w: (embed(x), qml.StronglyEntanglingLayers(w, WIRES)))
    assert_agree(*pair(circuit), rows(3, width))


@pytest.mark.parametrize("name", TRAINED)
def test_a_layer_or_tensor_network_matches(name):
    shape, template = TRAINED[name]
    # Those that start from a basis state must come first.
    circuit = qnode(lambda x, w: (template(w), qml.AngleEmbedding(x, WIRES)))
    assert_agree(*pair(circuit, shape), rows(3, 4))


@pytest.mark.parametrize("field", "XYZ")
def test_the_qaoa_embedding_matches(field):
    circuit = qnode(lambda x, w: qml.QAOAEmbedding(x, w, WIRES, local_field=field))
    assert_agree(*pair(circuit, (2, 8)), rows(2, 3))


def test_the_basis_embedding_follows_its_bits():
    def gates(x, w):
        qml.BasisEmbedding(x, WIRES)
        qml.StronglyEntanglingLayers(w, WIRES)

    bits = torch.tensor([[0, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 1.0]]).double()
    ours, theirs = pair(qnode(gates))
    results = ours(bits), torch.stack([theirs(row) for row in bits])
    torch.testing.assert_close(*results)
    slopes = map(torch.autograd.grad, (r.sum() for r in results), (ours.weights, theirs.weights))
    torch.testing.assert_close(*slopes)


OPERATIONS = [
    kind
    for name in sorted(qml.ops.qubit.__all__ + qml.ops.op_math.controlled_ops.__dir__())
    if inspect.isclass(kind := getattr(qml, name, None))
    and issubclass(kind, qml.operation.Operation)
    and kind.num_wires in (1, 2, 3, 4)
    and isinstance(kind.num_params, int)
    and kind.ndim_params != (2,)
]


def prepared(x):
    qml.AngleEmbedding(x, WIRES, "Y")
    qml.AngleEmbedding(x * x, WIRES, "Z")


@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), st.permutations(WIRES)), max_size=3))
def test_any_gates_match_between_channels(drawn):
    def gates(x, w):
        prepared(x)
        qml.RX(w[3, 0], 0)
        for place, (kind, wires) in enumerate(drawn):
            kind(*w[place, : kind.num_params], wires=wires[: kind.num_wires])
            if not place:
                qml.AmplitudeDamping(0.2, wires[0])

    ours, theirs = pair(qnode(gates, every_z, "default.mixed"), (4, 3))
    x = rows(4)
    torch.testing.assert_close(with_gradients(ours, x), with_gradients(theirs, x))


def dynamic(x, w):
    entangled(x, w)
    qml.cond(qml.measure(0), qml.RY)(w[0, 0, 0], 1)


GATES = {
    "weight times input": lambda x, w: [qml.RY(w[0, q, 0] * x[..., q] + 1, q) for q in WIRES],
    "torch": lambda x, w: entangled(torch.tanh(x @ w[0] @ w[0].T), w.sin() / w.norm()),
    "where": lambda x, w: entangled(torch.where(x > 0.5, x, -x).clamp(-0.3, 0.8), w),
    "batch statistics": lambda x, w: entangled(x - x.mean(0), w),
    "modifiers": lambda x, w: (
        prepared(x),
        qml.adjoint(qml.Rot)(*w[0, 0], 0),
        qml.ctrl(qml.RY, [0, 1], control_values=[0, 1])(w[0, 1, 0], 2),
        qml.pow(qml.IsingXY(w[0, 1, 1], [1, 3]), 2),
        qml.PauliRot(w[0, 2, 0], "XIY", [3, 1, 0]),
        qml.ctrl(qml.Rot, [3, 1])(*w[0, 3], 0),
        qml.MultiControlledX([0, 1, 2, 3]),
    ),
    "subroutines": lambda x, w: (
        entangled(x, w),
        qml.QFT(WIRES),
        qml.QubitUnitary(qml.matrix(qml.CRot(1, 2, 3, [0, 1])), [3, 1]),
        qml.ApproxTimeEvolution(qml.X(0) @ qml.X(1) + 0.5 * qml.Z(1), w[0, 0, 0], 2),
    ),
    "evolutions": lambda x, w: (
        prepared(x),
        qml.evolve(qml.X(0) @ qml.Y(1), x[..., 0]),
        qml.evolve(qml.X(0) @ qml.X(1) + 0.5 * qml.Z(1) @ qml.Y(3), w[0, 0, 0]),
        qml.TrotterProduct(qml.X(2) @ qml.X(1) + 0.5 * qml.Z(1), w[0, 0, 1], n=2, order=2),
    ),
    "measure and cond": dynamic,
}


@pytest.mark.parametrize("name", GATES)
def test_gates_of_any_torch_function_match(name):
    assert_agree(*pair(qnode(GATES[name])), rows(3, 4))


def test_an_angle_that_comes_from_complex_numbers_is_not_frozen():
    def gates(x, w):
        prepared(x)
        qml.exp(qml.Z(0) @ qml.X(2), 1j * w[0, 0, 0])
        qml.evolve(w[0, 0, 1] * qml.Y(1), 0.7)

    assert_agree(*pair(qnode(gates)), rows(3, 4), traced=False)


@pytest.mark.parametrize("around", [lambda op: op, qml.adjoint, lambda op: qml.ctrl(op, 0)])
def test_a_special_unitary_has_a_first_derivative_and_refuses_a_second(around):
    ours, theirs = pair(qnode(lambda x, w: (prepared(x), around(qml.SpecialUnitary(w, 1)))), 3)
    assert_agree(ours, theirs, x := rows(2, 4), traced=False)
    (slopes,) = torch.autograd.grad(ours(x).sum(), ours.weights, create_graph=True)
    with pytest.raises(QlegoError, match="no second derivative"):
        torch.autograd.grad(slopes.square().sum(), ours.weights)


MEASUREMENTS = {
    "one": lambda: qml.expval(qml.Z(1)),
    "list of one": lambda: [qml.expval(qml.Z(1))],
    "tuple": lambda: tuple(every_z()),
    "tuple of lists": lambda: (every_z(), every_z()),
    "probs": lambda: qml.probs([2, 0]),
    "all probs": qml.probs,
    "probs of an observable": lambda: qml.probs(op=qml.X(0) @ qml.Y(1)),
    "mixed": lambda: [qml.var(qml.X(1)), qml.probs([3]), qml.expval(qml.H(0))],
    "sums": lambda: [f(2 * qml.Z(0) @ qml.X(1) - qml.Y(3) + 1) for f in (qml.expval, qml.var)],
    "matrices": lambda: [
        qml.expval(qml.Hermitian(HERMITIAN, [2, 1])),
        qml.expval(qml.Projector([1, 0], [3, 0])),
    ],
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_results_have_pennylanes_shapes(name):
    ours, theirs = pair(qnode(entangled, MEASUREMENTS[name]))
    for shape in (4,), (2, 3, 4):
        assert_agree(ours, theirs, rows(*shape))


def test_an_observable_may_be_trained():
    @qml.qnode(qml.device("default.qubit"))
    def circuit(inputs, weights):
        entangled(inputs, weights)
        return qml.expval(qml.dot(weights[0, 0], [qml.X(0), qml.Z(1) @ qml.Z(2), qml.I(0)]))

    assert_agree(*pair(circuit), rows(3, 4))


def test_wires_may_have_names():
    @qml.qnode(qml.device("default.qubit", wires=["b", "a", 0]))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, "b"])
        qml.CRX(weights, ["b", "a"])
        return qml.probs()

    assert_agree(*pair(circuit, 1), rows(3, 2))


@pytest.mark.parametrize("batch", [3, 4])
def test_a_function_of_one_sample_takes_a_batch(batch):
    def gates(x, w):
        for wire in WIRES:
            qml.RY(x[wire] * w[0, wire, 0], wire)
        qml.StronglyEntanglingLayers(w, WIRES)

    assert_agree(*pair(qnode(gates)), rows(batch, 4), by_row=True)


@pytest.mark.filterwarnings("ignore:__array_wrap__", "error:jit can't freeze")
def test_numpy_may_compute_angles_from_inputs():
    ours, theirs = pair(qnode(lambda x, w: entangled(np.arcsin(x) * np.pi, w)))
    ours.qnode = jit(ours.qnode)
    for seed in range(2):
        torch.testing.assert_close(ours(x := rows(3, 4, seed=seed)), theirs(x))


@pytest.mark.parametrize(
    ("transform", "traced"),
    [
        (qml.transforms.cancel_inverses, True),
        (lambda q: qml.noise.insert(q, qml.PhaseDamping, 0.1, position="end"), True),
        (qml.transforms.split_non_commuting, False),
    ],
)
def test_transforms_apply(transform, traced):
    circuit = transform(qnode(entangled, device="default.mixed"))
    assert_agree(*pair(circuit), rows(4), traced=traced)


def test_it_starts_and_stores_as_pennylanes_does():
    def model(kind):
        torch.manual_seed(1)
        circuit = qml.QNode(
            lambda inputs, a, b, c: qml.expval(qml.Z(0)), qml.device("default.qubit")
        )
        return torch.nn.Sequential(
            kind(circuit, {"a": 1, "b": 3, "c": (2, 2)}), torch.nn.Linear(2, 2)
        )

    torch.testing.assert_close(*(model(k).state_dict() for k in (TorchLayer, qml.qnn.TorchLayer)))


@qml.qnode(qml.device("default.qubit", wires=4))
def decorated(inputs, weights):
    entangled(inputs, weights)
    return every_z()


def test_it_is_copied_pickled_and_drawn():
    ours, theirs = pair(decorated)
    expected = ours(x := rows(2, 4))
    for other in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert other.weights is not ours.weights
        assert torch.equal(other(x), expected)
    assert qml.draw(ours)(x[0]) == qml.draw(theirs)(x[0])


def test_weights_may_be_replaced_in_either_way():
    (by_name, theirs), by_entry = pair(decorated), pair(decorated)[0]
    x, other = rows(2, 4), torch.nn.Parameter(rows(1, 4, 3))
    by_name(x), by_entry(x)
    by_name.weights = by_entry.qnode_weights["weights"] = theirs.qnode_weights["weights"] = other
    torch.testing.assert_close([by_name(x), by_entry(x)], [theirs(x)] * 2)


def amplitudes(x, w):
    qml.AmplitudeEmbedding(x, range(2), normalize=True)
    qml.StronglyEntanglingLayers(w, WIRES)


@pytest.mark.parametrize("gates", [GATES["torch"], amplitudes], ids=["angles", "amplitudes"])
def test_it_behaves_as_torch_does(gates):
    """Each layer is new, so that its first call comes under the transform."""
    x, theirs = rows(2, 4), pair(qnode(gates))[1]

    def new():
        return pair(qnode(gates))[0]

    jacobian = torch.autograd.functional.jacobian(theirs, x)
    torch.testing.assert_close(torch.func.jacrev(new())(x), jacobian)
    torch.testing.assert_close(torch.func.vmap(new())(x), theirs(x))
    layer = new()
    with torch.inference_mode():
        layer(x)

    def loss(weights, row):
        return torch.func.functional_call(layer, {"weights": weights}, row).sum()

    each = torch.func.vmap(torch.func.grad(loss), (None, 0))(layer.weights.detach(), x)
    torch.testing.assert_close(each.sum(0), torch.autograd.grad(theirs(x).sum(), theirs.weights)[0])

    def penalty(model):
        inputs = x.clone().requires_grad_()
        (slopes,) = torch.autograd.grad(model(inputs).sum(), inputs, create_graph=True)
        return torch.autograd.grad(slopes.square().sum(), model.weights)

    torch.testing.assert_close(penalty(layer), penalty(theirs))
    empty, _, slopes = with_gradients(new(), x[:0])
    assert empty.shape == (0, 6)
    assert not slopes.any()


def test_the_result_has_the_inputs_type():
    layer = TorchLayer(qnode(entangled), {"weights": (1, 4, 3)})
    for dtype in torch.float32, torch.float64, torch.bfloat16:
        assert layer(rows(2, 4).to(dtype)).dtype == dtype
    whole = torch.tensor([[0, 1, 2, 3]])
    assert torch.equal(layer(whole), layer(whole.float()))


def test_noise_follows_each_basic_gate():
    def plain(x, w):
        qml.RY(x[..., 0], 0)
        qml.RX(w, 0)

    def by_hand(x, w):
        qml.RY(x[..., 0], 0)
        qml.AmplitudeDamping(0.1, 0)
        qml.RX(w, 0)
        qml.AmplitudeDamping(0.1, 0)

    ours = pair(qnode(plain, every_z), 1, noise="damping=0.1")[0]
    assert_agree(ours, pair(qnode(by_hand, every_z, "default.mixed"), 1)[1], rows(3, 1))


def test_shots_are_the_qnodes_unless_given():
    exact = pair(qnode(entangled))[0](x := rows(2, 4))
    for layer in (
        pair(qnode(entangled), shots=400)[0],
        pair(qml.set_shots(qnode(entangled), 400))[0],
    ):
        values, *slopes = with_gradients(layer, x)
        assert 0 < (values - exact).abs().max() < 5 / 400**0.5
        torch.testing.assert_close(values * 200, (values * 200).round())
        assert all(slope.any() for slope in slopes)
    layer.qnode = qml.set_shots(layer.qnode, 10)
    with pytest.raises(QlegoError, match="shots have changed"):
        layer(x)


def test_samples_have_pennylanes_shape():
    circuit = qnode(lambda x, w: qml.RX(np.pi * x[..., 0], 1), lambda: qml.sample(wires=[0, 1]))
    ours, theirs = pair(qml.set_shots(circuit, 7))
    x = torch.tensor([[0.0], [1.0], [1.0]])
    assert torch.equal(ours(x), theirs(x))


@pytest.mark.parametrize(
    ("circuit", "words"),
    [
        (entangled, "takes a QNode"),
        (qnode(entangled, qml.state), "Return expval"),
        (qnode(entangled, qml.sample), "needs shots"),
        (qnode(lambda x, w: qml.measure(0, postselect=1)), "Postselection"),
        (qnode(lambda x, w: qml.evolve(w[0, 0, 0] * qml.X(0) + qml.Z(0), 1.0)), "decompose"),
        (qnode(lambda x, w: qml.BitFlip(w[0, 0, 0].sigmoid(), 0)), "channels are fixed"),
        (qml.QNode(decorated.func, qml.device("qlego.sim", noise="damping=0.1")), "has noise"),
    ],
)
def test_what_it_cannot_run_is_refused(circuit, words):
    with pytest.raises(QlegoError, match=words):
        TorchLayer(circuit, {"weights": (1, 4, 3)})(rows(2, 4))


def test_it_says_that_another_device_is_not_used():
    class Machine(qml.devices.Device):
        def execute(self, circuits, execution_config=None):
            raise AssertionError

    with pytest.warns(QlegoWarning, match="won't run on the QNode's device, Machine"):
        TorchLayer(qml.QNode(decorated.func, Machine()), {"weights": (1, 4, 3)})
