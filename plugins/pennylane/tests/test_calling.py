"""A layer calls its function at every step, so it follows whatever the function reads."""

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from qlego_core import QlegoError
from qlego_pennylane import TorchLayer, jit

X = torch.tensor([[0.3, 0.9], [0.5, 0.1], [0.7, 0.2]], dtype=torch.float64)
# Enough calls for the layer to keep a program of the tape's structure, and to use it.
CALLS = 4

pytestmark = pytest.mark.filterwarnings("ignore:jit can't freeze", "ignore:Converting a tensor")
plain_and_frozen = pytest.mark.parametrize("wrap", [lambda q: q, jit], ids=["called", "jit"])


def pair(gates, wrap=lambda qnode: qnode):
    """`gates` takes the inputs and the weights."""

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2))
        gates(inputs, weights)
        qml.CRY(weights[0], [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    def start():
        return {"weights": torch.tensor([0.4, 1.1], dtype=torch.float64)}

    ours = TorchLayer(wrap(circuit), {"weights": 2}, start())
    return ours, qml.qnn.TorchLayer(circuit, {"weights": 2}, start())


def readers(held):
    """Ways for a circuit to depend on `held[0]`."""

    class ByMatrix(qml.operation.Operation):
        compute_matrix = staticmethod(lambda: qml.RX.compute_matrix(held[0]))

    class ByParts(qml.operation.Operation):
        compute_decomposition = staticmethod(lambda w, wires: [qml.RX(w * held[0], wires)])

    def block(weights, wires):
        qml.RX(held[0], wires[0])

    return {
        "angle": lambda x, w: qml.RX(held[0], 0),
        "factor": lambda x, w: qml.RX(held[0] * w[1], 0),
        "gate": lambda x, w: qml.X(0) if held[0] else qml.H(0),
        "wire": lambda x, w: qml.X(int(held[0])),
        "setting": lambda x, w: qml.AngleEmbedding(x, [0, 1], "ZY"[int(held[0])]),
        "unitary": lambda x, w: qml.QubitUnitary(qml.RX.compute_matrix(held[0]), 0),
        "evolution": lambda x, w: qml.evolve(held[0] * qml.X(0), w[1]),
        "matrix": lambda x, w: ByMatrix(0),
        "decomposition": lambda x, w: ByParts(w[1], 0),
        "adjoint": lambda x, w: qml.adjoint(ByParts(w[1], 0)),
        "block": lambda x, w: qml.MPS([0, 1], 2, block, 1, w[None, :1]),
    }


@pytest.mark.parametrize("name", readers([]))
def test_a_change_is_followed_at_once_and_jit_raises_at_it(name):
    gates = readers(held := [0.0])[name]
    (ours, theirs), frozen = pair(gates), pair(gates, jit)[0]
    before = [(ours(X), frozen(X)) for _ in range(CALLS)][-1][0]
    held[0] = 1.0
    for _ in range(CALLS):
        torch.testing.assert_close(ours(X), theirs(X))
    assert not torch.allclose(ours(X), before)
    with pytest.raises(QlegoError, match="no longer does what jit traced"):
        [frozen(X) for _ in range(CALLS)]
    torch.testing.assert_close(frozen(X), theirs(X))


def test_the_function_is_called_once_a_step():
    calls = []
    ours, _ = pair(lambda x, w: calls.append(1))
    for _ in range(CALLS):
        ours(X).sum().backward()
    assert len(calls) == CALLS


@plain_and_frozen
@pytest.mark.parametrize("draw", [lambda: torch.rand(()), np.random.rand], ids=["torch", "numpy"])
def test_random_gates_are_drawn_as_in_pennylane(draw, wrap):
    results = []
    for layer in pair(lambda x, w: qml.RX(draw(), 0), wrap):
        torch.manual_seed(0)
        np.random.seed(0)
        results.append([layer(X[:2]) for _ in range(CALLS + 1)])
    torch.testing.assert_close(*results)


BY_VALUE = {
    "branch on an input": lambda x, w: qml.X(0) if x.sum() > 4 else qml.H(1),
    "branch on a weight": lambda x, w: qml.X(0) if w[1] > 2 else None,
    "count": lambda x, w: [qml.SX(0) for _ in range(int(x.max()))],
    "wire": lambda x, w: qml.X(int(x[0].argmax())),
    "item": lambda x, w: qml.RX(w[1].item(), 0),
    "list": lambda x, w: qml.RX(x.tolist()[0][0], 0),
    "copy": lambda x, w: qml.RX(torch.tensor([w[1], w[0]])[0], 0),
    "detach": lambda x, w: qml.RX(w[1].detach() * w[0], 0),
    "mask": lambda x, w: qml.RX(x[x > 0.6].sum(), 0),
}


@plain_and_frozen
@pytest.mark.parametrize("name", BY_VALUE)
def test_gates_that_depend_on_values_follow_them(name, wrap):
    layers = pair(BY_VALUE[name], wrap)
    for x, weight in (X, 1.1), (3 * X.flip(1), 1.1), (X, 2.5), (X, 1.1):
        results = []
        for layer in layers:
            layer.weights.data[1] = weight
            results.append([values := layer(x), *torch.autograd.grad(values.sum(), layer.weights)])
        torch.testing.assert_close(*results)


@plain_and_frozen
@pytest.mark.parametrize("branch", [False, True], ids=["mapped", "row by row"])
def test_a_batch_as_long_as_a_sample_is_still_a_batch(wrap, branch):
    @qml.qnode(qml.device("default.qubit"))
    def circuit(inputs, weights):
        for wire in range(len(inputs)):
            if not branch or inputs[wire] >= 0:
                qml.RY(inputs[wire] * weights[wire], wire)
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    layer = TorchLayer(wrap(circuit), {"weights": 3})
    for rows in 3, 3, 4, 2, 1:
        x = torch.rand(rows, 3)
        torch.testing.assert_close(layer(x), torch.cos(x * layer.weights))


@plain_and_frozen
def test_an_input_that_is_changed_in_place_is_changed_once(wrap):
    ours, theirs = pair(lambda x, w: qml.RY(x.mul_(3)[..., 0], 0), wrap)
    for rows in 3, 3, 2, 2:
        first, second = X[:rows].clone(), X[:rows].clone()
        torch.testing.assert_close((ours(first), first), (theirs(second), second))


@plain_and_frozen
def test_a_checkpoint_gives_the_same_gradient(wrap):
    ours, theirs = pair(lambda x, w: qml.RX(x[..., 0] * w[1], 0), wrap)
    expected = torch.autograd.grad(theirs(X).sin().sum(), theirs.weights)
    for _ in range(CALLS):
        values = checkpoint(lambda x: ours(x).sin(), X, use_reentrant=False)
        torch.testing.assert_close(torch.autograd.grad(values.sum(), ours.weights), expected)


@plain_and_frozen
def test_a_method_trains_its_models_other_parameters(wrap):
    class Model(torch.nn.Module):
        def __init__(self, kind, wrap):
            super().__init__()
            torch.manual_seed(0)
            self.inner = torch.nn.Linear(2, 2)
            circuit = qml.QNode(self.circuit, qml.device("default.qubit"))
            self.layer = kind(wrap(circuit), {"weights": 2})

        def circuit(self, inputs, weights):
            qml.AngleEmbedding(self.inner(inputs), range(2))
            qml.CRY(weights[0], [0, 1])
            return qml.expval(qml.Z(1))

    states = []
    for model in Model(qml.qnn.TorchLayer, lambda q: q), Model(TorchLayer, wrap):
        optimiser = torch.optim.SGD(model.double().parameters(), 0.1)
        for _ in range(CALLS):
            model.layer(X).sum().backward()
            optimiser.step()
        states.append(model.state_dict())
    torch.testing.assert_close(*states)
