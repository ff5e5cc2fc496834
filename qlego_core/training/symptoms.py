"""Cheap signs that a run is stuck."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from qlego_core._util.arrays import Floats, Ints
from qlego_core.features.extraction import Part, Parts
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.metrics import Scores, score

# Past this, a sigmoid keeps under a fifth of its slope, and tanh a hundredth.
SATURATED = 3.0
SQUEEZED = 0.1
OUTLIER_ADVICE = "Look for a code such as -9999 that stands for a blank, or take logarithms."

_ONE_CLASS = 0.95
_ABOVE_CHANCE = 0.1


def saturation(x: Floats) -> float:
    """The share of projected features whose angle has almost stopped following them."""
    return float((np.abs(x) > SATURATED).mean())


def squeezed_features(x: Floats) -> int:
    """How many standardised columns owe nearly all of their variance to a few outliers.

    The middle 90% of a rare category's column spans nothing at all, and that is no fault.
    """
    low, high = np.quantile(x, [0.05, 0.95], axis=0)
    return int(((low < high) & (high - low < SQUEEZED)).sum())


def linear_probe(train: Part, scored: Part) -> Scores:
    """Logistic regression on the features that the head gets."""
    probe = LogisticRegression(max_iter=1000, class_weight="balanced").fit(train.x, train.y)
    return score(np.log(probe.predict_proba(scored.x).clip(1e-30)), scored.y)


def near_chance(balanced_accuracy: float, classes: int) -> bool:
    return balanced_accuracy < 1 / classes + _ABOVE_CHANCE


def predicted_shares(logits: Floats) -> Floats:
    return np.bincount(logits.argmax(axis=1)) / len(logits)


def has_collapsed(logits: Floats, y: Ints) -> bool:
    """Whether nearly all predictions name one class, and not because the others are rare."""
    present, right = np.unique(y), logits.argmax(axis=1) == y
    if len(present) < 2 or predicted_shares(logits).max() < _ONE_CLASS:
        return False
    return near_chance(float(np.mean([right[y == c].mean() for c in present])), len(present))


def collapse_warning(logits: Floats, part: Part, parts: Parts, trained: Checkpoint) -> str | None:
    """What to tell the user if `logits`, which are those of `part`, have collapsed to one class."""
    if not has_collapsed(logits, part.y):
        return None
    probe, x = linear_probe(parts.train, part), parts.train.x
    assert probe.balanced_accuracy is not None
    blamed = "feature block" if near_chance(probe.balanced_accuracy, logits.shape[1]) else "head"
    advice = f", so look at the {blamed}."
    if squeezed := squeezed_features(x):
        advice = f". Outliers flatten {squeezed} of the {x.shape[1]} features. {OUTLIER_ADVICE}"
    return (
        f"The model predicts one class for {predicted_shares(logits).max():.0%} of the samples "
        f"(majority rate {probe.majority_rate:.1%}). Saturated angles: {saturation(x):.1%}. "
        f"Gradient norm in the last epoch: {trained.history[-1].gradient_norm:.2g}. "
        f"A linear probe on the same features has balanced accuracy {probe.balanced_accuracy:.1%}"
        f"{advice} `qlego diagnose` says more."
    )
