"""What every stage may ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core.data.splitting import strata
from qlego_core.features.clipping import Clipping
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Label
from qlego_core.training.metrics import Scores

ABOVE_CHANCE = 0.1
DECISION_METRICS = ("accuracy", "balanced_accuracy")


@dataclass(frozen=True, eq=False)
class Mistakes:
    """The worst `samples`, worst first, and a table of them under the file name `name`."""

    name: str
    summary: str
    caption: str
    samples: Ints
    header: list[str]
    rows: list[list[object]]


class Objective(ABC):
    """A model's `outputs` are (samples, labels): one for each class, or for each target."""

    task: str
    noun: str
    """What a label names."""

    loss_name: str
    error_name: str
    tracked: str
    """The score that the history keeps beside the loss."""

    metrics: tuple[str, ...]
    skill: str
    chance: float = 0.0
    """The score that says most of whether anything was learnt, and what a constant gets of it."""

    decides: bool
    """Whether the largest output is the answer, so that the margin between outputs matters."""

    formula: str
    """How the answer follows from the `values`."""

    probe_name: str
    mistakes_title: str
    score_format: str

    heads: tuple[str, ...] = ("vqc", "reupload")
    readout: str = "linear"
    batch_size: int = 32
    """The defaults that suit the task."""

    clipping: Clipping | None = None
    """Of the targets, for training. Scores are of the targets as they were given."""

    temperature: float = 1.0
    thresholds: Floats | None = None
    """What `calibrate` found. Probabilities are `softmax(outputs / temperature + log(thresholds))`.

    The largest output is the answer. So with two classes, each is predicted from its threshold up.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = tuple(labels)

    @property
    def width(self) -> int:
        return len(self.labels)

    @abstractmethod
    def targets(self, y: Array) -> Tensor:
        """`y` as the loss takes it."""

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss of each sample."""

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """What a search compares candidates by, for each sample."""
        return self.losses(outputs, targets)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        # Dividing by the batch's size and not by its weights lets a rare class count in full.
        losses = self.losses(outputs, targets)
        return (losses if weights is None else losses * weights).sum() / len(targets)

    @abstractmethod
    def codes(self, y: Array) -> tuple[Floats, Floats]:
        """`y` as the columns that least squares fits, and the matrix from those to the outputs."""

    def class_weights(self, y: Array) -> Floats:
        """What `losses` multiplies each sample's by."""
        return np.ones(len(y))

    @abstractmethod
    def values(self, outputs: Floats) -> Floats:
        """The outputs in their own units, by an affine map: logits, or the targets' units."""

    def scored(self, outputs: Floats, metric: str) -> Floats:
        """What a metric is computed from."""
        return outputs if metric in DECISION_METRICS else self.values(outputs)

    def calibrate(self, outputs: Floats, part: Part, *, temperature: bool) -> None:
        """Fit any `thresholds`, and if asked the `temperature`, to these outputs of `part`."""
        return

    @abstractmethod
    def track(self, outputs: Floats, y: Array) -> float:
        """The `tracked` score alone."""

    def tracking(self, split: str, outputs: Floats | None, part: Part) -> dict[str, Any]:
        """A split's columns of the history, from its outputs if it has any."""
        loss = score = None
        if outputs is not None:
            loss = float(
                self.loss(torch.tensor(outputs), self.targets(part.y), sample_weights(part))
            )
            score = self.track(outputs, part.y)
        return {f"{split}_loss": loss, f"{split}_{self.tracked}": score}

    @abstractmethod
    def score(self, outputs: Floats, y: Array) -> Scores: ...

    @abstractmethod
    def linear_model(self, train: Part) -> tuple[Floats, Floats]:
        """The solved `matrix` and `bias` of the outputs `x @ matrix + bias`."""

    @abstractmethod
    def probe(self, train: Part, scored: Part) -> Scores:
        """The scores of a linear model on the features that the head gets."""

    @abstractmethod
    def failing(self, outputs: Floats, y: Array, split: str) -> str | None:
        """How these outputs do no better than a constant would, if that is so."""

    def caveat(self, scores: Scores) -> str | None:
        """How the test scores of a model that isn't `failing` could still be misread."""
        return None

    def is_blind(self, scores: Scores) -> bool:
        """Whether a model with these scores has found next to nothing."""
        return (getattr(scores, self.skill) or 0.0) < self.chance + ABOVE_CHANCE

    @abstractmethod
    def skill_error(self, skill: float, y: Array) -> float:
        """The standard error of such a `skill` on these samples."""

    def warnings(self) -> list[str]:
        """What is wrong with the training targets."""
        return []

    @abstractmethod
    def decode(self, y: Any) -> Array:
        """A data set's `y` as the user's labels, or values."""

    @abstractmethod
    def columns(self, outputs: Floats) -> tuple[list[str], list[list[object]]]:
        """The header and rows of a table of predictions."""

    @abstractmethod
    def mistakes(self, outputs: Floats, y: Array, most: int) -> Mistakes: ...

    @abstractmethod
    def headline(self, scores: Scores, probe: Scores, samples: int) -> str:
        """A test's result in a sentence."""

    @staticmethod
    @abstractmethod
    def aim(data: str, labels: Sequence[Label]) -> str:
        """What was done with the data, as the start of a sentence."""

    @classmethod
    def ranked(cls, scores: Scores) -> tuple[str, ...]:
        """The metrics, with those that say most of this test first."""
        return cls.metrics

    @staticmethod
    def constant(scores: Scores) -> dict[str, Scores]:
        """By its name, what a constant answer would score in the same test."""
        return {}

    def compared_by(self, y: Array, tests: Sequence[Array]) -> str:
        """The metric of a study on `y`. `tests` are its test splits' targets, where known."""
        return self.tracked

    @staticmethod
    def limited_rows(y: Array, limit: int | None) -> Ints:
        """At most `limit` rows, with the strata in proportion, and each one if there is room."""
        if limit is None or limit >= len(y):
            return np.arange(len(y))
        # Each sample's place within its shuffled stratum, as a fraction: the first of each is 0.
        groups, place = strata(y), np.empty(len(y))
        order = np.random.RandomState(0).permutation(len(y))
        for stratum in np.unique(groups):
            members = order[groups[order] == stratum]
            place[members] = np.arange(len(members)) / len(members)
        return np.sort(np.argsort(place, kind="stable")[:limit])


def sample_weights(part: Part) -> Tensor | None:
    return None if part.weights is None else torch.tensor(part.weights, dtype=torch.float32)
