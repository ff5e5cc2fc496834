"""What each data flag adds to the samples that --data names. None is ever ignored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import sources
from qlego_core.data.kinds import kind_of
from qlego_core.data.matching import joined_ids
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.samples import NumericArray
from qlego_core.data.spec import DataSpec
from qlego_core.data.spellings import meaning
from qlego_core.data.words import find_name, listed_names, quoted, some
from qlego_core.protocols.dataset import Dataset


def read_data(spec: DataSpec, seed: int, options: ReadOptions) -> list[RawData]:
    """--data, with --labels, --negatives and the flags that name columns applied."""
    if spec.labels is None:
        raws = sources.load(spec.data, seed, options)
    elif spec.label_column is not None and spec.labels.lower().endswith(".npy"):
        flag = setting("label_column")
        raise QlegoError(f"{flag} doesn't apply to {spec.labels}, which has no columns.")
    else:
        # The data's own label column is no feature, but beside a label file, y is a coordinate.
        names = tuple(name for name in options.label_names if name != "y")
        raws = sources.load(spec.data, seed, replace(options, label_names=names, labelled=False))
        if raws[0].labels is not None:
            raise QlegoError(f"{spec.data} has its labels already. Leave out {setting('labels')}.")
        path = sources.existing(spec.labels)
        raws = sources.with_label_file(raws, path, options, in_order=len(raws) == 1)
    raws = _without_unlabelled_test(raws, options)
    for raw in raws:
        _check_columns(spec, raw, options)
    if spec.negatives is not None:
        return _with_negatives(raws, spec.negatives, seed, options)
    if options.labelled:
        _check_labelled(raws)
    return raws


def read_test_data(
    spec: DataSpec, seed: int, train: RawData, options: ReadOptions
) -> list[RawData]:
    """--test-data, if it is given. A label file can serve it too, where it lists its ids."""
    flag = setting("test_data")
    if spec.test_data is None:
        return []
    if spec.test_data == spec.data:
        raise QlegoError(f"{flag} is the same as {setting('data')}, {spec.data}. Leave it out.")
    raws = held_out(sources.load(spec.test_data, seed, options), options.progress)
    raws = [replace(raw, split="test") for raw in raws]
    if spec.labels is not None and all(p.labels is None and p.names is not None for p in raws):
        path = sources.existing(spec.labels)
        raws = sources.with_label_file(raws, path, options, in_order=False, train=train)
    if options.named_time is not None and not all(raw.times for raw in raws):
        raise _no_such_column("time_column", options.named_time, raws[0])
    ways = "in a label column, an array 'y', or a folder or a file for each class"
    never = f" ({setting('negatives')} never applies to it)" if spec.negatives else ""
    _check_labelled(raws, f"{flag} needs its own, {ways}{never}")
    return raws


def with_test_split(raws: list[RawData], progress: Progress) -> list[RawData]:
    splits = {raw.split for raw in raws}
    if "test" in splits or "validation" not in splits:
        return raws
    progress.note("There is no split called test, so the validation data is the test split.")
    return [replace(raw, split="test") if raw.split == "validation" else raw for raw in raws]


def held_out(raws: list[RawData], progress: Progress) -> list[RawData]:
    """The test split, of data that has one."""
    test = [raw for raw in with_test_split(raws, progress) if raw.split == "test"]
    if test and len(test) < len(raws):
        progress.note(f"Using only the test split, {test[0].source}.")
    return test or raws


def _without_unlabelled_test(raws: list[RawData], options: ReadOptions) -> list[RawData]:
    """A competition's test split has no labels. Its files may all lie in unknown/, say."""
    train, test = raws[0], raws[-1]
    if train.labels is None or (train.split, test.split) != ("train", "test"):
        return raws
    found = set() if test.labels is None else set(map(meaning, test.labels.ravel()))
    is_stray = len(found) == 1 and found.isdisjoint(map(meaning, set(train.labels.ravel())))
    # A trained run is never scored on the training split instead.
    if (found and not (test.of_files and is_stray)) or (options.kind and len(raws) == 2):
        return raws
    options.progress.warn(
        f"{test.source} has no labels, so is left out, and the scores come from the labelled data. "
        "The trained run can predict its labels."
    )
    return raws[:-1]


