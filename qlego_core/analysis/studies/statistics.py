"""Means and paired differences, with a standard error that suits how they were measured."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from qlego_core._util.arrays import Floats

ALPHA = 0.05
POWER = 0.8
FEWEST_SEEDS = 5

_ENOUGH_PERIODS = 10
_ROUNDING = 1e-10  # A smaller relative spread is floating-point error.


@dataclass(frozen=True)
class Mean:
    """A mean with its standard error and degrees of freedom. One seed gives no error.

    If the values are `constant`, a proportion gets the binomial standard error. That serves to
    test a difference, and is not a measured spread.
    """

    value: float
    error: float | None = None
    freedom: float = 0.0
    constant: bool = False

    def interval(self) -> tuple[float, float] | None:
        if self.error is None:
            return None
        half = float(stats.t.isf(ALPHA / 2, self.freedom)) * self.error
        return self.value - half, self.value + half

    def p_value(self) -> float:
        """Two-sided, against a true value of zero."""
        if self.error is None:
            return 1.0
        p = 2 * float(stats.t.sf(abs(self.value) / self.error, self.freedom))
        return max(p, sys.float_info.min)

    def detectable(self, comparisons: int) -> float | None:
        """The true difference that is found 80% of the time, at Holm's strictest level."""
        if self.error is None:
            return None
        quantiles = stats.t.isf([ALPHA / (2 * comparisons), 1 - POWER], self.freedom)
        return float(quantiles.sum()) * self.error


def over_resplits(
    values: Floats, tested: float, fitted: float, *, share: bool = True, in_time: bool = False
) -> Mean:
    """Nadeau and Bengio's correction, for splits of `tested` and `fitted` samples that overlap.

    Values `in_time` are of periods that follow each other, and count as fewer than they are.
    """
    mean = float(values.mean())
    if len(values) < 2:
        return Mean(mean)
    if (constant := _is_constant(values)) and not share:
        return Mean(mean, constant=True)
    variance = _least_variance(mean, tested) if constant else float(values.var(ddof=1))
    count = _effective_count(values) if in_time else len(values)
    return Mean(mean, math.sqrt((1 / count + tested / fitted) * variance), count - 1, constant)


def _effective_count(values: Floats) -> float:
    """How many independent values a first-order autoregression of this length is worth.

    The autocorrelation gets Kendall's correction for its bias. A few values can't show it, so it is
    then taken to be at least a half.
    """
    centred, count = values - values.mean(), len(values)
    seen = 0.0 if _is_constant(values) else centred[1:] @ centred[:-1] / (centred @ centred)
    least = 0.0 if count >= _ENOUGH_PERIODS else 0.5
    correlation = float(np.clip(seen + (1 + 3 * seen) / count, least, 1))
    return max(2.0, count * (1 - correlation) / (1 + correlation))


def over_bootstrap(values: Floats, resampled: Floats, units: int, *, share: bool = True) -> Mean:
    """For one test set. `resampled[draw, seed]` is the value on a resample of its `units`.

    Each draw resamples the seeds too. A bootstrap understates the variance of few seeds or few
    groups, so each component gets Bessel's correction, with Satterthwaite's degrees of freedom.
    """
    seeds, mean = len(values), float(values.mean())
    # A resample that lacks a class has no ROC-AUC.
    resampled = resampled[np.isfinite(resampled).all(axis=1)]
    if min(seeds, units, len(resampled)) < 2:
        return Mean(mean)
    picked = np.random.default_rng(0).integers(seeds, size=resampled.shape)
    total = float(np.take_along_axis(resampled, picked, axis=1).mean(axis=1).var(ddof=1))
    if _is_constant(resampled):
        error = math.sqrt(_least_variance(mean, units)) if share else None
        return Mean(mean, error, units - 1, constant=True)
    of_seeds = min(total, float(values.var()) / seeds)
    counts = np.array([seeds, units])
    shares = np.array([of_seeds, total - of_seeds]) * counts / (counts - 1)
    freedom = shares.sum() ** 2 / (shares**2 / (counts - 1)).sum()
    return Mean(mean, math.sqrt(shares.sum()), float(freedom))


def holm(p_values: Sequence[float]) -> list[float]:
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return [float(value) for value in adjusted]


def _is_constant(values: Floats) -> bool:
    return bool(np.ptp(values) <= _ROUNDING * np.abs(values).max())


def _least_variance(mean: float, samples: float) -> float:
    """The binomial variance of a proportion `mean`, and at least that of one sample in them."""
    return max(abs(mean) * (1 - abs(mean)), 1 / samples) / samples
