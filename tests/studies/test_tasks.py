"""Studies of regression and of many classes, and of the heads that solve or search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

from qlego_core import compare
from qlego_core.training.bootstrap import weighted_score
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

SMALL = {"head": "reupload", "qubits": 2, "layers": 1, "epochs": 4, "lr": 0.1, "tune": 1}
SKLEARN = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}


def plane(samples=120, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(samples, 2))
    return x, 500 + x @ [30, -20] + 2 * random.normal(size=samples)


@pytest.mark.parametrize("test_data", [None, plane(60, seed=1)], ids=["resplit", "fixed"])
def test_errors_are_in_the_targets_units_and_lower_is_better(test_data, tmp_path):
    out = tmp_path if test_data else None
    settings = SMALL | {"head": "mlp", "epochs": 10, "seeds": 8, "test_data": test_data, "out": out}
    study = compare(*plane(), task="regression", **settings)
    cells, against = study.cells.set_index("name"), study.comparisons.set_index("b")
    assert study.results["metric"] == "rmse"
    assert cells["mean"]["training mean"] == pytest.approx(np.hypot(30, 20), rel=0.2)
    ridge = cells.loc["ridge regression, unprojected"]
    assert 0 <= ridge.low < ridge["mean"] < ridge.high < 10
    assert against.difference["training mean"] < 0
    assert against.verdict[["training mean", ridge.name]].tolist() == ["better", "worse"]
    assert "points" not in study.verdict
    if out:
        assert "We predicted" in (out / "report.html").read_text()
        again = compare(*plane(), task="regression", **settings)
        assert again.results == study.results


def test_the_verdict_holds_in_any_unit():
    x, y = plane()
    settings = SMALL | {"head": "linear,mlp", "controls": False, "seeds": 5, "task": "regression"}
    usual, tiny = (compare(x, y * unit, **settings).comparisons for unit in (1, 1e-12))
    assert tiny.p[0] == pytest.approx(usual.p[0], rel=1e-2)
    assert tiny.difference[0] * 1e12 == pytest.approx(usual.difference[0], rel=1e-2)


def test_several_targets_reach_every_control():
    x, y = plane()
    y = np.stack([y, x[:, 0] / 100], axis=1)
    study = compare(
        x, y, task="regression", **SMALL, seeds=1, estimators=[LinearRegression(), SVR()]
    )
    cells = study.cells.set_index("name")
    assert cells.error.isna().all()
    assert cells["test.r2"][["LinearRegression", "rbf svm, unprojected"]].min() > 0.9
    assert any("unlike sizes" in text for text in study.warnings)


@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([*SKLEARN]))
def test_a_resample_as_counts_has_the_errors_of_the_repeated_samples(seed, targets, metric):
    random = np.random.default_rng(seed)
    y, values = 1000 + random.normal(size=(2, 20, targets))
    counts = random.integers(3, size=20) + (np.arange(20) < 2)
    rows = np.repeat(np.arange(20), counts)
    found = weighted_score(metric, values, y, counts[None].astype(float))
    assert found[0] == pytest.approx(SKLEARN[metric](y[rows], values[rows]))


def test_many_classes_do_without_the_controls_that_would_take_hours():
    x, y = blobs(612, classes=102, columns=50)
    study = compare(x, y, **SMALL | {"head": "linear", "epochs": 1}, seeds=1)
    means = study.cells.set_index("name")["mean"]
    assert means["logistic regression, unprojected"] > 0.9
    assert not any("svm" in name or "boosting" in name for name in means.index)
    assert sum("is left out" in text for text in study.warnings) == 3


def test_heads_keep_their_own_defaults_and_may_solve_or_search(tmp_path):
    (tmp_path / "study.toml").write_text(
        "[[cell]]\nhead = 'kernel,dressed,qcnn'\n[[cell]]\nhead = 'linear'\nsearch = 2"
    )
    study = compare(*blobs(), config=tmp_path / "study.toml", seeds=1, tune=1, controls=False)
    cells = study.cells
    assert [name.partition(",")[0] for name in cells.name] == [
        "kernel",
        "dressed",
        "qcnn",
        "linear",
    ]
    assert cells["mean"][:2].min() > 0.9
    assert cells["validation.accuracy"].notna().all()
    assert cells.layers[0] == 1
    assert "unentangled" in cells.no_advantage[0]
    assert cells.chosen[3][0]["head"] == "linear"


def test_auto_chooses_anew_on_each_split_and_meets_the_controls():
    study = compare(*blobs(60), head="auto", qubits=2, epochs=2, seeds=1, tune=1)
    assert study.cells.error.isna().all()
    assert study.cells.name[0] == study.cells["blocks.head"][0] == "auto"
    assert study.cells.chosen[0][0]["head"] in ("kernel", "dressed", "reupload", "vqc")
    assert "differences" in study.figures
