"""Image files as float32 pixels, and bringing images to one shape.

Whole-number pixels of any depth land on 0 to 255, without rounding. Floats keep their own units.
"""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median_high
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tags
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from qlego_core._util import limits
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.arrayfiles import load_npy
from qlego_core.data.piece import Wanted
from qlego_core.data.samplefiles import SampleFiles, readable
from qlego_core.data.samples import FLOAT32_MAX, channels_first, check_pixels
from qlego_core.data.words import count
from qlego_core.protocols.dataset import Samples

MAX_SIDE = 512  # larger image files are scaled down as they are read
HELD_BYTES = 256 * 2**20  # of one folder's pixels; the rest are read again when needed

_THUMBNAIL = 160
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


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
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels)
    return np.array([plane.resize(size, Image.Resampling.BILINEAR) for plane in planes])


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
    if MAX_SIDE in shape:
        progress.note(f"{source}: images are scaled down to at most {MAX_SIDE} pixels a side.")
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
    shrink = min(1, MAX_SIDE / max(pixels.shape[1:]))
    shape = (len(pixels), *(max(1, round(side * shrink)) for side in pixels.shape[1:]))
    return np.ascontiguousarray(_reshaped(pixels, shape), dtype=np.float32)


def thumbnail(sample: Floats) -> bytes:
    """A PNG, stretched from the sample's least value to its greatest."""
    low, high = float(sample.min()), float(sample.max())
    pixels = ((sample / 2 - low / 2) * (255 / (high / 2 - low / 2 or 1))).round().astype(np.uint8)
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    png = io.BytesIO()
    image.save(png, format="png")
    return png.getvalue()


def read_npy(path: Path, wanted: Wanted) -> Array:
    return load_npy(path)


def read_picture(path: Path, wanted: Wanted) -> Array:
    """(1 or 3, height, width), upright."""
    # Given a name, Pillow maps a raw TIFF into memory, and then scrambles one that is rotated.
    with files.opening(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        pixels = np.moveaxis(np.atleast_3d(_open(file, path)), 2, 0)
    is_deep = pixels.dtype.kind in "iu" and pixels.itemsize > 1
    return pixels.astype(np.float32) / np.float32(257) if is_deep else pixels


def _open(file: BinaryIO, path: Path) -> Array:
    """(height, width), or (height, width, 3)."""
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise QlegoError(f"{path} is past the limit of {limits.MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        if files.ending(path) in (".tif", ".tiff"):
            return _deep_tiff(path)
        raise OSError("no image format matches it") from None
    check_pixels(image.height, image.width, str(path))
    if isinstance(image, TiffImageFile):
        is_deep = image.tag_v2.get(BITSPERSAMPLE, [1])[0] > 8
        if image.n_frames > 1 or (is_deep and not image.mode.startswith(("I;16", "F"))):
            return _deep_tiff(path)
    elif image.mode[0] not in "IF" and (deep := _deep_colour(image, file)) is not None:
        return _upright(_on_white(deep), image.getexif().get(Tags.Orientation))
    image.draft(None, (MAX_SIDE, MAX_SIDE))  # a large JPEG decodes faster at a smaller size
    upright = ImageOps.exif_transpose(image)
    if upright.mode[0] in "IF":
        return np.asarray(upright)
    if upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return np.asarray(upright if upright.mode == "L" else upright.convert("RGB"))


def _deep_colour(image: ImageFile.ImageFile, file: BinaryIO) -> Array | None:
    """A PNG's or a PPM's channels if they have 16 bits, which Pillow would cut to 8."""
    decoder, _, start, details = image.tile[0] if image.tile else ("", None, 0, "")
    if image.format == "PNG" and ";16" in str(details):
        import imagecodecs

        file.seek(0)
        return np.asarray(imagecodecs.png_decode(file.read()))
    if decoder.startswith("ppm") and isinstance(details, tuple) and details[-1] > 255:
        file.seek(start)
        raw, size = file.read(), 3 * image.height * image.width
        values = np.frombuffer(raw, ">u2", size) if decoder == "ppm" else np.array(raw.split(), int)
        deep = np.rint(values * (65535 / details[-1]))
        return np.asarray(deep, np.uint16).reshape(image.height, -1, 3)
    return None


def _on_white(pixels: Array) -> Array:
    """Grey or RGB, from the same with or without an opacity."""
    if pixels.shape[2] not in (2, 4) or pixels.dtype.kind != "u":
        return pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    white = np.float32(np.iinfo(pixels.dtype).max)
    laid: Array = np.rint(white - (white - pixels[..., :-1]) * (pixels[..., -1:] / white))
    return laid.astype(pixels.dtype)


def _upright(pixels: Array, orientation: int | None) -> Array:
    """EXIF's orientations are the four mirrorings of an image, and then of its transpose."""
    turn = orientation - 1 if orientation in range(1, 9) and orientation else 0
    pixels = pixels.swapaxes(0, 1) if turn > 3 else pixels
    return np.flip(pixels, [(), (1,), (0, 1), (0,)][turn % 4])


def _deep_tiff(path: Path) -> Array:
    """Pillow has no mode for float64 or uint32, and would cut 16-bit colour to 8 bits.

    ImageJ keeps each channel on a page of its own, and GDAL calls three bands grey.
    """
    import tifffile

    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series[0]
        check_pixels(page.imagelength, page.imagewidth, str(path))
        pages = sum(not (other.keyframe or page).is_reduced for other in file.pages)
        if pages > 1 and (series.axes, pages) != ("CYX", 3):
            raise QlegoError(
                f"{path} has {pages} pages. Save one image a file, or the stack as .npy."
            )
        files.check_size(path, pages * page.nbytes)
        kinds, bands = tifffile.PHOTOMETRIC, pages * page.samplesperpixel
        has_alpha = any(page.extrasamples[:1])
        is_grey = page.photometric in (kinds.MINISBLACK, kinds.MINISWHITE)
        is_plain = page.photometric == kinds.RGB or (is_grey and bands - has_alpha <= 3)
        pixels, axes = (series.asarray(), "SYX") if pages > 1 else (page.asarray(), page.axes)
        if not is_plain or pixels.dtype.kind == "c":
            raise QlegoError(f"{path} is neither grey nor RGB. Save it as one of those.")
        if "S" in axes:
            pixels = np.moveaxis(pixels, axes.index("S"), 2)
            pixels = _on_white(pixels[..., : (3 if bands - has_alpha > 2 else 1) + has_alpha])
        return _upright(pixels, page.tags.valueof(Tags.Orientation))
