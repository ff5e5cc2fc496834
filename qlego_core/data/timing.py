"""Whether samples are split by time, and their order in it.

Where a target drifts, a shuffled test sample lies between two training samples that give its
value away. So the latest samples are tested, as they would be in use.
"""

from dataclasses import dataclass
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.corpus import TEST, Corpus

UNKNOWN = -1
_FEWEST_TIMES = 3
_MOST_BLANK = 0.2  # of a date column that is used unasked
_LONGEST_GROUP = 0.2  # of the samples, between a typical group's first and last
_SIGNIFICANCE = 0.005  # of each of the two tests of a date column
_STRETCHES = 5
_PERMUTATIONS, _MOST_PAIRS = 999, 4000


@dataclass(frozen=True, eq=False)
class TimeOrder:
    """`ranks` numbers the distinct times from 0, with UNKNOWN for a blank.

    All samples of a group have the time of its latest, so that no cut in time divides it.
    """

    column: str
    ranks: Ints
    gap: int = 0  # times that lie between two splits, so that no window reaches across


_found: WeakKeyDictionary[Corpus, TimeOrder | None] = WeakKeyDictionary()


def time_order(corpus: Corpus) -> TimeOrder | None:
    """By the column that the user named, or else by a date along which the target drifts."""
    if corpus not in _found:
        _found[corpus] = _named(corpus) if corpus.time_column else _drifting(corpus)
    return _found[corpus]


def _named(corpus: Corpus) -> TimeOrder:
    ((column, times),) = corpus.times.items()
    ranks = _ranks(times, corpus.groups)
    if ranks is None:
        raise QlegoError(
            f"{corpus.source}: its groups overlap in {column!r}, so testing on the latest samples "
            f"would divide them. Leave out {setting('group_column')} to test on later times, or "
            f"{setting('time_column')} to test on other groups."
        )
    return TimeOrder(column, ranks, corpus.forecast.overlap if corpus.forecast else 0)


def _drifting(corpus: Corpus) -> TimeOrder | None:
    own = corpus.fixed != TEST
    for column, times in corpus.times.items():
        ranks = _ranks(times, corpus.groups)
        if ranks is None or len(set(ranks[own]) - {UNKNOWN}) < _FEWEST_TIMES:
            continue
        dated = own & (ranks != UNKNOWN)
        is_filled = dated.sum() >= (1 - _MOST_BLANK) * own.sum()
        if is_filled and _neighbours_agree(times[dated], corpus.y[dated]):
            return TimeOrder(column, ranks)
    return None


def _ranks(times: Floats, groups: Array | None) -> Ints | None:
    """None if the groups overlap in time, as patients who are followed for years do."""
    ranks, known = np.full(len(times), UNKNOWN), ~np.isnan(times)
    places = _rank(times[known])
    if groups is not None and known.any():
        names, group = np.unique(groups[known], return_inverse=True)
        first, last = np.full(len(names), len(places)), np.zeros(len(names), np.int64)
        np.minimum.at(first, group, places)
        np.maximum.at(last, group, places)
        if np.median((last - first)[group]) > _LONGEST_GROUP * len(places):
            return None
        places = last[group]
    ranks[known] = np.unique(places, return_inverse=True)[1]
    return ranks


def _rank(values: Array) -> Ints:
    """How many values are smaller than each."""
    return np.searchsorted(np.sort(values), values)


def series_of(times: Array) -> Ints:
    """Where samples share their times, as shops share days, the nth of each time is series n."""
    order = np.argsort(times, kind="stable")
    series = np.empty(len(times), np.int64)
    series[order] = np.arange(len(times)) - _rank(times[order])
    return series


def _neighbours_agree(times: Floats, y: Array) -> bool:
    """A permutation test: are the targets of neighbours in time more alike than any two?

    It is run on all samples in time order, and then within each series.
    """
    random, series = np.random.default_rng(0), series_of(times)
    values = y if y.ndim == 1 else np.column_stack([*map(_rank, y.T)])
    # Ties are shuffled, since a file may be sorted by its labels.
    together = np.lexsort((random.random(len(y)), times))
    if _is_autocorrelated(values[together], np.zeros(len(y), np.int64), random):
        return True
    apart = np.lexsort((times, series))
    return bool(series.any()) and _is_autocorrelated(values[apart], series[apart], random)


def _is_autocorrelated(values: Array, series: Ints, random: np.random.Generator) -> bool:
    """`values` are classes, or ranks of shape (samples, targets), sorted by series and time."""
    pairs = np.flatnonzero(series[1:] == series[:-1])
    pairs = pairs[:: 1 + len(pairs) // _MOST_PAIRS]
    earlier, later = values[pairs], values[pairs + 1]

    def likeness(others: Array) -> float:
        if values.ndim == 1:
            return float((earlier == others).sum())
        return -float(np.abs(earlier - others).sum())

    # Shuffling within each series leaves out the likeness that comes from its own level.
    orders = (np.argsort(series[pairs] + random.random(len(pairs))) for _ in range(_PERMUTATIONS))
    seen, allowed = likeness(later), round(_SIGNIFICANCE * (_PERMUTATIONS + 1))
    as_alike = (order for order in orders if likeness(later[order]) >= seen)
    return len(list(islice(as_alike, allowed))) < allowed


def previous_rows(ranks: Ints) -> Ints:
    """Each sample's predecessor in its series. One of the first time has none, and is its own."""
    order, series = np.argsort(ranks, kind="stable"), series_of(ranks)
    start, end = (np.searchsorted(ranks[order], ranks - 1, side) for side in ("left", "right"))
    before = order[np.minimum(start + series, end - 1)]
    return np.where(ranks > 0, before, np.arange(len(ranks)))


def resampled_units(groups: Array | None, ranks: Ints | None) -> Array | None:
    """What a bootstrap draws whole: stretches of time, whose errors go together, or else groups."""
    if ranks is None or not len(ranks) or ranks.min() == UNKNOWN:
        return groups
    return _rank(ranks) * _STRETCHES // len(ranks)
