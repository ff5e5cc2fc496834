"""`--window`: a table's columns, for the plugin that cuts them into windows to forecast from."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.kinds import kind_of
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.schema import Forecast
from qlego_core.data.tabular import codes, dates, frames, summary
from qlego_core.data.words import quoted


def windows_of(raw: RawData, forecast: Forecast, options: ReadOptions) -> RawData:
    """Every window with its targets, or unless `options.labelled`, the latest of each series."""
    if raw.frame is None or len(raw.label_columns) != 1:
        raise QlegoError(
            f"A forecast needs a table with the column to forecast, and {raw.source} is not one. "
            f"Name one column with {setting('label_column')}."
        )
    frame, (target,), numbers = raw.frame, raw.label_columns, {}
    for name in (target, *raw.feature_names):
        found = frames.parsed(frame[name], codes.codes_of(name, options.missing))
        if name == target or found.words.sum() < np.isfinite(found.values).sum():
            numbers[name] = frames.checked_numbers(frame[name], found)
    if not options.kind:
        codes.check(numbers, {}, options.missing, raw.source)
        roles = {name: "feature" if name in numbers else "unused" for name in frame.columns}
        summary.report(raw, {**roles, **raw.roles}, options)
    series = np.full(len(raw), "") if raw.groups is None else raw.groups
    steps = _times(raw, options)
    table = pd.DataFrame(numbers, pd.MultiIndex.from_arrays([series, steps]))
    data, times = kind_of("window").windows(
        table, forecast.window, forecast.horizon, options.progress, labelled=options.labelled
    )
    samples = RawData(source=raw.source, kind=data.kind, content=data.x, split=raw.split)
    known = {steps.name: times.astype(np.float64)}
    return replace(samples, labels=data.y, names=data.ids, times=known, label_columns=(target,))


def _times(raw: RawData, options: ReadOptions) -> pd.Index:
    """The named column, or else the one of dates, or else the rows' numbers."""
    wanted = "time" if options.time_column else "date"
    names = [name for name, role in raw.roles.items() if role == wanted]
    if not names:
        return raw.frame.index.rename("row")
    if names[1:]:
        raise QlegoError(
            f"{raw.source} has dates in {quoted(names)}. Name one with {setting('time_column')}."
        )
    column = raw.frame[names[0]]
    times = raw.times[column.name] if column.name in raw.times else dates.times_of(column)
    for row in column.index[np.isnan(times)][:1]:
        raise QlegoError(
            f"{frames.where(column, row)} has no time. Give it one, or remove the row."
        )
    are_dates = wanted == "date" or dates.are_dates(frames.top_words(column))
    index = pd.to_datetime((times * 1000).round(), unit="ms") if are_dates else times
    return pd.Index(index, name=column.name)
