"""LIBSVM's sparse rows, and the IDX files that MNIST comes in."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import QlegoError

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_libsvm(path: Path, context: Any) -> Any:
    """A DataFrame whose columns are called by the file's own numbers, which start at 0 or 1."""
    import pandas as pd
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(str(path), zero_based=True)
    except ValueError as error:
        raise QlegoError(f"{path} can't be read in LIBSVM's format: {error}") from error
    context.check_size(8 * x.shape[0] * x.shape[1])
    frame = pd.DataFrame(x.toarray(), columns=[str(place) for place in range(x.shape[1])])
    frame = (frame if x[:, [0]].nnz else frame.iloc[:, 1:]).assign(label=y)
    frame.attrs = {"sparse": True}
    return frame


def read_idx(path: Path, context: Any) -> NDArray[Any]:
    """Two zero bytes, the type, the number of axes, their lengths, and then the values."""
    packed = path.read_bytes()
    data = gzip.decompress(packed) if path.suffix.lower() == ".gz" else packed
    if data[:2] != b"\0\0" or data[2] not in _IDX_TYPES:
        raise QlegoError(f"{path} doesn't start as an IDX file does. Download or copy it again.")
    shape = np.frombuffer(data, ">u4", data[3], offset=4)
    return np.frombuffer(data, _IDX_TYPES[data[2]], offset=4 + shape.nbytes).reshape(shape)
