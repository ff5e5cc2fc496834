"""Columns of dates: telling them from other text and numbers, and reading them as times."""

import re
import warnings
from collections.abc import Mapping
from functools import reduce

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.raw import ReadOptions
from qlego_core.data.tabular.frames import checked_numbers, origin, parsed, text, top_words, where

_MONTHS = "january february march april may june july august september october november december"
_NAME = re.compile(r"(?i:(?<![a-z])(date|datetime|datum|dob|timestamp)(?![a-z])|^when$)|[a-z]Date")
_MONTH = "(?:{}|sept)".format("|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split()))
_YEAR = r"(?:1[6-9]|20)\d\d"
_DAY_FIRST = r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d{2,4}"  # or month first
_DATE = re.compile(
    rf"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_DAY_FIRST}"
    rf"|\d\d?[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})(?:,?[ T]\d\d?:.*)?"
    rf"|{_YEAR}[-/M](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/{_YEAR}|{_MONTH}[- ](?:\d\d|{_YEAR})"
    rf"|{_YEAR}[- ]?(?:Q[1-4]|{_MONTH})|Q[1-4][- /]{_YEAR}"
)
_CALENDAR = ("year|yr", "quarter", "month|mnth", "week", "day", "hour|hr", "minute")
_AXIS = re.compile(
    r"(?i)(year|month|week|day|period|t|time(_?step)?|timestamp)(\W.*|_(m?s|sec|min|h))?"
)
_FEWEST_STEPS = 10
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d.*")
_DAY = 86_400  # seconds
_SPREADSHEET_1970 = 25_569  # the day number of 1 January 1970


def _are_mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    cells = list(filter(None, cells))
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def are_dates(cells: list[str]) -> bool:
    return _are_mostly(_DATE, cells)


def are_clock_times(cells: list[str]) -> bool:
    return _are_mostly(_CLOCK, cells)


def are_day_numbers(values: Array, least: int = 32_874) -> bool:
    """Whether a spreadsheet could mean dates by these: from 1990, or from `least`, to 2049."""
    known = values[~np.isnan(values)]
    return bool(len(known) and least <= known.min() and known.max() < 54_789)


def find_dates(
    frame: pd.DataFrame, names: list[str], tops: Mapping[str, list[str]], options: ReadOptions
) -> dict[str, Floats | None]:
    """The columns of dates, with their times where those may order the rows.

    `tops` are the first cells of the columns of text. Numbers are dates only under such a name.
    """
    found: dict[str, Floats | None] = {}
    for name in names:
        if are_dates(tops.get(name, [])):
            found[name] = None
            try:
                found[name] = None if options.time_column else _from_text(frame[name])
            except QlegoError as error:
                if options.kind is None:
                    options.progress.warn(f"{error} Until then, they order nothing.")
        elif _NAME.search(name) and (times := _from_numbers(frame[name])) is not None:
            found[name] = None if options.time_column else times
    return {n: t if t is None or np.isnan(t).mean() < 0.5 else None for n, t in found.items()}


def find_axes(frame: pd.DataFrame, numeric: list[str]) -> dict[str, Floats]:
    """Times that columns of numbers give, which stay features: a date in parts, or a time axis.

    A year or a time may just as well describe a sample, as a car's year does. So it is an axis only
    if it counts up the rows, or if it has even steps, with as many rows at each.
    """
    year, *rest = (next((n for n in numeric if re.fullmatch(u, n, re.I)), "") for u in _CALENDAR)
    if year and (finer := [*filter(None, rest)]):
        parts = [parsed(frame[name]).values for name in (year, *finer)]
        return {", ".join([year, *finer]): reduce(lambda whole, part: 400 * whole + part, parts)}
    found: dict[str, Floats] = {}
    for name in filter(_AXIS.fullmatch, numeric):
        values = parsed(frame[name]).values
        times, rows = np.unique(values, return_counts=True)
        if len(times) >= _FEWEST_STEPS:
            steps = np.diff(times)
            is_even = np.ptp(rows) == 0 and np.allclose(steps, steps[0], 0.01, 0)
            found |= {name: values} if is_even or (np.diff(values) > 0).all() else {}
    return found


def times_of(column: pd.Series) -> Floats:
    """Seconds since 1970 of dates, and numbers as they are, with NaN for a blank."""
    if are_clock_times(top := top_words(column)):
        raise QlegoError(
            f"{origin(column).source}: {column.name!r} holds times of day, which repeat. Name a "
            f"column of dates or numbers with {setting('time_column')}."
        )
    if not are_dates(top):
        return checked_numbers(column, parsed(column))
    times, cells = _from_text(column), text(column)
    for row in np.flatnonzero(np.isnan(times) & (cells != ""))[:1]:
        raise QlegoError(f"{where(column, column.index[row])}: {cells[row]!r} is not a date.")
    return times


def _from_numbers(column: pd.Series) -> Floats | None:
    """Seconds since 1970, if it holds day numbers, dates such as 20240131, or Unix times."""
    found = parsed(column)
    values, known = found.values, found.values[~np.isnan(found.values)]
    if found.words.any() or not len(known):
        return None
    if are_day_numbers(known, 15_000):
        return (values - _SPREADSHEET_1970) * _DAY
    if 1900_01_01 <= known.min() <= known.max() <= 2100_01_01:
        times = _seconds(np.char.mod("%.0f", values), "%Y%m%d")
        return times if np.isnan(times).sum() == np.isnan(values).sum() else None
    units = [unit for unit in (1, 1e3) if 3e8 * unit < known.min() <= known.max() < 4e9 * unit]
    return values / units[0] if units else None


def _from_text(column: pd.Series) -> Floats:
    """Seconds since 1970, with NaN for a blank.

    01/02/2024 is settled by a day past the 12th, or else by the order of the rows.
    """
    cells = text(column)
    first = next((cell for cell in cells if _DATE.fullmatch(cell)), "")
    if re.match(r"\d{4}-\d\d", first):
        return _seconds(cells, "ISO8601")
    typed = pd.Series(cells)
    if re.fullmatch(r"[A-Za-z]{3}-\d\d", first):  # as spreadsheets write months
        return _seconds(cells, "%b-%y")
    if not re.match(_DAY_FIRST, first):
        typed = typed.str.replace(r"^(Q\d).(\d+)$", r"\2\1", regex=True)
        return _seconds(
            typed.str.replace(r"(?<=\d)(M| (?=Q))", "-", regex=True).to_numpy(), "mixed"
        )
    # pandas would read each cell that can't be day first as month first, and say nothing.
    parts = typed.str.extract(f"^{_DAY_FIRST}").astype(float).max()
    ways = [True] if parts[0] > 12 else [False] if parts[1] > 12 else [True, False]
    readings = [_seconds(cells, "mixed", dayfirst) for dayfirst in ways]
    steps = [np.diff(times[~np.isnan(times)]) for times in readings]
    if len(ways) == 1 or (np.sign(steps[0]) == np.sign(steps[1])).all():
        return readings[0]
    ordered = [t for t, s in zip(readings, steps, strict=True) if (s >= 0).all() or (s <= 0).all()]
    if not ordered:
        raise QlegoError(
            f"{origin(column).source}: the dates in {column.name!r} could have the day or the "
            "month first. Write them as 2024-01-31."
        )
    return ordered[0]


def _seconds(cells: Array, form: str, dayfirst: bool = False) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(cells, format=form, dayfirst=dayfirst, errors="coerce", utc=True)
    return np.asarray((times - pd.Timestamp(0, tz="UTC")).total_seconds(), np.float64)
