"""Opening a file within the size limit."""

import gzip
import zipfile
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from qlego_core._util import limits
from qlego_core._util.errors import QlegoError


class DamagedFile(QlegoError):
    """A file that can't be read at all, as opposed to one that holds something unfit."""


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _inner(path: Path) -> Path:
    return path.with_suffix("") if _is_gzipped(path) else path


def ending(path: Path) -> str:
    return _inner(path).suffix.lower()


def stem(path: Path) -> str:
    return path.name if path.is_dir() else _inner(path).stem


def check_size(path: Path | str, size: int) -> None:
    if size > limits.MAX_DECOMPRESSED_BYTES:
        raise QlegoError(
            f"{path} holds more than {limits.MAX_DECOMPRESSED_BYTES / 2**30:g} GiB once unpacked, "
            "which is the limit for one file. Use fewer samples, or a folder of images."
        )


def check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Check the file's size, and turn a library's failure to read it into a message."""
    try:
        size = path.stat().st_size
        if not size:
            raise DamagedFile(f"{path} is empty. Save or copy it again.")
        check_size(path, size)
        if _is_gzipped(path):
            with gzip.open(path) as file:
                # Seeking unpacks without keeping anything, and stops at the end of the file.
                check_size(path, file.seek(limits.MAX_DECOMPRESSED_BYTES + 1))
        yield
    except QlegoError:
        raise
    except UnicodeDecodeError as error:
        if b"\0" in error.object and not error.object.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise QlegoError(
                f"{path} is a binary file, and not text. Give it its format's ending, or convert "
                "it: to CSV for a table, or to .npz for arrays."
            ) from error
        near = error.object[max(0, error.start - 20) : error.end + 10]
        raise QlegoError(
            f"{path} is not UTF-8 text (near {near!r}). Save it as UTF-8: in Excel, 'CSV UTF-8'."
        ) from error
    except FileNotFoundError as error:
        raise DamagedFile(f"There is no file {path}.") from error
    except PermissionError as error:
        raise DamagedFile(f"{path} can't be read: permission is denied.") from error
    except Exception as error:  # each format's library has its own family of errors
        raise DamagedFile(
            f"{path} is damaged or cut short, or is not a {ending(path)} file "
            f"({str(error).strip() or type(error).__name__}). Save or copy it again."
        ) from error


def open_text(path: Path) -> TextIO:
    if _is_gzipped(path):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")
