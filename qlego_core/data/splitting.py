"""Training, validation and test splits: stratified or by time, keeping groups and copies whole.

scikit-learn's splitters can leave a small class out of a split, and its grouped one needs five
groups and is slow with a group for each shuffled sequence, so the rows are dealt out here.
"""

from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import setting
from qlego_core.data import leakage
from qlego_core.data.copies import TOO_FEW_TO_SPLIT, find_copies
from qlego_core.data.corpus import FREE, TEST, TRAIN, VALIDATION, Corpus
from qlego_core.data.labels import regression_advice, seem_measured
from qlego_core.data.schema import Schema
from qlego_core.data.timing import UNKNOWN, TimeOrder, time_order
from qlego_core.data.words import count, quoted, some
from qlego_core.protocols.dataset import Dataset

_SHARES = {2: np.array([0.8, 0.2]), 3: np.array([0.64, 0.16, 0.2])}
_NAMES = ("training", "validation", "test")
_TO_SPARE = 5  # samples that a class needs before one is spared for an optional validation split
_ATTEMPTS = 100
PERIODS = 10  # that the later half of the samples is divided into, for testing each in turn
_STRATUM = 25  # samples of neighbouring targets: 16, 4 and 5 for the three splits


@dataclass(frozen=True, eq=False, kw_only=True)
class Splits:
    """All samples, in an order that no seed changes, and the ascending rows of each split.

    `groups` marks the samples that no fold may part: the user's groups, and identical samples.
    """

    data: Dataset
    train: Ints
    validation: Ints
    test: Ints
    schema: Schema
    fixed_test: bool
    groups: Array | None = None
    time: TimeOrder | None = None

    def without_validation(self) -> "Splits":
        """With the validation samples trained on too."""
        train = np.union1d(self.train, self.validation)
        return replace(self, train=train, validation=self.validation[:0])


def split(corpus: Corpus, seed: int, progress: Progress = SILENT, *, test: bool = True) -> Splits:
    """64/16/20, or 80/20 of the rest where the test split is given or not wanted.

    Without `test`, a given test split is in no split, and validation gets only what can be spared.
    """
    place = corpus.fixed.copy()
    has_test = bool((place == TEST).any())
    free = np.flatnonzero(place == FREE)
    rng = np.random.default_rng(seed)
    dealt = replace(corpus, groups=find_copies(corpus).joined(corpus.groups))
    ways = 3 if test and not has_test else 2
    if len(free) and (time := time_order(corpus)):
        place[free] = cut_by_time(time.ranks[free], _SHARES[ways], time.gap)
        if not test and not _trains_every_class(corpus, free, place[free]):
            place[free] = TRAIN
    elif len(free) and test:
        _check_enough(corpus, free, ways)
        place[free] = _assign(dealt, free, ways, rng)
    elif len(free):
        place[free] = _assign_sparingly(dealt, free, rng)
    splits = _splits(corpus, place, dealt.groups, progress, test=test)
    if test and corpus.groups is not None:
        others = {_NAMES[VALIDATION]: splits.validation, _NAMES[TEST]: splits.test}
        leakage.check_shared_groups(corpus.groups, splits.train, others, progress)
    elif has_test and not test:
        progress.note(f"{corpus.source}: the test split is left out.")
    return replace(splits, fixed_test=test and has_test)


def _splits(
    corpus: Corpus, place: Ints, groups: Array | None, progress: Progress, *, test: bool = True
) -> Splits:
    """Check and prepare the splits that `place` gives each sample."""
    if time := time_order(corpus):
        _say_time_order(corpus, time, progress)
    kept = _without_copies_across(corpus, place, progress)
    train, validation, held_out = (
        np.flatnonzero(kept & (place == part)) for part in (TRAIN, VALIDATION, TEST)
    )
    if corpus.task == "classification":
        _check_classes(corpus, (train, validation, held_out) if test else (train,), progress)
    data, schema = corpus.prepared(train, progress)
    leakage.check_label_copies(data, schema, train, progress)
    if test and (distinct := find_copies(corpus).distinct) <= min(TOO_FEW_TO_SPLIT, len(place) / 2):
        progress.warn(
            f"{corpus.source} has only {count(distinct, 'distinct sample')}, too few to hold any "
            "out. The scores are of repeats of the training samples, and say nothing of others."
        )
    return Splits(
        data=data,
        train=train,
        validation=validation,
        test=held_out if test else held_out[:0],
        schema=schema,
        fixed_test=False,
        groups=groups,
        time=time,
    )


