"""A table's feature columns: telling numbers from text, filling blanks, and one-hot categories.

The frames that pass between these functions have float64 columns, with NaN for a blank, and
text columns of folded values, with '' for a blank.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.labels import meaning, respell
from qlego_core.data.samples import too_fine
from qlego_core.data.schema import Column
from qlego_core.data.tabular.contents import is_prose
from qlego_core.data.tabular.grid import Table
from qlego_core.data.words import count, find_name, quoted, rows, some

MAX_CATEGORIES = 100
_FEW = 25  # distinct values, at most, in a column of codes such as chromosomes 1 to 22, X and Y
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(date|when)(?![a-z])")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+(?:\d\d?|{_MONTH})[-/. ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[ T]\d\d?:.*)?|\d\d?:\d\d:\d\d.*"
)


def choose_features(table: Table, progress: Progress) -> pd.DataFrame:
    """The columns of a training table that can be learnt from."""
    features = {}
    for name in table.names:
        if name not in table.taken and (cells := _feature(table, name, progress)) is not None:
            features[name] = cells
    if not features:
        raise QlegoError(
            f"{table.source} has no column of features: its columns are {quoted(table.names, 10)}. "
            "Separate columns with commas, semicolons or tabs."
        )
    frame = _frame(table, features, progress)
    text = [name for name, is_text in text_columns(frame).items() if is_text]
    progress.note(
        f"{table.source}: the features are {quoted(features, 12)}"
        + (f"; of these, {quoted(text)} hold categories." if text else ".")
    )
    return frame


def match_features(table: Table, is_text: Mapping[str, bool], progress: Progress) -> pd.DataFrame:
    """The training data's columns, found by name, or by position in a table without names."""
    theirs = set(table.names)
    found = {name: name if name in theirs else find_name([name], theirs) for name in is_text}
    free = [name for name in table.names if name not in table.taken]
    if not table.has_header and len(free) == len(is_text):
        found = dict(zip(is_text, free, strict=True))
    if missing := [name for name, match in found.items() if match is None]:
        near = get_close_matches(missing[0], set(free) - set(found.values()), n=1)
        raise QlegoError(
            f"{table.source} lacks {count(len(missing), 'column')} of the training data: "
            f"{quoted(missing)}. It has {quoted(table.names, 12)}."
            + (f" If {near[0]!r} is {missing[0]!r}, rename it." if near else "")
        )
    features = {
        name: _categories(table, match) if is_text[name] else table.numbers(match)
        for name, match in found.items()
        if match is not None
    }
    return _frame(table, features, progress)


def text_columns(frame: pd.DataFrame) -> dict[str, bool]:
    return {name: dtype != np.float64 for name, dtype in frame.dtypes.items()}


def _frame(table: Table, features: Mapping[str, Array], progress: Progress) -> pd.DataFrame:
    frame = pd.DataFrame(features, index=table.frame.index)
    blank = blanks(frame)
    if blank.any():
        per_column = zip(frame.columns, blank.sum(axis=0), strict=True)
        progress.note(
            f"{table.source}: {count(blank.sum(), 'blank')} in "
            f"{rows(frame.index[blank.any(axis=1)].tolist())} will get the training split's median "
            f"or commonest value ({some([f'{n} in {name!r}' for name, n in per_column if n], 8)})."
        )
    return frame


def blanks(frame: pd.DataFrame) -> Array:
    found: Array = (frame.isna() | (frame == "")).to_numpy(dtype=bool)
    return found


def _feature(table: Table, name: str, progress: Progress) -> Array | None:
    """A column as numbers or as categories, or None if it is neither."""
    parsed = values, words, _ = table.parsed(name)
    known = values[~np.isnan(values)]
    if not len(known) and not words.any():
        progress.note(f"{table.source}: skipped the column {name!r}, which has no values.")
        return None
    if _DATE_NAME.search(name) and len(known) and known.min() > 20_000 and known.max() < 60_000:
        progress.note(f"{table.source}: skipped the column {name!r}, a spreadsheet's day numbers.")
        return None
    if len(known) >= words.sum() and not (words.any() and _are_codes(known)):
        if too_fine(known.min(), known.max()):
            progress.warn(
                f"{table.source}: the column {name!r} varies too finely for 32-bit numbers. "
                "Subtract its offset, or change its unit."
            )
        return table.numbers(name, parsed)
    cells = table.text(name)
    cells = cells[cells != ""]
    distinct = cells.nunique()
    if cells.head(200).str.fullmatch(_DATE).mean() > 0.5:
        progress.note(f"{table.source}: skipped the column {name!r}, which holds dates or times.")
        return None
    if distinct == 1 and len(table.frame) > 1:
        progress.note(f"{table.source}: skipped the column {name!r}, whose text never varies.")
        return None
    if distinct == len(cells) > 2 or distinct > max(_FEW, len(cells) / 2):
        progress.warn(
            f"{table.source}: skipped the column {name!r}, since its values, such as "
            f"{cells.iloc[0][:40]!r}, are not plain numbers and seldom repeat."
            + (
                f" To learn from it, give {setting('text_column', name)}."
                if is_prose(table, name)
                else ""
            )
        )
        return None
    if len(known) >= words.sum():
        row = table.frame.index[words][0]
        progress.warn(
            f"{table.where(name, row)}: {cells[row]!r} is not a number, so the whole column is "
            "read as categories."
        )
    respell(cells.tolist(), f"{table.source}: in {name!r}, the values", progress)
    return _categories(table, name)


def _are_codes(values: Floats) -> bool:
    distinct = np.unique(values)
    return len(distinct) <= min(_FEW, len(values) / 4) and bool(
        (distinct.round() == distinct).all()
    )


def _categories(table: Table, name: str) -> Array:
    codes, distinct = pd.factorize(table.text(name))
    folded: Array = np.array([str(meaning(cell)).lower() for cell in distinct], dtype=object)[codes]
    return folded


def join(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def fit_columns(frame: pd.DataFrame, train: Ints) -> tuple[Column, ...]:
    """The categories and the values for blanks, from the training rows alone."""
    columns = []
    for name, is_text in text_columns(frame).items():
        cells = frame[name].iloc[train]
        if is_text:
            uses = cells[cells != ""].value_counts().sort_index()
            common = (
                uses.sort_values(ascending=False, kind="stable").index[:MAX_CATEGORIES].tolist()
            )
            common = common or [""]
            columns.append(Column(name=name, fill=common[0], categories=tuple(sorted(common))))
        else:
            columns.append(Column(name=name, fill=cells.median() if cells.count() else 0.0))
    return tuple(columns)


def encode(frame: pd.DataFrame, columns: Sequence[Column], progress: Progress) -> Floats:
    widths = [len(column.categories or "1") for column in columns]
    x = np.zeros((len(frame), sum(widths)), dtype=np.float32)
    for column, start in zip(columns, np.cumsum([0, *widths]), strict=False):
        cells = frame[column.name]
        if column.categories is None:
            x[:, start] = cells.fillna(column.fill)
            continue
        cells = cells.mask(cells == "", column.fill)
        codes = pd.Index(column.categories).get_indexer(cells)
        x[codes >= 0, start + codes[codes >= 0]] = 1
        if (codes < 0).any():
            progress.warn(
                f"In {column.name!r}, the values {quoted(cells[codes < 0].unique())} are not among "
                f"the training split's categories, so count as none of them "
                f"({count((codes < 0).sum(), 'row')})."
            )
    return x
