"""What each data flag adds to the samples that --data names. None is ever ignored."""

from collections.abc import Sequence
from dataclasses import replace

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import sources
from qlego_core.data.kinds import kind_of
from qlego_core.data.negatives import with_negatives
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.samples import NumericArray
from qlego_core.data.spec import DataSpec
from qlego_core.data.spellings import meaning
from qlego_core.data.words import find_name, listed_names, quoted, some


def read_data(spec: DataSpec, seed: int, options: ReadOptions) -> list[RawData]:
    """--data, with --labels, --label-column, --group-column and --negatives applied."""
    if spec.label_column is not None:
        options = replace(options, label_names=(spec.label_column,))
    if spec.labels is None:
        raws = sources.load(spec.data, seed, options)
    elif spec.label_column is not None and spec.labels.lower().endswith(".npy"):
        raise QlegoError(
            f"{setting('label_column')} doesn't apply to {spec.labels}, which has no columns."
        )
    else:
        # The data's own label column is no feature, but beside a label file, y is a coordinate.
        names = tuple(name for name in options.label_names if name != "y")
        raws = sources.load(spec.data, seed, replace(options, label_names=names, labelled=False))
        if raws[0].labels is not None:
            raise QlegoError(
                f"{spec.data} is built in and has its labels. Leave out {setting('labels')}."
            )
        raws = sources.with_label_file(raws, spec.labels, options)
    raws = _without_unlabelled_test(raws, options)
    for raw in raws:
        _check_columns(spec, raw, options)
    if spec.negatives is not None:
        return with_negatives(raws, spec.negatives, seed, options)
    if options.labelled:
        _check_labelled(raws)
    return raws


def read_test_data(
    spec: DataSpec, seed: int, train: RawData, options: ReadOptions
) -> list[RawData]:
    """--test-data, if it is given. A label file can serve it too, where it lists its ids."""
    if spec.test_data is None:
        return []
    if spec.test_data == spec.data:
        raise QlegoError(
            f"{setting('test_data')} is the same as {setting('data')}, {spec.data}. Leave it out."
        )
    raws = held_out(sources.load(spec.test_data, seed, options), options.progress)
    raws = [replace(raw, split="test") for raw in raws]
    if spec.labels is not None and all(p.labels is None and p.names is not None for p in raws):
        raws = sources.with_label_file(raws, spec.labels, options, train=train)
    if options.named_time is not None and not all(raw.times for raw in raws):
        raise _no_such_column(setting("time_column"), options.named_time, raws[0])
    _check_labelled(
        raws,
        f"{setting('test_data')} needs its own, in a label column, an array 'y', or a folder or a "
        "file for each class"
        + (f" ({setting('negatives')} never applies to it)" if spec.negatives else ""),
    )
    return raws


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


def with_flags(options: ReadOptions, spec: DataSpec) -> ReadOptions:
    """A trained run's text column and codes for missing values hold unless others are given."""
    return replace(
        options,
        group_column=spec.group_column,
        time_column=spec.time_column,
        text_column=spec.text_column or options.text_column,
        use_columns=spec.use_columns,
        drop_columns=spec.drop_columns,
        missing=spec.missing or options.missing,
    )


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


def _check_columns(spec: DataSpec, raw: RawData, options: ReadOptions) -> None:
    for flag in ("use_columns", "drop_columns"):
        if (given := getattr(spec, flag)) is not None:
            for name, match in listed_names(given, raw.columns).items():
                if match is None:
                    raise _no_such_column(
                        setting(flag), name, replace(raw, label_choices=raw.columns)
                    )
    # Where labels aren't needed, their column may be absent.
    lacks_label = raw.label_column is None and (options.labelled or not raw.label_choices)
    if spec.label_column is not None and lacks_label:
        listed = listed_names(spec.label_column, raw.label_choices)
        name = next((name for name, match in listed.items() if not match), spec.label_column)
        raise _no_such_column(setting("label_column"), name, raw)
    if spec.group_column is not None and (raw.groups is None or not raw.label_choices):
        raise _no_such_column(setting("group_column"), spec.group_column, raw)
    is_regression = options.task == "regression"
    if options.named_time is not None and not raw.times:
        raise _no_such_column(setting("time_column"), options.named_time, raw)
    if spec.missing is not None and raw.kind != "table" and not (raw.roles or is_regression):
        raise QlegoError(
            f"{setting('missing')} is for tables and targets, and {raw.source} has none."
        )
    if spec.text_column is not None and raw.text_column is None:
        raise _no_such_column(setting("text_column"), spec.text_column, raw)


def _no_such_column(flag: str, name: str, raw: RawData) -> QlegoError:
    if not raw.label_choices:
        return QlegoError(f"{flag} doesn't apply to {raw.source}, which has no named columns.")
    if find_name([name], raw.label_choices):
        return QlegoError(f"{flag} can't be {name!r}, which is in use as another column.")
    return QlegoError(f"{raw.source}: {unknown(flag, name, raw.label_choices[:200])}")


def _check_labelled(raws: Sequence[RawData], advice: str | None = None) -> None:
    for raw in raws:
        if raw.labels is not None:
            continue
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
