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

def mixed(weights, inputs, wires):
    for layer in weights:
        for wire in wires:
            qml.RY(2 * layer[wire] - inputs[wire] + 0.3, wire)
        qml.IsingXX(layer[0], [0, 2])
        qml.CRZ(layer[1], [3, 1])
    return [qml.expval(qml.Z(0) @ qml.X(1)), qml.expval(qml.Y(2))]

def product(weights, inputs, wires):
    qml.RY(weights[0, 0] * inputs[0], 0)

def branching(weights, wires):
    (qml.RX if weights[0, 0] > 0 else qml.RY)(weights[0, 1], 0)

def variance(weights, wires):
    qml.RX(weights[0, 0], 0)
    return qml.var(qml.Z(0))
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


def test_a_function_may_share_weights_upload_inputs_and_measure_strings(ansatze):
    layer = template_layer("ansatze:mixed", ansatze)
    mixed = sys.modules["ansatze"].mixed
    assert_matches_default_qubit(layer, lambda w, x: mixed(w.reshape(LAYERS, -1), x, range(QUBITS)))


def test_a_saved_run_opens_without_importing_its_function(ansatze, tmp_path):
    x, y = np.random.default_rng(0).random((20, 4)), np.arange(20) % 2
    options = ansatze | {"head.template": "ansatze:mixed"}
    model = LegoClassifier(head="template", qubits=QUBITS, epochs=1, options=options).fit(x, y)
    model.save("run")
    del sys.modules["ansatze"]
    np.testing.assert_array_equal(load("run").predict_proba(x), model.predict_proba(x))
    assert "ansatze" not in sys.modules


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ansatze:product", "not a sum of constants"),
        ("ansatze:branching", "change with its weights"),
        ("ansatze:variance", "expectations of Pauli strings"),
        ("ansatze:absent", "failed to import"),
        ("StronglyEntanglingLayer", "Did you mean 'StronglyEntanglingLayers'"),
        ("QFT", "no argument called weights"),
    ],
)
def test_what_is_no_fixed_circuit_is_refused(name, words, ansatze):
    with pytest.raises(QlegoError, match=words):
        template_layer(name, ansatze)
