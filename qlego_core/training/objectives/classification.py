"""Classification: the outputs are logits, and the loss is the class-weighted cross-entropy.

Weighting makes the outputs those of equally common classes, so the largest one is the balanced
decision. The thresholds take the weights out again, so that the probabilities are true to the data.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, ndtri, softmax
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core.data.words import quoted
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Label
from qlego_core.training.bootstrap import RANKING_METRICS, weighted_score, wilson
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives.base import ABOVE_CHANCE, Mistakes, Objective
from qlego_core.training.objectives.calibration import (
    calibration_error,
    fitted_offsets,
    fitted_temperature,
)

IMBALANCE = 1.5
"""Data is imbalanced when its largest class is this many times its smallest."""

_MOST_BATCH = 1024
_MOST_RANKED = 100
_ONE_CLASS = 0.95
_ABSENT = -10.0  # the logit of a class with no training sample
_FEWEST = 5  # training samples, of a class that is also this many times rarer than the largest:
_RARER = 10


class Classification(Objective):
    task = "classification"
    noun = "class"
    tracked = "accuracy"
    metrics = ("accuracy", "balanced_accuracy", "roc_auc", "average_precision", "loss")
    skill = "balanced_accuracy"
    decides = True
    formula = "probabilities = softmax({})"
    probe_name = "logistic regression"
    mistakes_title = "Misclassified samples"
    score_format = "z.3f"

    def __init__(self, labels: Sequence[Label], y: Ints) -> None:
        super().__init__(labels)
        counts = np.maximum(np.bincount(y, minlength=self.width), 1)
        self.scarce = (counts < _FEWEST) & (_RARER * counts <= counts.max())
        # Weighted up, a sample or two would outweigh the classes that can be learnt.
        kept = ~self.scarce if (~self.scarce).sum() > 1 else np.full(self.width, True)
        counts, samples = counts[kept], kept[y].sum()
        self.weighted = bool(counts.max() >= IMBALANCE * counts.min())
        self.weights, self.chance = np.ones(self.width), 1 / self.width
        self.counts = np.bincount(y, minlength=self.width)
        if self.weighted:
            self.weights[kept] = samples / (len(counts) * counts)
            self.thresholds = softmax(-np.log(self.weights))
        prefix = "class-weighted " if self.weighted else ""
        self.loss_name, self.error_name = f"{prefix}cross-entropy", f"{prefix}Brier score"
        self.readout = "pooled" if self.width == 2 else "linear"
        # Enough to hold about one sample of the rarest class, whose weight jolts a smaller batch.
        self.batch_size = int(np.clip(counts.max() // counts.min(), self.batch_size, _MOST_BATCH))

    def targets(self, y: Array) -> Tensor:
        return torch.tensor(y, dtype=torch.int64)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        weights = torch.from_numpy(self.weights).to(outputs)
        return cross_entropy(outputs, targets, weights, reduction="none")

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # One confident mistake can outweigh a whole fold in cross-entropy, so timid models win.
        misses = outputs.softmax(dim=1) - one_hot(targets, self.width)
        return misses.square().sum(dim=1) * torch.from_numpy(self.weights)[targets]

    def codes(self, y: Array) -> tuple[Floats, Floats]:
        signs = 2.0 * (y[:, None] == np.arange(self.width)) - 1
        if self.width == 2:
            return signs[:, 1:], np.array([[-0.5, 0.5]])
        return signs, np.eye(self.width)

    def class_weights(self, y: Array) -> Floats:
        return self.weights[y]

    def track(self, outputs: Floats, y: Array) -> float:
        return float((outputs.argmax(axis=1) == y).mean())

    def values(self, outputs: Floats) -> Floats:
        logits = outputs / self.temperature
        return logits if self.thresholds is None else logits + np.log(self.thresholds)

    def score(self, outputs: Floats, y: Array) -> Scores:
        return score(self.values(outputs), y, outputs.argmax(axis=1))

    def calibrate(self, outputs: Floats, part: Part, *, temperature: bool) -> None:
        if temperature:
            self.temperature = fitted_temperature(outputs, part.y, self.weights[part.y])
        if self.weighted:
            # A few held-out samples needn't have the classes in the training split's proportions.
            shares = self.counts[part.y] / np.bincount(part.y)[part.y]
            weights = shares if part.weights is None else shares * part.weights
            expected = -np.log(self.weights)
            offsets = fitted_offsets(outputs / self.temperature, part.y, weights, expected)
            self.thresholds = softmax(offsets)

    def linear_model(self, train: Part) -> tuple[Floats, Floats]:
        weights = self.weights[train.y] * (1.0 if train.weights is None else train.weights)
        return self._logistic(train, weights)

    def probe(self, train: Part, scored: Part) -> Scores:
        counts = np.bincount(train.y, minlength=self.width).clip(1)
        matrix, bias = self._logistic(train, counts.mean() / counts[train.y])
        balanced = scored.x @ matrix + bias
        return score(balanced + np.log(counts), scored.y, balanced.argmax(axis=1))

    def _logistic(self, train: Part, weights: Floats) -> tuple[Floats, Floats]:
        from sklearn.linear_model import LogisticRegression

        present = np.unique(train.y)
        matrix, bias = np.zeros((train.x.shape[1], self.width)), np.full(self.width, _ABSENT)
        bias[present] = 0
        if len(present) > 1:
            found = LogisticRegression(max_iter=1000).fit(train.x, train.y, weights)
            sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1.0
            matrix[:, present], bias[present] = found.coef_.T * sides, found.intercept_ * sides
        return matrix, bias

    def failing(self, outputs: Floats, y: Array, split: str) -> str | None:
        shares, right = np.bincount(outputs.argmax(axis=1)) / len(y), outputs.argmax(axis=1) == y
        if (present := len(np.unique(y))) < 2:
            return None
        recall, majority = _balanced_accuracy(right, y), np.bincount(y).max() / len(y)
        chance = 1 / present + ABOVE_CHANCE
        # Nearly all predictions may also name one class because the others are rare.
        if shares.max() >= _ONE_CLASS and recall < chance:
            return (
                f"The model predicts one class for {shares.max():.0%} of the {split} samples "
                f"(majority rate {majority:.1%})."
            )
        if right.mean() < majority and not (self.weighted and recall >= chance):
            return _under_majority(right.mean(), majority, split)
        return None

    def caveat(self, scores: Scores) -> str | None:
        accuracy, majority = scores.accuracy or 0.0, scores.majority_rate or 0.0
        if not (self.weighted and accuracy < majority < 1):
            return None
        return (
            f"{_under_majority(accuracy, majority, 'test')} Training gives up accuracy to find the "
            f"rare classes, so judge it by its balanced accuracy, {scores.balanced_accuracy:.1%}."
        )

    def skill_error(self, skill: float, y: Array) -> float:
        rarest = np.unique(y, return_counts=True)[1].min()
        return float(np.sqrt(skill * (1 - skill) / (self.width * rarest)))

    def warnings(self) -> list[str]:
        if not (scarce := [self.labels[number] for number in np.flatnonzero(self.scarce)]):
            return []
        named = f"classes {quoted(scarce)} are" if len(scarce) > 1 else f"class {quoted(scarce)} is"
        return [
            f"With under {_FEWEST} training samples, the {named} too small to learn or to score. "
            "Add samples, or merge or remove such a class."
        ]

    def decode(self, y: Any) -> Array:
        labels: Array = np.array(self.labels)[y]
        return labels

    def probabilities(self, outputs: Floats) -> Floats:
        chances: Floats = softmax(self.values(outputs), axis=1)
        return chances

    def columns(self, outputs: Floats) -> tuple[list[str], list[list[object]]]:
        chances = self.probabilities(outputs.astype(np.float64))
        pairs = zip(outputs.argmax(axis=1), chances, strict=True)
        rows = [[self.labels[predicted], *p.round(8).tolist()] for predicted, p in pairs]
        return ["prediction", *(f"p_{label}" for label in self.labels)], rows

    def mistakes(self, outputs: Floats, y: Array, most: int) -> Mistakes:
        chances = self.probabilities(outputs.astype(np.float64))
        predicted = outputs.argmax(axis=1)
        confidence = chances[np.arange(len(y)), predicted]
        wrong = np.flatnonzero(predicted != y)
        shown = wrong[np.argsort(-confidence[wrong], kind="stable")][:most]
        names = [str(label) for label in self.labels]
        summary = f"None of the {len(y):,} test samples was misclassified."
        if len(wrong):
            summary = (
                f"{len(wrong):,} of the {len(y):,} test samples were misclassified. In a confident "
                "mistake, it may be the label that is wrong."
            )
        which = "The mistakes" if len(shown) == len(wrong) else f"The first {len(shown)} mistakes"
        return Mistakes(
            "misclassified",
            summary,
            f"{which}, by the probability given to the predicted class.",
            shown,
            ["true class", "predicted", "probability"],
            [[names[y[n]], names[predicted[n]], float(confidence[n])] for n in shown],
        )

    def headline(self, scores: Scores, probe: Scores, samples: int) -> str:
        assert scores.accuracy is not None
        if _accuracy_flatters(scores) and scores.roc_auc is not None:
            return (
                f"Test ROC-AUC is {scores.roc_auc:.3f} and average precision "
                f"{scores.average_precision:.3f}, against {probe.roc_auc:.3f} and "
                f"{probe.average_precision:.3f} for logistic regression. Accuracy says little "
                f"here: always naming the largest class scores {scores.majority_rate:.3f}."
            )
        low, high = wilson(scores.accuracy, samples, ndtri(0.975))
        return (
            f"Test accuracy is {scores.accuracy:.3f} (95% Wilson interval {low:.3f} to "
            f"{high:.3f}), against {probe.accuracy:.3f} for logistic regression and "
            f"{scores.majority_rate:.3f} for always naming the largest class."
        )

    @staticmethod
    def aim(data: str, labels: Sequence[Label]) -> str:
        return f"We classified {data} into {len(labels)} classes"

    @classmethod
    def ranked(cls, scores: Scores) -> tuple[str, ...]:
        ranking = (*RANKING_METRICS, "balanced_accuracy", "accuracy", "loss")
        return (*(ranking if _accuracy_flatters(scores) else cls.metrics), "calibration_error")

    @staticmethod
    def constant(scores: Scores) -> dict[str, Scores]:
        return {"majority class": Scores(accuracy=scores.majority_rate)}

    def compared_by(self, y: Array, tests: Sequence[Array]) -> str:
        counts = np.bincount(y)
        # A rare class's few test samples make its recall too coarse, but ROC-AUC needs every class.
        rankable = self.width <= _MOST_RANKED and all(len({*t}) == self.width for t in tests)
        if counts.max() >= _RARER * counts.min() and rankable:
            return "roc_auc"
        return "balanced_accuracy" if counts.max() >= IMBALANCE * counts.min() else "accuracy"


def score(logits: Floats, y: Ints, predicted: Ints | None = None) -> Scores:
    """The loss is unweighted. By default the most probable class is the `predicted` one."""
    if not len(y):
        return Scores()
    log_p = log_softmax(logits.astype(np.float64), axis=1)
    predicted = log_p.argmax(axis=1) if predicted is None else predicted
    right, samples, counts = predicted == y, np.arange(len(y)), np.bincount(y)
    ranking = RANKING_METRICS if np.count_nonzero(counts) == logits.shape[1] else ()
    return Scores(
        accuracy=right.mean(),
        balanced_accuracy=_balanced_accuracy(right, y),
        loss=-log_p[samples, y].mean(),
        majority_rate=counts.max() / len(y),
        calibration_error=calibration_error(np.exp(log_p[samples, predicted]), right),
        **{name: weighted_score(name, log_p, y, np.ones((1, len(y))))[0] for name in ranking},
    )


def _balanced_accuracy(right: Array, y: Ints) -> float:
    return float(np.mean([right[y == c].mean() for c in np.unique(y)]))


def _accuracy_flatters(scores: Scores) -> bool:
    return (scores.majority_rate or 0.0) >= IMBALANCE / (IMBALANCE + 1)


def _under_majority(accuracy: float, majority: float, split: str) -> str:
    return (
        f"The model's accuracy on the {split} samples, {accuracy:.1%}, is under the {majority:.1%} "
        "of always naming the majority class."
    )
