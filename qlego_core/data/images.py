"""Image files as float32 pixels, and bringing images to one shape.

Whole-number pixels of any depth land on 0 to 255, without rounding. Floats keep their own units.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_high

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qlego_core import limits
from qlego_core.arrays import Array, Floats, Ints
from qlego_core.data import files
from qlego_core.data.samples import FLOAT32_MAX, channels_first, check_pixels
from qlego_core.data.stacks import load_npy
from qlego_core.data.words import count, some
from qlego_core.dataset import Samples
from qlego_core.errors import QlegoError
from qlego_core.progress import Progress

MAX_SIDE = 512  # larger image files are scaled down as they are read
HELD_BYTES = 256 * 2**20  # of one folder's pixels; the rest are read again when needed

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_BITS_PER_SAMPLE = 258  # a TIFF tag


@dataclass(frozen=True, eq=False)
class ImageFiles:
    paths: Sequence[Path]
    held: Sequence[Floats]  # the pixels of the first so many
    image_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.paths), *self.image_shape)

    def __getitem__(self, rows: Ints, /) -> Floats:
        batch = np.empty((len(rows), *self.image_shape), dtype=np.float32)
        for place, row in enumerate(rows.tolist()):
            pixels = self.held[row] if row < len(self.held) else decode(self.paths[row])
            batch[place] = _reshaped(pixels, self.image_shape)
        return batch


@dataclass(frozen=True, eq=False)
class _Reshaped:
    samples: Samples
    shape: tuple[int, ...]

    def __getitem__(self, rows: Ints, /) -> Floats:
        batch = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        for place in range(len(rows)):  # one at a time, since the originals may be far larger
            batch[place] = _reshaped(self.samples[rows[place : place + 1]][0], self.shape[1:])
        return batch


def with_shape(samples: Samples, shape: tuple[int, ...]) -> Samples:
    if isinstance(samples, ImageFiles):
        return replace(samples, image_shape=shape)
    return _Reshaped(samples, (samples.shape[0], *shape))


def _reshaped(pixels: Floats, shape: tuple[int, ...]) -> Floats:
    """Resized, and grey if `shape` is. A grey image is left to broadcast into colour."""
    if len(pixels) > shape[0]:
        pixels = np.tensordot(_LUMA, pixels, axes=1)[None]
    if pixels.shape[1:] == shape[1:]:
        return pixels
    size = (shape[2], shape[1])
    return np.stack([Image.fromarray(p).resize(size, Image.Resampling.BILINEAR) for p in pixels])


def read_images(paths: Sequence[Path], source: str, progress: Progress) -> ImageFiles:
    """Decode each file once, so that a damaged one is found now, and left out."""
    good, held, shapes, failures, size = [], [], [], [], 0
    for path in progress.track(paths, "Reading images", len(paths)):
        try:
            pixels = decode(path)
        except _Refused:
            raise
        except QlegoError as error:
            failures.append((path, error))
            continue
        good.append(path)
        shapes.append(pixels.shape)
        size += pixels.nbytes
        if size <= HELD_BYTES:
            held.append(pixels)
    if not good:
        raise failures[0][1]
    if failures:
        others = f" The others: {some([path for path, _ in failures[1:]])}." if failures[1:] else ""
        progress.warn(f"Skipped {count(len(failures), 'image')}. {failures[0][1]}{others}")
    channels, heights, widths = zip(*shapes, strict=True)
    height, width = median_high(heights), median_high(widths)
    scale = min(1, MAX_SIDE / max(height, width))
    shape = (max(channels), max(1, round(height * scale)), max(1, round(width * scale)))
    if resized := sum(found[1:] != shape[1:] for found in shapes):
        progress.note(f"{source}: resizing {count(resized, 'image')} to the usual size.")
    return ImageFiles(good, held, shape)


class _Refused(QlegoError):
    """A sound file that can't be used, where leaving it out would hide a fault of the data."""


def decode(path: Path) -> Floats:
    """(1 or 3, height, width), upright. A colour file that holds only greys has one channel."""
    is_array = files.ending(path) == ".npy"
    with files.opening(path), warnings.catch_warnings(action="ignore"):
        pixels = load_npy(path) if is_array else _open(path)
    try:
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
            raise QlegoError(f"{path} holds {pixels.dtype} of shape {pixels.shape}, not one image.")
        pixels = channels_first(pixels[None], str(path))[0]
        if not np.abs(pixels, dtype=np.float64).max() <= FLOAT32_MAX:
            raise QlegoError(
                f"{path} has NaN or infinite pixels. Fill them in, or remove the file."
            )
    except QlegoError as error:
        raise _Refused(str(error)) from None
    if len(pixels) == 3 and (pixels[0] == pixels[1:]).all():
        pixels = pixels[:1]
    scale = 257 if not is_array and pixels.dtype.kind in "iu" and pixels.itemsize > 1 else 1
    return np.ascontiguousarray(pixels, dtype=np.float32) / np.float32(scale)


def _open(path: Path) -> Array:
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise _Refused(f"{path} is past the limit of {limits.MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        if files.ending(path) in (".tif", ".tiff"):
            return _deep_tiff(path)
        raise
    with image:
        _check(path, image.height, image.width, getattr(image, "n_frames", 1), image.format)
        bits = getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (8,))
        if len(bits) > 1 and bits[0] > 8:
            return _deep_tiff(path)
        image.draft(None, (MAX_SIDE, MAX_SIDE))  # a large JPEG decodes faster at a smaller size
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith(("I", "F")):
            return np.asarray(upright)
        if upright.has_transparency_data:
            white = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(white, upright.convert("RGBA"))
        return np.asarray(upright if upright.mode == "L" else upright.convert("RGB"))


def _deep_tiff(path: Path) -> Array:
    """Pillow has no mode for float64, and would cut 16-bit colour to 8 bits."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        _check(path, page.imagelength, page.imagewidth, len(file.pages), "TIFF")
        files.check_size(path, page.nbytes)
        return page.asarray()


def _check(path: Path, height: int, width: int, pages: int, kind: str | None) -> None:
    try:
        check_pixels(height, width, str(path))
    except QlegoError as error:
        raise _Refused(str(error)) from None
    if pages > 1 and kind == "TIFF":
        raise _Refused(f"{path} has {pages} pages. Save one image a file, or the stack as .npy.")
