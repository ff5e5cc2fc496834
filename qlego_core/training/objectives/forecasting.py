"""Forecasting: a regression on a series' next changes, which persistence takes to be zero."""

from collections.abc import Sequence

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.features.clipping import Clipping
from qlego_core.protocols.dataset import Label
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives.regression import Regression


class Forecasting(Regression):
    """The steps ahead share one unit, so the loss and the RMSE pool their errors."""

    def __init__(
        self, labels: Sequence[Label], y: Floats, clipping: Clipping | None = None
    ) -> None:
        super().__init__(labels, y, clipping)
        self.scale = np.full(self.width, np.sqrt(np.square(self.scale).mean()))

    def track(self, outputs: Floats, y: Array) -> float:
        return float(np.sqrt(np.square(self.values(outputs) - y).mean()))

    def score(self, outputs: Floats, y: Array) -> Scores:
        scores = super().score(outputs, y)
        if len(y):
            scores.rmse = self.track(outputs, y)
            scores.persistence_rmse = float(np.sqrt(np.square(y).mean()))
        return scores

    def failing(self, outputs: Floats, y: Array, split: str) -> str | None:
        scores = self.score(outputs, y)
        if len(y) < 2 or not y.any() or (scores.rmse or 0.0) < (scores.persistence_rmse or 0.0):
            return None
        return (
            f"The model's RMSE on the {split} samples, {scores.rmse:.4g}, is no better than the "
            f"{scores.persistence_rmse:.4g} of persistence, which repeats the last value."
        )

    def headline(self, scores: Scores, probe: Scores, samples: int) -> str:
        return (
            f"Test RMSE is {scores.rmse:.4g}, against {probe.rmse:.4g} for ridge regression and "
            f"{scores.persistence_rmse:.4g} for persistence."
        )
