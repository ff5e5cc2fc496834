"""A metric on many resamples of one test set. A resample is a row of counts, one a sample."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from qlego_core._util.arrays import Array, Floats, Ints

DRAWS = 2000
RANKING_METRICS = ("roc_auc", "average_precision")

_VALUES_AT_ONCE = 2_000_000


def resampled_scores(
    metric: str, logits: Sequence[Floats], y: Array, unit: Ints, draws: int = DRAWS
) -> Floats:
    """(draws, models), with the same draws for all. `unit` numbers each sample's group from 0."""
    units, random = int(unit.max()) + 1, np.random.default_rng(1)
    step = max(1, _VALUES_AT_ONCE // len(y))
    pieces = []
    for start in range(0, draws, step):
        rows = min(step, draws - start)
        picked = random.integers(units, size=(rows, units)) + units * np.arange(rows)[:, None]
        counts = np.bincount(picked.ravel(), minlength=rows * units).reshape(rows, units)
        weights = counts.astype(np.float64)[:, unit]
        pieces.append(np.stack([weighted_score(metric, one, y, weights) for one in logits], axis=1))
    return np.concatenate(pieces)


def weighted_score(metric: str, logits: Floats, y: Array, weights: Floats) -> Floats:
    """The metric for each row of `weights`, as the objectives define it. NaN where undefined.

    For a metric of errors, `logits` are the predicted values.
    """
    if metric in ("rmse", "mae", "r2"):
        return _error_score(metric, logits, y, weights / weights.sum(axis=1, keepdims=True))
    right = logits.argmax(axis=1) == y
    with np.errstate(invalid="ignore"):
        if metric == "accuracy":
            scores = weights @ right.astype(np.float64) / weights.sum(axis=1)
        elif metric == "balanced_accuracy":
            members = csr_array((np.ones(len(y)), (np.arange(len(y)), y)))
            scores = np.nanmean((weights * right) @ members / (weights @ members), axis=1)
        else:
            log_p = log_softmax(logits.astype(np.float64), axis=1)
            positives = [1] if logits.shape[1] == 2 else range(logits.shape[1])
            each = [_ranking_score(metric, log_p[:, c], y == c, weights) for c in positives]
            scores = np.mean(each, axis=0)
    return np.asarray(scores)


def wilson(share: float, samples: float, reach: float) -> tuple[float, float]:
    """Wilson's interval of a share, `reach` standard errors to each side."""
    pull = reach**2 / samples
    half = math.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return max(0, min(low, share)), min(1, max(high, share))


def _error_score(metric: str, values: Floats, y: Floats, shares: Floats) -> Floats:
    errors = (values - y).astype(np.float64)
    if metric == "mae":
        return np.asarray((shares @ np.abs(errors)).mean(axis=1))
    squared, centred = shares @ errors**2, y - y.mean(axis=0, dtype=np.float64)
    if metric == "rmse":
        return np.asarray(np.sqrt(squared).mean(axis=1))
    variance = shares @ centred**2 - (shares @ centred) ** 2
    variance = np.where(variance > 1e-12 * centred.var(axis=0), variance, np.nan)
    return np.asarray((1 - squared / variance).mean(axis=1))


def _ranking_score(metric: str, scores: Floats, positive: Ints, weights: Floats) -> Floats:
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
