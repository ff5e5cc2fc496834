"""Clipping the few values of a column that lie so far out that they would set its scale.

A value is an outlier if a gap of several times the range of the other values parts it from them.
A heavy tail has no such gap, so it is left as it is. An outlier is moved to a little beyond the
other values, and so can still mark a rare class.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qlego_core._util.arrays import Floats

_MOST_SHARE = 0.05  # of a column's values, at each end
_FEWEST_ROWS = 10
_GAP, _MARGIN = 3.0, 0.5  # in ranges of the other values


@dataclass(frozen=True, eq=False)
class Clipping:
    """Each column's bounds, which are infinite where it has no outlier."""

    low: Floats
    high: Floats

    @classmethod
    def fit(cls, values: Floats) -> Clipping | None:
        """From (rows, columns). None if there is nothing to clip."""
        if len(values) < _FEWEST_ROWS:
            return None
        ends = max(1, int(_MOST_SHARE * len(values))) + 1
        ordered = np.sort(values, axis=0)
        least, most = ordered[:ends].astype(np.float64), ordered[-ends:].astype(np.float64)
        low, high = -_upper_bound(-least[::-1], -most[0]), _upper_bound(most, least[-1])
        return cls(low, high) if np.isfinite([low, high]).any() else None

    def __call__(self, values: Floats) -> Floats:
        clipped: Floats = values.clip(self.low, self.high).astype(values.dtype)
        return clipped


def _upper_bound(top: Floats, bottom: Floats) -> Floats:
    """`top` has the largest values in ascending order, and `bottom` where the others begin."""
    ranges = top[:-1] - bottom
    # A column that is nearly constant, such as a rare category's, has no scale to protect.
    parted = (np.diff(top, axis=0) > _GAP * ranges) & (ranges[0] > 0)
    bounds: Floats = np.where(parted, top[:-1] + _MARGIN * ranges, np.inf).min(axis=0)
    return bounds
