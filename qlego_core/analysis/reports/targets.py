"""A regression's test: predicted against true values."""

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.analysis.reports.figures import COLOURS, Plot, house_style, new_figure, plain
from qlego_core.analysis.reports.page import Element
from qlego_core.analysis.reports.tables import Table
from qlego_core.training.objectives.regression import Regression

_MOST_DRAWN = 6
_VECTOR_POINTS = 2000


def elements(objective: Regression, outputs: Floats, y: Floats) -> list[Element]:
    values, names = objective.values(outputs), [str(name) for name in objective.labels]
    drawn = range(min(len(names), _MOST_DRAWN))
    plots = [_plot(values[:, n], y[:, n], names[n], n + 1 if len(names) > 1 else 0) for n in drawn]
    if len(names) == 1:
        return [*plots]
    errors = values - y
    rows = [
        [name, np.sqrt(np.mean(error**2)), np.abs(error).mean(), _r2(error, true)]
        for name, error, true in zip(names, errors.T, y.T, strict=True)
    ]
    caption = "Test results by target, in its own units. The scores above are their means."
    header = ["target", "RMSE", "MAE", "R²"]
    return [Table("targets", caption, header, rows, float_format="z.4g"), *plots]


def _r2(error: Floats, true: Floats) -> float | None:
    return float(1 - np.mean(error**2) / true.var()) if np.ptp(true) else None


@house_style()
def _plot(predicted: Floats, true: Floats, target: str, number: int) -> Plot:
    figure, (axes,) = new_figure(4.2, 4.0)
    ends = [min(predicted.min(), true.min()), max(predicted.max(), true.max())]
    axes.plot(ends, ends, color=COLOURS[-1], linestyle=":", linewidth=1)
    many = len(true) > _VECTOR_POINTS
    axes.scatter(true, predicted, s=4 if many else 14, alpha=0.6, linewidths=0, rasterized=many)
    label = plain(target, 36)
    axes.set(xlabel=f"True {label}", ylabel=f"Predicted {label}", aspect="equal")
    name = f"predicted-{number}" if number else "predicted"
    caption = f"Predicted against true {target}, for the test samples. The dotted line is no error."
    pairs = np.stack([true, predicted], axis=1).tolist()
    table = Table(name, caption, ["true", "predicted"], pairs, float_format="z.4g")
    return Plot.of(name, caption, figure, table)
