"""Curves, the confusion matrix and ROC curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import log_softmax
from sklearn.metrics import auc, roc_curve

from qlego_core._util.arrays import Floats, Ints
from qlego_core.analysis.reports.figures import (
    COLOURS,
    LEGEND,
    Plot,
    house_style,
    is_drawable,
    new_figure,
    plain,
)
from qlego_core.analysis.reports.tables import Table
from qlego_core.protocols.dataset import Label
from qlego_core.training.checkpoint import Epoch
from qlego_core.training.metrics import METRICS

_MARKED_EPOCHS = 40
_ANNOTATED_CLASSES = 12
_NAMED_CLASSES = 25
_LABEL_LENGTH = 18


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


def confusion_counts(logits: Floats, y: Ints) -> Ints:
    """Rows are true classes, and columns predicted ones."""
    classes = logits.shape[1]
    return np.bincount(y * classes + logits.argmax(axis=1), minlength=classes**2).reshape(
        classes, classes
    )


@house_style()
def confusion_plot(counts: Ints, labels: Sequence[Label]) -> Plot:
    classes = len(labels)
    size = 4.2 if classes <= _ANNOTATED_CLASSES else 6.5
    figure, (axes,) = new_figure(size, size - 0.4)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.spines[:].set_visible(True)
    _name_classes(axes, labels)
    if classes > _ANNOTATED_CLASSES:
        figure.colorbar(image, shrink=0.7).ax.tick_params(labelsize=8.5)
    else:
        # Among many classes, zeros would hide the few mistakes.
        for row, column in np.argwhere(counts >= (classes > 4)):
            axes.text(
                column,
                row,
                f"{counts[row, column]}",
                color="white" if shares[row, column] > 0.55 else "black",
                fontsize=11 if classes <= 4 else 7.5,
                ha="center",
                va="center",
            )
    caption = "Confusion matrix of the test samples, shaded by the share of each true class."
    rows = [[str(label), *row] for label, row in zip(labels, counts.tolist(), strict=True)]
    table = Table("confusion", caption, ["true class", *map(str, labels)], rows)
    if not all(is_drawable(str(label)) for label in labels):
        caption += " #n is the nth class in the table of classes."
    return Plot.of("confusion", caption, figure, table)


@house_style()
def roc_plot(logits: Floats, y: Ints, labels: Sequence[Label]) -> Plot | None:
    """None if the samples are all of one class."""
    present = np.unique(y).tolist()
    if len(present) < 2:
        return None
    log_p = log_softmax(logits.astype(np.float64), axis=1)
    positives = [1] if len(labels) == 2 else present
    curves = {c: roc_curve(y == c, log_p[:, c])[:2] for c in positives}
    areas = {c: auc(*curve) for c, curve in curves.items()}
    named = sorted(sorted(areas, key=areas.__getitem__)[: len(COLOURS) - 2])
    figure, (axes,) = new_figure(4.2, 3.8)
    axes.plot([0, 1], [0, 1], color=COLOURS[-1], linestyle=":", linewidth=1)
    for c in curves.keys() - named:
        axes.plot(*curves[c], color="#cccccc", linewidth=0.7)
    names = _class_names(labels)
    for c in named:
        area = f"AUC {areas[c]:.3f}"
        axes.plot(*curves[c], label=area if len(labels) == 2 else f"{names[c]} ({area})")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    size = 9.5 if len(labels) == 2 else 7.5
    axes.legend(loc="lower right", fontsize=size, edgecolor="none", handlelength=1.2)
    if len(labels) == 2:
        return Plot.of("roc", f"ROC curve, with {labels[1]} as the positive class.", figure)
    rest = f" The {len(named)} worst are named." if len(named) < len(curves) else ""
    return Plot.of("roc", f"ROC curve of each class against the rest.{rest}", figure)


def _name_classes(axes: Axes, labels: Sequence[Label]) -> None:
    ticks = range(0, len(labels), -(-len(labels) // _NAMED_CLASSES))
    names = _class_names(labels)[:: ticks.step]
    axes.set_yticks(ticks, names)
    if max(map(len, names)) * len(names) > 30:
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, names)


def _class_names(labels: Sequence[Label]) -> list[str]:
    return [
        plain(label, _LABEL_LENGTH) if is_drawable(str(label)) else f"#{number}"
        for number, label in enumerate(labels, 1)
    ]
