"""Joining the files that the flags name into one `Corpus`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import matching
from qlego_core.data.corpus import FREE, TEST, TRAIN, VALIDATION, Corpus
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import class_numbers, classes_of, targets_from_array
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.samples import column_offsets
from qlego_core.data.spec import Task
from qlego_core.data.spellings import respell
from qlego_core.data.tabular import codes
from qlego_core.data.words import count, find_name, quoted
from qlego_core.protocols.dataset import Label, as_objects

_CHECKED_CELLS = 20_000_000


def build(
    raws: list[RawData],
    source: str,
    options: ReadOptions,
    read_test: Callable[[ReadOptions], list[RawData]] | None = None,
    *,
    as_given: bool = False,
) -> Corpus:
    """The first data sets the columns or the image size, and test data is read to match it.

    Labels that are `as_given` are never merged for how they are typed.
    """
    first, task = raws[0], options.task
    targets = {}
    if task == "regression":
        labels = _target_names(first)
        targets = dict(zip(map(str, labels), joined_labels([first], labels, task).T, strict=True))
    else:
        raws = raws if as_given else _respelt(raws, options.progress)
        labels = _training_classes(raws, source)
    frame, units = (None, {}) if first.frame is None else _features(first, options)
    numbers = _numbers(first, frame)
    codes.check(numbers, targets, options.missing, first.source)
    offsets = column_offsets(np.array([*numbers.values()]).T) if numbers else ()
    if read_test is not None:
        features = tuple(frame or ())
        raws = raws + read_test(
            options.like(first.kind, first.label_column, first.text_column, features)
        )
    x = None
    if frame is None:
        samples = matching.joined(
            raws, first.kind, first.content.shape[1:], options.progress, offsets
        )
        x = kind_of(first.kind).encoded(samples, ())
    elif raws[1:]:
        from qlego_core.data.tabular import columns

        trained = columns.fit_columns(frame, units, np.arange(len(first)))
        frame = columns.join(
            [frame, *(matching.matched_columns(raw, trained, options) for raw in raws[1:])]
        )
    rest = TRAIN if any(raw.split == "validation" for raw in raws) else FREE
    places = [{"validation": VALIDATION, "test": TEST}.get(r.split or "", rest) for r in raws]
    return Corpus(
        source=source,
        kind=first.kind,
        x=x,
        frame=frame,
        task=task,
        y=joined_labels(raws, labels, task),
        labels=labels,
        ids=joined_ids(raws),
        groups=joined_groups(raws),
        times=_joined_times(raws),
        fixed=np.repeat(places, [len(raw) for raw in raws]),
        label_column=first.label_column,
        text_column=first.text_column,
        time_column=next(iter(first.times)) if options.named_time else None,
        missing=options.missing,
        units=units,
        offsets=offsets,
        origins=tuple((raw.source, len(raw), raw.rows) for raw in raws),
    )


def _features(raw: RawData, options: ReadOptions) -> tuple[dict[str, Array], dict[str, str]]:
    """A training table's features and their units. The user is told how each column was read."""
    from qlego_core.data.tabular import columns, summary

    features, units, summaries = columns.choose_features(raw.frame, raw.feature_names, options)
    summary.report(raw.frame, raw.roles, summaries, raw.unlabelled, options.progress)
    return features, units


def _numbers(raw: RawData, frame: dict[str, Array] | None) -> dict[str, Floats]:
    """A table's columns, or evenly spaced rows of a large one. A column of text is all NaN."""
    if raw.kind != "table":
        return {}
    rows = np.arange(0, len(raw), 1 + len(raw) * raw.content.shape[1] // _CHECKED_CELLS)
    if frame is None:
        x = np.asarray(getattr(raw.content, "array", raw.content)[rows], np.float64)
        return {str(place): column for place, column in enumerate(x.T, 1)}
    blank = np.full(len(rows), np.nan)
    return {name: blank if cells.dtype == object else cells[rows] for name, cells in frame.items()}


def _respelt(raws: list[RawData], progress: Progress) -> list[RawData]:
    """With the training labels that are slips for another in that one's spelling."""
    first = raws[0]
    if first.labels is None or not isinstance(first.labels[0], str):
        return raws
    spelt = respell(first.labels, f"{first.source}: the labels", progress)
    return [replace(first, labels=as_objects([spelt[label] for label in first.labels])), *raws[1:]]


def _joined_times(raws: Sequence[RawData]) -> dict[str, Floats]:
    def times(raw: RawData, name: str) -> Floats:
        found = find_name([name], raw.times)
        return np.full(len(raw), np.nan) if found is None else raw.times[found]

    return {name: np.concatenate([times(raw, name) for raw in raws]) for name in raws[0].times}


def _target_names(raw: RawData) -> tuple[Label, ...]:
    assert raw.labels is not None
    width, names = raw.labels.reshape(len(raw), -1).shape[1], raw.label_columns or ("y",)
    return names if len(names) == width else tuple(f"{names[0]}{n}" for n in range(width))


def _training_classes(raws: list[RawData], source: str) -> tuple[Label, ...]:
    first = raws[0]
    training = [p.labels for p in raws if p.split == first.split and p.labels is not None]
    labels = classes_of(np.concatenate(training), source)
    if len(labels) < 2:
        advice = "."
        if kind_of(first.kind).has_negatives:
            advice = f", or if these are all positives, add {setting('negatives', 'shuffle')}."
        elif first.of_files and isinstance(labels[0], str):
            advice = f": {setting('data')} is the folder that holds a folder for each class."
        raise QlegoError(
            f"{source} has only one class, {labels[0]!r}. Give samples of two or more{advice}"
        )
    return labels


def joined_ids(raws: Sequence[RawData]) -> Array:
    """The files' own ids, or else row numbers from 0, with the file's name if there are several."""
    if len(raws) == 1:
        return raws[0].ids
    return np.concatenate(
        [
            np.char.add(
                "" if raw.names is not None else f"{Path(raw.source).name}:",
                raw.ids.astype(str),
            )
            for raw in raws
        ]
    )


def joined_groups(raws: Sequence[RawData]) -> Array | None:
    """Where only some files have groups, each sample of the others is a group by itself."""
    if all(raw.groups is None for raw in raws):
        return None
    return np.concatenate(
        [
            np.char.add(f"alone:{number}:", np.arange(len(raw)).astype(str))
            if raw.groups is None
            else raw.groups
            for number, raw in enumerate(raws)
        ]
    )


def joined_labels(raws: Sequence[RawData], labels: tuple[Label, ...], task: Task) -> Array:
    given = [(raw.labels, raw.source) for raw in raws if raw.labels is not None]
    if task == "classification":
        return np.concatenate([class_numbers(y, labels, source) for y, source in given])
    targets = [targets_from_array(y, source) for y, source in given]
    for y, (_, source) in zip(targets, given, strict=True):
        if y.shape[1] != len(labels):
            raise QlegoError(
                f"{source} has {count(y.shape[1], 'target')}, but the training data has "
                f"{quoted(labels)}. Name the same with {setting('label_column')}."
            )
    return np.concatenate(targets)
