"""Everything labelled that the flags name, joined but not yet split."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.progress import Progress
from qlego_core.data import matching
from qlego_core.data.kinds import kind_of
from qlego_core.data.schema import Column, Schema
from qlego_core.data.spec import Task
from qlego_core.data.words import count, some
from qlego_core.protocols.dataset import Dataset, Label, SampleArray
from qlego_core.registry.records import DataKind

TRAIN, VALIDATION, TEST, FREE = range(4)


@dataclass(frozen=True, eq=False, kw_only=True)
class Corpus:
    """`x` is the samples, or is None for a table of named columns, which is kept as `frame` until
    a training split says how to fill its blanks. `fixed` has each sample's split, or FREE.

    `y` is places in `labels`, or for regression, (samples, targets), which `labels` then names.
    `times` has each column of dates in seconds, with NaN for a blank, or else only the column that
    the user named as `time_column`.
    """

    source: str
    kind: DataKind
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
            magnitude=matching.magnitude(data.x, train) if self.kind == "image" else None,
            missing=self.missing,
            offsets=self.offsets,
        )
