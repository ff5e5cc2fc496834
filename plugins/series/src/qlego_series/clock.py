"""The steps at which a series was measured: where they have gaps, and which come next."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_LONGEST_CLOSURE = 4  # working days from one row to the next, across a market's holidays
_GAP = 1.5  # steps


class Clock(NamedTuple):
    """`step` is in `unit`s: "month", "working day", "second", or "" for times that are numbers."""

    unit: str
    step: float

    @classmethod
    def of(cls, times: NDArray[Any]) -> "Clock":
        """From a series' distinct times, in order."""
        unit = ""
        if times.dtype.kind == "M":
            days = np.diff(times) / np.timedelta64(1, "D")
            is_daily = (days % 1 == 0).all() and np.median(days) == 1 and len(times) > 10
            unit = "month" if days.min() >= 28 and (days % 7).any() else "second"
            if is_daily and np.is_busday(times.astype("M8[D]")).all():
                unit = "working day"
        return cls(unit, float(np.median(np.diff(_counted(times, unit)))))

    def steps_between(self, times: NDArray[Any]) -> NDArray[np.float64]:
        steps: NDArray[np.float64] = np.diff(_counted(times, self.unit)) / self.step
        if self.unit == "working day":
            steps[steps <= _LONGEST_CLOSURE] = 1
        return steps

    def gaps(self, times: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether a step is missing after each time but the last."""
        return self.steps_between(times) > _GAP

    def after(self, last: Any, count: int) -> NDArray[Any]:
        steps = np.arange(1, count + 1) * self.step
        if not self.unit:
            return np.asarray(last + steps).astype(last.dtype)
        start = pd.Timestamp(last)
        offset = {
            "month": pd.offsets.MonthEnd if start.is_month_end else _months,
            "working day": pd.offsets.BusinessDay,
            "second": lambda seconds: pd.Timedelta(seconds=seconds),
        }[self.unit]
        whole = steps if self.unit == "second" else steps.round().astype(int)
        return np.array([start + offset(n) for n in whole.tolist()], last.dtype)


def written(times: NDArray[Any]) -> NDArray[np.str_]:
    """As text, to the finest unit that any of them needs."""
    if times.dtype.kind == "M":
        return np.asarray(pd.DatetimeIndex(times).astype(str), str)
    return np.char.mod("%.15g", times)


def _months(count: int) -> Any:
    return pd.DateOffset(months=count)


def _counted(times: NDArray[Any], unit: str) -> NDArray[np.float64]:
    if unit == "working day":
        days = times.astype("M8[D]")
        return np.asarray(np.busday_count(days[0], days), np.float64)
    if unit == "second":
        return np.asarray((times - times[0]) / np.timedelta64(1, "s"))
    return (times.astype("M8[M]") if unit else times).astype(np.float64)
