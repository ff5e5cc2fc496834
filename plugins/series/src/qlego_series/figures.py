"""A report's forecasts over the truth, and their error by how far ahead they look."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qlego_core import Dataset

_FORECASTS, _LEAST_STEPS = 10, 100


def forecast_figures(data: Dataset, changes: NDArray[np.float64]) -> dict[str, Figure]:
    assert data.y is not None
    figures = {
        "The latest forecasts of the test split, one after another, over the truth.": _forecasts(
            data, changes
        )
    }
    if changes.shape[1] > 1:
        caption = "The test RMSE by how far ahead the forecast looks, beside that of persistence."
        figures[caption] = _errors(changes, data.y)
    return figures


def _forecasts(data: Dataset, changes: NDArray[np.float64]) -> Figure:
    assert data.y is not None
    windows, horizon = data.x[np.arange(len(data))], changes.shape[1]
    # Those of the last series, each starting where the one before it ends.
    rows = [row for row, window in enumerate(windows) if window.series == windows[-1].series]
    rows = rows[::-horizon][: max(_FORECASTS, _LEAST_STEPS // horizon)][::-1]
    last = np.array([[windows[row].last] for row in rows])
    steps = np.arange(len(rows) * horizon).reshape(-1, horizon)
    figure = Figure((7.5, 3.2), layout="constrained")
    axes = figure.add_subplot()
    axes.plot(steps.ravel(), (last + data.y[rows]).ravel(), color="0.15", label="truth")
    shape = (-1, horizon) if horizon > 1 else (1, -1)
    drawn = (("persistence", 0 * changes, "0.6", ":"), ("forecast", changes, "C0", "-"))
    for label, change, colour, style in drawn:
        values = (last + change[rows]).reshape(shape)
        axes.plot(steps.reshape(shape).T, values.T, style, color=colour)[0].set_label(label)
    ticks = np.unique(np.linspace(0, len(rows) - 1, 4).astype(int))
    axes.set_xticks(ticks * horizon, [windows[rows[tick]].ahead[0] for tick in ticks])
    name = f"{windows[-1].columns[0]} {windows[-1].series}".strip()
    axes.set_ylabel(name[:36], parse_math=False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _errors(changes: NDArray[np.float64], true: NDArray[np.float64]) -> Figure:
    figure = Figure((4.5, 3.2), layout="constrained")
    axes, steps = figure.add_subplot(), np.arange(1, changes.shape[1] + 1)
    axes.plot(steps, np.sqrt(np.square(changes - true).mean(axis=0)), label="forecast")
    axes.plot(steps, np.sqrt(np.square(true).mean(axis=0)), ":", color="0.6", label="persistence")
    axes.set(xlabel="Steps ahead", ylabel="RMSE", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return figure
