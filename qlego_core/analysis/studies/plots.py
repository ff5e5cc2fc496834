"""A study's figures: scores beside their differences, and learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qlego_core.analysis.reports.figures import (
    COLOURS,
    LEGEND,
    Plot,
    house_style,
    new_figure,
    plain,
)
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.tables import trials_table
from qlego_core.analysis.studies.trial import Record
from qlego_core.training.metrics import METRICS

_QUANTUM, _CLASSICAL, _FOUND, _NOT_FOUND = COLOURS[0], COLOURS[-2], COLOURS[1], COLOURS[-1]
_MOST_PANELS = 2
_NAME_LENGTH = 44


def study_plots(findings: Findings) -> list[Plot]:
    if all(cell.mean is None for cell in findings.results.cells):
        return []
    return [differences_plot(findings), *filter(None, [curves_plot(findings)])]


@house_style()
def differences_plot(findings: Findings) -> Plot:
    results = findings.results
    cells = [cell for cell in results.cells if cell.mean is not None]
    against = {comparison.b: comparison for comparison in results.comparisons}
    figure, panels = new_figure(8.4, 0.9 + 0.3 * len(cells), panels=2 if against else 1)
    for row, cell in enumerate(cells):
        colour = _QUANTUM if cell.qubits else _CLASSICAL
        scores = [score for score in cell.scores if score is not None]
        panels[0].plot(scores, [row] * len(scores), "|", color=colour, alpha=0.35, markersize=9)
        _point(panels[0], row, cell.mean, cell.interval, colour)
        if gap := against.get(cell.name):
            ends = gap.interval and (100 * gap.interval[0], 100 * gap.interval[1])
            colour = _FOUND if gap.significant else _NOT_FOUND
            _point(panels[1], row, 100 * gap.difference, ends, colour)
    for axes in panels:
        axes.set(ylim=(len(cells) - 0.4, -0.6), yticks=[])
        axes.grid(axis="x", color="#eeeeee")
    panels[0].set_yticks(range(len(cells)), [plain(cell.name, _NAME_LENGTH) for cell in cells])
    panels[0].set_xlabel(f"Test {METRICS[results.metric]}")
    caption = "Means with 95% intervals, and a tick for each seed. Cells with a circuit are blue."
    if against:
        panels[1].axvline(0, color=_CLASSICAL, linewidth=0.8)
        panels[1].set_xlabel("First cell minus this one, in points")
        caption += " A difference is orange if it is significant after Holm's adjustment."
    return Plot.of("differences", caption, figure, trials_table(findings))


@house_style()
def curves_plot(findings: Findings, name: str = "curves", *, loss: bool = True) -> Plot | None:
    """A panel for each data set, or with one and `loss`, for accuracy and loss."""
    trained = [
        [cell for cell in family if any(t.record.history for t in findings.trials[cell.name])]
        for family in findings.plan.families()
    ]
    families = [family for family in trained if family]
    if not families:
        return None
    shown = [(family[: len(COLOURS)], "accuracy") for family in families[:_MOST_PANELS]]
    if loss and len(shown) == 1:
        shown.append((shown[0][0], "loss"))
    figure, panels = new_figure(8.4 if len(shown) > 1 else 6.0, 3.6, panels=len(shown))
    for axes, (cells, quantity) in zip(panels, shown, strict=True):
        _curves(axes, findings, cells, quantity)
        if len(families) > 1:
            axes.set_title(plain(cells[0].source.described), fontsize=10)
        if quantity == "accuracy":
            axes.legend(
                loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=len(shown) % 2 + 1, **LEGEND
            )
    # One pass of the layout leaves too little margin once legends have moved the panels.
    figure.draw_without_rendering()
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


def _point(
    axes: Axes, row: int, value: float | None, ends: tuple[float, float] | None, colour: str
) -> None:
    if ends:
        axes.plot(ends, [row, row], color=colour, linewidth=1.6)
    axes.plot(np.array([value]), [row], "o", color=colour, markersize=5)


def _curves(axes: Axes, findings: Findings, cells: Sequence[Cell], quantity: str) -> None:
    records = [[trial.record for trial in findings.trials[cell.name]] for cell in cells]
    last = max(map(_epochs, records))
    places = last + max(1, last / 10) * (1 + np.linspace(0, 0.9, len(cells)))
    for cell, own, place, colour in zip(cells, records, places, COLOURS, strict=False):
        epochs = range(1, _epochs(own) + 1)
        curves = np.array(
            [[getattr(r.history[e - 1], f"validation_{quantity}") for e in epochs] for r in own]
        )
        label = plain(cell.name.removesuffix(f", {cell.source.name}"), _NAME_LENGTH)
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
    axes.set(xlabel="Epoch", ylabel=quantity.capitalize())
    axes.grid(axis="y", color="#eeeeee")


def _epochs(records: Sequence[Record]) -> int:
    return min(len(record.history) for record in records)
