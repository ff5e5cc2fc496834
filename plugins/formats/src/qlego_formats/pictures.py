"""Pictures that Pillow would cut to 8 bits or can't open: deep TIFF, PNG and PPM."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tags

from qlego_core import QlegoError

Array = NDArray[Any]


def read(path: Path, context: Any) -> Array:
    """(height, width), or (height, width, 1 or 3), upright and in the file's own type."""
    try:
        with Image.open(path, formats=("PNG", "PPM")) as image:
            is_png = image.format == "PNG"
            pixels = imagecodecs.png_decode(path.read_bytes()) if is_png else _ppm(image, path)
            return _upright(_on_white(pixels), image.getexif().get(Tags.Orientation))
    except UnidentifiedImageError:
        return _tiff(path, context)


def _ppm(image: Any, path: Path) -> Array:
    decoder, _, start, details = image.tile[0]
    raw, size = path.read_bytes()[start:], 3 * image.height * image.width
    values = np.frombuffer(raw, ">u2", size) if decoder == "ppm" else np.array(raw.split(), int)
    deep = np.rint(values * (65535 / details[-1]))
    return np.asarray(deep, np.uint16).reshape(image.height, -1, 3)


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


def _tiff(path: Path, context: Any) -> Array:
    """Pillow has no mode for float64 or uint32, and would cut 16-bit colour to 8 bits.

    ImageJ keeps each channel on a page of its own, and GDAL calls three bands grey.
    """
    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series[0]
        pages = sum(not (other.keyframe or page).is_reduced for other in file.pages)
        if pages > 1 and (series.axes, pages) != ("CYX", 3):
            raise QlegoError(
                f"{path} has {pages} pages. Save one image a file, or the stack as .npy."
            )
        context.check_size(pages * page.nbytes, (page.imagelength, page.imagewidth))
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
