"""Everything labelled that the flags name, joined but not yet split."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import class_numbers, classes_of, targets_from_array
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samples import Stack
from qlego_core.data.schema import Column, Schema
from qlego_core.data.spec import Task
from qlego_core.data.tabular.kind import matched_columns
from qlego_core.data.words import count, quoted, some
from qlego_core.protocols.dataset import Dataset, Label, Samples
from qlego_core.registry.records import DataKind

if TYPE_CHECKING:
    from qlego_core.data.tabular.columns import Frame

TRAIN, VALIDATION, TEST, FREE = range(4)


@dataclass(frozen=True, eq=False, kw_only=True)
class Corpus:
    """`x` is the samples, or is None for a table of named columns, which is kept as `frame` until
    a training split says how to fill its blanks. `fixed` has each sample's split, or FREE.

    `y` is places in `labels`, or for regression, (samples, targets), which `labels` then names.
    """

    source: str
    kind: DataKind
    x: Samples | None
    frame: Frame | None
    task: Task
    y: Array
    labels: tuple[Label, ...]
    ids: Array
    groups: Array | None
    fixed: Ints
    label_column: str | None
    text_column: str | None
    origins: tuple[tuple[str, int, Ints | None], ...]  # each piece's source, size and row numbers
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

            fitted = columns.fit_columns(self.frame, train)
            has_blank = np.asarray(columns.blanks(self.frame).any(axis=0))
            key = tuple(c if b else c.categories for c, b in zip(fitted, has_blank, strict=True))
        if key not in self._latest:
            self._latest.clear()
            x = columns.encode(self.frame or {}, fitted, progress) if self.x is None else self.x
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
            magnitude=kind_of(self.kind).magnitude(data.x, train),
        )


def build(
    pieces: list[Piece],
    source: str,
    task: Task,
    progress: Progress,
    read_test: Callable[[Wanted], list[Piece]] | None = None,
) -> Corpus:
    """The first piece sets the columns or the image size, and test data is read to match it."""
    first = pieces[0]
    labels = _target_names(first) if task == "regression" else _training_classes(pieces, source)
    frame = x = None
    if first.kind == "table" and not isinstance(first.content, Stack):
        from qlego_core.data.tabular import columns

        frame = columns.choose_features(first.content, progress)  # type: ignore[arg-type]
    if read_test is not None:
        features = () if frame is None else tuple(frame)
        like = Wanted(task=task, progress=progress).like(
            first.kind, first.label_field, first.text_field, features
        )
        pieces = pieces + read_test(like)
    if frame is None:
        shape = () if isinstance(first.content, list) else first.content.shape[1:]
        x = kind_of(first.kind).joined(pieces, shape, progress)
    else:
        is_text = columns.text_columns(frame)
        others = [matched_columns(piece, is_text, progress) for piece in pieces[1:]]
        frame = columns.join([frame, *others])
    rest = TRAIN if any(piece.split == "validation" for piece in pieces) else FREE
    places = [{"validation": VALIDATION, "test": TEST}.get(p.split or "", rest) for p in pieces]
    return Corpus(
        source=source,
        kind=first.kind,
        x=x,
        frame=frame,
        task=task,
        y=joined_labels(pieces, labels, task),
        labels=labels,
        ids=joined_ids(pieces),
        groups=joined_groups(pieces),
        fixed=np.repeat(places, [len(piece) for piece in pieces]),
        label_column=first.label_field,
        text_column=first.text_field,
        origins=tuple((piece.source, len(piece), piece.rows) for piece in pieces),
    )


def _target_names(piece: Piece) -> tuple[Label, ...]:
    assert piece.labels is not None
    width, names = piece.labels.reshape(len(piece), -1).shape[1], piece.label_fields or ("y",)
    return names if len(names) == width else tuple(f"{names[0]}{n}" for n in range(width))


def _training_classes(pieces: list[Piece], source: str) -> tuple[Label, ...]:
    first = pieces[0]
    training = [p.labels for p in pieces if p.split == first.split and p.labels is not None]
    labels = classes_of(np.concatenate(training), source)
    if len(labels) < 2:
        advice = "."
        if first.kind == "sequence":
            advice = f", or if these are all positives, add {setting('negatives', 'shuffle')}."
        elif first.of_files and isinstance(labels[0], str):
            advice = f": {setting('data')} is the folder that holds a folder for each class."
        raise QlegoError(
            f"{source} has only one class, {labels[0]!r}. Give samples of two or more{advice}"
        )
    return labels


def joined_ids(pieces: Sequence[Piece]) -> Array:
    """The files' own ids, or else row numbers from 0, with the file's name if there are several."""
    if len(pieces) == 1:
        return pieces[0].ids
    return np.concatenate(
        [
            np.char.add(
                "" if piece.names is not None else f"{Path(piece.source).name}:",
                piece.ids.astype(str),
            )
            for piece in pieces
        ]
    )


def joined_groups(pieces: Sequence[Piece]) -> Array | None:
    """Where only some pieces have groups, each sample of the others is a group by itself."""
    if all(piece.groups is None for piece in pieces):
        return None
    return np.concatenate(
        [
            np.char.add(f"alone:{number}:", np.arange(len(piece)).astype(str))
            if piece.groups is None
            else piece.groups
            for number, piece in enumerate(pieces)
        ]
    )


def joined_labels(pieces: Sequence[Piece], labels: tuple[Label, ...], task: Task) -> Array:
    given = [(piece.labels, piece.source) for piece in pieces if piece.labels is not None]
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
