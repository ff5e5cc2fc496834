"""What every stage may ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Label
from qlego_core.training.metrics import Scores


class Objective(ABC):
    """A model's `outputs` are (samples, labels): one for each class, or for each target."""

    task: str
    noun: str
    """What the labels are, in the plural."""

    loss_name: str
    tracked: str
    """The score that the history keeps beside the loss."""

    readout: str = "linear"
    batch_size: int = 32
    """The defaults that suit the task."""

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

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        # Dividing by the batch's size and not by its weights lets a rare class count in full.
        losses = self.losses(outputs, targets)
        return (losses if weights is None else losses * weights).sum() / len(targets)

    @abstractmethod
    def track(self, outputs: Floats, y: Array) -> float:
        """The `tracked` score alone."""

    @abstractmethod
    def score(self, outputs: Floats, y: Array) -> Scores: ...

    @abstractmethod
    def probe(self, train: Part, scored: Part) -> Scores:
        """The scores of a linear model on the features that the head gets."""

    @abstractmethod
    def failing(self, outputs: Floats, y: Array, split: str) -> str | None:
        """How these outputs do no better than a constant would, if that is so."""

    @abstractmethod
    def is_blind(self, scores: Scores) -> bool:
        """Whether a model with these scores has found next to nothing."""

    def warnings(self) -> list[str]:
        """What is wrong with the training targets."""
        return []

    @abstractmethod
    def predict(self, outputs: Floats) -> Array:
        """Labels, or values in the targets' units."""

    @abstractmethod
    def decode(self, y: Any) -> Array:
        """A data set's `y` as `predict` would give it."""

    @abstractmethod
    def default_score(self, true: Any, predicted: Array, weights: Any) -> float:
        """What scikit-learn's `score` is for this task."""

    def probabilities(self, outputs: Floats) -> Floats:
        raise QlegoError(f"A model for {self.task} gives no probabilities. Use predict.")

    def margins(self, outputs: Floats) -> Floats:
        raise QlegoError(f"A model for {self.task} has no decision function. Use predict.")

    @abstractmethod
    def columns(self, outputs: Floats) -> tuple[list[str], list[list[object]]]:
        """The header and rows of a table of predictions."""

    @abstractmethod
    def strata(self, y: Array) -> Ints:
        """The groups that a subset should keep in proportion."""

    def limited_rows(self, y: Array, limit: int | None) -> Ints:
        """At most `limit` rows, with the strata in proportion, and each one if there is room."""
        if limit is None or limit >= len(y):
            return np.arange(len(y))
        # Each sample's place within its shuffled stratum, as a fraction: the first of each is 0.
        strata, place = self.strata(y), np.empty(len(y))
        order = np.random.RandomState(0).permutation(len(y))
        for stratum in np.unique(strata):
            members = order[strata[order] == stratum]
            place[members] = np.arange(len(members)) / len(members)
        return np.sort(np.argsort(place, kind="stable")[:limit])
