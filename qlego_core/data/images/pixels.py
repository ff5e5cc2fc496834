"""Bringing images to one shape, and drawing them small."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from qlego_core._util.arrays import Floats, Ints
from qlego_core.protocols.dataset import SampleArray

MAX_SIDE = 512  # larger image files are scaled down as they are read

_THUMBNAIL = 160
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Reshaped:
    samples: SampleArray
    shape: tuple[int, ...]

    def __getitem__(self, rows: Ints, /) -> Floats:
        batch = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        for place in range(len(rows)):  # one at a time, since the originals may be far larger
            batch[place] = reshaped(self.samples[rows[place : place + 1]][0], self.shape[1:])
        return batch


def reshaped(pixels: Floats, shape: tuple[int, ...]) -> Floats:
    """Resized, and grey if `shape` is. A grey image is left to broadcast into colour."""
    if len(pixels) > shape[0]:
        pixels = np.tensordot(_LUMA, pixels, axes=1)[None]
    if pixels.shape[1:] == shape[1:]:
        return pixels
    size = (shape[2], shape[1])
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels)
    return np.array([plane.resize(size, Image.Resampling.BILINEAR) for plane in planes])


def thumbnail(sample: Floats) -> bytes:
    """A PNG, stretched from the sample's least value to its greatest."""
    low, high = float(sample.min()), float(sample.max())
    pixels = ((sample / 2 - low / 2) * (255 / (high / 2 - low / 2 or 1))).round().astype(np.uint8)
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    png = io.BytesIO()
    image.save(png, format="png")
    return png.getvalue()
