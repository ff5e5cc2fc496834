"""Images as a kind of data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qlego_core import registry
from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.progress import Progress
from qlego_core.data.images.sketch import sketch
from qlego_core.data.kinds import Kind
from qlego_core.data.piece import Piece
from qlego_core.data.samplefiles import SampleFiles
from qlego_core.data.samples import Stack, end_to_end
from qlego_core.data.schema import Schema
from qlego_core.data.words import count
from qlego_core.protocols.dataset import Dataset, Samples

# A ResNet halves an image five times. On 8×8 digits it scores 7 points under `pca`.
_SMALLEST_SIDE_FOR_A_BACKBONE = 16
_OTHER_UNITS = 30  # times the training images' magnitude, or as many times less


class Images(Kind):
    noun = "images"

    def default_feature(self, shape: tuple[int, ...], qubits: int) -> str:
        backbone = ["resnet18"] if max(shape[1:]) >= _SMALLEST_SIDE_FOR_A_BACKBONE else []
        return registry.first_installed("feature", (*backbone, "pca", "raw"))

    def shown(self, sample: Floats, schema: Schema) -> bytes:
        from qlego_core.data.images.pixels import thumbnail

        return thumbnail(sample)

    def sketch(self, data: Dataset) -> Floats:
        return np.concatenate([sketch(batch.mean(axis=1)) for batch in data.batches()])

    def gathered(
        self, found: SampleFiles, source: str, progress: Progress
    ) -> tuple[Samples, list[int]]:
        from qlego_core.data.images.pixels import read_images

        return read_images(found, source, progress)

    def describe(self, shape: tuple[int, ...]) -> str:
        noun = "grey image" if shape[1] == 1 else "colour image"
        return f"{count(shape[0], noun)} of {shape[2]}×{shape[3]}"

    def joined(
        self, pieces: Sequence[Piece], shape: tuple[int, ...], progress: Progress
    ) -> Samples:
        return end_to_end([self._shaped(piece, shape, progress) for piece in pieces])

    def like(self, pieces: Sequence[Piece], schema: Schema, progress: Progress) -> Samples:
        x = self.joined([_one_image(piece, schema) for piece in pieces], schema.shape, progress)
        if schema.magnitude and (found := self.magnitude(x, np.arange(x.shape[0]))):
            ratio = found / schema.magnitude
            if max(ratio, 1 / ratio) > _OTHER_UNITS:
                progress.warn(
                    f"The pixels of {pieces[0].source} reach about {found:.3g}, and the training "
                    f"data's reached {schema.magnitude:.3g}. If their units differ, rescale them."
                )
        return x

    def magnitude(self, x: Samples, rows: Ints) -> float:
        chosen = rows[:: math.ceil(len(rows) / 16)]
        return float(np.median([np.abs(x[row]).max() for row in chosen[:, None]]))

    def _shaped(self, piece: Piece, shape: tuple[int, ...], progress: Progress) -> Samples:
        if piece.kind == "table" and isinstance(piece.content, Stack):
            flat = piece.content.array
            if flat.shape[1] == math.prod(shape) and shape[0] == 1:
                return Stack(flat.reshape(len(flat), *shape))
        self.check(piece)
        samples: Samples = piece.content  # type: ignore[assignment]
        if samples.shape[1:] == shape:
            return samples
        from qlego_core.data.images.pixels import with_shape

        progress.note(
            f"{piece.source}: bringing {self.describe(samples.shape)} to the training data's "
            f"{shape[1]}×{shape[2]}, {'grey' if shape[0] == 1 else 'colour'}."
        )
        return with_shape(samples, shape)


def _one_image(piece: Piece, schema: Schema) -> Piece:
    """An array of the shape of one of the model's images, as a stack of one."""
    if piece.labels is not None or not isinstance(piece.content, Stack):
        return piece
    x = piece.content.array
    if x.shape == schema.shape[1:]:
        return replace(piece, kind="image", content=Stack(x[None, None]))
    if x.ndim == 4 and x.shape[1] == 1 and x.shape[3] == 3:  # (height, width, 3), read as a stack
        return replace(piece, content=Stack(np.moveaxis(x[:, 0], 2, 0)[None]))
    return piece