def _say_time_order(corpus: Corpus, time: TimeOrder, progress: Progress) -> None:
    if not corpus.time_column:
        progress.note(
            f"{corpus.source}: neighbours in {time.column!r} have like labels, so the samples are "
            f"split by time, and the latest are held out. {setting('time_column', 'none')} "
            "shuffles them."
        )
    if len(blank := np.flatnonzero((time.ranks == UNKNOWN) & (corpus.fixed == FREE))):
        progress.warn(
            f"{corpus.source}: left out {count(len(blank), 'sample')} with no {time.column!r} "
            f"({corpus.where(blank[0])} is the first), which can't be placed in time."
        )


def _without_copies_across(corpus: Corpus, place: Ints, progress: Progress) -> Array:
    """Which samples to keep. Of copies in several splits, only those in the last."""
    copies = find_copies(corpus)
    latest = np.full_like(place, UNKNOWN)
    np.maximum.at(latest, copies.original, place)
    kept: Array = (place == latest[copies.original]) | (place == UNKNOWN)
    if kept.all():
        if copies.count:
            progress.note(
                f"{corpus.source} has {count(copies.count, 'duplicate')} of earlier samples. "
                "Identical samples share a split."
            )
        return kept
    row = int(kept.argmin())
    twin = int(np.where(copies.original == copies.original[row], place, UNKNOWN).argmax())
    found = (
        f"Duplicates across splits: {corpus.where(row)}, in the {_NAMES[place[row]]} split, is the "
        f"same as {corpus.where(twin)}, in the {_NAMES[place[twin]]} split."
    )
    if set(place[kept]) != set(place):
        raise QlegoError(
            f"{found} Without such copies a split is empty. Test on samples that the training "
            "data doesn't hold."
        )
    progress.warn(
        f"{found} Left out {count(int((~kept).sum()), 'such sample')}, so that no model is scored "
        "on what it has learnt from."
    )
    return kept


def groups_to_leave_out(corpus: Corpus) -> Array:
    """Those that training can do without, if there are several and no split is given."""
    if corpus.groups is None or (corpus.fixed != FREE).any() or time_order(corpus):
        return np.empty(0)
    groups = np.unique(corpus.groups)
    if corpus.task == "classification":
        rests = (corpus.y[corpus.groups != group] for group in groups)
        groups = groups[[np.bincount(y, minlength=len(corpus.labels)).min() > 1 for y in rests]]
    return groups if len(groups) > 1 else np.empty(0)


def leave_out(corpus: Corpus, group: object, seed: int, progress: Progress = SILENT) -> Splits:
    """The group is the test split. A fifth of the rest validates: whole groups, from five on."""
    assert corpus.groups is not None
    place, rest = np.full(len(corpus), TEST), np.flatnonzero(corpus.groups != group)
    copies, whole = find_copies(corpus), len(np.unique(corpus.groups[rest])) >= 5
    dealt = replace(corpus, groups=copies.joined(corpus.groups if whole else None))
    _check_enough(dealt, rest, 2)
    place[rest] = _assign(dealt, rest, 2, np.random.default_rng(seed))
    return split_at(corpus, place, progress)


