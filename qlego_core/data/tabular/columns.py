"""A table's feature columns: telling numbers from text, filling blanks, and one-hot categories.

Features are float64 columns, with NaN for a blank, and columns of text, with '' for a blank.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.schema import Column
from qlego_core.data.spellings import category_names, places_among, respell
from qlego_core.data.tabular import dates, frames
from qlego_core.data.tabular.codes import codes_of
from qlego_core.data.tabular.frames import origin
from qlego_core.data.tabular.numbers import FEW_VALUES, Parsed
from qlego_core.data.tabular.summary import ColumnSummary, report
from qlego_core.data.words import count, matched_names, quoted, rows, some

Features = dict[str, Array]

MAX_CATEGORIES = 100


def choose_features(raw: RawData, options: ReadOptions) -> tuple[Features, dict[str, str]]:
    """The training columns that can be learnt from, and their units. The user is told of each."""
    frame, names = raw.frame, raw.feature_names
    features, units, summaries = {}, {}, {}
    for name in names:
        column = frame[name]
        found = frames.parsed(column, codes_of(name, options.missing))
        cells, summaries[name] = _feature(column, found, options)
        if cells is not None:
            features[name] = cells
            if found.units and cells.dtype != object:
                units[name] = found.units[0]
    if not features:
        raise QlegoError(
            f"{origin(frame).source} has no column of features: its columns are "
            f"{quoted(frame.columns, 10)}.{_without_features(frame, names)}"
        )
    report(raw, {**raw.roles, **summaries}, options)
    return features, units


def _without_features(frame: pd.DataFrame, names: Sequence[str]) -> str:
    texts = [name for name in names if frames.top_words(frame[name], 20)]
    if origin(frame).in_file and texts:
        name = max(texts, key=lambda name: frames.is_prose(frame[name]))
        return f" To learn from its texts, give {setting('text_column', name)}."
    if frame.shape[1] == 1:
        return " Separate columns with commas, semicolons or tabs."
    if any(dates.are_dates(frames.top_words(frame[name], 20)) for name in frame.columns[:5]):
        return f" To forecast from earlier values, give {setting('window', 'N')}."
    return "" if names else f" If it labels other files, give it as {setting('labels')}."


def _feature(
    column: pd.Series, found: Parsed, options: ReadOptions
) -> tuple[Array | None, ColumnSummary]:
    """A column as numbers or as categories, or None if it is neither."""
    has_words, known = found.words.any(), found.values[~np.isnan(found.values)]
    if not len(known) and not has_words:
        return None, ColumnSummary("unused", "nothing", len(column), "it has no values")
    # Two numbered categories make the same feature as the numbers do.
    is_declared = frames.is_categorical(column) and len(column.cat.categories) > 2
    is_numeric = len(known) >= found.words.sum() and not is_declared
    if is_numeric and not (has_words and _are_codes(known, frames.text(column)[found.words])):
        return _numeric_feature(column, found, known, options)
    text = frames.without_codes(column, codes_of(column.name, options.missing))
    cells = text[text != ""].tolist()
    distinct = len(set(cells))
    unused = ColumnSummary("unused", "text", len(text) - len(cells))
    if dates.are_dates(cells[:200]) or dates.are_clock_times(cells[:200]):
        return None, replace(unused, holds="times", remark="it holds dates or times")
    if distinct == 1 and len(text) > 1:
        return None, replace(unused, remark="it never varies")
    if has_words and (distinct == len(cells) > 2 or distinct > max(FEW_VALUES, len(cells) / 2)):
        can_be_text = origin(column).in_file and frames.is_prose(column)
        advice = f" To learn from it, give {setting('text_column', column.name)}."
        if origin(column).in_file:  # In Python, every unused column gets its warning later.
            options.progress.warn(
                f"{origin(column).source}: skipped the column {column.name!r}, since its values, "
                f"such as {text[found.words][0][:40]!r}, are not plain numbers and seldom repeat."
                f"{advice if can_be_text else ''}"
            )
        return None, replace(unused, remark="its values seldom repeat")
    if is_numeric:
        options.progress.warn(
            f"{frames.where(column, column.index[found.words][0])}: {text[found.words][0]!r} is "
            f"not a number, so the whole column is read as categories.{frames.way_out(column)}"
        )
    what = f"{origin(column).source}: in {column.name!r}, the values"
    names = category_names(respell(cells, what, options.progress))
    holds = f"{len(set(names.values())):,} categories"
    categories = np.array([names.get(cell, "") for cell in text], dtype=object)
    return categories, replace(unused, role="feature", holds=holds)


def _numeric_feature(
    column: pd.Series, found: Parsed, known: Floats, options: ReadOptions
) -> tuple[Floats, ColumnSummary]:
    advice = ""
    if found.words.any():
        codes = ",".join(filter(None, [options.missing, frames.text(column)[found.words][0][:40]]))
        advice = f" If it means no value, give {setting('missing', codes)}.{frames.way_out(column)}"
    values = frames.checked_numbers(column, found, advice)
    could_be_dates = not (options.use_columns or found.units) and dates.are_day_numbers(known)
    remark = "these could be a spreadsheet's dates" if could_be_dates else ""
    holds = " in ".join(("numbers", *found.units))
    return values, ColumnSummary("feature", holds, len(values) - len(known), remark)


def _are_codes(values: Floats, words: Array) -> bool:
    """Whether whole numbers among these words name things, as chromosomes or tickets do."""
    distinct = np.unique(values)
    are_few = len(distinct) <= min(FEW_VALUES, len(values) / 4)
    are_no_slips = len(set(words)) > 2 and 20 * len(words) > len(values)
    return (are_few or are_no_slips) and bool((distinct.round() == distinct).all())


def match_features(
    frame: pd.DataFrame, free: Sequence[str], columns: Sequence[Column], options: ReadOptions
) -> Features:
    """The training data's columns, found by name, or by position in a table without names."""
    source, names = origin(frame).source, [column.name for column in columns]
    found = matched_names(names, frame.columns)
    if not origin(frame).has_header and len(free) == len(columns):
        found = dict(zip(names, free, strict=True))
    if missing := [name for name, match in found.items() if match is None]:
        near = get_close_matches(missing[0], set(free) - set(found.values()), n=1)
        raise QlegoError(
            f"{source} lacks {count(len(missing), 'column')} of the training data: "
            f"{quoted(missing)}. It has {quoted(frame.columns, 12)}."
            + (f" If {near[0]!r} is {missing[0]!r}, rename it." if near else "")
        )
    features = {}
    for trained in columns:
        column = frame[found[trained.name]]
        codes = codes_of(trained.name, options.missing)
        if trained.categories is None:
            parsed = frames.parsed(column, codes, trained.unit or "")
            features[trained.name] = frames.checked_numbers(column, parsed)
        else:
            features[trained.name] = frames.without_codes(column, codes)
    if (blank := blanks(features)).any():
        per_column = zip(features, blank.sum(axis=0), strict=True)
        options.progress.note(
            f"{source}: {count(blank.sum(), 'blank')} in "
            f"{rows(frame.index[blank.any(axis=1)].tolist())} will get the training split's median "
            f"or commonest value ({some([f'{n} in {name!r}' for name, n in per_column if n], 8)})."
        )
    return features


