"""Regression: the outputs are the standardised targets, and the loss is their squared error."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core.data.words import quoted
from qlego_core.features.clipping import Clipping
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Label
from qlego_core.training.bootstrap import weighted_score
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives.base import ABOVE_CHANCE, Mistakes, Objective

_PENALTIES = np.logspace(-3, 3, 7)
_MOST_RANGE = 1e150


class Regression(Objective):
    task = "regression"
    noun = "target"
    loss_name = error_name = "mean squared error of the standardised targets"
    tracked = "rmse"
    metrics = ("rmse", "mae", "r2", "loss")
    skill = "r2"
    formula = "values = {}"
    probe_name = "ridge regression"
    mistakes_title = "Largest errors"
    score_format = "z.4g"
    decides = False
    heads = ("dressed",)
    readout = "centred"

    def __init__(
        self, labels: Sequence[Label], y: Floats, clipping: Clipping | None = None
    ) -> None:
        super().__init__(labels)
        self.clipping, y = clipping, clipping(y) if clipping else y
        ranges = np.ptp(y, axis=0)
        self.varies = ranges > 0
        for name, size in zip(self.labels, ranges, strict=True):
            if size and not 1 / _MOST_RANGE < size < _MOST_RANGE:
                raise QlegoError(
                    f"The target {name!r} has a range of {size:.3g}, whose square no float can "
                    "hold. Give it in other units."
                )
        self.mean = np.where(self.varies, y.mean(axis=0, dtype=np.float64), y[0])
        self.scale = np.where(self.varies, y.std(axis=0, dtype=np.float64), 1.0)

    def targets(self, y: Array) -> Tensor:
        return torch.tensor(self.codes(y)[0], dtype=torch.float32)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square().mean(dim=1)

    def codes(self, y: Array) -> tuple[Floats, Floats]:
        clipped = self.clipping(y) if self.clipping else y
        return (clipped - self.mean) / self.scale, np.eye(self.width)

    def values(self, outputs: Floats) -> Floats:
        """A target that never varied is predicted as that constant."""
        values: Floats = outputs * np.where(self.varies, self.scale, 0.0) + self.mean
        return values

    def track(self, outputs: Floats, y: Array) -> float:
        return float(np.sqrt(np.square(self.values(outputs) - y).mean(axis=0)).mean())

    def score(self, outputs: Floats, y: Array) -> Scores:
        if not len(y):
            return Scores()
        values = self.values(outputs)
        defined = ("rmse", "mae", "r2") if np.ptp(y, axis=0).all() else ("rmse", "mae")
        errors = {m: weighted_score(m, values, y, np.ones((1, len(y))))[0] for m in defined}
        return Scores(loss=np.square((values - y) / self.scale).mean(), **errors)

    def linear_model(self, train: Part) -> tuple[Floats, Floats]:
        from sklearn.linear_model import RidgeCV

        ridge = RidgeCV(_PENALTIES).fit(train.x, self.targets(train.y).numpy())
        return ridge.coef_.reshape(self.width, -1).T, ridge.intercept_

    def probe(self, train: Part, scored: Part) -> Scores:
        matrix, bias = self.linear_model(train)
        return self.score(scored.x @ matrix + bias, scored.y)

    def failing(self, outputs: Floats, y: Array, split: str) -> str | None:
        y = self.clipping(y) if self.clipping else y
        scores, constant = self.score(outputs, y), self.score(0 * outputs, y)
        if len(y) < 2 or not self.varies.any() or (scores.loss or 0.0) < (constant.loss or 0.0):
            return None
        return (
            f"The model's RMSE on the {split} samples, {scores.rmse:.4g}, is no better than the "
            f"{constant.rmse:.4g} of always predicting the training mean."
        )

    def skill_error(self, skill: float, y: Array) -> float:
        return float(2 * (1 - skill) * np.sqrt(max(skill, ABOVE_CHANCE) / len(y)))

    def warnings(self) -> list[str]:
        named = list(zip(self.labels, self.varies, strict=True))
        texts = [
            f"The target {name!r} is the same for every training sample, and is predicted as that."
            for name, varies in named
            if not varies
        ]
        if self.clipping:
            bounds = zip(self.labels, self.clipping.low, self.clipping.high, strict=True)
            texts += [
                f"The target {name!r} has outliers so far out that they would set its scale. "
                f"Training clips it to between {low:.4g} and {high:.4g}, and the scores don't. "
                "Check those values."
                for name, low, high in bounds
                if np.isfinite([low, high]).any()
            ]
        return texts

    def decode(self, y: Any) -> Array:
        values: Array = y[:, 0] if self.width == 1 else y
        return values

    def columns(self, outputs: Floats) -> tuple[list[str], list[list[object]]]:
        names = ["prediction"] if self.width == 1 else [f"prediction_{n}" for n in self.labels]
        return names, self.values(outputs).tolist()

    def mistakes(self, outputs: Floats, y: Array, most: int) -> Mistakes:
        values = self.values(outputs)
        errors = np.abs(values - y) / self.scale
        shown, target = np.argsort(-errors.max(axis=1), kind="stable")[:most], errors.argmax(axis=1)
        return Mistakes(
            "errors",
            "Where an error is far larger than the rest, it may be the target that is wrong.",
            "The test samples of largest error, each with the target that it missed by most.",
            shown,
            ["target", "true", "predicted"],
            [[str(self.labels[target[n]]), y[n, target[n]], values[n, target[n]]] for n in shown],
        )

    def headline(self, scores: Scores, probe: Scores, samples: int) -> str:
        explained = "" if scores.r2 is None else f" (R² {scores.r2:z.3f})"
        return (
            f"Test RMSE is {scores.rmse:.4g}{explained}, against {probe.rmse:.4g} for ridge "
            "regression."
        )

    @staticmethod
    def aim(data: str, labels: Sequence[Label]) -> str:
        return f"We predicted {quoted(labels)} from {data}"

    @staticmethod
    def constant(scores: Scores) -> dict[str, Scores]:
        rmse = scores.persistence_rmse
        return {} if rmse is None else {"persistence": Scores(rmse=rmse)}
