"""A table's feature columns: telling numbers from text, filling blanks, and one-hot categories.

A frame has float64 columns, with NaN for a blank, and columns of folded text, with '' for a blank.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.labels import meaning, respell
from qlego_core.data.samples import too_fine
from qlego_core.data.schema import Column
from qlego_core.data.tabular.contents import is_prose
from qlego_core.data.tabular.table import Table
from qlego_core.data.words import count, matched_names, quoted, rows, some

Frame = dict[str, Array]

MAX_CATEGORIES = 100
_FEW = 25  # distinct values, at most, in a column of codes such as chromosomes 1 to 22, X and Y
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datetime|datum|dob|timestamp)(?![a-z])|^when$)|[a-z]Date"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?i)(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+(?:\d\d?|{_MONTH})[-/. ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[ T]\d\d?:.*)?|\d\d?:\d\d:\d\d.*"
)


def choose_features(table: Table, progress: Progress) -> Frame:
    """The columns of a training table that can be learnt from."""
    found = ((name, _feature(table, name, progress)) for name in table.free)
    frame = {name: cells for name, cells in found if cells is not None}
    if not frame:
        raise QlegoError(
            f"{table.source} has no column of features: its columns are {quoted(table.names, 10)}."
            f"{_without_features(table)}"
        )
    _note_blanks(table, frame, progress)
    text = [name for name, is_text in text_columns(frame).items() if is_text]
    progress.note(
        f"{table.source}: the features are {quoted(frame, 12)}"
        + (f"; of these, {quoted(text)} hold categories." if text else ".")
    )
    if days := [name for name, cells in frame.items() if not table.is_chosen and _are_days(cells)]:
        progress.note(
            f"{table.source}: the numbers in {quoted(days)} could be a spreadsheet's dates."
            f"{table.way_out(days[0])}"
        )
    return frame


def _without_features(table: Table) -> str:
    if table.in_file and (prose := [name for name in table.free if is_prose(table, name)]):
        return f" To learn from its texts, give {setting('text_column', prose[0])}."
    if table.shape[1] == 1:
        return " Separate columns with commas, semicolons or tabs."
    return "" if table.free else f" If it labels other files, give it as {setting('labels')}."


def match_features(table: Table, is_text: Mapping[str, bool], progress: Progress) -> Frame:
    """The training data's columns, found by name, or by position in a table without names."""
    found = matched_names(is_text, table.names)
    if not table.has_header and len(table.free) == len(is_text):
        found = dict(zip(is_text, table.free, strict=True))
    if missing := [name for name, match in found.items() if match is None]:
        near = get_close_matches(missing[0], set(table.free) - set(found.values()), n=1)
        raise QlegoError(
            f"{table.source} lacks {count(len(missing), 'column')} of the training data: "
            f"{quoted(missing)}. It has {quoted(table.names, 12)}."
            + (f" If {near[0]!r} is {missing[0]!r}, rename it." if near else "")
        )
    frame = {
        name: _categories(table.text(match)) if is_text[name] else table.numbers(match)
        for name, match in found.items()
        if match is not None
    }
    _note_blanks(table, frame, progress)
    return frame


def text_columns(frame: Frame) -> dict[str, bool]:
    return {name: cells.dtype == object for name, cells in frame.items()}


def _note_blanks(table: Table, frame: Frame, progress: Progress) -> None:
    if (blank := blanks(frame)).any():
        per_column = zip(frame, blank.sum(axis=0), strict=True)
        progress.note(
            f"{table.source}: {count(blank.sum(), 'blank')} in "
            f"{rows(table.rows[blank.any(axis=1)].tolist())} will get the training split's median "
            f"or commonest value ({some([f'{n} in {name!r}' for name, n in per_column if n], 8)})."
        )


def blanks(frame: Frame) -> Array:
    """(rows, columns)"""
    return np.array([c == "" if c.dtype == object else np.isnan(c) for c in frame.values()]).T


