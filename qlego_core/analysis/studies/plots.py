"""A study's figures: scores beside their differences, and learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qlego_core.analysis.reports.figures import (
    COLOURS,
    Plot,
    house_style,
    legend_below,
    new_figure,
    wrapped_label,
)
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.sweeps import sweep_plots
from qlego_core.analysis.studies.tables import trials_table
from qlego_core.analysis.studies.trial import Record
from qlego_core.training.metrics import METRICS

_QUANTUM, _CLASSICAL, _FOUND, _NOT_FOUND = COLOURS[0], COLOURS[-2], COLOURS[1], COLOURS[-1]
_MOST_PANELS = 2


def score_plots(findings: Findings) -> list[Plot]:
    if all(cell.mean is None for cell in findings.results.cells):
        return []
    return [differences_plot(findings), *sweep_plots(findings)]


def study_plots(findings: Findings) -> list[Plot]:
    return [*score_plots(findings), *filter(None, [curves_plot(findings)])]


@house_style()
def differences_plot(findings: Findings) -> Plot:
    results, scale = findings.results, findings.results.scale
    cells, caption = _in_view(findings)
    against = {comparison.b: comparison for comparison in results.comparisons}
    labels = [wrapped_label(cell.label) for cell in cells]
    heights = np.array([0.3 + 0.15 * label.count("\n") for label in labels])
    rows = heights.cumsum() - heights / 2
    figure, panels = new_figure(8.4, 0.9 + heights.sum(), panels=2 if against else 1)
    for row, cell in zip(rows, map(findings.result, cells), strict=True):
        colour = _QUANTUM if cell.qubits else _CLASSICAL
        scores = [score for score in cell.scores if score is not None]
        panels[0].plot(scores, [row] * len(scores), "|", color=colour, alpha=0.35, markersize=9)
        _point(panels[0], row, [cell.mean or 0, *(cell.interval or ())], colour)
        if gap := against.get(cell.name):
            values = scale.factor * np.array([gap.difference, *(gap.interval or ())])
            _point(panels[1], row, values.tolist(), _FOUND if gap.significant else _NOT_FOUND)
        elif against:
            panels[1].annotate(
                "reference", (0, row), (4, 0), textcoords="offset points", va="center", fontsize=8.5
            )
    for axes in panels:
        axes.set(ylim=(heights.sum(), 0), yticks=[])
        axes.grid(axis="x", color="#eeeeee")
    panels[0].set_yticks(rows, labels)
    direction = " (lower is better)" if scale.sign < 0 else ""
    panels[0].set_xlabel(f"Test {METRICS[results.metric]}{direction}")
    if against:
        panels[1].axvline(0, color=_CLASSICAL, linewidth=0.8)
        panels[1].set_xlabel(f"Reference minus this cell{scale.unit if scale.share else ''}")
        caption += " A difference is orange if it is significant after Holm's adjustment."
    return Plot.of("differences", caption, figure, trials_table(findings))


def _in_view(findings: Findings) -> tuple[list[Cell], str]:
    """The scored cells, except a constant baseline so far off that it would squash the axis."""
    means = {
        cell: mean
        for cell in findings.plan.cells
        if (mean := findings.result(cell).mean) is not None
    }
    learnt = [
        mean for cell, mean in means.items() if not (cell.baseline and cell.baseline.constant)
    ]
    reach = 2 * np.ptp(learnt) if len(learnt) > 1 else np.inf
    far = [
        cell
        for cell, mean in means.items()
        if min((abs(mean - other) for other in learnt), default=0) > reach
        and cell.name not in findings.plan.references
    ]
    form = findings.results.scale.form
    caption = "Means with 95% intervals, and a tick for each seed. Cells with a circuit are blue."
    caption += "".join(f" “{cell.name}” is off the scale, at {means[cell]:{form}}." for cell in far)
    return [cell for cell in means if cell not in far], caption


@house_style()
def curves_plot(findings: Findings, name: str = "curves") -> Plot | None:
    """A panel for each data set, or with only one, for the score and the loss."""
    trained = [
        [cell for cell in family if cell.descends and not cell.test and findings.trials[cell.name]]
        for family in findings.plan.families()
    ]
    families = [family for family in trained if family]
    if not families:
        return None
    tracked = families[0][0].objective.tracked
    shown = [(family[: len(COLOURS)], tracked) for family in families[:_MOST_PANELS]]
    if len(shown) == 1:
        shown.append((shown[0][0], "loss"))
    figure, panels = new_figure(8.4 if len(shown) > 1 else 6.0, 3.0, panels=len(shown))
    colours: dict[str, str] = {}
    for axes, (cells, quantity) in zip(panels, shown, strict=True):
        _curves(axes, findings, cells, quantity, colours)
        if len(families) > 1:
            title = cells[0].samples_name.replace(cells[0].source.name, cells[0].source.described)
            axes.set_title(wrapped_label(title), fontsize=10)
    legend_below(figure, *panels)
    caption = (
        "Validation figures after each epoch that every seed reached, then the test figure of the "
        "epoch kept. Lines and points are means, and bands and bars span the seeds."
    )
    drawn = {cell for cells, _ in shown for cell in cells}
    if len(drawn) < sum(map(len, families)):
        caption += f" Only {len(drawn)} cells are drawn."
    records = [trial.record for cell in drawn for trial in findings.trials[cell.name]]
    if any(record.trained_on != record.executed_on for record in records):
        caption += (
            " Where a backend has a twin, the curve is the twin's and the test the backend's."
        )
    return Plot.of(name, caption, figure)


def _point(axes: Axes, row: float, values: Sequence[float], colour: str) -> None:
    """A value, then the ends of its interval if it has one."""
    axes.plot(values[1:], [row] * len(values[1:]), color=colour, linewidth=1.6)
    axes.plot(values[:1], [row], "o", color=colour, markersize=5)


def _curves(
    axes: Axes, findings: Findings, cells: Sequence[Cell], quantity: str, colours: dict[str, str]
) -> None:
    """Draw one panel. `colours` maps labels to colours, and is shared by all the panels."""
    records = [[trial.record for trial in findings.trials[cell.name]] for cell in cells]
    last = max(map(_epochs, records))
    places = last + max(1, last / 10) * (1 + np.linspace(0, 0.9, len(cells)))
    for cell, own, place in zip(cells, records, places, strict=True):
        epochs = range(1, _epochs(own) + 1)
        curves = np.array(
            [[getattr(r.history[e - 1], f"validation_{quantity}") for e in epochs] for r in own]
        )
        label = wrapped_label(cell.label.removesuffix(f", {cell.samples_name}"))
        colour = colours.setdefault(label, COLOURS[len(colours) % len(COLOURS)])
        style = "-" if cell.quantum else "--"
        axes.plot(epochs, curves.mean(axis=0), style, color=colour, label=label, linewidth=1.4)
        band = curves.min(axis=0), curves.max(axis=0)
        axes.fill_between(epochs, *band, color=colour, alpha=0.1, linewidth=0)
        tested = [getattr(record.test, quantity) for record in own]
        axes.plot([place, place], [min(tested), max(tested)], color=colour, linewidth=1)
        axes.plot([place], [np.mean(tested)], "o", color=colour, markersize=4)
    steps = MaxNLocator(5, integer=True, min_n_ticks=1).tick_values(0, last)
    ticks = [int(tick) for tick in steps if 1 <= tick <= last]
    axes.set_xticks([*ticks, places.mean()], [*map(str, ticks), "test"])
    axes.set(xlabel="Epoch", ylabel=METRICS[quantity][0].upper() + METRICS[quantity][1:])
    axes.grid(axis="y", color="#eeeeee")


def _epochs(records: Sequence[Record]) -> int:
    return min(len(record.history) for record in records)
