"""A classifier's test: the confusion matrix, ROC curves, and the results by class."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import log_softmax
from sklearn.metrics import auc, roc_curve

from qlego_core._util.arrays import Floats, Ints
from qlego_core.analysis.reports.figures import (
    COLOURS,
    Plot,
    house_style,
    is_drawable,
    new_figure,
    plain,
)
from qlego_core.analysis.reports.page import Element
from qlego_core.analysis.reports.tables import Table
from qlego_core.protocols.dataset import Label
from qlego_core.training.objectives.calibration import reliability
from qlego_core.training.objectives.classification import Classification

_ANNOTATED_CLASSES = 12
_NAMED_CLASSES = 25
_LABEL_LENGTH = 18
_MOST_TABULATED = 100  # classes, in the confusion matrix's files and in the ROC figure


def elements(objective: Classification, logits: Floats, y: Ints) -> list[Element]:
    counts, labels = confusion_counts(logits, y), objective.labels
    roc = roc_plot(objective.values(logits), y, labels)
    plots = [confusion_plot(counts, labels), *([roc] if roc else [])]
    plots.append(reliability_plot(objective, logits, y))
    pairs = [_pairs_table(counts, labels)] if len(labels) > _NAMED_CLASSES else []
    return [*plots, *pairs, class_table(counts, labels)]


def class_table(counts: Ints, labels: Sequence[Label]) -> Table:
    """Precision and recall, from a confusion matrix."""
    tallies = (counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist(), counts.diagonal().tolist())
    rows = [
        (str(label), true, predicted, _share(right, predicted), _share(right, true))
        for label, true, predicted, right in zip(labels, *tallies, strict=True)
    ]
    header = ["class", "test samples", "predicted", "precision", "recall"]
    if len(rows) <= _NAMED_CLASSES:
        return Table("classes", "Test results by class.", header, rows)
    rows.sort(key=lambda row: 2 if row[-1] is None else row[-1])
    caption = f"The {_NAMED_CLASSES} classes of least recall. The files hold all {len(rows):,}."
    return Table("classes", caption, header, rows, most_shown=_NAMED_CLASSES)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _pairs_table(counts: Ints, labels: Sequence[Label]) -> Table:
    rows = [
        (str(labels[true]), str(labels[predicted]), int(counts[true, predicted]))
        for true, predicted in np.argwhere(counts)
        if true != predicted
    ]
    rows.sort(key=lambda row: -row[2])
    caption = "The commonest confusions. The files hold all of them."
    header = ["true class", "predicted", "test samples"]
    return Table("confusions", caption, header, rows, most_shown=_ANNOTATED_CLASSES)


def confusion_counts(logits: Floats, y: Ints) -> Ints:
    """Rows are true classes, and columns predicted ones."""
    classes = logits.shape[1]
    pairs = y * classes + logits.argmax(axis=1)
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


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
        caption += " #n is the nth class in sorted order."
    return Plot.of("confusion", caption, figure, table if classes <= _MOST_TABULATED else None)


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
    for c in sorted(curves.keys() - named)[:: -(-len(curves) // _MOST_TABULATED)]:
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


@house_style()
def reliability_plot(objective: Classification, logits: Floats, y: Ints) -> Plot:
    predicted = logits.argmax(axis=1)
    confidence = objective.probabilities(logits)[np.arange(len(y)), predicted]
    counts, claimed, achieved = reliability(confidence, predicted == y)
    figure, (axes,) = new_figure(4.2, 3.8)
    axes.plot([0, 1], [0, 1], color=COLOURS[-1], linestyle=":", linewidth=1)
    axes.scatter(claimed, achieved, s=10 + 200 * counts / len(y), clip_on=False)
    axes.set(xlabel="Probability given to the predicted class", ylabel="Share that was right")
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    caption = (
        "Calibration, by tenths of probability, with larger marks for more samples. Under the "
        "diagonal the model is too sure of itself."
    )
    if objective.temperature != 1:
        caption += f" The logits are divided by a temperature of {objective.temperature:.3g}."
    return Plot.of("calibration", caption, figure)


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
