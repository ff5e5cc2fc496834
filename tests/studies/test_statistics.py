import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.calibration import Design, share_called
from qlego_core.analysis.studies.statistics import Mean, holm, over_bootstrap, over_resplits
from qlego_core.training.bootstrap import resampled_scores, weighted_score
from qlego_core.training.objectives.classification import score

METRICS = ["accuracy", "balanced_accuracy", "roc_auc", "average_precision"]


def test_the_corrected_test_is_students_with_a_wider_error():
    differences = np.random.default_rng(0).normal(0.01, 0.02, 10)
    plain = stats.ttest_1samp(differences, 0)
    corrected = over_resplits(differences, tested=400, fitted=1600)
    t = plain.statistic * math.sqrt((1 / 10) / (1 / 10 + 400 / 1600))
    assert corrected.p_value() == pytest.approx(2 * stats.t.sf(abs(t), 9))
    uncorrected = over_resplits(differences, tested=1e-9, fitted=1)
    assert uncorrected.interval() == pytest.approx(tuple(plain.confidence_interval()))


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_lies_between_no_adjustment_and_bonferroni_and_keeps_the_order(p):
    adjusted = np.array(holm(p))
    assert (adjusted >= p).all()
    assert (adjusted <= np.minimum(1, len(p) * np.array(p))).all()
    assert (np.diff(adjusted[np.argsort(p, kind="stable")]) >= 0).all()


@pytest.mark.parametrize("difference", [0.0, 0.0025, 0.5, 1.0])
def test_zero_variance_gives_neither_nan_nor_a_p_of_zero(difference):
    values = np.full(10, difference)
    for mean in (
        over_resplits(values, 400, 1600),
        over_bootstrap(values, [values] * np.ones((50, 1)), 400),
    ):
        assert 0 < mean.p_value() <= 1
        assert np.isfinite([*mean.interval(), mean.detectable(6)]).all()
        assert (mean.p_value() < 0.05) == (difference >= 0.5)


def test_the_smallest_detectable_difference_is_found_four_times_in_five():
    mean = Mean(0, error=0.01, freedom=9)
    critical = stats.t.isf(0.05 / 2 / 3, 9)
    assert stats.nct.sf(critical, 9, mean.detectable(3) / 0.01) == pytest.approx(0.8, abs=0.02)


@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from(METRICS))
def test_a_resample_as_counts_scores_as_the_repeated_samples_do(seed, classes, metric):
    random = np.random.default_rng(seed)
    y = np.arange(24) % classes
    logits = random.integers(3, size=(24, classes)).astype(float)  # with ties
    counts = random.integers(3, size=24) + (np.arange(24) < classes)
    rows = np.repeat(np.arange(24), counts)
    found = weighted_score(metric, logits, y, counts[None].astype(float))
    assert found[0] == pytest.approx(getattr(score(logits[rows], y[rows]), metric))


def test_copies_in_a_group_add_no_certainty():
    y, right = np.zeros(50, int), np.arange(50) < 35
    logits = np.stack([right, ~right], axis=1).astype(float)
    rows = np.repeat(np.arange(50), 8)
    spread = resampled_scores("accuracy", [logits[rows]], y[rows], unit=rows).std()
    assert spread == pytest.approx(math.sqrt(0.7 * 0.3 / 50), rel=0.05)


@pytest.mark.parametrize(
    "design", [Design(False), Design(True, tested=1000)], ids=["resplit", "fixed"]
)
def test_false_findings_are_rare_and_a_gap_of_five_points_is_found(design):
    studies = 100
    assert share_called(design, 0, studies) <= stats.binom.ppf(0.99, studies, 0.05) / studies
    assert share_called(design, 0.05, 20) >= 0.8
