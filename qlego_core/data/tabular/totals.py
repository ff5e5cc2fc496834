"""Rows of totals and averages, which a spreadsheet keeps among its samples."""

import re

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.tabular.frames import origin, parsed, strings, text
from qlego_core.data.words import rows

_TOTAL = re.compile(
    r"(?i)(?:.* |sub-?)?(?:totals?|totale|totaal|sum|summe|suma|gesamt|всего|итого|合计|合計|总计)"
    r"(?: .*|:)?|all|overall"
)
_AVERAGE = re.compile(r"(?i)(?:.* )?(?:average|mean|avg|mittelwert|moyenne|promedio|平均)\W?")
_STATISTIC = re.compile(
    r"(?i)(?:min|max)(?:imum)?|median|count|sd|std?\.? ?(?:dev\w*)?|standard .*"
)
_COLUMNS = 30  # at the left, which are searched and added up
_FOOT = 10  # rows
_ROUNDING = 0.005


def without_totals(frame: pd.DataFrame, progress: Progress) -> pd.DataFrame:
    """A row goes if its numbers bear out a name such as Total, or are the sums of all others.

    So a customer called Total or a rating of Average stays.
    """
    if len(frame) < 4:
        return frame
    columns = [frame[name] for name in frame.columns[:_COLUMNS]]
    found = [parsed(column) for column in columns]
    numeric = [each.values for each in found if 2 * each.words.sum() < len(frame)]
    if not numeric:
        return frame
    values = np.nan_to_num(np.column_stack(numeric), nan=np.nan, posinf=np.nan, neginf=np.nan)
    worded = [c for c, each in zip(columns, found, strict=True) if each.words.any()]
    totals, averages, others = (
        _saying(pattern, worded, len(frame)) for pattern in (_TOTAL, _AVERAGE, _STATISTIC)
    )
    averages[:-_FOOT] = others[:-_FOOT] = False
    plain, start = ~(totals | averages | others), 0
    skipped = np.zeros(len(frame), bool)
    whole = np.nansum(values[plain], axis=0)
    for row in np.flatnonzero(totals).tolist():
        section = values[start:row][plain[start:row]]
        is_subtotal = len(section) > 1 and _agree(values[row], np.nansum(section, axis=0))
        # Its sums may be of rows that were since filtered out.
        is_last = row == len(frame) - 1 and totals.sum() == 1 and _is_largest(values)
        skipped[row], start = is_subtotal or is_last or _agree(values[row], whole), row + 1
    for row in np.flatnonzero(averages & plain.any() & (averages.sum() == 1)).tolist():
        skipped[row] = _agree(values[row], whole / (~np.isnan(values[plain])).sum(axis=0).clip(1))
    skipped |= others & skipped[-_FOOT:].any()
    # A total may bear any name, such as a country's above its regions.
    sizes = np.nan_to_num(np.abs(values))
    for row in (row for row in (0, -1) if plain[row]):
        rest = np.delete(sizes, row, axis=0)
        could_be = (np.count_nonzero(rest, axis=0) > 4) & (sizes[row] > rest.max(axis=0))
        sums = np.where(could_be, whole - values[row], np.nan)
        skipped[row] = _agree(values[row], sums, 1e-9, most=True)
    if not skipped.any():
        return frame
    numbers = rows(frame.index[skipped].tolist())
    if not origin(frame).in_file:  # its labels are elsewhere, and would be left a row too long
        raise QlegoError(
            f"{origin(frame).source} has totals or averages of its other rows in {numbers} "
            "(counting from 0), which are no samples. Drop them."
        )
    progress.note(f"{origin(frame).source}: skipped the totals or averages in {numbers}.")
    return frame[~skipped]


def _saying(pattern: re.Pattern[str], columns: list[pd.Series], length: int) -> Array:
    """Which rows have such a word in a short cell."""
    found = np.zeros(length, bool)
    for column in columns:
        cells = strings(column)
        distinct = [] if cells is None else cells.unique().to_pylist()
        if said := [cell for cell in distinct if len(cell) < 40 and pattern.fullmatch(cell)]:
            found |= np.isin(text(column), said)
    return found


def _agree(row: Floats, sums: Floats, tolerance: float = _ROUNDING, *, most: bool = False) -> bool:
    """Whether a third of the row's numbers, or most, are these. A price or a year has no sum."""
    filled = np.isfinite(row) & (row != 0)
    with np.errstate(invalid="ignore"):
        equal = int((filled & (np.abs(row - sums) <= tolerance * np.abs(row))).sum())
    return bool(2 * equal > filled.sum() if most else equal and 3 * equal >= filled.sum())


def _is_largest(values: Floats) -> bool:
    """Whether the last row's numbers are mostly far above every other row's."""
    filled = np.isfinite(values[-1])
    others = np.nan_to_num(np.abs(values[:-1])).max(axis=0)
    return bool(2 * (filled & (np.abs(values[-1]) / 2 > others)).sum() > filled.sum())
