"""What a model made of the test samples: its results by task, and its worst mistakes."""

from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.analysis.reports import classes
from qlego_core.analysis.reports.figures import COLOURS, Plot, house_style, new_figure, plain
from qlego_core.analysis.reports.page import Element, Gallery
from qlego_core.analysis.reports.tables import Table
from qlego_core.data.kinds import kind_of
from qlego_core.data.schema import Schema
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Dataset
from qlego_core.training.objectives import Objective
from qlego_core.training.objectives.classification import Classification

_MOST_DRAWN = 6
_VECTOR_POINTS = 2000

_MOST_SHOWN = 18
_COLUMNS_SHOWN = 5


@house_style()
def result_elements(
    objective: Objective, outputs: Floats, y: Array, samples: Dataset | None = None
) -> list[Element]:
    if isinstance(objective, Classification):
        return classes.elements(objective, outputs, y)
    own = kind_of(samples.kind).figures(samples, objective.values(outputs)) if samples else {}
    plots: list[Element] = [Plot.of(f"test-{n}", *each) for n, each in enumerate(own.items(), 1)]
    return plots or _target_elements(objective, outputs, y)


def _target_elements(objective: Objective, outputs: Floats, y: Floats) -> list[Element]:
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


def mistake_elements(
    objective: Objective, tested: Part, outputs: Floats, schema: Schema, samples: Dataset | None
) -> list[Element]:
    """`samples` are the raw samples of `tested`, in its order."""
    found = objective.mistakes(outputs, tested.y, _MOST_SHOWN)
    if not len(found.samples):
        return [found.summary]
    header = ["id", *found.header]
    rows = [[str(tested.ids[n]), *row] for n, row in zip(found.samples, found.rows, strict=True)]
    table = Table(found.name, found.caption, header, rows, float_format=objective.score_format)
    if samples is None:
        return [found.summary, table]
    kind = kind_of(schema.kind)
    # One at a time, since a sample may be a large image.
    shown = [
        schema.shown_cells(x, _COLUMNS_SHOWN) if schema.kind == "table" else kind.shown(x)
        for x in (samples.x[row][0] for row in found.samples[:, None])
    ]
    if pictures := [each for each in shown if isinstance(each, bytes)]:
        lines = (
            [name, *(f"{what}: {cell}" for what, cell in zip(found.header, cells, strict=True))]
            for name, *cells in table.cells()
        )
        return [found.summary, Gallery(list(zip(pictures, lines, strict=True)), table)]
    contents = [each for each in shown if isinstance(each, dict)]
    rows = [[*row, *content.values()] for row, content in zip(rows, contents, strict=True)]
    aligned = len(header) if kind.fixed_width else None
    table = replace(table, header=[*header, *contents[0]], rows=rows, fixed_width=aligned)
    return [found.summary, table]
