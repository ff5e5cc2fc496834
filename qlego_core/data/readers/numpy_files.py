"""The readers of NumPy's files, and of SciPy's sparse matrices."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core.data import files


def read_npy(path: Path, context: object) -> Array:
    """Mapped, so that only the rows in use are in memory."""
    with files.opening(path):
        return _unpickled(path, lambda: np.lib.format.open_memmap(path, mode="r"))


def read_npz(path: Path, context: object) -> dict[str, Any]:
    with files.opening(path):
        files.check_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            if not {"format", "shape", "data"} <= set(archive):
                return {name: _unpickled(path, partial(archive.get, name)) for name in archive}
        from scipy.sparse import load_npz

        return {"x": load_npz(path)}


def _unpickled(path: Path, load: Callable[[], Any]) -> Array:
    try:
        return np.asarray(load())
    except ValueError as error:
        # The last is how the start of a plain pickle shows in numpy's message.
        if not re.search(r"(?i)object|pickle|got b.\\x80", str(error)):
            raise
        raise QlegoError(
            f"{path} holds pickled Python objects, which could run code when loaded, so it is "
            "refused. Save plain arrays: x.astype(float) for numbers, y.astype(str) for text."
        ) from error
