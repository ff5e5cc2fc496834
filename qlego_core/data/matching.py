"""Joining data of one kind, in the columns or the shape that the training data has."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import images
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import class_numbers, targets_from_array
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.samples import NumericArray, end_to_end
from qlego_core.data.schema import Column, Schema
from qlego_core.data.spec import Task
from qlego_core.data.words import count, quoted
from qlego_core.protocols.dataset import Label, SampleArray

_OTHER_UNITS = 30  # times the training images' magnitude, or as many times less


def like(raws: Sequence[RawData], schema: Schema, options: ReadOptions) -> SampleArray:
    """The samples as a trained run takes them."""
    if schema.columns:
        from qlego_core.data.tabular import columns

        features = columns.join([matched_columns(raw, schema.columns, options) for raw in raws])
        return columns.encode(features, schema.columns, schema.offsets, options.progress)
    if schema.kind == "image":
        raws = [_one_image(raw, schema) for raw in raws]
    x = joined(raws, schema.kind, schema.shape, options.progress, schema.offsets)
    usual = schema.magnitude
    found = images.magnitude(x, np.arange(x.shape[0])) if usual else None
    if usual and found and max(found / usual, usual / found) > _OTHER_UNITS:
        options.progress.warn(
            f"The pixels of {raws[0].source} reach about {found:.3g}, and the training data's "
            f"reached {usual:.3g}. If their units differ, rescale them."
        )
    return kind_of(schema.kind).encoded(x, schema.shape)


def joined(
    raws: Sequence[RawData],
    kind: str,
    shape: tuple[int, ...],
    progress: Progress,
    offsets: tuple[float, ...] = (),
) -> SampleArray:
    """The samples end to end, each of `shape`, and not yet encoded."""
    if kind == "table":
        return end_to_end([_numbers(raw, shape[0], offsets) for raw in raws])
    if kind == "image":
        return end_to_end([_images(raw, shape, progress) for raw in raws])
    return end_to_end([_content(raw, kind) for raw in raws])


def matched_columns(
    raw: RawData, trained: Sequence[Column], options: ReadOptions
) -> dict[str, Array]:
    """The data as the named columns of the training data."""
    from qlego_core.data.tabular import columns, frames

    if isinstance(content := _content(raw, "table"), NumericArray):
        _check_width(raw, content.shape[1], len(trained))
        raw = replace(raw, content=frames.as_frame(content.array.astype(np.float64), raw.source))
    return columns.match_features(raw.frame, raw.feature_names, trained, options)


def _content(raw: RawData, kind: str) -> SampleArray:
    if raw.kind != kind:
        found, wanted = kind_of(raw.kind).noun, kind_of(kind).noun
        raise QlegoError(f"{raw.source} holds {found}, but the training data is {wanted}.")
    return raw.content


def _numbers(raw: RawData, width: int, offsets: tuple[float, ...]) -> SampleArray:
    """Rows for a model that was trained on an array, so has no names or values for blanks."""
    content, frame = _content(raw, "table"), raw.frame
    if frame is None:
        _check_width(raw, content.shape[1], width)
        whole: Any = getattr(content, "array", content)
        return NumericArray(whole, offsets) if offsets else content
    from qlego_core.data.tabular import frames

    names = frame.columns if frame.shape[1] == width and raw.labels is None else raw.feature_names
    _check_width(raw, len(names), width)
    columns = [frame[name] for name in names]
    x = np.column_stack([frames.checked_numbers(c, frames.parsed(c, unit="")) for c in columns])
    for row, place in np.argwhere(np.isnan(x))[:1]:
        raise QlegoError(
            f"{frames.where(columns[place], frame.index[row])} is blank or NaN, and the training "
            "data was an array, with no values for blanks. Fill it in."
        )
    return NumericArray(x, offsets)


def _check_width(raw: RawData, found: int, expected: int) -> None:
    if found != expected:
        raise QlegoError(
            f"{raw.source} has {count(found, 'feature')}, but the training data has "
            f"{expected:,}. Give the same columns, in the same order."
        )


def _images(raw: RawData, shape: tuple[int, ...], progress: Progress) -> SampleArray:
    flat = raw.content
    if isinstance(flat, NumericArray) and flat.shape[1:] == (math.prod(shape),) and shape[0] == 1:
        return NumericArray(flat.array.reshape(-1, *shape))
    samples = _content(raw, "image")
    if samples.shape[1:] == shape:
        return samples
    progress.note(
        f"{raw.source}: bringing {kind_of('image').describe(samples.shape)} to the training data's "
        f"{shape[1]}×{shape[2]}, {'grey' if shape[0] == 1 else 'colour'}."
    )
    return images.Resized(getattr(samples, "originals", samples), (len(raw), *shape))


def _one_image(raw: RawData, schema: Schema) -> RawData:
    """An array of the shape of one of the model's images, as a stack of one."""
    if raw.labels is not None or not isinstance(raw.content, NumericArray):
        return raw
    x = raw.content.array
    if x.ndim == 4 and x.shape[1] == 1 and x.shape[3] == 3:  # (height, width, 3), read as a stack
        x = np.moveaxis(x[:, 0], 2, 0)
    elif x.shape != schema.shape[1:]:
        return raw
    return RawData(source=raw.source, kind="image", content=NumericArray(np.array(x, ndmin=4)))


def joined_ids(raws: Sequence[RawData]) -> Array:
    """The files' own ids, or else row numbers from 0, with the file's name if there are several."""
    if len(raws) == 1:
        return raws[0].ids
    prefixes = ["" if raw.names is not None else f"{Path(raw.source).name}:" for raw in raws]
    return np.concatenate(list(map(np.char.add, prefixes, (raw.ids.astype(str) for raw in raws))))


def joined_groups(raws: Sequence[RawData]) -> Array | None:
    """Where only some files have groups, each sample of the others is a group by itself."""
    if all(raw.groups is None for raw in raws):
        return None
    groups = [
        [f"alone:{n}:{row}" for row in range(len(raw))] if raw.groups is None else raw.groups
        for n, raw in enumerate(raws)
    ]
    return np.concatenate(groups)


def joined_labels(raws: Sequence[RawData], labels: tuple[Label, ...], task: Task) -> Array:
    """Places among the classes `labels`, or for regression, the targets that they name."""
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
