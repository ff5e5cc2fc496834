"""The reader of picture files.

Whole-number pixels of any depth land on 0 to 255, without rounding. Floats keep their own units.
"""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PREFIXES, TiffImageFile

from qlego_core import registry
from qlego_core._util import limits
from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core.data import files, images
from qlego_core.registry.records import ReaderInfo

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


def read_picture(path: Path, context: object) -> Array:
    """(1 or 3, height, width), upright."""
    # Given a name, Pillow maps a raw TIFF into memory, and then scrambles one that is rotated.
    with files.opening(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        found = _with_pillow(file, path)
        pixels = np.moveaxis(np.atleast_3d(_deep(path, context) if found is None else found), 2, 0)
    is_deep = pixels.dtype.kind in "iu" and pixels.itemsize > 1
    return pixels.astype(np.float32) / np.float32(257) if is_deep else pixels


def _with_pillow(file: BinaryIO, path: Path) -> Array | None:
    """(height, width) or (height, width, 3), or None where Pillow would lose some of the file."""
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise QlegoError(f"{path} is past the limit of {limits.MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(4) in PREFIXES:
            return None  # a TIFF of a type that Pillow has no mode for
        raise OSError("no image format matches it") from None
    images.check_pixels(image.height, image.width, str(path))
    if _is_too_deep(image):
        return None
    image.draft(None, (images.MAX_SIDE,) * 2)  # a large JPEG decodes faster at a smaller size
    upright = ImageOps.exif_transpose(image)
    if upright.mode[0] in "IF":
        return np.asarray(upright)
    if upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return np.asarray(upright if upright.mode == "L" else upright.convert("RGB"))


def _is_too_deep(image: ImageFile.ImageFile) -> bool:
    """Pillow cuts 16-bit colour to 8 bits, and reads only a TIFF's first page."""
    if isinstance(image, TiffImageFile):
        is_deep = image.tag_v2.get(BITSPERSAMPLE, [1])[0] > 8
        return image.n_frames > 1 or (is_deep and not image.mode.startswith(("I;16", "F")))
    if image.mode[0] in "IF" or not image.tile:
        return False
    details = image.tile[0][3]
    if image.format == "PPM":
        return isinstance(details, tuple) and len(details) == 2 and details[-1] > 255
    return image.format == "PNG" and ";16" in str(details)


def _deep(path: Path, context: object) -> Array:
    for reader in registry.data_entries(ReaderInfo):
        if reader.info.name == "deep-picture":
            return np.asarray(reader.load()(path, context))
    raise QlegoError(
        f"{path} has deep colour or several pages, which takes a plugin to read. "
        f"{registry.install_hint('formats')}{registry.broken_plugins()}"
    )
