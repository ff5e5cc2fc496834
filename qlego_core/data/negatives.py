"""--negatives: a second class for data that comes as positives alone."""

from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import sources
from qlego_core.data.kinds import kind_of
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.words import quoted
from qlego_core.protocols.dataset import as_objects


def with_negatives(
    raws: list[RawData], name: str, seed: int, options: ReadOptions
) -> list[RawData]:
    flag = setting("negatives")
    if options.task == "regression":
        raise QlegoError(f"{flag} makes two classes, so is not for regression.")
    raws = [_signed(raw, options.progress) for raw in raws]
    if name.lower() == "shuffle":
        options.progress.note("Each positive (1) gets a shuffle of itself as a negative (0).")
        return _with_shuffles(raws, seed)
    try:
        path = sources.existing(name)
    except QlegoError as error:
        raise QlegoError(f"{flag} takes 'shuffle' or a file of negatives. {error}") from None
    negatives, *others = sources.read_path(path, replace(options, labelled=path.is_file()))
    if others:
        raise QlegoError(f"{flag} takes one set of samples, but {name} has splits.")
    if negatives.kind != raws[0].kind:
        noun = kind_of(raws[0].kind).noun
        raise QlegoError(f"{flag} takes {noun} or 'shuffle', and {negatives.source} isn't {noun}.")
    if negatives.labels is not None and len(set(negatives.labels.tolist())) > 1:
        raise QlegoError(f"{flag} takes negatives alone, but {negatives.source} has classes.")
    return raws + _shared(negatives, raws, seed)


def _signed(raw: RawData, progress: Progress) -> RawData:
    """With 1 as each sample's label, but 0 for those that the file itself marks as negatives."""
    flag, kind = setting("negatives"), kind_of(raw.kind)
    if not kind.has_negatives:
        raise QlegoError(f"{flag} doesn't apply to {kind.noun}, as in {raw.source}. Leave it out.")
    found = set() if raw.labels is None else set(raw.labels.tolist())
    if (len(found) > 1 or found & {0, -1}) and raw.label_column not in raw.few_valued:
        raise QlegoError(
            f"{flag} is for positives alone, but {raw.source} has the labels "
            f"{quoted(sorted(found, key=str))}. Leave it out, or give only the positives."
        )
    signs = kind.own_signs(raw.source, raw.few_valued, raw.label_column, progress)
    return replace(raw, labels=_all(1, len(raw)) if signs is None else as_objects(signs))


def _all(label: int, size: int) -> Array:
    return np.full(size, label, dtype=object)


def _with_shuffles(raws: list[RawData], seed: int) -> list[RawData]:
    """Each part and its positives' shuffles, which share their source's group and split."""
    places = [np.flatnonzero(raw.labels == 1) for raw in raws]
    positives = [s for raw, rows in zip(raws, places, strict=True) for s in raw.content[rows]]
    shuffles = iter(kind_of(raws[0].kind).shuffled(positives, seed))
    joined, start = [], 0
    for raw, rows in zip(raws, places, strict=True):
        assert raw.labels is not None
        every = np.arange(len(raw))
        groups = start + every if raw.groups is None else raw.groups
        start += len(raw)
        joined.append(
            replace(
                replace(raw, groups=groups, rows=None).take(np.concatenate([every, rows])),
                content=as_objects([*raw.content[every], *(next(shuffles) for _ in rows)]),
                labels=np.concatenate([raw.labels, _all(0, len(rows))]),
                names=np.concatenate(
                    [raw.ids, np.char.add(raw.ids[rows].astype(str), "_shuffled")]
                ),
            )
        )
    return joined


def _shared(negatives: RawData, raws: list[RawData], seed: int) -> list[RawData]:
    """The negatives, shared among the splits in proportion."""
    sizes = np.cumsum([len(raw) for raw in raws])
    order = np.random.default_rng(seed).permutation(len(negatives))
    shares = map(np.sort, np.split(order, sizes[:-1] * len(negatives) // sizes[-1]))
    return [
        replace(
            replace(negatives, rows=None).take(rows),
            content=negatives.content[rows],
            labels=_all(0, len(rows)),
            split=raw.split,
        )
        for raw, rows in zip(raws, shares, strict=True)
    ]
