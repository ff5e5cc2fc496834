"""Cheap signs that a run is stuck."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from qlego_core.arrays import Floats
from qlego_core.features.extraction import Part, Parts
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.metrics import Scores, score

# Past this, a sigmoid keeps under a fifth of its slope, and tanh a hundredth.
SATURATED = 3.0


def saturation(x: Floats) -> float:
    """The share of projected features whose angle has almost stopped following them."""
    return float((np.abs(x) > SATURATED).mean())


def linear_probe(train: Part, scored: Part) -> Scores:
    """Logistic regression on the features that the head gets."""
    probe = LogisticRegression(max_iter=1000, class_weight="balanced").fit(train.x, train.y)
    return score(np.log(probe.predict_proba(scored.x).clip(1e-30)), scored.y)


def collapse_warning(logits: Floats, part: Part, parts: Parts, trained: Checkpoint) -> str | None:
    """What to tell the user if `logits` give one class to all of `part`, which has several."""
    if len(np.unique(logits.argmax(axis=1))) != 1 or len(np.unique(part.y)) < 2:
        return None
    probe = linear_probe(parts.train, part)
    assert probe.balanced_accuracy is not None
    informative = probe.balanced_accuracy > 1 / logits.shape[1] + 0.1
    return (
        f"The model predicts one class for every sample (majority rate {probe.majority_rate:.1%}). "
        f"Saturated angles: {saturation(parts.train.x):.1%}. "
        f"Gradient norm in the last epoch: {trained.history[-1].gradient_norm:.2g}. "
        f"A linear probe on the same features has balanced accuracy {probe.balanced_accuracy:.1%}, "
        f"so look at the {'head' if informative else 'feature block'}. `qlego diagnose` says more."
    )
