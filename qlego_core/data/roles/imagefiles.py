"""Files of one image each, as samples of one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median_high

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.images import pixels as images
from qlego_core.data.readers.samplefiles import SampleFiles, readable
from qlego_core.data.samples import FLOAT32_MAX, channels_first
from qlego_core.data.words import count
from qlego_core.protocols.dataset import SampleArray

HELD_BYTES = 256 * 2**20  # of one folder's pixels; the rest are read again when needed


@dataclass(frozen=True, eq=False)
class ImageFiles:
    found: SampleFiles
    held: Sequence[Floats]  # the pixels of the first so many
    image_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.found.paths), *self.image_shape)

    def __getitem__(self, rows: Ints, /) -> Floats:
        batch = np.empty((len(rows), *self.image_shape), dtype=np.float32)
        for place, row in enumerate(rows.tolist()):
            pixels = self.held[row] if row < len(self.held) else _decoded(self.found, row)
            batch[place] = images.reshaped(pixels, self.image_shape)
        return batch


def with_shape(samples: SampleArray, shape: tuple[int, ...]) -> SampleArray:
    if isinstance(samples, ImageFiles):
        return replace(samples, image_shape=shape)
    return images.Reshaped(samples, (samples.shape[0], *shape))


def read_images(
    found: SampleFiles, source: str, progress: Progress
) -> tuple[ImageFiles, list[int]]:
    kept, held, shapes, size = [], [], [], 0
    for row, pixels in readable(found, partial(_decoded, found), "image", progress):
        kept.append(row)
        shapes.append(pixels.shape)
        size += pixels.nbytes
        if size <= HELD_BYTES:
            held.append(pixels)
    channels, heights, widths = zip(*shapes, strict=True)
    shape = (max(channels), median_high(heights), median_high(widths))
    if images.MAX_SIDE in shape:
        progress.note(
            f"{source}: images are scaled down to at most {images.MAX_SIDE} pixels a side."
        )
    if resized := sum(found[1:] != shape[1:] for found in shapes):
        progress.note(f"{source}: resizing {count(resized, 'image')} to the usual size.")
    return ImageFiles(found.take(kept), held, shape), kept


def _decoded(found: SampleFiles, row: int, progress: Progress | None = None) -> Floats:
    """(1 or 3, height, width). A colour file that holds only greys has one channel."""
    path, pixels = found.paths[row], np.asarray(found.read(row, progress))
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise QlegoError(f"{path} holds {pixels.dtype} of shape {pixels.shape}, not one image.")
    # A picture's channels come first already, and it may be narrower than it has channels.
    if found.reader.info.name != "picture":
        pixels = channels_first(pixels[None], str(path))[0]
    if not max(-float(pixels.min()), float(pixels.max())) <= FLOAT32_MAX:
        raise QlegoError(f"{path} has NaN or infinite pixels. Fill them in, or remove the file.")
    if (pixels[0] == pixels[1:]).all():
        pixels = pixels[:1]
    shrink = min(1, images.MAX_SIDE / max(pixels.shape[1:]))
    shape = (len(pixels), *(max(1, round(side * shrink)) for side in pixels.shape[1:]))
    return np.ascontiguousarray(images.reshaped(pixels, shape), dtype=np.float32)
