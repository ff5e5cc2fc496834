"""`vqc` and `linear` begin as the solved linear model of the training split."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from qlego_core import LegoClassifier, LegoRegressor, QlegoError

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

UNTRAINED = {"feature": "raw", "qubits": 6, "epochs": 1, "lr": 1e-9}


def planes(samples, classes, seed=0):
    """Classes that flat boundaries part."""
    x = np.random.default_rng(seed).normal(size=(samples, 6))
    return x, (x @ np.linalg.qr(np.random.default_rng(9).normal(size=(6, classes)))[0]).argmax(1)


@pytest.mark.parametrize("classes", [2, 3])
def test_linear_starts_as_logistic_regression(classes):
    y = np.arange(4 * classes) % classes  # so few that none is held out
    x = planes(len(y), classes)[0] + y[:, None]
    model = LegoClassifier(head="linear", **UNTRAINED).fit(x, y)
    expected = LogisticRegression().fit(features := model.embed(x), y).predict_proba(features)
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-3)


@pytest.mark.parametrize("layers", [2, 3, 4])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_circuit_knows_a_linear_rule_before_its_first_step(classes, layers):
    (x, y), (new, truth) = planes(200, classes), planes(500, classes, seed=1)
    linear, random = (
        LegoClassifier(head="vqc", layers=layers, options={"head.start": start}, **UNTRAINED)
        .fit(x, y)
        .score(new, truth)
        for start in ("linear", "random")
    )
    assert linear > 0.82
    assert random < 0.65


def test_a_regression_starts_from_ridge():
    x = planes(400, 2)[0]
    y = 3 + x[:, 0] - 2 * x[:, 4]
    model = LegoRegressor(head="vqc", **UNTRAINED).fit(x[:200], y[:200])
    assert model.score(x[200:], y[200:]) > 0.9


def test_the_start_adds_no_gate_and_no_parameter():
    started, plain = (
        LegoClassifier(head="vqc", options=options, **UNTRAINED).fit(*planes(40, 2))
        for options in ({}, {"head.start": "random"})
    )
    assert started.circuit_ == plain.circuit_
    assert started._run.manifest.summary.parameters == plain._run.manifest.summary.parameters


def test_a_head_that_has_no_such_start_refuses_the_option():
    with pytest.raises(QlegoError, match="start"):
        LegoClassifier(head="mlp", options={"head.start": "linear"}).fit(*planes(40, 2))
