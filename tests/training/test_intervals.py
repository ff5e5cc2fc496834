"""The intervals of one run's test scores."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from qlego_core.features.extraction import Part
from qlego_core.training.intervals import score_intervals
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.regression import Regression
from tests.support import QUICK, qlego, qlego_json, write_blobs


def intervals(outputs, y, groups=None):
    objective = Classification([0, 1], y) if y.ndim == 1 else Regression(["t"], y)
    if y.ndim == 2:
        outputs = objective.targets(outputs).numpy()
    part = Part(outputs, y, np.arange(len(y)), groups=groups)
    return score_intervals(objective, outputs, part, objective.score(outputs, y))


def logits(margins):
    return np.stack([np.zeros_like(margins), margins], axis=1)


@pytest.mark.parametrize("right", [0, 13, 20])
def test_accuracy_has_wilsons_interval(right):
    y = np.arange(20) % 2
    found = intervals(logits((2.0 * y - 1) * np.where(np.arange(20) < right, 1, -1)), y)
    expected = binomtest(right, 20).proportion_ci(method="wilson")
    assert found["accuracy"] == pytest.approx(expected, abs=1e-6)
    assert found["balanced_accuracy"] == pytest.approx(expected, abs=0.02)


def test_the_intervals_hold_the_true_scores():
    truth = {"balanced_accuracy": norm.cdf(1), "roc_auc": norm.cdf(2**0.5)}
    truth |= {"rmse": 2, "mae": 2 * (2 / np.pi) ** 0.5, "r2": 1 - 4 / 25}
    random, held = np.random.default_rng(0), []
    for _ in range(60):
        y, targets = (np.arange(60) < 20).astype(int), 100 + random.normal(0, 5, (60, 1))
        found = intervals(logits(2 * y - 1 + random.normal(size=60)), y)
        found |= intervals(targets + random.normal(0, 2, (60, 1)), targets)
        held.append([found[name][0] < true < found[name][1] for name, true in truth.items()])
    assert np.mean(held, axis=0).min() >= 0.86
    assert np.mean(held) < 0.99


def test_copies_in_a_group_count_as_one_sample():
    y = np.arange(40) % 2
    outputs = logits(2 * y - 1 + np.random.default_rng(0).normal(size=40))
    rows = np.arange(40).repeat(25)
    copied = intervals(outputs[rows], y[rows], groups=rows)
    assert copied["accuracy"] == pytest.approx(intervals(outputs, y)["accuracy"], abs=0.02)


def test_a_score_that_cannot_move_has_none():
    assert not {"balanced_accuracy", "roc_auc"} & {*intervals(np.zeros((30, 2)), np.arange(30) % 2)}


def test_evaluate_gives_intervals_and_warns_of_one_class(tmp_path):
    write_blobs(data := tmp_path / "data.npz")
    run = tmp_path / "run"
    whole = qlego_json("assemble", *QUICK, "--data", data, "--out", run)
    few = qlego_json("evaluate", run, "--limit", 6)
    low, high = few["intervals"]["accuracy"]
    assert low <= few["test"]["accuracy"] <= high
    assert high - low > np.ptp(whole["intervals"]["accuracy"])
    assert qlego_json("evaluate", run, "--dry-run")["intervals"] == {}
    flattened = qlego("evaluate", run, "--noise", "damping=1")
    assert "95% intervals" in flattened.stdout
    assert "predicts one class for 100%" in flattened.stderr
