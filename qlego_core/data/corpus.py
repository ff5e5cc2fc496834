"""Everything labelled that the flags name, joined but not yet split."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import images, matching
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import classes_of
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.samples import column_offsets
from qlego_core.data.schema import Column, Forecast, Schema
from qlego_core.data.spec import Task
from qlego_core.data.tabular import codes
from qlego_core.data.words import count, find_name, some
from qlego_core.protocols.dataset import Dataset, Label, SampleArray

TRAIN, VALIDATION, TEST, FREE = range(4)

_CHECKED_CELLS = 20_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Corpus:
    """`x` is the samples, or is None for a table of named columns, which is kept as `frame` until
    a training split says how to fill its blanks. `fixed` has each sample's split, or FREE.

    `y` is places in `labels`, or for regression, (samples, targets), which `labels` then names.
    `times` has each column of dates in seconds, with NaN for a blank, or else only the column that
    the user named as `time_column`.
    """

    source: str
    kind: str
    x: SampleArray | None
    frame: dict[str, Array] | None
    task: Task
    y: Array
    labels: tuple[Label, ...]
    ids: Array
    groups: Array | None
    times: dict[str, Floats]
    fixed: Ints
    label_column: str | None
    text_column: str | None
    time_column: str | None
    missing: str | None
    units: dict[str, str]
    offsets: tuple[float, ...]
    forecast: Forecast | None
    origins: tuple[tuple[str, int, Ints | None], ...]  # each file's name, size and row numbers
    _latest: dict[object, Dataset] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    def where(self, sample: int) -> str:
        """Where the user will find a sample."""
        place = sample
        for source, size, rows in self.origins:
            if place < size:
                if self.ids.dtype.kind == "U" and rows is None:
                    return repr(str(self.ids[sample]))
                row = f"{place} (counting from 0)" if rows is None else rows[place]
                return f"row {row}" + (f" of {source}" if len(self.origins) > 1 else "")
            place -= size
        raise IndexError(sample)

    def summary(self) -> str:
        shape = (len(self), len(self.frame or ())) if self.x is None else self.x.shape
        where = "" if self.label_column is None else f" in {self.label_column!r}"
        groups = "" if self.groups is None else f" in {count(len(np.unique(self.groups)), 'group')}"
        samples = kind_of(self.kind).describe(shape)
        if self.forecast:
            return f"{samples}, each with the next {count(len(self.labels), 'value')}{where}"
        if self.task == "regression":
            ranges = zip(self.labels, self.y.T, strict=True)
            targets = [f"{name!r} from {y.min():z.4g} to {y.max():z.4g}" for name, y in ranges]
            return f"{samples}{groups}, with {count(len(targets), 'target')}: {some(targets, 10)}"
        sizes = np.bincount(self.y, minlength=len(self.labels))
        classes = [f"{label!r} ({n:,})" for label, n in zip(self.labels, sizes, strict=True)]
        return f"{samples}{groups}, with labels{where}: {some(classes, 10)}"

    def prepared(self, train: Ints, progress: Progress) -> tuple[Dataset, Schema]:
        """The samples and their schema. Splits that give the same samples share one `Dataset`."""
        fitted: tuple[Column, ...] = ()
        key: object = None
        if self.frame is not None:
            from qlego_core.data.tabular import columns

            fitted = columns.fit_columns(self.frame, self.units, train)
            has_blank = np.asarray(columns.blanks(self.frame).any(axis=0))
            key = tuple(c if b else c.categories for c, b in zip(fitted, has_blank, strict=True))
        if key not in self._latest:
            self._latest.clear()
            x = self.x
            if x is None:
                x = columns.encode(self.frame or {}, fitted, self.offsets, progress)
            self._latest[key] = Dataset(
                kind=self.kind, x=x, y=self.y, labels=self.labels, ids=self.ids, groups=self.groups
            )
        data = self._latest[key]
        return data, Schema(
            kind=self.kind,
            task=self.task,
            shape=data.x.shape[1:],
            labels=self.labels,
            columns=fitted,
            label_column=self.label_column,
            text_column=self.text_column,
            magnitude=images.magnitude(data.x, train) if self.kind == "image" else None,
            missing=self.missing,
            offsets=self.offsets,
            forecast=self.forecast,
        )


def build(
    raws: list[RawData],
    source: str,
    options: ReadOptions,
    read_test: Callable[[ReadOptions], list[RawData]] = lambda options: [],
) -> Corpus:
    """The first data sets the columns or the image size, and test data is read to match it."""
    raws = windowed(raws, options)
    first, task, progress = raws[0], options.task, options.progress
    targets = {}
    if options.forecast:
        steps = range(1, options.forecast.horizon + 1)
        labels: tuple[Label, ...] = tuple(f"Δ{first.label_column}+{n}" for n in steps)
    elif task == "regression":
        labels = _target_names(first)
        y = matching.joined_labels([first], labels, task)
        targets = dict(zip(map(str, labels), y.T, strict=True))
    else:
        labels = _training_classes(raws, source)
    frame, units = None, dict[str, str]()
    if first.frame is not None:
        from qlego_core.data.tabular import columns

        frame, units = columns.choose_features(first, options)
    numbers = _numeric_columns(first, frame) if first.kind == "table" else {}
    codes.check(numbers, targets, options.missing, first.source)
    offsets = column_offsets(numbers, first.source) if numbers else ()
    like = options.like(first.kind, first.label_column, first.text_column, frame or ())
    raws, x = raws + windowed(read_test(like), like), None
    if frame is None:
        samples = matching.joined(raws, first.kind, first.content.shape[1:], progress, offsets)
        x = kind_of(first.kind).encoded(samples, ())
    elif raws[1:]:
        trained = columns.fit_columns(frame, units, np.arange(len(first)))
        others = [matching.matched_columns(raw, trained, options) for raw in raws[1:]]
        frame = columns.join([frame, *others])
    rest = TRAIN if any(raw.split == "validation" for raw in raws) else FREE
    places = [{"validation": VALIDATION, "test": TEST}.get(r.split or "", rest) for r in raws]
    return Corpus(
        source=source,
        kind=first.kind,
        x=x,
        frame=frame,
        task=task,
        y=matching.joined_labels(raws, labels, task),
        labels=labels,
        ids=matching.joined_ids(raws),
        groups=matching.joined_groups(raws),
        times={name: np.concatenate([_times(raw, name) for raw in raws]) for name in first.times},
        fixed=np.repeat(places, [len(raw) for raw in raws]),
        label_column=first.label_column,
        text_column=first.text_column,
        time_column=next(iter(first.times)) if options.named_time or options.forecast else None,
        missing=options.missing,
        units=units,
        offsets=offsets,
        forecast=options.forecast,
        origins=tuple((raw.source, len(raw), raw.rows) for raw in raws),
    )


def windowed(raws: list[RawData], options: ReadOptions) -> list[RawData]:
    """For a forecast, the windows of each table."""
    if options.forecast is None:
        return raws
    from qlego_core.data.windows import windows_of  # which imports pandas

    return [windows_of(raw, options.forecast, options) for raw in raws]


def _numeric_columns(raw: RawData, frame: dict[str, Array] | None) -> dict[str, Floats]:
    """A table's columns, or evenly spaced rows of a large one. A column of text is all NaN."""
    rows = np.arange(0, len(raw), 1 + len(raw) * raw.content.shape[1] // _CHECKED_CELLS)
    if frame is None:
        x = np.asarray(getattr(raw.content, "array", raw.content)[rows], np.float64)
        return {str(place): column for place, column in enumerate(x.T, 1)}
    blank = np.full(len(rows), np.nan)
    return {name: blank if cells.dtype == object else cells[rows] for name, cells in frame.items()}


def _times(raw: RawData, name: str) -> Floats:
    found = find_name([name], raw.times)
    return np.full(len(raw), np.nan) if found is None else raw.times[found]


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
