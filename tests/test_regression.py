"""Regression, from Python and through every command."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.utils.estimator_checks import parametrize_with_checks

from qlego_core import FeatureBlock, LegoRegressor, QlegoWarning, load
from tests.support import QUICK, qlego, qlego_json, refusal


def measurements(rows=200, seed=0):
    x = np.random.RandomState(seed).standard_normal((rows, 3)).round(3)
    table = pd.DataFrame(x, columns=[*"abc"])
    return table.assign(volts=1e4 + 300 * np.tanh(table.a) + 100 * table.b, amps=1e-3 * table.c)


def small(**changes):
    return LegoRegressor(**{"feature": "raw", "head": "reupload", "qubits": 3} | changes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    measurements().drop(columns="amps").to_csv(folder / "one.csv", index=False)
    measurements().to_csv(folder / "two.csv", index=False)
    measurements(40, seed=1).to_csv(folder / "new.csv", index=False)
    return folder


def assemble(folder, name, targets, *words):
    data = ["--data", folder / f"{name}.csv", "--label-column", targets, "--task", "regression"]
    return qlego_json("assemble", *QUICK, *data, "--out", folder / name, *words)


@pytest.fixture(scope="module")
def one(folder):
    return assemble(folder, "one", "volts")


@pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")
@parametrize_with_checks([LegoRegressor(epochs=20)])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


@pytest.mark.parametrize("head", ["reupload", "linear", "mlp"])
def test_targets_in_any_units_are_learnt_together(head):
    train, test = measurements(), measurements(seed=1)
    model = small(head=head).fit(train[[*"abc"]], train[["volts", "amps"]])
    scores = metrics.r2_score(
        test[["volts", "amps"]], model.predict(test[[*"abc"]]), multioutput="raw_values"
    )
    assert scores.min() > 0.85
    assert list(model.history_[0])[2:6] == [
        "train_loss",
        "train_rmse",
        "validation_loss",
        "validation_rmse",
    ]


def test_the_scores_are_in_the_targets_units(folder, one):
    new = measurements(40, seed=1)
    written = pd.read_csv(io.StringIO(qlego("predict", one["run"], folder / "new.csv").stdout))
    assert list(written.columns) == ["id", "prediction"]
    np.testing.assert_allclose(written.prediction, load(one["run"]).predict(new[[*"abc"]]))
    scores = qlego_json("evaluate", one["run"], "--data", folder / "new.csv")["test"]
    pair = new.volts, written.prediction
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert scores["r2"] == pytest.approx(metrics.r2_score(*pair))
    assert load(one["run"]).score(folder / "new.csv") == pytest.approx(scores["r2"])
    assert one["test"]["r2"] > 0.9 and one["linear_probe"]["r2"] > 0.9
    assert (one["task"], one["test"]["accuracy"]) == ("regression", None)


def test_the_report_shows_predicted_against_true(folder, one):
    page = (folder / "one/report.html").read_text(encoding="utf-8")
    assert "Predicted against true volts" in page
    assert not re.search("classif|accuracy|logit", re.sub(r'src="[^"]*"', "", page))
    pairs = pd.read_csv(folder / "one/report/predicted.csv")
    assert metrics.mean_absolute_error(*pairs.T.values) == pytest.approx(one["test"]["mae"])


@pytest.mark.usefixtures("no_report")
def test_several_targets_get_a_column_each(folder):
    run = assemble(folder, "two", "volts,amps", "--epochs", 2)["run"]
    header = qlego("predict", run, folder / "new.csv").stdout.splitlines()[0]
    assert header == "id,prediction_volts,prediction_amps"


def test_an_exported_circuit_gives_the_values(folder, one):
    program = qlego(
        "export", one["run"], "--qasm", "--data", folder / "new.csv", "--inputs", folder / "in.csv"
    ).stdout
    weights, bias = (
        json.loads(re.search(f"// {n} = (.*)", program)[1]) for n in ("weights", "bias")
    )
    values = pd.read_csv(folder / "in.csv")[["Z0", "Z1", "Z2"]].values @ weights + bias
    np.testing.assert_allclose(
        values[:, 0], load(one["run"]).predict(folder / "new.csv"), atol=0.01
    )


def test_diagnose_leaves_out_what_needs_classes(one):
    found = qlego_json("diagnose", one["run"], "--seconds", 3, "--limit", 16)
    assert not [finding for finding in found["findings"] if finding["problem"]]
    assert found["theory"]["L"] > 0
    assert found["gap"] is found["shots"]["median_margin"] is None


def test_numbers_taken_for_classes_name_the_flag(folder):
    words = ["--data", folder / "one.csv", "--label-column", "volts", "--dry-run"]
    assert "--task regression" in refusal("assemble", *words)


def test_a_model_that_learns_nothing_says_so():
    x, y = measurements()[[*"abc"]], measurements(seed=1).volts
    with pytest.warns(QlegoWarning, match="no better than the .* of always predicting"):
        small(epochs=1, lr=1e-9).fit(x, y)
    with pytest.warns(QlegoWarning) as caught:
        small(epochs=1).fit(x, 0 * y)
    assert "'volts' is the same for every training sample" in str(caught[0].message)


def test_a_loaded_regression_has_no_probabilities(one):
    assert isinstance(model := load(one["run"]), LegoRegressor)
    assert not hasattr(model, "predict_proba")


class ByClass(FeatureBlock):
    pretrainable = True

    def fit(self, data, context):
        self.means = [data.x[np.flatnonzero(data.y == c)].mean(axis=0) for c in data.labels]

    def transform(self, x):
        return x @ np.transpose(self.means)


def test_a_block_that_learns_from_classes_gets_the_targets_quantiles():
    table = measurements()
    model = small(feature=ByClass(), head="linear").fit(table[[*"abc"]], table.volts)
    assert np.all(np.diff(np.array(model.feature_block.means)[:, 0]) > 0)
