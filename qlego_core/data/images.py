"""Images: bringing them to one shape, drawing them small, and sketching them in a few numbers."""

import io
import math
from dataclasses import dataclass

import numpy as np

from qlego_core._util import limits
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core.protocols.dataset import SampleArray

MAX_SIDE = 512  # larger image files are scaled down as they are read

_THUMBNAIL = 160
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_LAGS = (1, 2, 4, 8)
_SURE = 12.0  # standard errors of correlation, where white noise has about 3 in all
_PATCHES = 7  # a side
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class Resized:
    """Images of any sizes, brought to `shape` as they are asked for."""

    originals: SampleArray
    shape: tuple[int, ...]

    def __getitem__(self, rows: Ints, /) -> Floats:
        batch = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        for place in range(len(rows)):  # one at a time, since the originals may be far larger
            batch[place] = resized(self.originals[rows[place : place + 1]][0], self.shape[1:])
        return batch


def resized(pixels: Floats, shape: tuple[int, ...]) -> Floats:
    """Also made grey if `shape` is. A grey image is left to broadcast into colour."""
    if len(pixels) > shape[0]:
        pixels = np.tensordot(_LUMA, pixels, axes=1)[None]
    if pixels.shape[1:] == shape[1:]:
        return pixels
    from PIL import Image

    size = (shape[2], shape[1])
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels)
    return np.array([plane.resize(size, Image.Resampling.BILINEAR) for plane in planes])


def channels_first(x: Array, source: str) -> Array:
    """A stack of images as (samples, 1 or 3, height, width)."""
    given = x.shape
    if x.ndim == 3:
        x = x[:, None]
    elif x.shape[3] < x.shape[1]:
        x = np.moveaxis(x, 3, 1)
    check_pixels(x.shape[2], x.shape[3], source)
    if x.shape[1] == 4 and x[:, 3].min() == x[:, 3].max():
        x = x[:, :3]  # an opacity that never varies
    if x.shape[1] not in (1, 3):
        raise QlegoError(
            f"{source} has shape {given}, which gives images {x.shape[1]} channels. Keep 1 or 3 of "
            "them, first or last."
        )
    return x


def check_pixels(height: int, width: int, source: str) -> None:
    if height * width > limits.MAX_PIXELS:
        raise QlegoError(
            f"{source} has {height:,}×{width:,} pixels in one image, and the limit is "
            f"{limits.MAX_PIXELS:,}. Crop it or scale it down."
        )


def magnitude(images: SampleArray, rows: Ints) -> float:
    """The usual largest pixel, to notice later images in other units."""
    chosen = rows[:: math.ceil(len(rows) / 16)]
    return float(np.median([np.abs(images[row]).max() for row in chosen[:, None]]))


def thumbnail(sample: Floats) -> bytes:
    """A PNG, stretched from the sample's least value to its greatest."""
    from PIL import Image

    low, high = float(sample.min()), float(sample.max())
    pixels = ((sample / 2 - low / 2) * (255 / (high / 2 - low / 2 or 1))).round().astype(np.uint8)
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    png = io.BytesIO()
    image.save(png, format="png")
    return png.getvalue()


def sketch(grey: Floats) -> Floats:
    """Four numbers that tell a scan from a blank, noise or a photograph, at any level and unit.

    `grey` is (batch, height, width). None follows the ratio of signal to noise, in which one
    instrument differs most from the next.
    """
    z = grey - grey.mean(axis=(1, 2), keepdims=True, dtype=np.float64)
    z /= z.std(axis=(1, 2), keepdims=True).clip(1e-30)
    down, across = (np.diff(z, axis=axis, prepend=z.take([0], axis)) for axis in (1, 2))
    edges = down**2 + across**2
    spread = np.diff(np.log(np.quantile(edges, [0.1, 0.5, 0.9], axis=(1, 2)) + _TINY), axis=0)
    return np.column_stack([_structure(z), *spread, _unevenness(edges)]).astype(np.float32)


def _unevenness(edges: Floats) -> Floats:
    """A photograph has calm patches and busy ones, where an instrument's noise lies on all."""
    for axis in (1, 2):
        runs = np.array_split(edges, min(_PATCHES, edges.shape[axis]), axis)
        edges = np.stack([run.mean(axis) for run in runs], axis)
    unevenness: Floats = np.log(edges + _TINY).std(axis=(1, 2))
    return unevenness


def _structure(z: Floats) -> Floats:
    """How surely nearby pixels are correlated. It is the same for all that are past doubt."""
    products = [
        (lines[:, lag:] * lines[:, :-lag]).sum(axis=(1, 2))
        for lag in _LAGS
        for lines in (z, z.swapaxes(1, 2))
    ]
    errors = np.linalg.norm(products, axis=0) / np.sqrt(z[0].size)
    # A number that never varied in training keeps its own unit, so this sets its weight.
    weighted: Floats = 10 * np.minimum(errors, _SURE)
    return weighted
