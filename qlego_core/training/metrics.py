"""Scores of predicted logits."""

import numpy as np
from pydantic import BaseModel
from scipy.special import log_softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from qlego_core._util.arrays import Floats, Ints

IMBALANCE = 1.5
"""Data is imbalanced when its largest class is this many times its smallest."""


class Scores(BaseModel):
    """None where undefined. The positive class is the last; more classes are macro one-vs-rest."""

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = None
    average_precision: float | None = None
    loss: float | None = None
    majority_rate: float | None = None


def score(logits: Floats, y: Ints) -> Scores:
    """Log-probabilities serve as logits too. The loss is unweighted."""
    if not len(y):
        return Scores()
    log_p = log_softmax(logits.astype(np.float64), axis=1)
    right = log_p.argmax(axis=1) == y
    present = np.unique(y)
    scores = Scores(
        accuracy=right.mean(),
        balanced_accuracy=np.mean([right[y == c].mean() for c in present]),
        loss=-log_p[np.arange(len(y)), y].mean(),
        majority_rate=np.bincount(y).max() / len(y),
    )
    classes = logits.shape[1]
    if len(present) == classes:
        positives = [1] if classes == 2 else range(classes)
        pairs = [(y == c, log_p[:, c]) for c in positives]
        scores.roc_auc = float(np.mean([roc_auc_score(*pair) for pair in pairs]))
        scores.average_precision = float(np.mean([average_precision_score(*p) for p in pairs]))
    return scores


def is_imbalanced(counts: Ints | list[int]) -> bool:
    return bool(max(counts) >= IMBALANCE * min(counts))


def class_weights(y: Ints, classes: int) -> Floats:
    """Weights with mean one over `y`: equal for balanced data, else inverse to frequency."""
    counts = np.maximum(np.bincount(y, minlength=classes), 1)
    weights: Floats = len(y) / (classes * counts) if is_imbalanced(counts) else np.ones(classes)
    return weights
