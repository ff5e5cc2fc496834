"""Knowing what a model hasn't seen, and how far to trust its probabilities."""

import io
import shutil
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_digits

from qlego_core import LegoClassifier, LegoRegressor, QlegoError, QlegoWarning, load
from qlego_core.data.images import sketch
from qlego_core.features.familiarity import UNFAMILIAR, Familiarity
from qlego_core.training.objectives.calibration import calibration_error, fitted_temperature
from tests.support import FIXTURES, QUICK, blobs, qlego, qlego_json, write_blobs


def quick(**changes):
    return LegoClassifier(**{"feature": "pca", "head": "linear", "epochs": 1} | changes)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("familiar")
    data = write_blobs(folder / "blobs.npz", samples=300)
    qlego("assemble", *QUICK, "--data", data, "--epochs", 3, "--calibrate", "--out", folder / "run")
    x, y = blobs(20, seed=5)
    x[-2:] += 30
    np.savez(folder / "new.npz", x=x, y=y)
    return folder / "run"


@given(st.integers(0, 2**16), st.integers(1, 30))
def test_samples_like_the_held_out_ones_get_uniform_familiarity(seed, width):
    x = np.random.RandomState(seed).standard_t(4, (1300, width)).astype(np.float32)
    judge = Familiarity.fit(lambda rows: [x[rows]], np.arange(300), np.arange(300, 800), seed)
    shares = judge([x[800:]])
    assert abs((shares < 0.5).mean() - 0.5) < 0.13
    assert (shares < UNFAMILIAR).mean() < 0.05


@pytest.mark.parametrize("scale", [1e-32, 1e25])
def test_the_unit_of_a_feature_makes_no_difference(scale):
    x = np.random.RandomState(0).standard_normal((300, 3)).astype(np.float32)

    def shares(x):
        judge = Familiarity.fit(lambda rows: [x[rows]], np.arange(100), np.arange(100, 200), 0)
        return judge([x[200:]])

    np.testing.assert_allclose(shares(x * np.float32([1, 1, scale])), shares(x), atol=0.011)


