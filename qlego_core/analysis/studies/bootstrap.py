"""A metric on many resamples of one test set. A resample is a row of counts, one a sample."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from qlego_core._util.arrays import Floats, Ints
from qlego_core.analysis.studies.study import Metric

DRAWS = 2000

_VALUES_AT_ONCE = 2_000_000


def resampled_scores(metric: Metric, logits: Sequence[Floats], y: Ints, unit: Ints) -> Floats:
    """(draws, models), with the same draws for all. `unit` numbers each sample's group from 0."""
    units, random = int(unit.max()) + 1, np.random.default_rng(1)
    step = max(1, _VALUES_AT_ONCE // len(y))
    pieces = []
    for start in range(0, DRAWS, step):
        draws = min(step, DRAWS - start)
        picked = random.integers(units, size=(draws, units)) + units * np.arange(draws)[:, None]
        counts = np.bincount(picked.ravel(), minlength=draws * units).reshape(draws, units)
        weights = counts.astype(np.float64)[:, unit]
        pieces.append(np.stack([weighted_score(metric, one, y, weights) for one in logits], axis=1))
    return np.concatenate(pieces)


def weighted_score(metric: Metric, logits: Floats, y: Ints, weights: Floats) -> Floats:
    """The metric for each row of `weights`, as `metrics.score` defines it. NaN where undefined."""
    right = logits.argmax(axis=1) == y
    with np.errstate(invalid="ignore"):
        if metric == "accuracy":
            scores = weights @ right.astype(np.float64) / weights.sum(axis=1)
        elif metric == "balanced_accuracy":
            members = (y[:, None] == np.unique(y)).astype(np.float64)
            scores = np.nanmean(weights @ (members * right[:, None]) / (weights @ members), axis=1)
        else:
            log_p = log_softmax(logits.astype(np.float64), axis=1)
            positives = [1] if logits.shape[1] == 2 else range(logits.shape[1])
            each = [_ranking_score(metric, log_p[:, c], y == c, weights) for c in positives]
            scores = np.mean(each, axis=0)
    return np.asarray(scores)


def _ranking_score(metric: Metric, scores: Floats, positive: Ints, weights: Floats) -> Floats:
    order = np.argsort(-scores)
    # Samples of equal score pass a threshold together.
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    ordered = weights[:, order]
    hits = np.add.reduceat(ordered * positive[order], starts, axis=1)
    misses = np.add.reduceat(ordered, starts, axis=1) - hits
    true, false = hits.cumsum(axis=1), misses.cumsum(axis=1)
    if metric == "roc_auc":
        area = (misses * (true - hits / 2)).sum(axis=1) / (true[:, -1] * false[:, -1])
    else:
        area = (hits * true / (true + false).clip(1)).sum(axis=1) / true[:, -1]
    return np.asarray(area)