def periods_of(ranks: Ints, most: int = PERIODS) -> Ints:
    """Each sample's period: 0 for the earlier half in time, and 1 to `most` for the later."""
    count = max(1, min(most, len(np.unique(ranks)) // 2))
    return cut_by_time(ranks, np.array([0.5, *[0.5 / count] * count]))


def rolling_places(corpus: Corpus) -> list[Ints]:
    """Each sample's split, for each period that can be tested in turn, the latest first.

    The latest fifth of the earlier samples validates, and later ones are in no split. The list is
    empty unless the samples are split by time, and no split is given.
    """
    if (time := time_order(corpus)) is None or (corpus.fixed != FREE).any():
        return []
    period, places = periods_of(time.ranks), []
    for number in range(period.max(), 0, -1):
        place = np.where(period == number, TEST, UNKNOWN)
        earlier = time.ranks < time.ranks[period == number].min() - time.gap
        if time.gap and len(np.unique(time.ranks[earlier])) < 2 * time.gap:
            break
        place[earlier] = cut_by_time(time.ranks[earlier], _SHARES[2], time.gap)
        if _trains_every_class(corpus, np.arange(len(corpus)), place):
            places.append(place)
    return places


def split_at(corpus: Corpus, place: Ints, progress: Progress = SILENT) -> Splits:
    """The splits that `place` gives each sample, such as one of `rolling_places`."""
    return _splits(corpus, place, find_copies(corpus).joined(corpus.groups), progress)


def strata(y: Array) -> Ints:
    """Classes as they are, and targets by quantile: of several, along their principal axis."""
    if y.ndim == 1:
        return y
    centred = y - y.mean(axis=0)
    scaled = centred / np.where((spread := centred.std(axis=0)) > 0, spread, 1)
    axis = np.linalg.eigh(scaled.T @ scaled)[1][:, -1]
    # Signed and rounded, so that the split is the same with any machine's linear algebra.
    values = scaled @ (axis * np.sign(axis[np.abs(axis).round(6).argmax()])).round(6)
    ranks: Ints = np.argsort(np.argsort(values, kind="stable"))
    return ranks * int(np.clip(len(y) // _STRATUM, 1, 100)) // len(y)


def _check_enough(corpus: Corpus, rows: Ints, ways: int) -> None:
    if corpus.task == "regression":
        if len(rows) < 2 * ways:
            raise QlegoError(f"{corpus.source} has {count(len(rows), 'sample')}, too few to split.")
    elif (sizes := np.bincount(corpus.y[rows], minlength=len(corpus.labels))).min() < ways:
        are_numbers = seem_measured(corpus.labels, 0)
        label = corpus.labels[sizes.argmin()]
        found = [corpus.where(row) for row in rows[corpus.y[rows] == sizes.argmin()]]
        others = [str(other) for other in corpus.labels if other != label]
        near = get_close_matches(label, others, n=1, cutoff=0.75) if isinstance(label, str) else []
        raise QlegoError(
            f"{corpus.source}: the class {label!r} has only {count(len(found), 'sample')} "
            f"({some(found)}), too few to split: each class needs {ways}. Add samples, or remove "
            f"or merge the class.{f' Is it {near[0]!r}, mistyped?' if near else ''}"
            + (f" {regression_advice()}" if are_numbers else "")
        )
    if corpus.groups is not None and (groups := len(np.unique(corpus.groups[rows]))) < ways:
        raise QlegoError(
            f"{corpus.source} has {count(groups, 'group')}, too few to fill {ways} splits without "
            "dividing one. Use finer groups, or none."
        )


def _assign_sparingly(corpus: Corpus, rows: Ints, rng: np.random.Generator) -> Ints:
    place = np.full(len(rows), TRAIN)
    y = strata(corpus.y[rows])
    spare = np.bincount(y)[y] >= _TO_SPARE
    if corpus.groups is not None:
        spare = ~np.isin(corpus.groups[rows], corpus.groups[rows[~spare]])
    if len(np.unique(y[spare])) > (corpus.task == "classification"):
        place[spare] = _assign(corpus, rows[spare], 2, rng)
    return place if _trains_every_class(corpus, rows, place) else np.full(len(rows), TRAIN)


def _trains_every_class(corpus: Corpus, rows: Ints, place: Ints) -> bool:
    y = corpus.y[rows]
    return corpus.task != "classification" or set(y[place == TRAIN]) == set(y)


def cut_by_time(ranks: Ints, shares: Floats, gap: int = 0) -> Ints:
    """Each sample's part in time, nearest to the shares, with `gap` times in no part between two.

    Equal times share a part.
    """
    place, dated = np.full(len(ranks), UNKNOWN), ranks != UNKNOWN
    _, time, sizes = np.unique(ranks[dated], return_inverse=True, return_counts=True)
    if (kept := len(sizes) - gap * (len(shares) - 1)) < len(shares):
        advice = f"a smaller {setting('window')}" if gap else setting("time_column", "none")
        raise QlegoError(f"There are too few distinct times to split by. Give {advice}.")
    parts = _runs(sizes[:kept], shares)
    cuts = np.flatnonzero(np.diff(parts)) + 1
    place[dated] = np.insert(parts, np.repeat(cuts, gap), UNKNOWN)[time]
    return place


def _assign(corpus: Corpus, rows: Ints, ways: int, rng: np.random.Generator) -> Ints:
    """A split for each of `rows`."""
    y = strata(corpus.y[rows])
    classes = len(corpus.labels) if corpus.task == "classification" else int(y.max()) + 1
    if corpus.groups is None:
        return _deal(y, np.ones(len(rows), dtype=np.int64), _SHARES[ways], rng)
    group = np.unique(corpus.groups[rows], return_inverse=True)[1]
    sizes = np.bincount(group)
    # A group is stratified by the rarest class in it, which is the one a split could miss.
    rarity = np.argsort(np.argsort(np.bincount(y, minlength=classes), kind="stable"))
    rarest = np.full(len(sizes), classes)
    np.minimum.at(rarest, group, rarity[y])

    def faults(place: Ints) -> tuple[int, ...]:
        table = np.bincount(place * classes + y, minlength=ways * classes).reshape(ways, classes)
        missing, totals = (table == 0).sum(axis=1), table.sum(axis=1)
        missing *= corpus.task == "classification"  # a split may do without a quantile
        return missing[TRAIN], (totals == 0).sum(), *missing[:TRAIN:-1], totals.argmax() != TRAIN

    best = None
    for attempt in range(_ATTEMPTS):
        # With few groups, strata can be too small to fill every split: every other try has none.
        place = _deal(rarest * (1 - attempt % 2), sizes, _SHARES[ways], rng)[group]
        best = place if best is None else min(best, place, key=faults)
        if not any(faults(best)):
            break
    assert best is not None
    return best


def _deal(strata: Ints, sizes: Ints, shares: Floats, rng: np.random.Generator) -> Ints:
    """Shuffle each stratum's units, and cut them by the shares."""
    place = np.full(len(strata), TRAIN)
    ways = len(shares)
    for stratum in np.unique(strata):
        units = rng.permutation(np.flatnonzero(strata == stratum))
        if len(units) < ways:
            place[units[1:]] = ways - 1
            continue
        place[units] = _runs(sizes[units], shares)
    return place


def _runs(sizes: Ints, shares: Floats) -> Ints:
    """Cut units of these sizes, in order, nearest to the shares. Each part gets at least one."""
    place, ways, start = np.zeros(len(sizes), np.int64), len(shares), 0
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    for part, edge in enumerate(np.cumsum(shares)):
        end = int(np.clip(np.searchsorted(middles, edge), start + 1, len(sizes) - ways + part + 1))
        place[start:end], start = part, end
    return place


def _check_classes(corpus: Corpus, splits: tuple[Array, ...], progress: Progress) -> None:
    if seem_measured(corpus.labels, len(corpus)):
        progress.warn(
            f"{corpus.source}: each of its {len(corpus.labels)} different numbers is taken as a "
            f"class. {regression_advice()}"
        )
    for name, rows in zip(_NAMES, splits, strict=False):
        sizes = np.bincount(corpus.y[rows], minlength=len(corpus.labels))
        if not (absent := [label for label, n in zip(corpus.labels, sizes, strict=True) if not n]):
            continue
        cause = "" if corpus.groups is None else ", which too few groups hold"
        advice = "Add samples, or use finer groups."
        if time := time_order(corpus):
            cause = f", which come only at other times in {time.column!r}"
            advice = f"If time plays no part, give {setting('time_column', 'none')}."
        text = f"{corpus.source}: the {name} split has no samples of {quoted(absent)}{cause}"
        if name == _NAMES[TRAIN]:
            raise QlegoError(f"{text}. {advice}")
        progress.warn(f"{text}, so its scores say nothing of them.")
