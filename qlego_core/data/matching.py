"""Joining data of one kind, in the columns or the shape that the training data has."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.kinds import kind_of
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.samples import NumericArray, end_to_end
from qlego_core.data.schema import Column, Schema
from qlego_core.data.words import count
from qlego_core.protocols.dataset import SampleArray

_OTHER_UNITS = 30  # times the training images' magnitude, or as many times less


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
    return end_to_end([_checked(raw, kind).content for raw in raws])


def like(raws: Sequence[RawData], schema: Schema, options: ReadOptions) -> SampleArray:
    """The samples as a trained run takes them."""
    if schema.columns:
        from qlego_core.data.tabular import columns

        features = columns.join([matched_columns(raw, schema.columns, options) for raw in raws])
        return columns.encode(features, schema.columns, schema.offsets, options.progress)
    if schema.kind == "image":
        raws = [_one_image(raw, schema) for raw in raws]
    x = joined(raws, schema.kind, schema.shape, options.progress, schema.offsets)
    if schema.magnitude and (found := magnitude(x, np.arange(x.shape[0]))):
        ratio = found / schema.magnitude
        if max(ratio, 1 / ratio) > _OTHER_UNITS:
            options.progress.warn(
                f"The pixels of {raws[0].source} reach about {found:.3g}, and the training data's "
                f"reached {schema.magnitude:.3g}. If their units differ, rescale them."
            )
    return kind_of(schema.kind).encoded(x, schema.shape)


def magnitude(images: SampleArray, rows: Ints) -> float:
    """The usual largest pixel, to notice later images in other units."""
    chosen = rows[:: math.ceil(len(rows) / 16)]
    return float(np.median([np.abs(images[row]).max() for row in chosen[:, None]]))


def matched_columns(
    raw: RawData, trained: Sequence[Column], options: ReadOptions
) -> dict[str, Array]:
    """The data as the named columns of the training data."""
    from qlego_core.data.tabular import columns, frames

    if isinstance(content := _checked(raw, "table").content, NumericArray):
        _check_width(raw, content.shape[1], len(trained))
        frame = frames.as_frame(content.array.astype(np.float64), raw.source)
        return columns.match_features(frame, list(frame.columns), trained, options)
    return columns.match_features(content, raw.feature_names, trained, options)


def _checked(raw: RawData, kind: str) -> RawData:
    if raw.kind != kind:
        raise QlegoError(
            f"{raw.source} holds {kind_of(raw.kind).noun}, but the training data is "
            f"{kind_of(kind).noun}."
        )
    return raw


def _numbers(raw: RawData, width: int, offsets: tuple[float, ...]) -> SampleArray:
    """Rows for a model that was trained on an array, so has no names or values for blanks."""
    if _checked(raw, "table").frame is None:
        _check_width(raw, raw.content.shape[1], width)
        if not offsets:
            return raw.content
        whole = getattr(raw.content, "array", None)
        return NumericArray(raw.content[np.arange(len(raw))] if whole is None else whole, offsets)
    from qlego_core.data.tabular import columns, frames

    frame = raw.frame
    names = list(frame.columns) if frame.shape[1] == width and raw.labels is None else None
    names = names or raw.feature_names
    _check_width(raw, len(names), width)
    trained = [Column(name=name, fill=0) for name in names]
    features = columns.match_features(frame, names, trained, ReadOptions(progress=SILENT))
    for row, column in np.argwhere(columns.blanks(features))[:1]:
        raise QlegoError(
            f"{frames.where(frame[names[column]], frame.index[row])} is blank or NaN, and the "
            "training data was an array, with no values for blanks. Fill it in."
        )
    return NumericArray(np.column_stack(list(features.values())), offsets)


def _check_width(raw: RawData, found: int, expected: int) -> None:
    if found != expected:
        raise QlegoError(
            f"{raw.source} has {count(found, 'feature')}, but the training data has "
            f"{expected:,}. Give the same columns, in the same order."
        )


def _images(raw: RawData, shape: tuple[int, ...], progress: Progress) -> SampleArray:
    if raw.kind == "table" and isinstance(raw.content, NumericArray):
        flat = raw.content.array
        if flat.shape[1] == math.prod(shape) and shape[0] == 1:
            return NumericArray(flat.reshape(len(flat), *shape))
    samples = _checked(raw, "image").content
    if samples.shape[1:] == shape:
        return samples
    from qlego_core.data.roles.imagefiles import with_shape

    progress.note(
        f"{raw.source}: bringing {kind_of('image').describe(samples.shape)} to the training data's "
        f"{shape[1]}×{shape[2]}, {'grey' if shape[0] == 1 else 'colour'}."
    )
    return with_shape(samples, shape)


def _one_image(raw: RawData, schema: Schema) -> RawData:
    """An array of the shape of one of the model's images, as a stack of one."""
    if raw.labels is not None or not isinstance(raw.content, NumericArray):
        return raw
    x = raw.content.array
    if x.shape == schema.shape[1:]:
        return replace(raw, kind="image", content=NumericArray(x[None, None]))
    if x.ndim == 4 and x.shape[1] == 1 and x.shape[3] == 3:  # (height, width, 3), read as a stack
        return replace(raw, content=NumericArray(np.moveaxis(x[:, 0], 2, 0)[None]))
    return raw
