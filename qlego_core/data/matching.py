"""Making parts alike the training data, and joining them end to end."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.dna.onehot import OneHotSequences
from qlego_core.data.labels import class_numbers
from qlego_core.data.part import Part
from qlego_core.data.samples import Joined, Stack
from qlego_core.data.schema import Schema
from qlego_core.data.words import count
from qlego_core.protocols.dataset import Dataset, Label, Samples
from qlego_core.registry.records import DataKind

if TYPE_CHECKING:
    import pandas as pd

_NOUNS: dict[DataKind, str] = {"table": "a table", "image": "images", "sequence": "DNA"}
_OTHER_UNITS = 30  # times the training images' magnitude, or as many times less


def dataset_like(parts: list[Part], schema: Schema, progress: Progress) -> Dataset:
    if schema.columns:
        from qlego_core.data.tabular import columns

        is_text = {column.name: column.categories is not None for column in schema.columns}
        frame = columns.join([matched_columns(part, is_text, progress) for part in parts])
        x: Samples = columns.encode(frame, schema.columns, progress)
    else:
        parts = [_one_image(part, schema) for part in parts]
        x = joined_samples(parts, schema.kind, schema.shape, progress)
    if schema.magnitude and (found := magnitude(x, np.arange(x.shape[0]))):
        ratio = found / schema.magnitude
        if max(ratio, 1 / ratio) > _OTHER_UNITS:
            progress.warn(
                f"The pixels of {parts[0].source} reach about {found:.3g}, and the training data's "
                f"reached {schema.magnitude:.3g}. If their units differ, rescale them."
            )
    return Dataset(kind=schema.kind, x=x, labels=schema.labels, ids=joined_ids(parts))


def _one_image(part: Part, schema: Schema) -> Part:
    """An array of the shape of one of the model's images, as a stack of one."""
    if schema.kind != "image" or part.labels is not None or not isinstance(part.content, Stack):
        return part
    x = part.content.array
    if x.shape == schema.shape[1:]:
        return replace(part, kind="image", content=Stack(x[None, None]), names=None)
    if x.ndim == 4 and x.shape[1] == 1 and x.shape[3] == 3:  # (height, width, 3), read as a stack
        return replace(part, content=Stack(np.moveaxis(x[:, 0], 2, 0)[None]), names=None)
    return part


def magnitude(images: Samples, rows: Ints) -> float:
    chosen = rows[:: math.ceil(len(rows) / 16)]
    return float(np.median([np.abs(images[row]).max() for row in chosen[:, None]]))


def matched_columns(part: Part, is_text: Mapping[str, bool], progress: Progress) -> pd.DataFrame:
    """A part as the named columns of the training data."""
    from qlego_core.data.tabular import columns, grid

    _check_kind(part, "table")
    table = part.content
    if isinstance(table, Stack):
        _check_width(part, table.shape[1], len(is_text))
        table = grid.table_from_frame(table.array.astype(np.float64), part.source)
    assert isinstance(table, grid.Table)
    return columns.match_features(table, is_text, progress)


def joined_samples(
    parts: Sequence[Part], kind: DataKind, shape: tuple[int, ...], progress: Progress
) -> Samples:
    """The parts end to end, each sample of `shape`. Sequences may be longer than it."""
    if kind == "sequence":
        sequences: list[str] = []
        for part in parts:
            _check_kind(part, kind)
            assert isinstance(part.content, list)
            sequences += part.content
        return OneHotSequences(sequences, shape[0])
    matched = _images if kind == "image" else _numbers
    samples = [matched(part, shape, progress) for part in parts]
    return samples[0] if len(samples) == 1 else Joined(samples)


def _images(part: Part, shape: tuple[int, ...], progress: Progress) -> Samples:
    if part.kind == "table" and isinstance(part.content, Stack):
        flat = part.content.array
        if flat.shape[1] == math.prod(shape) and shape[0] == 1:
            return Stack(flat.reshape(len(flat), *shape))
    _check_kind(part, "image")
    samples: Samples = part.content  # type: ignore[assignment]
    if samples.shape[1:] == shape:
        return samples
    from qlego_core.data.images import with_shape

    progress.note(
        f"{part.source}: bringing {describe('image', samples.shape)} to the training data's "
        f"{shape[1]}×{shape[2]}, {'grey' if shape[0] == 1 else 'colour'}."
    )
    return with_shape(samples, shape)


def _numbers(part: Part, shape: tuple[int, ...], progress: Progress) -> Samples:
    """Rows for a model that was trained on an array, so has no names or values for blanks."""
    _check_kind(part, "table")
    if isinstance(part.content, Stack):
        _check_width(part, part.content.shape[1], shape[0])
        return part.content
    from qlego_core.data.tabular import columns, grid

    table = part.content
    assert isinstance(table, grid.Table)
    names = [name for name in table.names if name not in table.taken]
    if len(table.names) == shape[0] and part.labels is None:
        names = list(table.names)
    _check_width(part, len(names), shape[0])
    frame = columns.match_features(table, dict.fromkeys(names, False), SILENT)
    for row, column in np.argwhere(columns.blanks(frame))[:1]:
        raise QlegoError(
            f"{table.where(names[column], frame.index[row])} is blank or NaN, and the training "
            "data was an array, with no values for blanks. Fill it in."
        )
    return Stack(frame.to_numpy())


def _check_kind(part: Part, kind: DataKind) -> None:
    if part.kind != kind:
        raise QlegoError(
            f"{part.source} holds {_NOUNS[part.kind]}, but the training data is {_NOUNS[kind]}."
        )


def _check_width(part: Part, found: int, expected: int) -> None:
    if found != expected:
        raise QlegoError(
            f"{part.source} has {count(found, 'feature')}, but the training data has {expected:,}. "
            "Give the same columns, in the same order."
        )


def joined_ids(parts: Sequence[Part]) -> Array:
    """The files' own ids, or else row numbers from 0, with the file's name if there are several."""
    if len(parts) == 1:
        return parts[0].ids
    return np.concatenate(
        [
            np.char.add(
                "" if part.names is not None else f"{Path(part.source).name}:", part.ids.astype(str)
            )
            for part in parts
        ]
    )


def joined_groups(parts: Sequence[Part]) -> Array | None:
    """Where only some parts have groups, each sample of the others is a group by itself."""
    if all(part.groups is None for part in parts):
        return None
    return np.concatenate(
        [
            np.char.add(f"alone:{number}:", np.arange(len(part)).astype(str))
            if part.groups is None
            else part.groups
            for number, part in enumerate(parts)
        ]
    )


def joined_classes(parts: Sequence[Part], labels: tuple[Label, ...]) -> Ints:
    return np.concatenate(
        [class_numbers(p.labels, labels, p.source) for p in parts if p.labels is not None]
    )


def describe(kind: DataKind, shape: tuple[int, ...]) -> str:
    """Samples of this shape, in words."""
    if kind == "image":
        noun = "grey image" if shape[1] == 1 else "colour image"
        return f"{count(shape[0], noun)} of {shape[2]}×{shape[3]}"
    if kind == "sequence":
        return f"{count(shape[0], 'sequence')} of up to {count(shape[1], 'base')}"
    return f"{count(shape[0], 'row')} of {count(shape[1], 'feature')}"