def _with_negatives(
    raws: list[RawData], name: str, seed: int, options: ReadOptions
) -> list[RawData]:
    """The kind of data makes the second class, from the positives or from the file `name`."""
    flag, kind, progress = setting("negatives"), kind_of(raws[0].kind), options.progress
    if not kind.has_negatives:
        raise QlegoError(f"{flag} doesn't apply to {kind.noun}, as in {raws[0].source}.")
    if options.task == "regression" or options.named_time:
        raise QlegoError(f"{flag} makes two classes, so is not for regression or a time column.")
    given = []
    if name.lower() != "shuffle":
        try:
            path = sources.existing(name)
        except QlegoError as error:
            raise QlegoError(f"{flag} takes 'shuffle' or a file of negatives. {error}") from None
        given = sources.read_path(path, replace(options, labelled=path.is_file()))
        if given[0].kind != kind.name:
            raise QlegoError(
                f"{flag} takes {kind.noun} or 'shuffle', and {name} isn't {kind.noun}."
            )
        if given[1:] or (given[0].labels is not None and len(set(given[0].labels.tolist())) > 1):
            raise QlegoError(f"{flag} takes negatives alone, but {name} has splits or classes.")
    signs = [kind.signs(r.source, r.labels, r.label_column, r.few_valued, progress) for r in raws]
    ids = np.split(joined_ids(raws + given), np.cumsum([len(raw) for raw in raws]))
    parts = [
        Dataset(kind=kind.name, x=raw.content, y=y, ids=own, groups=raw.groups)
        for raw, y, own in zip(raws + given, [*signs, None], ids, strict=False)
    ]
    made = kind.with_negatives(parts[: len(raws)], parts[-1] if given else None, seed, progress)
    return [
        replace(raws[n], content=d.x, labels=d.y, names=d.ids, groups=d.groups, rows=None, times={})
        for n, d in made
    ]


def _check_columns(spec: DataSpec, raw: RawData, options: ReadOptions) -> None:
    for flag in ("use_columns", "drop_columns"):
        for name, match in listed_names(getattr(spec, flag) or "", raw.columns).items():
            if match is None:
                raise _no_such_column(flag, name, replace(raw, label_choices=raw.columns))
    # Where labels aren't needed, their column may be absent.
    lacks_label = raw.label_column is None and (options.labelled or not raw.label_choices)
    listed = listed_names(spec.label_column or "", raw.label_choices)
    label = next((name for name, match in listed.items() if not match), spec.label_column)
    for flag, given, is_lacking in (
        ("label_column", label, lacks_label),
        ("group_column", spec.group_column, raw.groups is None or not raw.label_choices),
        ("time_column", options.named_time, not raw.times),
        ("text_column", spec.text_column, raw.text_column is None),
    ):
        if given is not None and is_lacking:
            raise _no_such_column(flag, given, raw)
    if spec.missing and not (raw.kind == "table" or raw.roles or options.task == "regression"):
        raise QlegoError(f"{setting('missing')} is for tables and targets, not for {raw.source}.")


def _no_such_column(option: str, name: str, raw: RawData) -> QlegoError:
    flag = setting(option)
    if not raw.label_choices:
        return QlegoError(f"{flag} doesn't apply to {raw.source}, which has no named columns.")
    if find_name([name], raw.label_choices):
        return QlegoError(f"{flag} can't be {name!r}, which is in use as another column.")
    return QlegoError(f"{raw.source}: {unknown(flag, name, raw.label_choices[:200])}")


def _check_labelled(raws: Sequence[RawData], advice: str | None = None) -> None:
    for raw in (raw for raw in raws if raw.labels is None):
        ways = [f"give them with {setting('labels', 'FILE')}"]
        if raw.label_choices:
            held = [f"{n!r} (with {quoted(sorted(set(c)), 3)})" for n, c in raw.few_valued.items()]
            choices = some(held) or quoted(raw.label_choices, 12)
            ways.insert(0, f"name one of {choices} with {setting('label_column')}")
            if isinstance(raw.content, NumericArray) and raw.kind == "table":
                ways[0] += " (or give it the number of a column of the matrix, from 1)"
        elif raw.of_files:
            ways.insert(0, "put each class's files in a folder of its own")
        if kind_of(raw.kind).has_negatives:
            either = " or ".join(setting("negatives", how) for how in ("shuffle", "FILE"))
            ways.append(f"if these are all positives, add {either}")
        raise QlegoError(f"{raw.source} has no labels: {advice or ', or '.join(ways)}.")
