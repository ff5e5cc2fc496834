"""The feature block `lags`: a ridge forecast from the whole window, and the window's last steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError
from qlego_series.spreading import spread_over
from qlego_series.windows import Window

Floats = NDArray[np.float64]

_PENALTIES = np.logspace(-6, 1, 8)  # for each training window
_MOST_OTHER_LAGS = 500  # of all the other columns together
_LEAST_GAIN = 0.02  # of the squared error, for which the ridge takes more inputs
_FORECASTS, _LATEST = 12, 4
_LATEST_SCALE = 0.1  # of the forecast's spread


class Lags(FeatureBlock):
    """A window's inputs are its steps less its last value, its level, and the other columns.

    The latest fifth of the training windows chooses the penalty, and whether the level and the
    other columns help. The features are the forecast's principal components, and then the latest
    steps, which let a head find what isn't linear. There are few however long the window is.
    """

    projection = "none"
    learns_from = "targets"
    cached = False

    def fit(self, data: Dataset, context: FitContext) -> None:
        assert data.y is not None
        first: Window = data.x[np.array([0])][0]
        self.columns, steps = first.columns, len(first.values)
        samples = data.x[np.linspace(0, len(data) - 1, min(len(data), 2000)).astype(int)]
        inputs = self._inputs(samples)
        self.mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
        # The target's steps share one unit, so the penalty favours none of them.
        spread[: steps - 1] = np.sqrt(np.square(spread[: steps - 1]).sum() / max(1, steps - 1))
        spread[spread == 0] = 1
        parts = np.split(np.arange(len(data)), [len(data) * 4 // 5])
        earlier, later = (self._moments(data.take(rows), spread) for rows in parts)
        used, penalty = _chosen(earlier, later, (steps - 1, steps, len(spread)))
        weights = _ridge(earlier + later, used, len(spread), penalty)[1:] / spread[:, None]
        forecasts = (inputs - self.mean) @ weights
        axes = np.linalg.svd(forecasts, full_matrices=False)[2][:_FORECASTS]
        latest = np.eye(len(spread))[:, : min(used, steps)][:, -_LATEST:] / spread[:, None]
        scale = _LATEST_SCALE * (np.linalg.norm(forecasts.std(axis=0)) or 1)
        both = np.hstack([weights @ axes.T, scale * latest])
        self.matrix = both @ spread_over((inputs - self.mean) @ both, context)

    def transform(self, x: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray((self._inputs(x) - self.mean) @ self.matrix, np.float32)

    def state(self) -> BlockState:
        return BlockState({"mean": self.mean, "matrix": self.matrix}, {"columns": [*self.columns]})

    def restore(self, state: BlockState) -> None:
        self.mean, self.matrix = state.arrays["mean"], state.arrays["matrix"]
        self.columns = tuple(state.meta["columns"])

    def _inputs(self, windows: NDArray[Any]) -> Floats:
        given = windows[0].columns
        if missing := [name for name in self.columns[1:] if name not in given]:
            raise QlegoError(f"The run was trained with the column {missing[0]!r}. Give it too.")
        values = np.stack([window.values for window in windows])
        own, last = values[:, :-1, 0], values[:, -1:, 0]
        lags = max(1, _MOST_OTHER_LAGS // len(self.columns))
        others = values[:, -lags:, [given.index(name) for name in self.columns[1:]]]
        # A column that starts blank has no last value to keep.
        others = np.nan_to_num(others - others.mean(axis=1, keepdims=True))
        return np.hstack([own - last, last, others.reshape(len(values), -1)])

    def _moments(self, data: Dataset, spread: Floats) -> Floats:
        """The sums of products of a constant, the inputs and the targets."""
        assert data.y is not None
        moments, done = np.zeros(2 * [1 + len(spread) + data.y.shape[1]]), 0
        for batch in data.batches():
            inputs, y = (self._inputs(batch) - self.mean) / spread, data.y[done:][: len(batch)]
            rows = np.hstack([np.ones((len(batch), 1)), inputs, y])
            moments += rows.T @ rows
            done += len(batch)
        return moments


def _ridge(moments: Floats, used: int, inputs: int, penalty: float) -> Floats:
    """The weights of the constant and of all the inputs, of which only the first are `used`."""
    weights, own = np.zeros((1 + inputs, len(moments) - 1 - inputs)), slice(1 + used)
    system = moments[own, own] + penalty * max(1, moments[0, 0]) * np.eye(1 + used)
    weights[own] = np.linalg.solve(system, moments[own, 1 + inputs :])
    return weights


def _chosen(earlier: Floats, later: Floats, counts: tuple[int, ...]) -> tuple[int, float]:
    """How many of the inputs to use, and the penalty."""

    def error(used: int, penalty: float) -> float:
        weights = _ridge(earlier, used, counts[-1], penalty)
        residual = np.vstack([weights, -np.eye(weights.shape[1])])
        return float((residual * (later @ residual)).sum())

    best = np.inf, counts[0], _PENALTIES[-1]
    for used in dict.fromkeys(counts):
        least, penalty = min((error(used, penalty), penalty) for penalty in _PENALTIES)
        if least < (1 - _LEAST_GAIN) * best[0]:
            best = least, used, penalty
    return best[1:]
