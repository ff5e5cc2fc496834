"""No outlier sets the scale of a column or of a target."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import LegoClassifier, LegoRegressor, QlegoError, QlegoWarning, load
from qlego_core.features.clipping import Clipping

pytestmark = pytest.mark.usefixtures("no_report")

X = np.random.default_rng(0).normal(size=(600, 4))
SIGNAL = X[:, 0] + X[:, 1] / 2
LABELS = (SIGNAL > 0).astype(int)


def regressor():
    options = {"head.start": "random"}
    return LegoRegressor(feature="raw", head="linear", qubits=4, epochs=10, lr=0.1, options=options)


@given(st.integers(0, 2**16), st.integers(1, 5), st.floats(1.5, 30))
def test_outliers_are_clipped_to_just_beyond_the_rest_which_is_untouched(seed, outliers, power):
    random = np.random.default_rng(seed)
    clean = random.normal(size=(200, 3))
    spoiled = clean.copy()
    spoiled[:outliers, 0] = random.choice([-1, 1], outliers) * 10**power * (1 + np.arange(outliers))
    clipped = Clipping.fit(spoiled)(spoiled)
    assert (clipped[outliers:] == clean[outliers:]).all()
    assert (np.abs(clipped[:outliers, 0]) > 2).all()
    assert clipped[:, 0].std() < 1.6


def test_ordinary_columns_are_left_alone():
    random, rows = np.random.default_rng(0), 1000
    columns = [
        random.normal(size=rows),
        random.lognormal(size=rows),
        random.poisson(0.5, rows),
        random.random(rows) < 0.01,
        random.exponential(size=rows) * (random.random(rows) < 0.03),
        np.ones(rows),
    ]
    assert Clipping.fit(np.column_stack(columns)) is None


@pytest.mark.parametrize("settings", [{"head": "reupload"}, {"head": "linear"}])
def test_one_wild_cell_costs_no_accuracy(settings, tmp_path):
    spoiled = X[:200].copy()
    spoiled[3, 0] = -9999
    clean, model = (
        LegoClassifier(qubits=4, epochs=15, **settings).fit(x, LABELS[:200])
        for x in (X[:200], spoiled)
    )
    score = model.score(X[200:], LABELS[200:])
    assert score > 0.9
    assert score == pytest.approx(clean.score(X[200:], LABELS[200:]), abs=0.03)
    model.save(tmp_path)
    for copy in load(tmp_path), pickle.loads(pickle.dumps(model)):
        assert (copy.embed(spoiled) == model.embed(spoiled)).all()


@pytest.mark.parametrize("row", range(6))
def test_one_wild_target_in_either_split_costs_no_accuracy(row):
    y = SIGNAL[:200].copy()
    y[row] = 1e6
    with pytest.warns(QlegoWarning, match="has outliers"):
        model = regressor().fit(X[:200], y)
    assert model.score(X[200:], SIGNAL[200:]) > 0.9
    assert (pickle.loads(pickle.dumps(model)).predict(X[200:]) == model.predict(X[200:])).all()


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e-60, 0), (1e60, 0), (1e-3, 7.2e9)])
def test_the_unit_of_a_target_makes_no_difference(unit, offset):
    y = offset + unit * SIGNAL
    found = (regressor().fit(X[:200], y[:200]).predict(X[200:]) - offset) / unit
    expected = regressor().fit(X[:200], SIGNAL[:200]).predict(X[200:])
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_target_too_small_to_square_is_refused():
    with pytest.raises(QlegoError, match="other units"):
        regressor().fit(X, 1e-200 * SIGNAL)


def test_a_constant_target_is_predicted_exactly():
    with pytest.warns(QlegoWarning, match="is the same for every") as caught:
        model = regressor().fit(X[:200], np.full(200, 1e-9))
    assert len(caught) == 1
    assert (model.predict(X[200:]) == 1e-9).all()
