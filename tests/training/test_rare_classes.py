"""Probabilities are true to the data, and the balanced cut is a stated threshold."""

import io
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

from qlego_core import LegoClassifier, load
from qlego_core.features.extraction import Part
from qlego_core.training.objectives.classification import Classification
from tests.support import QUICK, qlego, qlego_json

pytestmark = pytest.mark.usefixtures("no_report")


def rare(samples):
    random = np.random.default_rng(0)
    x = random.normal(size=(samples, 4))
    return x, (random.random(samples) < 1 / (1 + np.exp(3.3 - x[:, 0]))).astype(int)


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "reupload", "qubits": 4, "layers": 1, "epochs": 5},
        {"head": "linear", "epochs": 5, "calibrate": True},
        {"head": "kernel", "options": {"head.landmarks": 50}},
    ],
    ids=lambda settings: settings["head"],
)
def test_a_class_of_a_twentieth_gets_its_rate_and_is_still_found(settings):
    x, y = rare(3000)
    model = LegoClassifier(feature="raw", **settings).fit(x[:2000], y[:2000])
    x, y = x[2000:], y[2000:]
    chance, predicted = model.predict_proba(x)[:, 1], model.predict(x)
    assert chance.mean() == pytest.approx(y.mean(), abs=0.02)
    assert np.mean((chance - y) ** 2) <= y.var()
    assert (predicted == (chance > model.thresholds_[1])).all()
    assert (predicted == (model.decision_function(x) > 0)).all()
    assert balanced_accuracy_score(y, predicted) > 0.6
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(x)[:, 1], chance)


@given(st.integers(0, 2**16), st.integers(2, 4), st.floats(0.2, 3))
def test_each_class_gets_its_share_however_timid_or_bold_the_outputs_are(seed, classes, gain):
    random = np.random.default_rng(seed)
    shares = softmax(-1.2 * np.arange(classes))
    y = random.choice(classes, 6000, p=shares)
    outputs = gain * (2 * np.eye(classes)[y] + random.normal(size=(len(y), classes)))
    objective = Classification(range(classes), y)
    objective.calibrate(outputs[:3000], Part(outputs[:3000], y[:3000], y[:3000]), temperature=False)
    chances = objective.probabilities(outputs[3000:])
    np.testing.assert_allclose(chances.mean(axis=0), shares, atol=0.03)
    assert ((chances / objective.thresholds).argmax(axis=1) == outputs[3000:].argmax(axis=1)).all()


def test_the_probe_has_the_loss_of_plain_logistic_regression():
    x, y = rare(3000)
    part = Part(x, y, y)
    plain = log_loss(y, LogisticRegression().fit(x, y).predict_proba(x))
    assert Classification([0, 1], y).probe(part, part).loss == pytest.approx(plain, rel=0.02)


def test_the_commands_state_the_thresholds_and_agree_on_them(tmp_path):
    x, y = rare(600)
    y[x[:, 1] > 1] = 2
    np.savez(data := tmp_path / "rare.npz", x=x, y=y)
    run = tmp_path / "run"
    assert (
        "threshold" in qlego("assemble", *QUICK, "--epochs", 3, "--data", data, "--out", run).output
    )
    summary = qlego_json("evaluate", run, "--data", data)
    thresholds = summary["training"]["thresholds"]
    printed = qlego("predict", run, data)
    table = pd.read_csv(io.StringIO(printed.stdout))
    chances = table[["p_0", "p_1", "p_2"]].to_numpy()
    assert "threshold" in printed.stderr
    assert (table.prediction == (chances / thresholds).argmax(axis=1)).all()
    assert load(run).thresholds_.tolist() == thresholds
    expected = {
        "accuracy": np.mean(table.prediction == y),
        "loss": log_loss(y, chances),
        "roc_auc": roc_auc_score(y, chances, multi_class="ovr"),
    }
    assert {name: summary["test"][name] for name in expected} == pytest.approx(expected, abs=1e-4)
    low, high = summary["intervals"]["balanced_accuracy"]
    assert low < summary["test"]["balanced_accuracy"] < high
    exported = re.search(r"thresholds = (.*)", qlego("export", run, "--qasm").stdout)
    assert json.loads(exported[1]) == thresholds
