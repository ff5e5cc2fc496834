"""The table that says how each column was read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from qlego_core._util.wording import setting
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.tabular import dates
from qlego_core.data.tabular.frames import origin, parsed, text, top_words
from qlego_core.data.words import count, shortened

_MOST_LINES = 20
_NOT_LEARNT_FROM = {
    "id": "it is an id. If it is a measurement, give it another name",
    "date": "it holds dates",
    "unused": "",
}


@dataclass(frozen=True)
class ColumnSummary:
    """`remark` says why a column is unused, or what else the user may want to do with it."""

    role: str
    holds: str
    missing: int = 0
    remark: str = ""


def report(raw: RawData, read: Mapping[str, str | ColumnSummary], options: ReadOptions) -> None:
    """`read` has each column's role, or its whole summary.

    Python shows no notes, so there each column that isn't learnt from gets a warning.
    """
    frame, source, progress = raw.frame, raw.source, options.progress
    listed = [
        (name, _summary(frame[name], how, raw.unlabelled) if isinstance(how, str) else how)
        for name, how in ((name, read[name]) for name in frame.columns)
    ]
    for name, each in () if origin(frame).in_file else listed:
        if each.role in _NOT_LEARNT_FROM:
            why = _NOT_LEARNT_FROM[each.role] or each.remark or "another holds the samples"
            progress.warn(f"{source}: the column {name!r} is not a feature: {why}.")
    lines = [("column", "role", "type", "missing", "")] + [
        (name, each.role, each.holds, f"{each.missing:,}" if each.missing else "", each.remark)
        for name, each in (listed if len(listed) <= _MOST_LINES else _grouped(listed))
    ]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    progress.note("\n  ".join([f"The columns of {source}:", *table]))


def _summary(column: pd.Series, role: str, unlabelled: int) -> ColumnSummary:
    if role == "target":
        return ColumnSummary(role, " in ".join(("numbers", *parsed(column).units)), unlabelled)
    cells, top = text(column), top_words(column)
    if role in ("label", "group"):
        holds = count(len(set(cells)), "value")
        return ColumnSummary(role, holds, unlabelled if role == "label" else 0)
    holds = "dates" if role == "date" or dates.are_dates(top) else "text" if top else "numbers"
    repeats = role == "id" and len(set(cells)) < len(cells)
    remark = f"it repeats: {setting('group_column', column.name)} keeps each one's rows together"
    return ColumnSummary(role, holds, int((cells == "").sum()), remark if repeats else "")


def _grouped(listed: Iterable[tuple[str, ColumnSummary]]) -> list[tuple[str, ColumnSummary]]:
    """One line for all the columns that were read alike."""
    groups: dict[ColumnSummary, list[tuple[str, int]]] = {}
    for name, each in listed:
        holds = "categories" if each.holds.endswith("categories") else each.holds
        groups.setdefault(replace(each, holds=holds, missing=0), []).append((name, each.missing))
    lines = []
    for each, members in groups.items():
        names = [shortened(name, 24) for name, _ in members]
        heading = ", ".join(
            names if len(names) <= 3 else [*names[:2], f"… {len(names) - 2:,} more"]
        )
        lines.append((heading, replace(each, missing=sum(missing for _, missing in members))))
    return lines
