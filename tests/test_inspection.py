"""What a fitted or loaded model shows of itself, and the arguments that steer `fit`."""

import warnings

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from qlego_core import Circuit, LegoClassifier, Noise, Pauli, QlegoError, load
from qlego_core.blocks.reupload import Reupload
from tests.support import blobs


def small(**changes):
    settings = {"feature": "raw", "head": "reupload", "qubits": 3, "layers": 2, "epochs": 6}
    return LegoClassifier(**settings | {"lr": 0.1} | changes)


@pytest.fixture(scope="module")
def table():
    x, y = blobs(classes=3)
    return pd.DataFrame(x, columns=[*"abc"]), np.array(["ash", "elm", "oak"])[y]


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    model, run = small(epochs=20).fit(*table), tmp_path_factory.mktemp("run")
    model.save(run)
    return model, run


def test_the_members_lead_from_samples_to_probabilities(table, saved):
    (x, _), (model, _) = table, saved
    features, values = model.embed(x), model.expectations(x)
    assert features.shape == values.shape == (90, 3)
    np.testing.assert_allclose(features.std(axis=0), 1, atol=0.1)
    np.testing.assert_allclose(softmax(model.decision_function(x), axis=1), model.predict_proba(x))

    trained = model._assembly.model
    slots = (s.detach().numpy() for s in trained.slots(torch.tensor(features[:1])))
    angles = iter(model.circuit_.angles(*slots)[0])

    @qml.qnode(qml.device("default.qubit"))
    def reference():
        for gate in model.circuit_.gates:
            getattr(qml, gate.name)(*([next(angles)] if gate.angle else []), wires=gate.qubits)
        return [qml.expval(qml.Z(qubit)) for qubit in range(3)]

    np.testing.assert_allclose(values[0], reference(), atol=1e-5)


def test_two_classes_have_one_margin():
    x, y = blobs()
    model = small().fit(x, y)
    np.testing.assert_allclose(
        expit(model.decision_function(x)), model.predict_proba(x)[:, 1], atol=1e-6
    )


def test_a_loaded_model_shows_the_same(table, saved):
    (x, y), (model, run) = table, saved
    loaded = load(run)
    for member in ("embed", "expectations", "decision_function", "predict"):
        np.testing.assert_array_equal(getattr(loaded, member)(x), getattr(model, member)(x))
    assert (loaded.circuit_, loaded.history_) == (model.circuit_, model.history_)
    assert loaded.score(x, y) == model.score(x, y) > 0.8
    assert repr(loaded.draw()) == model.draw()
    assert len(loaded.draw().splitlines()) == 3
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(clone(loaded).fit(x, y).expectations(x), model.expectations(x))
    curve = loaded.plot_history().axes[0].lines[0].get_ydata()
    assert list(curve) == [epoch["train_loss"] for epoch in model.history_]
    assert "Training" in (run / "report.html").read_text(encoding="utf-8")


def test_a_path_serves_for_samples_and_their_labels(table, saved, tmp_path):
    (x, y), (model, run) = table, saved
    x.assign(label=y).to_csv(path := tmp_path / "new.csv", index=False)
    for trained in (model, load(run)):
        assert list(trained.predict(path)) == list(trained.predict(str(path)))
        assert list(trained.predict(path)) == list(model.predict(x))
    assert load(run).score(path) == model.score(path) == model.score(x, y)
    with pytest.raises(QlegoError, match=r"There is no file 'gone\.csv'"):
        load(run).predict("gone.csv")
    with pytest.raises(QlegoError, match="Give y"):
        load(run).score(x)


def test_what_a_model_lacks_is_refused():
    with pytest.raises(NotFittedError):
        small().embed(blobs()[0])
    model = small(head="linear").fit(*blobs())
    assert model.circuit_ is None
    with pytest.raises(QlegoError, match="linear is classical"):
        model.expectations(blobs()[0])


def test_a_search_sets_options_by_nested_names():
    options = {"encoder.squash": "tanh"}
    model = small(options=options, epochs=2)
    search = GridSearchCV(model, {"head__entangler": ["ring"]}, cv=2).fit(*blobs())
    best = search.best_estimator_
    assert sum(gate.name == "CNOT" for gate in best.circuit_.gates) == 6
    assert clone(best).get_params()["head__entangler"] == "ring"
    assert best.get_params()["encoder__squash"] == "tanh"
    assert options == {"encoder.squash": "tanh"}
    with pytest.raises(QlegoError, match=r"Did you mean 'head\.entangler'"):
        small().set_params(head__entangle="ring").fit(*blobs())


def test_patience_stops_and_verbose_prints_each_epoch(capsys):
    x = np.random.RandomState(0).standard_normal((60, 3))
    with warnings.catch_warnings(action="ignore"):
        model = small(epochs=50, patience=1, verbose=True).fit(x, np.arange(60) % 2)
    losses = [epoch["validation_loss"] for epoch in model.history_]
    assert np.argmin(losses) == len(losses) - 2
    assert capsys.readouterr().out.count("validation loss") == len(losses)


def test_weights_decide_between_labels_that_disagree():
    x, y = blobs(120)
    both = np.r_[x, x], np.r_[y, 1 - y]
    for weights, labels in (([1, 0], y), ([0.1, 1], 1 - y)):
        with warnings.catch_warnings(action="ignore"):
            model = small().fit(*both, sample_weight=np.repeat(weights, 120))
        assert model.score(x, labels) > 0.9
    even = small().fit(x, y, sample_weight=np.full(120, 7.0))
    np.testing.assert_array_equal(even.predict_proba(x), small().fit(x, y).predict_proba(x))
    with pytest.raises(ValueError, match="Negative"):
        small().fit(x, y, sample_weight=-np.ones(120))


@pytest.mark.usefixtures("no_report")
def test_a_noise_object_is_applied_and_saved(tmp_path):
    x, y = blobs()
    model = small(noise=Noise(readout=(0.5, 0.0, 0.1), two_qubit=((0, 1, 0.02),))).fit(x, y)
    values = model.expectations(x)
    assert np.abs(values[:, 0]).max() < 1e-6 < np.abs(values[:, 1]).max()
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).expectations(x), values)
    assert np.abs(load(tmp_path, noise=Noise()).expectations(x)[:, 0]).max() > 0.01


class OneOutput(Reupload):
    default_layers = 3

    def build(self, encoding, layers):
        whole = super().build(encoding, layers)
        return Circuit(whole.qubits, whole.gates, (Pauli("Z", (2,)),))


def test_a_head_with_one_output_tells_two_classes_apart_at_its_own_depth():
    model = small(head=OneOutput(), layers=None).fit(*blobs())
    assert model.score(*blobs()) > 0.9
    assert model.circuit_.shared_slots == 3 * 3 * 3


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("mode", ["no_grad", "inference_mode", "float64"])
def test_the_callers_torch_settings_change_nothing(mode, table, saved, tmp_path):
    (x, y), (usual, run) = table, saved
    try:
        torch.set_default_dtype(torch.float64 if mode == "float64" else torch.float32)
        with getattr(torch, mode.replace("float64", "enable_grad"))():
            found = [model.predict_proba(x) for model in (small(epochs=20).fit(x, y), load(run))]
            assert (torch.get_default_dtype() == torch.float64) == (mode == "float64")
    finally:
        torch.set_default_dtype(torch.float32)
    for probabilities in found:
        np.testing.assert_array_equal(probabilities, usual.predict_proba(x))