@pytest.mark.parametrize("name", ["digits", "heavy tails"])
def test_at_most_one_ordinary_split_in_twenty_is_warned_of(name):
    random = np.random.default_rng(0)
    x = load_digits().data if name == "digits" else random.standard_t(3, (1000, 5))
    x, progress, splits = x.astype(np.float32), Mock(), 100
    for seed in range(splits):
        test, held, train = np.split(random.permutation(len(x)), [len(x) // 5, len(x) // 3])
        judge = Familiarity.fit(lambda rows: [x[rows]], train[:500], held, seed)
        judge.review(judge([x[test]]), progress)
    assert progress.warn.call_count <= splits / 20


def test_one_far_sample_among_many_is_warned_of():
    x = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
    judge, progress = (
        Familiarity.fit(lambda rows: [x[rows]], *np.split(np.arange(800), 2), 0),
        Mock(),
    )
    x[-1, 0] = 100
    judge.review(judge([x[800:]]), progress)
    progress.warn.assert_called_once()


def test_predict_counts_the_unfamiliar_and_adds_columns_only_when_asked(run):
    plain = qlego("predict", run, run.parent / "new.npz")
    assert "Warning: 2 of 20 samples are unfamiliar" in plain.stderr
    asked = qlego("predict", run, run.parent / "new.npz", "--familiarity")
    before, table = (pd.read_csv(io.StringIO(result.stdout)) for result in (plain, asked))
    pd.testing.assert_frame_equal(table.drop(columns=["familiarity", "unfamiliar"]), before)
    assert table.unfamiliar.tolist() == [False] * 18 + [True] * 2
    np.testing.assert_allclose(
        load(run).familiarity(run.parent / "new.npz"), table.familiarity, atol=1e-6
    )


def test_evaluate_and_python_warn_too(run):
    (warning,) = qlego_json("evaluate", run, "--data", run.parent / "new.npz")["warnings"]
    with pytest.warns(QlegoWarning) as caught:
        load(run).predict(run.parent / "new.npz")
    assert [str(each.message) for each in caught] == [warning]
    assert qlego_json("evaluate", run)["warnings"] == []


@pytest.mark.filterwarnings("ignore:The model")
def test_blanks_and_noise_are_flagged_though_their_features_look_average():
    random = np.random.RandomState(0)
    noise = random.standard_normal((260, 24, 24))
    scans = gaussian_filter(noise, (0, 1.5, 1.5))
    model = quick().fit(scans[:200], np.arange(200) % 2)
    strangers = np.concatenate([np.zeros((1, 24, 24)), scans.std() * noise[200:210]])
    assert (model.familiarity(strangers) < UNFAMILIAR).all()
    assert (model.familiarity(scans[200:]) < UNFAMILIAR).mean() <= 0.05


def test_an_images_sketch_tells_noise_from_a_faint_signal_but_not_one_noise_level_from_another():
    random = np.random.RandomState(0)
    signal = gaussian_filter(random.standard_normal((300, 50, 50)), (0, 3, 3))
    signal /= signal.std()

    def sketches(noise, gain=1.0):
        return sketch(gain * signal + noise * random.standard_normal(signal.shape))

    faint = sketches(noise=1.2)
    views = [np.zeros((300, 1), np.float32), faint]
    judge = Familiarity.fit(lambda rows: [v[rows] for v in views], *np.split(np.arange(300), 2), 0)
    assert (judge([views[0], sketches(noise=1, gain=0)]) < UNFAMILIAR).all()
    assert (judge([views[0], sketches(noise=0.4)]) < UNFAMILIAR).mean() <= 0.05


@pytest.mark.filterwarnings("ignore:The model")
def test_repeats_are_unfamiliar_dna():
    letters = np.random.RandomState(0).choice([*"ACGT"], (200, 60))
    model = quick().fit([*map("".join, letters)], np.arange(200) % 2)
    assert (model.familiarity(["AC" * 30, "N" * 60, "T" * 60]) < UNFAMILIAR).tolist() == [
        True,
        True,
        True,
    ]


def test_a_run_of_format_1_judges_by_its_projected_features(tmp_path):
    folder = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "old")
    model, samples = load(folder / "run"), pd.read_csv(folder / "samples.csv")
    numbers = samples.select_dtypes(float)
    assert np.median(model.familiarity(samples)) > 0.1
    assert (model.familiarity(samples.assign(**(numbers + 1e3))) < 1e-4).all()


def test_a_temperature_undoes_overconfidence():
    random = np.random.RandomState(0)
    logits = 2 * random.standard_normal((20_000, 2))
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fitted_temperature(3 * logits, y) == pytest.approx(3, rel=0.03)
    confidence, right = softmax(3 * logits, axis=1).max(axis=1), logits.argmax(axis=1) == y
    achieved, claimed = calibration_curve(right, confidence, n_bins=10)
    weights = np.histogram(confidence, np.linspace(0.5, 1, 6))[0]
    expected = np.average(abs(achieved - claimed), weights=weights)
    assert calibration_error(confidence, right) == pytest.approx(expected)


def test_calibrating_changes_the_probabilities_alone_and_is_saved(tmp_path):
    x, y = blobs(300)
    timid = {"options": {"head.start": "random"}}
    plain, scaled = (quick(calibrate=asked, **timid).fit(x, y) for asked in (False, True))
    assert (plain.predict(x) == scaled.predict(x)).all()
    errors = [
        calibration_error(m.predict_proba(x).max(axis=1), m.predict(x) == y)
        for m in (plain, scaled)
    ]
    assert errors[1] < errors[0] / 2
    scaled.save(tmp_path)
    np.testing.assert_allclose(load(tmp_path).predict_proba(x), scaled.predict_proba(x))
    with pytest.raises(QlegoError, match="regression has none"):
        LegoRegressor(calibrate=True).fit(x, x[:, 0])


def test_a_calibrated_run_scores_the_same_when_opened_again(run):
    stored = qlego_json("resume", run)
    assert stored["training"]["temperature"] != 1
    assert qlego_json("evaluate", run)["test"] == stored["test"]
    assert "temperature of" in (run / "report.html").read_text()
