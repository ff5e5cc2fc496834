"""Labels in whatever form they come, as plain Python values and then as class numbers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from qlego_core._util import limits
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.spec import Task
from qlego_core.data.words import count, fold, quoted, rows, tidy
from qlego_core.protocols.dataset import Label

_FEW_NUMBERS = 10
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d{1,2})?")
_WORD = re.compile(r"[^\W\d]+(?:[ '-]+[^\W\d]+)*")
# --negatives calls its classes 0 and 1, and a test folder calls them by words.
_SIGNS = dict.fromkeys(("neg", "negative", "negatives"), 0) | dict.fromkeys(
    ("pos", "positive", "positives"), 1
)


def meaning(label: Label) -> Label:
    """What a label stands for, however it is spelt: '1.0' is 1, 'TRUE' is True, 'Cat ' is 'cat'."""
    if not isinstance(label, str):
        return _whole(label)
    text = fold(label).replace("−", "-")
    if _NUMBER.fullmatch(text) and len(text) < 100:
        return int(text) if text.lstrip("+-").isdigit() else _whole(float(text.replace(",", ".")))
    return {"true": True, "false": False}.get(text, text)


def _whole(label: Label) -> Label:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def spelling(label: Label) -> Label:
    """The same, but text keeps its letter case."""
    meant = meaning(label)
    return fold(str(label), keep_case=True).replace("−", "-") if isinstance(meant, str) else meant


def labels_from_text(cells: Sequence[str]) -> Array:
    """Numbers or booleans if all the cells are, and otherwise text."""
    labels = {cell: meaning(cell) for cell in set(cells)}
    if any(isinstance(label, str) for label in labels.values()):
        labels = {cell: tidy(cell) for cell in labels}
    return np.array([labels[cell] for cell in cells], dtype=object)


def respell(cells: Iterable[str], what: str, progress: Progress) -> dict[str, str]:
    """The commonest way to type each cell's value, with a warning where there are several.

    Letter case tells values apart, as in the genotypes AA, Aa and aa, unless it is plainly a slip.
    """
    typed = Counter(cells)
    uses: dict[Label, Counter[Label]] = defaultdict(Counter)
    for cell, times in typed.items():
        uses[meaning(cell)][spelling(cell)] += times
    keys: dict[str, Label] = {cell: spelling(cell) for cell in typed}
    rivals = {key: found for key, found in uses.items() if len(found) > 1}
    kept = {form for found in rivals.values() for form in found if not _is_slip(form, found)}
    # Where case tells two codes apart, it tells rare ones apart too.
    case_matters = len(kept) > len(rivals)
    for cell, key in keys.items():
        found = rivals.get(meaning(cell))
        if found and key not in kept and (_is_word(key) or not case_matters):
            keys[cell] = _commonest(found)
    commonest: dict[Label, str] = {}
    by_use = sorted(typed, key=lambda cell: (keys[cell] != spelling(cell), -typed[cell], cell))
    respelt = {cell: commonest.setdefault(keys[cell], tidy(cell)) for cell in by_use}
    if merged := {tidy(cell): new for cell, new in sorted(respelt.items()) if tidy(cell) != new}:
        progress.warn(
            f"{what} {quoted(merged)} are read as {quoted(merged.values())}, from which they "
            "differ only in how they are typed. If they mean something else, rename them."
        )
    if twins := [f for f in sorted(map(str, kept)) if _is_word(f) and _has_twin(f, kept, rivals)]:
        progress.warn(
            f"{what} {quoted(twins)} differ only in letter case, but each is common, so they are "
            "kept apart. If they mean the same, type them alike."
        )
    return respelt


def folded(cell: str) -> str:
    return str(meaning(cell)).lower()


def category_names(respelt: Mapping[str, str]) -> dict[str, str]:
    """A name for each cell's value: in lower case, unless its case tells it from another."""
    forms = Counter(map(folded, set(respelt.values())))
    return {
        cell: folded(value) if forms[folded(value)] == 1 else str(spelling(value))
        for cell, value in respelt.items()
    }


def _commonest(uses: Counter[Label]) -> Label:
    return min(uses, key=lambda form: (-uses[form], str(form)))


def _is_word(form: Label) -> bool:
    """Such as cat, CAT or New York, and unlike Aa, AaBb, AAA or c1ccccc1."""
    text = str(form)
    is_plain = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return is_plain and bool(_WORD.fullmatch(text)) and len(set(text.lower())) > 2


def _is_slip(form: Label, uses: Counter[Label]) -> bool:
    """Whether this is a slip for the commonest of the forms that differ from it only in case."""
    if form == _commonest(uses):
        return False
    times, most = uses[form], max(uses.values())
    if meaning(form) in ("yes", "no"):
        return True
    if all(map(_is_word, uses)):
        return 3 * times <= most
    return 50 * times <= most or (times == 1 and most >= 4)


def _has_twin(form: str, kept: set[Label], rivals: Mapping[Label, Counter[Label]]) -> bool:
    return len(kept.intersection(rivals[meaning(form)])) > 1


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
    return np.array(labels if as_given else list(map(_whole, labels)), dtype=object)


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
    if len(bad := np.flatnonzero(~(np.abs(values) < 1e38).all(axis=1))):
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
    return samples < 3 * len(classes) or any(isinstance(_whole(c), float) for c in classes)


def regression_advice() -> str:
    return f"To predict a quantity, give {setting('task', 'regression')}."


def class_numbers(labels: Array, classes: tuple[Label, ...], source: str) -> Ints:
    """Each label's place among `classes`, which it may spell another way."""
    meanings = Counter(map(meaning, classes))
    loose = {meaning(c): place for place, c in enumerate(classes) if meanings[meaning(c)] == 1}
    if classes == (0, 1):
        loose.update(_SIGNS.items())
    spelt = {spelling(label): place for place, label in enumerate(classes)}
    exact = {label: place for place, label in enumerate(classes)}
    found = {
        label: exact.get(label, spelt.get(spelling(label), loose.get(meaning(label))))
        for label in set(labels.tolist())
    }
    if unknown := sorted(label for label, place in found.items() if place is None):
        raise QlegoError(
            f"{source} has labels that the training data lacks: {quoted(unknown)}. The classes are "
            f"{quoted(classes, 20)}. Rename those labels, or remove their samples."
        )
    return np.array([found[label] for label in labels.tolist()], dtype=np.int64)
