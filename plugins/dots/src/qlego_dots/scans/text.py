"""Scans as text: a grid, or a row for each point, as in QCoDeS's .dat files."""

import re
from collections.abc import Sequence
from itertools import combinations, islice
from pathlib import Path

import numpy as np
import pandas as pd

from qlego_core import QlegoError, split_lines
from qlego_dots.scans.grids import (
    FEWEST_LINES,
    Scan,
    Values,
    check_size,
    from_points,
    lattice,
    real,
    rising,
)
from qlego_dots.scans.signals import are_in_order, chosen

_SNIFFED_LINES, _SNIFFED_CHARACTERS = 200, 2_000_000
_GATES_AMONG = 4  # the first so many columns, since a counter or a time may come first
_WIDEST_LIST = 7
_FEWEST_IN_WIDE_LIST = 32  # Fewer values of a small grid's columns can form a lattice by chance.
_COMMENT = re.compile(r'[ \t"]*(%|#(?!N/A|[A-Z/0]+[!?]))')  # and not a spreadsheet's #DIV/0!
_COMPLEX = r"\(\S+j\)"
_NUMBER = re.compile(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)|" + _COMPLEX + "|")


def claims(path: Path) -> bool:
    """Whether it is three or more columns of numbers and nothing else, below any heading."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_SNIFFED_CHARACTERS)
    rows = _rows(list(islice(filter(_has_cells, text.splitlines()), _SNIFFED_LINES)))[1]
    if path.suffix.lower() == ".dat" and text.startswith("# ") and len(rows) < FEWEST_LINES:
        return True  # QCoDeS was stopped at once, which `read` then says
    return len(rows) >= FEWEST_LINES and sum(map(_are_numbers, rows)) >= 0.75 * len(rows)


def read(path: Path, wanted: Sequence[str]) -> Scan:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    heading, rows = _rows(list(filter(_has_cells, lines)))
    if not rows:
        raise QlegoError("the sweep has no measured point, or has a column of text.")
    check_size(len(rows) * max(map(len, rows)) // 3)
    cells = pd.DataFrame(rows)
    numbers = pd.to_numeric(cells.stack().str.replace(",", "."), errors="coerce").unstack()
    numbers = numbers.loc[:, (cells.fillna("") != "").any()]
    for place in cells.columns[cells.iloc[0].str.fullmatch(_COMPLEX, na=False)]:
        numbers[place] = real(
            np.array([complex(cell or "nan") for cell in cells[place].fillna("")])
        )
    names = heading or next((line[1:].split() for line in lines if line.startswith("# ")), [])
    if len(names) != cells.shape[1]:
        names = [str(place + 1) for place in cells.columns]
    values = numbers.to_numpy(np.float64)
    if scan := _from_list(values, [names[place] for place in numbers.columns], wanted):
        return scan
    # Few columns are a list whose gates make no grid, and `from_points` says so.
    if values.shape[1] < FEWEST_LINES or values.shape[1] <= min(_WIDEST_LIST, len(values) / 8):
        return Scan(from_points(values[:, 0], values[:, 0], values[:, -1]))
    return Scan(_without_axes(values))


def _has_cells(line: str) -> bool:
    return bool(line.strip(' \t,;|"')) and not _COMMENT.match(line)


def _are_numbers(cells: list[str], share: float = 1) -> bool:
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
    return len(cells) >= 2 and bool(numbers) and sum(numbers) >= share * len(numbers)


def _rows(lines: list[str]) -> tuple[list[str], list[list[str]]]:
    """The heading's cells, and those of the first row of numbers to the last."""
    split = split_lines([line.replace("\N{MINUS SIGN}", "-") for line in lines])
    rows = [[cell.strip() for cell in row] for row in split]
    # A grid's corner may name the gates.
    first = next((n for n, row in enumerate(rows) if _are_numbers(row[1:], 0.75)), len(rows))
    while len(rows) > first and not any(_NUMBER.fullmatch(cell) for cell in rows[-1][1:] if cell):
        rows.pop()
    return rows[first - 1] if first else [], rows[first:]


def _from_list(values: Values, names: list[str], wanted: Sequence[str]) -> Scan | None:
    """The first two columns that make a grid are the gates, and the others are signals."""
    columns = range(values.shape[1])
    if len(columns) > _WIDEST_LIST and len(values) < _FEWEST_IN_WIDE_LIST:
        return None
    for pair in combinations(columns[:_GATES_AMONG], 2):
        first, second = values[np.isfinite(values[:, pair]).all(axis=1)][:, pair].T
        places = lattice(first, second)
        if not places or min(each.max() for each in places) < (2 if len(columns) > 3 else 1):
            continue
        after, before = columns[pair[1] + 1 :], columns[: pair[1]]
        signals = [n for n in (*after, *before) if n not in pair]
        signals = [n for n in signals if _is_measured(values[:, n])] or signals[:1]
        if signals:
            listed = [names[n] for n in signals]
            name = chosen(listed, wanted, in_order=are_in_order(listed))
            signal = values[:, signals[listed.index(name)]]
            return Scan(from_points(values[:, pair[0]], values[:, pair[1]], signal), name, listed)
    return None


def _is_measured(column: Values) -> bool:
    """Neither a gate that was held still nor a counter."""
    steps = np.diff(column[np.isfinite(column)])
    return bool(steps.any()) and not (steps == 1).all()


def _without_axes(values: Values) -> Values:
    """Without a first row or column that holds a gate's voltages."""
    cornerless = bool(np.isnan(values[0, 0]))
    top, left = (_starts_with_axis(lines[:, 1:], cornerless) for lines in (values, values.T))
    if left and np.isnan(values[-1, 0]):  # a row with no voltage, such as a spreadsheet's totals
        values = values[:-1]
    slow, fast = values[int(top) :, 0] if left else None, values[0, int(left) :] if top else None
    return rising(values[int(top) :, int(left) :], slow, fast)


def _starts_with_axis(lines: Values, cornerless: bool) -> bool:
    """Voltages step evenly, and unlike the edge of a sloping signal, are unlike the next line."""
    lines = lines[:3, np.isfinite(lines[0])]
    steps = np.diff(lines[0])
    if len(lines) < 3 or len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    jump, usual = np.nansum(np.abs(np.diff(lines, axis=0)), axis=1)
    return (
        cornerless
        or bool(np.ptp(steps) < 0.6 * np.abs(steps).mean() and jump > 3 * usual)
        or _is_ruled(lines)
    )


def _is_ruled(lines: Values) -> bool:
    """Whether the first line is far straighter than the second."""
    first, second = np.nansum(np.abs(np.diff(lines[:2], 2)), axis=1)
    return bool(1000 * first < second)
