import sys

import numpy as np
import pennylane as qml
import pytest
import torch

from qlego_core import LegoClassifier, QlegoError, QuantumLayer, load
from qlego_core.conformance import checks_for

QUBITS, LAYERS = 4, 2
ANSATZE = """
import pennylane as qml
import torch

def mixed(weights, inputs, wires):
    for layer in weights:
        for wire in wires:
            qml.RY(2 * layer[wire] - inputs[wire] + 0.3, wire)
        qml.IsingXX(layer[0], [0, 2])
        qml.CRZ(layer[1], [3, 1])
    return [qml.expval(qml.Z(0) @ qml.X(1)), qml.expval(qml.Y(2))]

def product(weights, inputs, wires):
    qml.IQPEmbedding(inputs, wires)
    for layer in weights:
        for wire in wires:
            qml.RY(layer[wire] * inputs[wire], wire)
        qml.CRX(layer.tanh().sum(), [0, 1])
    return [qml.var(qml.Z(0)), qml.expval(qml.X(1) + 2 * qml.Z(3))]

def outside(weights, wires):
    qml.RX(weights[0, 0] * torch.ones((), requires_grad=True), 0)

def random(weights, wires):
    qml.RX(weights[0, 0] * torch.rand(()), 0)

def branching(weights, wires):
    (qml.RX if weights[0, 0] > 0 else qml.RY)(weights[0, 1], 0)

def state(weights, wires):
    qml.RX(weights[0, 0], 0)
    return qml.state()
"""


@pytest.fixture
def ansatze(tmp_path, monkeypatch):
    (tmp_path / "ansatze.py").write_text(ANSATZE)
    monkeypatch.chdir(tmp_path)
    yield {"head.shape": "layers,qubits"}
    sys.modules.pop("ansatze", None)


def assert_matches_default_qubit(layer, ansatz):
    """`ansatz` takes flat weights and the angles, and may return its own measurements."""

    @qml.qnode(qml.device("default.qubit", wires=QUBITS), interface="torch")
    def circuit(weights, angles):
        qml.AngleEmbedding(angles, range(QUBITS), "Y")
        own = ansatz(weights.flatten(), angles)
        return own if isinstance(own, list) else [qml.expval(qml.Z(q)) for q in range(QUBITS)]

    generator = torch.Generator().manual_seed(0)
    layer.weights.data = torch.randn(layer.weights.shape, generator=generator).double()
    angles = torch.rand(QUBITS, generator=generator).double().requires_grad_()
    results = []
    for values in layer(angles[None])[0], torch.stack(circuit(layer.weights, angles)):
        total = values @ torch.arange(1.0, len(values) + 1).double()
        results.append([values, *torch.autograd.grad(total, (layer.weights, angles))])
    torch.testing.assert_close(*results, atol=1e-8, rtol=0)


def template_layer(name, options):
    options = {"head.template": name, **options}
    return QuantumLayer(QUBITS, LAYERS, head="template", dtype=torch.float64, options=options)


@pytest.mark.parametrize("check", checks_for("vqc") + checks_for("template"), ids=str)
def test_it_conforms(check):
    check()


@pytest.mark.parametrize("name", ["StronglyEntanglingLayers", "BasicEntanglerLayers"])
def test_a_template_computes_what_pennylane_does(name):
    template = getattr(qml, name)
    shape = template.shape(LAYERS, QUBITS)
    assert_matches_default_qubit(
        template_layer(name, {}), lambda w, _: template(w.reshape(shape), range(QUBITS))
    )


def test_a_template_with_two_arrays_of_weights():
    def ansatz(weights, _):
        rest = weights[QUBITS:].reshape(LAYERS, QUBITS - 1, 2)
        qml.SimplifiedTwoDesign(weights[:QUBITS], rest, range(QUBITS))

    assert_matches_default_qubit(template_layer("SimplifiedTwoDesign", {}), ansatz)


@pytest.mark.parametrize("name", ["mixed", "product"])
def test_a_function_may_compute_its_angles_and_choose_its_outputs(name, ansatze):
    layer = template_layer(f"ansatze:{name}", ansatze)
    gates = getattr(sys.modules["ansatze"], name)
    assert_matches_default_qubit(layer, lambda w, x: gates(w.reshape(LAYERS, -1), x, range(QUBITS)))


@pytest.mark.parametrize(("layers", "repeats"), [(None, 1), (3, 3)])
def test_a_function_object_runs_once_unless_asked(layers, repeats, tmp_path):
    def ansatz(weights, inputs):
        qml.CRY(weights[0] * inputs[0], [0, 1])
        qml.RX(weights[1], 1)
        return qml.expval(qml.Z(1))

    x, y = np.random.default_rng(0).random((20, 4)), np.arange(20) % 2
    options = {"head.template": ansatz, "head.shape": "2"}
    model = LegoClassifier(head="template", qubits=2, layers=layers, epochs=1, options=options)
    model.fit(x, y).save(tmp_path / "run")
    assert [gate.name for gate in model.circuit_.gates].count("RX") == repeats
    np.testing.assert_array_equal(load(tmp_path / "run").predict_proba(x), model.predict_proba(x))


@pytest.mark.parametrize("name", ["mixed", "product"])
def test_a_saved_run_opens_without_importing_its_function(name, ansatze):
    x, y = np.random.default_rng(0).random((20, 4)), np.arange(20) % 2
    options = ansatze | {"head.template": f"ansatze:{name}"}
    model = LegoClassifier(head="template", qubits=QUBITS, epochs=1, options=options).fit(x, y)
    model.save("run")
    del sys.modules["ansatze"]
    np.testing.assert_array_equal(load("run").predict_proba(x), model.predict_proba(x))
    assert "ansatze" not in sys.modules


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ansatze:outside", "none of its weights"),
        ("ansatze:random", "draws random numbers"),
        ("ansatze:branching", "change with its weights"),
        ("ansatze:state", "Return expval"),
        ("ansatze:absent", "failed to import"),
        ("StronglyEntanglingLayer", "Did you mean 'StronglyEntanglingLayers'"),
        ("QFT", "no argument called weights"),
    ],
)
def test_what_is_no_fixed_circuit_is_refused(name, words, ansatze):
    with pytest.raises(QlegoError, match=words):
        template_layer(name, ansatze)
