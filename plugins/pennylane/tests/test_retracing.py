"""A trace is used for as long as it stands for the function, and no longer."""

import os
import sys
import types
from dataclasses import dataclass

import numpy as np
import pennylane as qml
import pytest
import torch

from qlego_pennylane import TorchLayer

X = torch.tensor([[0.3, 0.9], [0.5, 0.1], [0.7, 0.2]], dtype=torch.float64)
ANGLE = 0.0


def pair(turn):
    """`turn` takes the inputs and the weights, and applies gates."""

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2))
        turn(inputs, weights)
        qml.CRY(weights[0], [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    start = {"weights": torch.tensor([0.4, 1.1], dtype=torch.float64)}
    kinds = TorchLayer, qml.qnn.TorchLayer
    return [
        kind(circuit, {"weights": 2}, {k: v.clone() for k, v in start.items()}) for kind in kinds
    ]


def assert_follows(angle, change, *, traced=True):
    ours, theirs = pair(lambda x, w: qml.RX(angle(), 0))
    ours(X)
    before = ours(X)
    assert ("not traced" not in repr(ours)) == traced, repr(ours)
    change()
    torch.testing.assert_close(ours(X), theirs(X))
    assert not torch.allclose(ours(X), before)


def test_the_function_runs_only_at_first():
    calls, counter = [], types.SimpleNamespace(calls=0)

    def turn(x, w):
        calls.append(1)
        counter.calls += 1

    ours, _ = pair(turn)
    optimiser = torch.optim.SGD(ours.parameters(), 0.1)
    for step in range(5):
        ours(X + step).sum().backward()
        optimiser.step()
    assert len(calls) == counter.calls == 3


@dataclass
class Settings:
    angle: float = 0.0

    @property
    def doubled(self):
        return 2 * self.angle


class Slotted:
    __slots__ = ("angle",)

    def __init__(self):
        self.angle = 0.0


@pytest.mark.parametrize(
    "held", [[0.0], {0: 0.0}, np.zeros(1), torch.zeros(1)], ids=lambda held: type(held).__name__
)
def test_a_changed_container_is_noticed(held):
    assert_follows(lambda: held[0], lambda: held.__setitem__(0, 1.0))


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    "make",
    [Settings, Slotted, types.SimpleNamespace, torch.nn.Identity, lambda: type("Class", (), {})],
)
def test_a_changed_attribute_is_noticed(make, by_name):
    held, name = make(), "".join(["an", "gle"])
    held.angle = 0.0
    angle = (lambda: getattr(held, name)) if by_name else (lambda: held.angle)
    assert_follows(angle, lambda: setattr(held, name, 1.0))


def test_a_changed_cell_global_property_or_module_is_noticed(monkeypatch):
    cell, settings = 0.0, Settings()

    def change():
        nonlocal cell
        cell = 1.0

    def imported():
        from knobs import angle

        return angle

    assert_follows(lambda: cell, change)
    assert_follows(lambda: ANGLE, lambda: monkeypatch.setitem(globals(), "ANGLE", 1.0))
    assert_follows(lambda: settings.doubled, lambda: setattr(settings, "angle", 1.0))
    monkeypatch.setitem(sys.modules, "knobs", knobs := types.ModuleType("knobs"))
    knobs.angle = 0.0
    assert_follows(imported, lambda: setattr(knobs, "angle", 1.0))


def test_a_condition_beside_a_tally_is_read():
    flag = [False]

    def angle():
        total = 0.0
        if flag[0]: total += 1.0  # noqa: E701  # fmt: skip
        return total

    assert_follows(angle, lambda: flag.__setitem__(0, True))


def test_what_cannot_be_watched_is_not_traced(tmp_path, monkeypatch):
    name = str(tmp_path / "angle")
    np.savetxt(name, [0.0])
    assert_follows(lambda: np.loadtxt(name), lambda: np.savetxt(name, [1.0]), traced=False)
    assert_follows(
        lambda: float(os.getenv("TURN", 0)), lambda: monkeypatch.setenv("TURN", "1"), traced=False
    )


def test_a_function_that_counts_its_calls_is_called_once_a_call():
    def stepping():
        steps = iter(range(100))
        return lambda x, w: qml.RX(next(steps) / 10, 0)

    ours, theirs = pair(stepping())[0], pair(stepping())[1]
    for _ in range(3):
        torch.testing.assert_close(ours(X), theirs(X))


@pytest.mark.parametrize("draw", [lambda: torch.rand(()), np.random.rand], ids=["torch", "numpy"])
def test_random_gates_are_drawn_at_every_call_as_in_pennylane(draw):
    results = []
    for layer in pair(lambda x, w: qml.RX(draw(), 0)):
        torch.manual_seed(0)
        np.random.seed(0)
        results.append([layer(X) for _ in range(3)])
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


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize("name", BY_VALUE)
def test_gates_that_depend_on_values_follow_them(name):
    layers = pair(BY_VALUE[name])
    for x, weight in (X, 1.1), (3 * X.flip(1), 1.1), (X, 2.5), (X, 1.1):
        results = []
        for layer in layers:
            layer.weights.data[1] = weight
            results.append([values := layer(x), *torch.autograd.grad(values.sum(), layer.weights)])
        torch.testing.assert_close(*results)


def test_a_method_trains_its_models_other_parameters_and_sees_its_mode():
    class Model(torch.nn.Module):
        def __init__(self, kind):
            super().__init__()
            torch.manual_seed(0)
            self.steps, self.inner = 0, torch.nn.Linear(2, 2)
            self.layer = kind(qml.QNode(self.circuit, qml.device("default.qubit")), {"weights": 2})

        def circuit(self, inputs, weights):
            qml.AngleEmbedding(self.inner(inputs) * (2 if self.training else 1), range(2))
            qml.CRY(weights[0], [0, 1])
            return qml.expval(qml.Z(1))

        def forward(self, x):
            self.steps += 1
            return self.layer(x)

    results = []
    for model in Model(qml.qnn.TorchLayer).double(), Model(TorchLayer).double():
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(6):
            model(X).sum().backward()
            optimiser.step()
        assert "not traced" not in repr(model)
        results.append([model.state_dict(), model.eval()(X)])
    torch.testing.assert_close(*results)