def _feature(table: Table, name: str, progress: Progress) -> Array | None:
    """A column as numbers or as categories, or None if it is neither."""

    def skip(why: str) -> Array | None:
        table.tell(progress, f"skipped the column {name!r}, {why}.")
        return None

    if name in table.dates:
        return skip("which holds dates or times")
    parsed = values, words, _ = table.parsed(name)
    known = values[~np.isnan(values)]
    if not len(known) and not words.any():
        return skip("which has no values")
    if name in table.nominal and not words.any():
        return _categories(table.text(name))
    if _DATE_NAME.search(name) and not table.is_chosen and _are_days(known, 15_000):
        return skip("a spreadsheet's day numbers")
    is_numeric = len(known) >= words.sum()
    if is_numeric and not (words.any() and _are_codes(known, table.text(name)[words])):
        if too_fine(known.min(), known.max()):
            progress.warn(
                f"{table.source}: the column {name!r} varies too finely for 32-bit numbers. "
                "Subtract its offset, or change its unit."
            )
        return table.numbers(name, parsed, table.way_out(name) if words.any() else "")
    text = table.text(name)
    cells = text[text != ""].tolist()
    distinct, top = len(set(cells)), cells[:200]
    if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in top) > len(top):
        return skip("which holds dates or times")
    if distinct == 1 and len(text) > 1:
        return skip("whose text never varies")
    if distinct == len(cells) > 2 or distinct > max(_FEW, len(cells) / 2):
        can_be_text = table.in_file and is_prose(table, name)
        progress.warn(
            f"{table.source}: skipped the column {name!r}, since its values, such as "
            f"{text[words][0][:40]!r}, are not plain numbers and seldom repeat."
            + f" To learn from it, give {setting('text_column', name)}."
            * can_be_text
        )
        return None
    if is_numeric:
        progress.warn(
            f"{table.where(name, table.rows[words][0])}: {text[words][0]!r} is not a number, so "
            f"the whole column is read as categories.{table.way_out(name)}"
        )
    respell(cells, f"{table.source}: in {name!r}, the values", progress)
    return _categories(text)


def _are_days(values: Array, least: int = 32_874) -> bool:
    """Whether a spreadsheet could mean dates by these: from 1990, or from `least`, to 2049."""
    known = values[~np.isnan(values)] if values.dtype != object else values[:0]
    return bool(len(known) and least <= known.min() and known.max() < 54_789)


def _are_codes(values: Floats, words: Array) -> bool:
    """Whether whole numbers among these words name things, as chromosomes or tickets do."""
    distinct = np.unique(values)
    are_few = len(distinct) <= min(_FEW, len(values) / 4)
    are_no_slips = len(set(words)) > 2 and 20 * len(words) > len(values)
    return (are_few or are_no_slips) and bool((distinct.round() == distinct).all())


def _categories(cells: Sequence[str] | Array) -> Array:
    folded = {cell: str(meaning(cell)).lower() for cell in set(cells)}
    return np.array([folded[cell] for cell in cells], dtype=object)


def join(frames: Sequence[Frame]) -> Frame:
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


def fit_columns(frame: Frame, train: Ints) -> tuple[Column, ...]:
    """The categories and the values for blanks, from the training rows alone."""
    columns = []
    for name, whole in frame.items():
        cells = whole[train]
        if cells.dtype == object:
            uses = Counter(filter(None, cells))
            common = sorted(uses, key=lambda cell: (-uses[cell], cell))[:MAX_CATEGORIES] or [""]
            columns.append(Column(name=name, fill=common[0], categories=tuple(sorted(common))))
        else:
            columns.append(Column(name=name, fill=_median(cells[~np.isnan(cells)])))
    return tuple(columns)


def _median(values: Array) -> float:
    """np.median's own checks take longer than the sorting, and a table may have 20,000 columns."""
    ordered, size = np.sort(values), len(values)
    return float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2 if size else 0.0


def encode(frame: Frame, columns: Sequence[Column], progress: Progress) -> Floats:
    widths = [len(column.categories or "1") for column in columns]
    x = np.zeros((len(frame[columns[0].name]), sum(widths)), dtype=np.float32)
    for column, start in zip(columns, np.cumsum([0, *widths]), strict=False):
        cells = frame[column.name]
        if column.categories is None:
            x[:, start] = np.where(np.isnan(cells), column.fill, cells)
            continue
        # Runs of 0.1.0 kept a category's single quotes.
        spellings = (_categories(column.categories), column.categories)
        places = {name: place for names in spellings for place, name in enumerate(names)}
        codes = np.array([places.get(cell or column.fill, -1) for cell in cells])
        x[codes >= 0, start + codes[codes >= 0]] = 1
        if (codes < 0).any():
            progress.warn(
                f"In {column.name!r}, the values {quoted(dict.fromkeys(cells[codes < 0]))} are not "
                f"among the training split's categories, so count as none of them "
                f"({count((codes < 0).sum(), 'row')})."
            )
    return x
