"""From measured points to a whole grid. A message reads on from the file's name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from qlego_core import QlegoError

Values = NDArray[np.float64]
Places = NDArray[np.intp]

MAX_POINTS = 25_000_000
FEWEST_LINES = 4

_FEWEST_LINES_LEFT = 8
_MOST_FILLED = 0.05


@dataclass(frozen=True, eq=False)
class Scan:
    """`values` is (slow gate, fast gate), NaN where nothing was measured."""

    values: Values
    signal: str = ""
    signals: Sequence[str] = ()  # all that the file has


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise QlegoError(f"it has {points:,} points, and the limit for a scan is {MAX_POINTS:,}.")


def real(values: NDArray[Any]) -> Values:
    """Of a complex signal, its magnitude or its phase: the one along which it moves further."""
    if values.dtype.kind != "c" or not (measured := np.isfinite(values)).any():
        return np.asarray(values.real, np.float64)
    # The phase counts from that of the mean, which keeps it away from the jump at ±π.
    magnitude, phase = np.abs(values), np.angle(values * values[measured].mean().conj())
    along_arc = magnitude[measured].mean() * phase[measured].std()
    return np.asarray(phase if along_arc > magnitude[measured].std() else magnitude, np.float64)


def rising(values: Values, slow: Values | None, fast: Values | None) -> Values:
    """A grid with its lines in the order of each gate's voltages, where those are known."""
    for axis, voltages in enumerate((slow, fast)):
        if voltages is not None:
            values = values.take(np.argsort(voltages, kind="stable"), axis)
    return values


def from_points(first: Values, second: Values, signal: Values) -> Values:
    """Points in any order, with both gates rising. The gate that changes less often is the slow."""
    kept = np.isfinite(first) & np.isfinite(second)
    if not (places := lattice(first[kept], second[kept])):
        raise QlegoError(
            "its points don't lie on a grid of two gates, one measurement to a point. Save one "
            "sweep of two gates a file."
        )
    rows, columns = sorted(places, key=lambda each: np.count_nonzero(np.diff(each)))
    values = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    values[rows, columns] = signal[kept]
    return values


def lattice(first: Values, second: Values) -> tuple[Places, Places] | None:
    """Each point's place along both gates, if they fill much of a grid and none is there twice."""
    if not len(first):
        return None
    for jitter in (0, 0.3):  # voltages that were read back scatter around those that were set
        one, other = _levels(first, jitter), _levels(second, jitter)
        height, width = int(one.max()) + 1, int(other.max()) + 1
        if height * width <= 2 * len(one) and len(np.unique(one * width + other)) == len(one):
            return one, other
    return None


def _levels(voltages: Values, jitter: float) -> Places:
    distinct, places = np.unique(voltages, return_inverse=True)
    gaps = np.diff(distinct, prepend=distinct[0])
    return np.cumsum(gaps > jitter * gaps.max())[places]


def completed(values: Values, warn: Callable[[str], None]) -> Values:
    """Without the part that the sweep never reached, and with a few lost points filled in."""
    missing = ~np.isfinite(values)
    if missing.all():
        raise QlegoError("the sweep has no measured point.")
    reached = _reached(missing)
    kept, missing = values[reached], missing[reached]
    size, cropped = "{}×{}".format(*kept.shape), kept.shape != values.shape
    if cropped and any(
        a < min(b, _FEWEST_LINES_LEFT) for a, b in zip(kept.shape, values.shape, strict=True)
    ):
        raise QlegoError(f"the sweep is unfinished, and {size} points are too few to use.")
    if min(kept.shape) < FEWEST_LINES:
        raise QlegoError(f"{size} points are too few for a scan of two gates.")
    if missing.mean() > _MOST_FILLED:
        raise QlegoError(f"{missing.mean():.0%} of its points are missing, too many to fill in.")
    if cropped:
        warn(f"the sweep is unfinished, so it is cropped to the {size} points that are whole.")
    if missing.any():
        warn(f"filled in {missing.sum():,} of its points, which had no number, from neighbours.")
        nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
        kept = kept[tuple(nearest)]
    return kept


def _reached(missing: NDArray[np.bool_]) -> tuple[slice, slice]:
    """A sweep that stops leaves a corner empty. The emptiest edge at such a corner goes first."""
    bounds = [0, len(missing), 0, missing.shape[1]]
    while True:
        box = slice(*bounds[:2]), slice(*bounds[2:])
        part = missing[box]
        if not part.size:
            return box
        edges = (part[0], part[-1], part[:, 0], part[:, -1])
        empty = [edge.mean() * (edge[0] | edge[-1]) for edge in edges]
        if not any(empty):
            return box
        worst = int(np.argmax(empty))
        bounds[worst] += -1 if worst % 2 else 1