def blanks(features: Features) -> Array:
    """(rows, columns)"""
    return np.array([c == "" if c.dtype == object else np.isnan(c) for c in features.values()]).T


def join(parts: Sequence[Features]) -> Features:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def fit_columns(features: Features, units: Mapping[str, str], train: Ints) -> tuple[Column, ...]:
    """The categories and the values for blanks, from the training rows alone."""
    columns = []
    for name, whole in features.items():
        cells = whole[train]
        if cells.dtype == object:
            uses = Counter(filter(None, cells))
            common = sorted(uses, key=lambda cell: (-uses[cell], cell))[:MAX_CATEGORIES] or [""]
            columns.append(Column(name=name, fill=common[0], categories=tuple(sorted(common))))
        else:
            fill = _median(cells[~np.isnan(cells)])
            columns.append(Column(name=name, fill=fill, unit=units.get(name)))
    return tuple(columns)


def _median(values: Array) -> float:
    """np.median's own checks take longer than the sorting, and a table may have 20,000 columns."""
    ordered, size = np.sort(values), len(values)
    return float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2 if size else 0.0


def encode(
    features: Features, columns: Sequence[Column], offsets: Sequence[float], progress: Progress
) -> Floats:
    widths = [len(column.categories or "1") for column in columns]
    x = np.zeros((len(features[columns[0].name]), sum(widths)), dtype=np.float32)
    for place, (column, start) in enumerate(zip(columns, np.cumsum([0, *widths]), strict=False)):
        cells = features[column.name]
        if column.categories is None:
            filled = np.where(np.isnan(cells), column.fill, cells)
            x[:, start] = filled - offsets[place] if offsets else filled
            continue
        places = places_among(column.categories, {*cells, column.fill})
        codes = np.array([places[cell or column.fill] for cell in cells])
        x[codes >= 0, start + codes[codes >= 0]] = 1
        if (codes < 0).any():
            progress.warn(
                f"In {column.name!r}, the values {quoted(dict.fromkeys(cells[codes < 0]))} are not "
                f"among the training split's categories, so count as none of them "
                f"({count((codes < 0).sum(), 'row')})."
            )
    return x
