"""Learning curves."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlego_core.analysis.reports.figures import (
    COLOURS,
    LEGEND,
    Plot,
    house_style,
    new_figure,
)
from qlego_core.training.checkpoint import Epoch
from qlego_core.training.metrics import METRICS

_MARKED_EPOCHS = 40


@house_style()
def curves_figure(history: Sequence[Epoch], best_epoch: int, tracked: str) -> Figure:
    figure, panels = new_figure(8.4, 2.9, panels=2)
    epochs = [epoch.epoch for epoch in history]
    marker = "o" if len(history) <= _MARKED_EPOCHS else None
    for axes, quantity in zip(panels, ("loss", tracked), strict=True):
        for split in ("train", "validation"):
            values = [getattr(epoch, f"{split}_{quantity}") for epoch in history]
            if None not in values:
                axes.plot(epochs, values, marker=marker, markersize=3, label=split)
        axes.axvline(best_epoch, color=COLOURS[-1], linestyle=":", label="epoch kept", zorder=0)
        axes.set(xlabel="Epoch", ylabel=METRICS[quantity][0].upper() + METRICS[quantity][1:])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panels[0].legend(**LEGEND)
    return figure


def curves_plot(history: Sequence[Epoch], best_epoch: int, tracked: str) -> Plot:
    caption = (
        "Training figures are averages over each epoch's steps, and validation figures come from "
        "its end. On imbalanced data the loss is weighted by class."
    )
    return Plot.of("curves", caption, curves_figure(history, best_epoch, tracked))
