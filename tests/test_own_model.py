"""Any torch model as a head: its circuits get the run's settings, and a study gives it controls."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import qlego_qiskit
from qlego_core import LegoClassifier, LegoRegressor, QlegoError, QuantumLayer, compare, load
from qlego_core.blocks.module import as_head
from qlego_core.training.model import seeded_torch
from qlego_core.training.module import ModuleModel
from qlego_pennylane import TorchLayer, jit
from tests.remote.conftest import cloud  # noqa: F401
from tests.support import blobs, qlego, qlego_json, refusal, write_blobs

X, Y = blobs(samples=60)
NOISE = "depolarizing=0.05,two_qubit=0.2"


def ansatz(inputs, weights):
    qml.AngleEmbedding(inputs, wires=range(2))
    qml.BasicEntanglerLayers(weights, wires=range(2))
    return [qml.expval(qml.Z(wire)) for wire in range(2)]


def qnode(function=ansatz, **how):
    return qml.QNode(function, qml.device("default.qubit", wires=2), **how)


def qiskit_layer(**settings):
    from qiskit.circuit.library import real_amplitudes, z_feature_map

    encoding, trained = z_feature_map(2, reps=1), real_amplitudes(2, reps=2)
    names = {"input_params": encoding.parameters, "weight_params": trained.parameters}
    return qlego_qiskit.TorchLayer(
        encoding.compose(trained), observables=["IZ", "ZI"], **names, **settings
    )


class RowByRow(nn.Module):
    def __init__(self, **settings):
        super().__init__()
        self.weights, self.circuit = nn.Parameter(torch.rand(3, 2)), jit(qnode(), **settings)

    def forward(self, x):
        return torch.stack([torch.stack(self.circuit(row, self.weights)) for row in x]).float()


LAYERS = {
    "core": lambda **how: QuantumLayer(2, 1, head="reupload", seed=0, **how),
    "pennylane": lambda **how: TorchLayer(qnode(), {"weights": (3, 2)}, **how),
    "frozen": lambda **how: TorchLayer(jit(qnode()), {"weights": (3, 2)}, **how),
    "function": RowByRow,
    "qiskit": qiskit_layer,
}


def around(layer):
    return lambda features, outputs: nn.Sequential(
        nn.Linear(features, 2), layer(), nn.Linear(2, outputs)
    )


def hybrid(features, outputs):
    return around(LAYERS["core"])(features, outputs)


def model_of(build, variant="head", outputs=2):
    with seeded_torch(0):
        return ModuleModel(as_head(build), 3, outputs, variant)


def quantum_weights(kind):
    return sum(p.numel() for p in LAYERS[kind]().parameters())


@pytest.mark.parametrize("kind", LAYERS)
def test_the_runs_noise_is_the_noise_that_the_layer_would_have_been_given(kind):
    fitted = LegoClassifier(head=around(LAYERS[kind]), noise=NOISE, epochs=1).fit(X[:20], Y[:20])
    by_hand = around(lambda: LAYERS[kind](noise=NOISE))(3, 2)
    by_hand.load_state_dict(fitted.module_.state_dict())
    x = torch.tensor(fitted.embed(X[:5]))
    expected, clean = (np.diff(each(x).detach())[:, 0] for each in (by_hand, fitted.module_))
    outputs = np.diff(fitted._outputs(X[:5]))[:, 0]
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    assert np.abs(outputs - clean).max() > 1e-3


@pytest.mark.parametrize("kind", LAYERS)
def test_the_classical_control_has_as_many_parameters_and_trains_them(kind):
    whole, classical = (model_of(around(LAYERS[kind]), v) for v in ("head", "classical"))
    assert whole.parameter_counts() == (quantum_weights(kind), 14)
    assert classical.parameter_counts() == (0, quantum_weights(kind) + 14)
    classical(torch.randn(5, 3), None).square().sum().backward()
    assert all(p.grad.any() for p in classical.parameters() if p.requires_grad)


def test_the_unentangled_control_is_the_circuit_written_without_its_cnots():
    def product(inputs, weights):
        qml.AngleEmbedding(inputs, wires=range(2))
        for row in weights:
            qml.AngleEmbedding(row, wires=range(2))
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    from qlego_core.execution.executor import Executor

    model, x = model_of(around(LAYERS["pennylane"]), "unentangled"), torch.randn(5, 3)
    by_hand = around(lambda: qml.qnn.TorchLayer(qnode(product), {"weights": (3, 2)}))(3, 2)
    by_hand.load_state_dict(model.module.state_dict())
    found = model(x, Executor(model.circuit, "sim"))
    np.testing.assert_allclose(found.detach(), by_hand(x).detach(), atol=1e-5)


def test_one_function_with_two_sets_of_weights_gets_two_stand_ins():
    class Twice(RowByRow):
        def __init__(self, features, outputs):
            super().__init__()
            self.others = nn.Parameter(torch.rand(2, 2))

        def forward(self, x):
            first = torch.stack(self.circuit(x[:, :2], self.weights), dim=1)
            return torch.stack(self.circuit(first, self.others), dim=1)

    model = model_of(Twice, "classical")
    assert [len(layer.weights) for layer in model.stand_ins.layers] == [6, 4]
    assert model(torch.randn(4, 3), None).shape == (4, 2)


def test_layers_in_a_plain_dict_are_trained_too():
    class Hidden(nn.Module):
        def __init__(self, features, outputs):
            super().__init__()
            self.layers, self.out = {"circuit": LAYERS["pennylane"]()}, nn.Linear(2, outputs)

        def forward(self, x):
            return self.out(self.layers["circuit"](x[:, :2]))

    assert model_of(Hidden).parameter_counts() == (6, 6)


def test_a_checkpointed_circuit_keeps_its_noise_in_the_backward_pass():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=False)

    builds = hybrid, lambda *sizes: Checkpointed(*hybrid(*sizes))
    fits = [LegoClassifier(head=build, noise=NOISE, epochs=2).fit(X, Y) for build in builds]
    np.testing.assert_allclose(*(each.predict_proba(X) for each in fits), atol=1e-5)


def test_a_model_that_ends_in_a_softmax_is_the_same_model():
    builds = hybrid, lambda *sizes: hybrid(*sizes).append(nn.Softmax(dim=1))
    fits = [LegoClassifier(head=build, epochs=2).fit(X, Y) for build in builds]
    np.testing.assert_allclose(*(each.predict_proba(X) for each in fits), atol=1e-4)


def test_a_regressor_takes_a_float64_model_and_a_tables_columns_in_order():
    def build(features, outputs):
        return hybrid(features, outputs).double().append(nn.Flatten(0))

    y = 5 + 2 * X[:, 0] - X[:, 1] + X[:, 2]
    fitted = LegoRegressor(head=build, lr=0.1).fit(X, y)
    assert fitted.score(X, y) > 0.8
    assert np.corrcoef(fitted.embed(X).T, X.T).diagonal(3) == pytest.approx(1)


def test_a_run_and_a_pickle_give_the_same_answers(tmp_path):
    fitted = LegoClassifier(head=hybrid, epochs=2, shots=50).fit(X, Y)
    fitted.save(tmp_path / "run")
    with pytest.raises(QlegoError, match=r"hybrid\(\).*blocks="):
        load(tmp_path / "run")
    stored = pickle.dumps(fitted)
    assert b"qlego_core.blocks" not in stored
    for other in load(tmp_path / "run", blocks={"head": hybrid}), pickle.loads(stored):
        np.testing.assert_array_equal(other.predict_proba(X), fitted.predict_proba(X))
    with pytest.raises(QlegoError, match="another circuit"):
        load(tmp_path / "run", blocks={"head": around(LAYERS["pennylane"])})


def test_one_cap_covers_every_circuit_and_the_price_is_what_is_sent(cloud):  # noqa: F811
    def build(features, outputs):
        return hybrid(features, 2).extend([LAYERS["pennylane"](), nn.Linear(2, outputs)])

    with pytest.raises(QlegoError, match="max_usd"):
        LegoClassifier(head=build, backend="qpu", epochs=1).fit(X, Y).predict(X[:5])
    options = {"backend.max_usd": 100}
    fitted = LegoClassifier(head=build, backend="qpu", shots=20, epochs=1, options=options)
    assembly = fitted.fit(X, Y)._assembly
    assert not cloud.jobs
    fitted.predict(X[:5])
    price = assembly.executor.billing.estimate(assembly.requests(5))
    assert cloud.totals() == {"jobs": price.jobs, "circuits": 10, "shots": price.shots}


SHARED = nn.Linear(3, 2)


@pytest.mark.parametrize(
    ("head", "settings", "message"),
    [
        (SHARED, {}, "has been built already"),
        (lambda features, outputs: SHARED, {}, "same weights every time"),
        (lambda: SHARED, {}, r"called as build\(3, 2\)"),
        (lambda features, outputs: None, {}, "must return a torch.nn.Module"),
        (lambda features, outputs: nn.Linear(features, 1), {}, r"shape \(7, 2\)"),
        (lambda features, outputs: nn.Linear(5, outputs), {}, "7 samples of 3 features"),
        (lambda *sizes: hybrid(*sizes).append(nn.Softmax(dim=0)), {}, "rest of its batch"),
        (around(lambda: qml.qnn.TorchLayer(qnode(), {"weights": (1, 2)})), {}, "qlego_pennylane"),
        (around(lambda: LAYERS["core"](shots=10)), {}, "sets its own shots"),
        (around(lambda: LAYERS["core"](noise=NOISE)), {}, "sets its own noise"),
        (nn.Linear, {"noise": NOISE}, "runs no circuit"),
        (hybrid, {"layers": 3}, "can't honour layers"),
        (hybrid, {"encoder": "angle"}, "can't honour encoder"),
        (hybrid, {"lr": "theorem3"}, "can't honour lr"),
        (hybrid, {"shots": "auto"}, "can't honour shots"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*counts as classical")
def test_what_cannot_work_is_refused(head, settings, message):
    with pytest.raises(QlegoError, match=message):
        LegoClassifier(head=head, epochs=1, **settings).fit(X, Y)


@pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")
def test_a_study_adds_both_ablations():
    study = compare(X, Y, head=hybrid, seeds=2, tune=1, epochs=1)
    cells = {cell["name"]: cell for cell in study.results["cells"]}
    assert {"hybrid()", "hybrid(), no entanglement", "hybrid(), classical layers", "mlp"} < {*cells}
    whole, classical = cells["hybrid()"], cells["hybrid(), classical layers"]
    assert sum(whole["parameters"].values()) == sum(classical["parameters"].values())
    assert "classical" in classical["executed_on"]


@pytest.mark.filterwarnings("ignore:.*counts as classical")
def test_noise_passes_over_a_classical_model_beside_a_hybrid_one():
    plan = compare(X, Y, head=[hybrid, nn.Linear], noise=NOISE, controls=False, dry_run=True)
    found = [(cell["noise"], cell["error"]) for cell in plan.results["cells"]]
    assert found == [(NOISE, None), (None, None)]


SOURCE = """
from pathlib import Path
from tests.test_own_model import hybrid as build
Path("imported").touch()
"""


def test_the_command_line_imports_only_what_is_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(SOURCE)
    write_blobs("blobs.npz")
    words = ["--data", "blobs.npz", "--head", "mine:build", "--epochs", 1]
    assert qlego_json("assemble", *words, "--dry-run")["estimate"]["circuits"] > 0
    trained = qlego_json("assemble", *words, "--out", "run")
    assert (trained["qubits"], trained["parameters"]["quantum"]) == (2, quantum_weights("core"))
    assert qlego_json("evaluate", "run", "--head", "mine:build")["test"] == trained["test"]
    qlego("predict", "run", "blobs.npz", "--head", "mine:build")

    del sys.modules["mine"]
    Path("imported").unlink()
    assert "--head" in refusal("evaluate", "run")
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["config"]["head"], manifest["unpackaged"] = "mine:build", []
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert "mine:build" in refusal("evaluate", "run")
    assert not Path("imported").exists()
