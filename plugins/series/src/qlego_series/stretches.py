"""Putting one series' rows in time order, and cutting them at its gaps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlego_core import QlegoError, setting
from qlego_series.clock import Clock, written


class Stretch(NamedTuple):
    """Rows with no gap between them. `names` are the `times` as text, and go on past the last."""

    values: NDArray[np.float64]
    times: NDArray[Any]
    names: NDArray[np.str_]


def stretches_of(rows: Any, series: str, horizon: int, progress: Any) -> list[Stretch]:
    """`rows` are indexed by time. A blank target is a gap, and other blanks keep the last value."""
    if (repeated := rows.index[rows.index.duplicated()].to_numpy()).size:
        raise QlegoError(
            f"The time {written(repeated)[0]} is in more than one row{_of(series)}. Keep one row "
            f"for each time. If the table has several series, name their column with "
            f"{setting('group_column')}."
        )
    rows = rows.sort_index()
    known = rows.iloc[:, 0].notna()
    if known.sum() < 2:
        return []
    clock, rows = Clock.of(rows.index.to_numpy()), rows.ffill()[known]
    values, times = np.ascontiguousarray(rows, np.float64), rows.index.to_numpy()
    names = written(np.concatenate([times, clock.after(times[-1], horizon)]))
    starts = np.flatnonzero(clock.gaps(times)) + 1
    if len(starts):
        gaps = "a gap in time," if len(starts) == 1 else f"{len(starts):,} gaps in time, the first"
        progress.warn(
            f"{rows.columns[0]!r}{_of(series)} has {gaps} from {names[starts[0] - 1]} to "
            f"{names[starts[0]]}. No window reaches across a gap. To take the rows as even steps, "
            f"give {setting('time_column', 'none')}."
        )
    bounds = zip([0, *starts], [*starts, len(times)], strict=True)
    return [Stretch(values[a:b], times[a:b], names[a : b + horizon]) for a, b in bounds]


def latest(stretches: list[Stretch], window: int, series: str) -> Stretch:
    """The last window of a series."""
    steps = len(stretches[-1].values) if stretches else 0
    if steps < window:
        raise QlegoError(
            f"A forecast needs the latest {window} steps{_of(series)} with no gap, and there are "
            f"only {steps}."
        )
    return Stretch._make(array[steps - window :] for array in stretches[-1])


def _of(series: str) -> str:
    return f" of {series!r}" if series else ""
