"""The encoders `iqp` and `amplitude` and the head `qcnn`, against PennyLane's own circuits."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qlego_core import CircuitLayer, LegoClassifier, Probabilities, QlegoError, QuantumLayer
from qlego_core.blocks.encoders import Amplitude, Iqp
from tests.circuit.support import qml
from tests.circuit.test_gates import STRINGS

FEATURES = torch.randn(4, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def assert_prepares(encoder, template):
    outputs = [*STRINGS, Probabilities((0, 1, 2))]
    layer = CircuitLayer(replace(encoder.build(3), observables=outputs))

    @qml.qnode(qml.device("default.qubit"), interface="torch")
    def expected(x):
        template(x)
        words = (dict(zip(p.qubits, p.letters, strict=True)) for p in STRINGS)
        means = [qml.expval(qml.pauli.PauliWord(word).operation()) for word in words]
        return *means, qml.probs(range(3))

    x = FEATURES[:, : encoder.width(3)].clone().requires_grad_()
    ours, theirs = layer(encoder(x)), torch.column_stack(expected(x))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(v.sin().sum(), x) for v in (ours, theirs)))


@pytest.mark.parametrize(
    ("pairs", "pattern"), [("all", None), ("ring", None), ("chain", [[0, 1], [1, 2]])]
)
def test_iqp_is_pennylanes_embedding(pairs, pattern):
    assert_prepares(Iqp(0.7, pairs, 2), lambda x: qml.IQPEmbedding(0.7 * x, range(3), 2, pattern))


@pytest.mark.parametrize("offset", [0, 2])
def test_amplitude_is_pennylanes_embedding(offset):
    added = torch.tensor(4 * [0] + 4 * [offset])
    assert_prepares(
        Amplitude(offset), lambda x: qml.AmplitudeEmbedding(x + added, range(3), normalize=True)
    )


def test_qcnn_pools_as_a_measurement_would():
    layer = QuantumLayer(3, 1, head="qcnn", dtype=torch.float64, options={"head.outputs": 1})
    layer.weights = w = torch.linspace(-2, 3, 22, dtype=torch.float64)

    def stage(w, pairs):
        for a, b in pairs:
            qml.RZ(w[0], a), qml.RZ(w[1], b), qml.RY(w[2], a), qml.RY(w[3], b)
            qml.IsingXX(w[4], [a, b]), qml.IsingYY(w[5], [a, b]), qml.IsingZZ(w[6], [a, b])
        bit = qml.measure(pairs[0][1])
        qml.cond(bit, qml.RX)(w[7], 0), qml.cond(bit, qml.RY)(w[8], 0), qml.RY(w[9], 0)

    @qml.qnode(qml.device("default.qubit"))
    def expected(x):
        qml.AngleEmbedding(x, range(3), "Y")
        stage(w[:10], [(0, 1), (1, 2)])
        stage(w[10:20], [(0, 2)])
        qml.RX(w[20], 0), qml.RY(w[21], 0)
        return qml.expval(qml.Z(0))

    x = FEATURES[:, :3]
    torch.testing.assert_close(layer(x), torch.stack([expected(row) for row in x])[:, None])


@pytest.mark.parametrize(
    ("encoder", "head", "options"),
    [
        ("amplitude", "qcnn", {"head.outputs": 1}),
        ("amplitude", "reupload", {}),
        ("iqp", "qcnn", {"head.tied": False}),
    ],
)
def test_they_tell_classes_on_opposite_sides_of_the_mean(encoder, head, options):
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=(200, 4)) + 3 * y[:, None]
    blocks = {"feature": "raw", "encoder": encoder, "head": head}
    model = LegoClassifier(**blocks, qubits=3, epochs=20, options=options).fit(x[:140], y[:140])
    assert model.score(x[140:], y[140:]) > 0.9


def test_sizes_that_cannot_work_are_refused():
    with pytest.raises(QlegoError, match="2\\^20 features"):
        Amplitude().width(20)
    with pytest.raises(QlegoError, match="more than the 2 qubits"):
        QuantumLayer(2, 1, head="qcnn", options={"head.outputs": 3})
