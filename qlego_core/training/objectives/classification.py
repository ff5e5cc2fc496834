"""Classification: the outputs are logits, and the loss is the class-weighted cross-entropy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import cross_entropy

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Label
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives.base import Objective

IMBALANCE = 1.5
"""Data is imbalanced when its largest class is this many times its smallest."""

_MOST_BATCH = 1024
_ONE_CLASS = 0.95
_ABOVE_CHANCE = 0.1


class Classification(Objective):
    task = "classification"
    noun = "classes"
    tracked = "accuracy"

    def __init__(self, labels: Sequence[Label], y: Ints) -> None:
        super().__init__(labels)
        counts = np.maximum(np.bincount(y, minlength=self.width), 1)
        self.weighted = bool(counts.max() >= IMBALANCE * counts.min())
        self.weights = len(y) / (self.width * counts) if self.weighted else np.ones(self.width)
        self.loss_name = f"{'class-weighted ' * self.weighted}cross-entropy"
        self.readout = "pooled" if self.width == 2 else "linear"
        # Enough to hold about one sample of the rarest class, whose weight jolts a smaller batch.
        self.batch_size = int(np.clip(counts.max() // counts.min(), self.batch_size, _MOST_BATCH))

    def targets(self, y: Array) -> Tensor:
        return torch.tensor(y, dtype=torch.int64)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        weights = torch.from_numpy(self.weights).to(outputs)
        return cross_entropy(outputs, targets, weights, reduction="none")

    def track(self, outputs: Floats, y: Array) -> float:
        return float((outputs.argmax(axis=1) == y).mean())

    def score(self, outputs: Floats, y: Array) -> Scores:
        return score(outputs, y)

    def probe(self, train: Part, scored: Part) -> Scores:
        probe = LogisticRegression(max_iter=1000, class_weight="balanced").fit(train.x, train.y)
        chances = np.zeros((len(scored), self.width))
        chances[:, probe.classes_] = probe.predict_proba(scored.x)
        return score(np.log(chances.clip(1e-30)), scored.y)

    def failing(self, outputs: Floats, y: Array, split: str) -> str | None:
        shares = np.bincount(outputs.argmax(axis=1)) / len(y)
        present, right = np.unique(y), outputs.argmax(axis=1) == y
        recall = np.mean([right[y == c].mean() for c in present])
        # Nearly all predictions may also name one class because the others are rare.
        if len(present) < 2 or shares.max() < _ONE_CLASS or recall >= _chance(len(present)):
            return None
        return (
            f"The model predicts one class for {shares.max():.0%} of the {split} samples "
            f"(majority rate {np.bincount(y).max() / len(y):.1%})."
        )

    def is_blind(self, scores: Scores) -> bool:
        return (scores.balanced_accuracy or 0.0) < _chance(self.width)

    def predict(self, outputs: Floats) -> Array:
        return self.decode(outputs.argmax(axis=1))

    def decode(self, y: Any) -> Array:
        labels: Array = np.array(self.labels)[y]
        return labels

    def default_score(self, true: Any, predicted: Array, weights: Any) -> float:
        return float(accuracy_score(true, predicted, sample_weight=weights))

    def probabilities(self, outputs: Floats) -> Floats:
        chances: Floats = softmax(outputs, axis=1)
        return chances

    def margins(self, outputs: Floats) -> Floats:
        return outputs[:, 1] - outputs[:, 0] if self.width == 2 else outputs

    def columns(self, outputs: Floats) -> tuple[list[str], list[list[object]]]:
        chances = self.probabilities(outputs.astype(np.float64))
        rows = [[self.labels[p.argmax()], *p.round(8).tolist()] for p in chances]
        return ["prediction", *(f"p_{label}" for label in self.labels)], rows

    def strata(self, y: Array) -> Ints:
        return y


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


def _chance(classes: int) -> float:
    return 1 / classes + _ABOVE_CHANCE
