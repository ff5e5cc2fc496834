"""Labels in whatever form they come, as plain Python values and then as class numbers."""

import math
from collections.abc import Sequence

import numpy as np

from qlego_core._util import limits
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.spec import Task
from qlego_core.data.spellings import meaning, places_among, whole
from qlego_core.data.words import count, quoted, rows, tidy
from qlego_core.protocols.dataset import Label

_FEW_NUMBERS = 10
# --negatives calls its classes 0 and 1, and a test folder calls them by words.
_SIGNS: dict[Label, int] = dict.fromkeys(("neg", "negative", "negatives"), 0)
_SIGNS |= dict.fromkeys(("pos", "positive", "positives"), 1)


def labels_from_text(cells: Sequence[str]) -> Array:
    """Numbers or booleans if all the cells are, and otherwise text."""
    labels = {cell: meaning(cell) for cell in set(cells)}
    if any(isinstance(label, str) for label in labels.values()):
        labels = {cell: tidy(cell) for cell in labels}
    return np.array([labels[cell] for cell in cells], dtype=object)


def labels_from_array(y: Array, source: str, task: Task, *, as_given: bool = False) -> Array:
    """One label a sample, from a vector, a column or one-hot rows. Whole floats become ints."""
    if y.ndim > 2 and y.size == len(y):
        y = y.ravel()
    if task == "regression":
        return targets_from_array(y, source)
    if y.ndim == 2 and 1 in y.shape:
        y = y.ravel()
    elif y.ndim == 2 and y.dtype.kind in "biuf":
        if len(bad := np.flatnonzero(~(np.isin(y, (0, 1)).all(axis=1) & (y.sum(axis=1) == 1)))):
            raise QlegoError(
                f"{source}: the labels have {y.shape[1]} columns but are not one-hot in "
                f"{rows(bad.tolist())} (counting from 0). Multi-label data is not supported: "
                "give each sample one class, or for several targets, "
                f"{setting('task', 'regression')}."
            )
        y = y.argmax(axis=1)
    if y.ndim != 1 or y.dtype.kind not in "biufUSOT":
        raise QlegoError(
            f"{source}: the labels are {y.dtype} of shape {y.shape}. Give one number or word for "
            "each sample, or one-hot rows."
        )
    labels = [plain(value) for value in y.tolist()]
    if missing := [row for row, label in enumerate(labels) if not _is_label(label)]:
        raise QlegoError(
            f"{source}: the label is blank, NaN or infinite in {rows(missing)} (counting from 0). "
            "Label those samples or remove them."
        )
    if len({isinstance(label, str) for label in labels}) > 1:
        raise QlegoError(f"{source}: the labels mix numbers and text. Use one or the other.")
    return np.array(labels if as_given else list(map(whole, labels)), dtype=object)


def targets_from_array(y: Array, source: str) -> Floats:
    """(samples, targets), finite."""
    if y.ndim not in (1, 2) or y.dtype.kind not in "biufUSOT" or not y.size:
        raise QlegoError(
            f"{source}: the targets are {y.dtype} of shape {y.shape}. Give a number, or a row of "
            "numbers, for each sample."
        )
    try:
        values = y.astype(np.float64).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise QlegoError(
            f"{source}: regression needs numbers as targets ({error}). For classes, leave out "
            f"{setting('task', 'regression')}."
        ) from None
    if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise QlegoError(
            f"{source}: the target is blank, NaN or infinite in {rows(bad.tolist())} (counting "
            "from 0). Give those samples a value, or remove them."
        )
    return values


def plain(value: object) -> Label:
    """A numpy scalar or bytes as the Python value that it holds."""
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode() if isinstance(value, bytes) else value  # type: ignore[return-value]


def _is_label(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str)


def classes_of(labels: Array, source: str) -> tuple[Label, ...]:
    classes = tuple(sorted(set(labels.tolist())))
    # Up to 100 numbers may be classes, however few samples each has.
    if len(classes) > 100 and seem_measured(classes, len(labels)):
        raise QlegoError(
            f"{source} has {len(classes):,} different numbers as labels ({quoted(classes, 3)}), "
            f"too many for classes. {regression_advice()}"
        )
    if len(classes) > limits.MAX_CLASSES:
        raise QlegoError(
            f"{source} has {count(len(classes), 'class')} ({quoted(classes, 3)}), and the limit is "
            f"{limits.MAX_CLASSES:,}. If these are ids, choose other labels."
            + ("" if isinstance(classes[0], str) else f" {regression_advice()}")
        )
    return classes


def seem_measured(classes: tuple[Label, ...], samples: int) -> bool:
    """Whether these are values of a quantity: many numbers, with fractions or seldom repeated."""
    if len(classes) <= _FEW_NUMBERS or isinstance(classes[0], str):
        return False
    return samples < 3 * len(classes) or any(isinstance(whole(c), float) for c in classes)


def regression_advice() -> str:
    return f"To predict a quantity, give {setting('task', 'regression')}."


def class_numbers(labels: Array, classes: tuple[Label, ...], source: str) -> Ints:
    """Each label's place among `classes`, which it may spell another way."""
    found = places_among(classes, set(labels.tolist()))
    if classes == (0, 1):
        found = {label: _SIGNS.get(meaning(label), place) for label, place in found.items()}
    if unknown := sorted(label for label, place in found.items() if place < 0):
        raise QlegoError(
            f"{source} has labels that the training data lacks: {quoted(unknown)}. The classes are "
            f"{quoted(classes, 20)}. Rename those labels, or remove their samples."
        )
    return np.array([found[label] for label in labels.tolist()], dtype=np.int64)
