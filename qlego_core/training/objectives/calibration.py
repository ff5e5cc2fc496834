"""Whether a classifier is right as often as it claims, and the corrections that make it so."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from qlego_core._util.arrays import Array, Floats, Ints

_BINS = 10
_LOG_TEMPERATURES = (-4.0, 4.0)
_OFFSET_SPREAD = 3.0


def reliability(confidence: Floats, right: Array) -> tuple[Ints, Floats, Floats]:
    """For each tenth of confidence that has samples: how many, their mean, and their accuracy."""
    bins = np.unique(np.minimum(confidence * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    counts = np.bincount(bins)
    return counts, np.bincount(bins, confidence) / counts, np.bincount(bins, right) / counts


def calibration_error(confidence: Floats, right: Array) -> float:
    counts, claimed, achieved = reliability(confidence, right)
    return float(np.average(np.abs(claimed - achieved), weights=counts))


def fitted_temperature(logits: Floats, y: Ints, weights: Floats | None = None) -> float:
    """The divisor of the logits that gives the least weighted cross-entropy.

    Each label keeps a doubt of one in n + 2, or samples without a mistake would ask for certainty.
    """
    doubt = 1 / (len(y) + 2)
    targets = np.full(logits.shape, doubt / (logits.shape[1] - 1))
    targets[np.arange(len(y)), y] = 1 - doubt
    if weights is not None:
        targets *= weights[:, None]

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x))


def fitted_offsets(logits: Floats, y: Ints, weights: Floats, expected: Floats) -> Floats:
    """What to add to each class's logit so that its mean probability is its share of the samples.

    That is the least weighted cross-entropy. A normal prior about the `expected` offsets decides
    for a class that the samples say little of.
    """
    weights = weights * len(y) / max(weights.sum(), 1e-300)
    totals = np.bincount(y, weights, len(expected))

    def loss_and_gradient(offsets: Floats) -> tuple[float, Floats]:
        log_p, pull = log_softmax(logits + offsets, axis=1), (offsets - expected) / _OFFSET_SPREAD
        loss = -weights @ log_p[np.arange(len(y)), y] + pull @ pull / 2
        return loss, weights @ np.exp(log_p) - totals + pull / _OFFSET_SPREAD

    offsets: Floats = minimize(loss_and_gradient, expected, jac=True, method="L-BFGS-B").x
    return offsets
