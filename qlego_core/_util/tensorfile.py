"""Arrays and JSON in one safetensors file, with a checksum. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.storage import write_atomic


@dataclass(frozen=True, eq=False)
class BlockState:
    """All that a fitted block needs to come back. It is saved without pickling.

    Parameters
    ----------
    arrays : mapping of str to array, optional
        Its weights, by name.
    meta : mapping, optional
        Anything else that shapes its output, as values that JSON can hold.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import BlockState
    >>> state = BlockState({"mean": np.zeros(3)}, {"window": 5})
    >>> state.arrays["mean"].shape, state.meta["window"]
    ((3,), 5)
    """

    arrays: Mapping[str, Array] = field(default_factory=dict)
    meta: Mapping[str, Any] = field(default_factory=dict)


class DamagedFileError(QlegoError):
    pass


def state_digest(state: BlockState) -> str:
    digest = hashlib.sha256(json.dumps(state.meta, sort_keys=True).encode())
    for name, array in sorted(state.arrays.items()):
        digest.update(f"{name}{array.dtype.name}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def state_bytes(state: BlockState, digest: str | None = None) -> bytes:
    """The content of its file. `digest` is the state's, if that is at hand."""
    header = json.dumps({"sha256": digest or state_digest(state), "meta": state.meta})
    arrays = {name: np.asarray(array, order="C") for name, array in state.arrays.items()}
    return save(arrays, metadata={"qlego": header})


def parse_state(content: bytes, path: Path, expected_digest: str | None = None) -> BlockState:
    """`path` is what messages call the content."""
    try:
        arrays = load(content)
        # safetensors gives the metadata only of a file. It is in the JSON after a length.
        length = int.from_bytes(content[:8], "little")
        header = json.loads(json.loads(content[8 : 8 + length])["__metadata__"]["qlego"])
        state = BlockState(dict(sorted(arrays.items())), header["meta"])
        expected_digest = expected_digest or header["sha256"]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged, or qlego didn't write it ({error}).") from error
    if state_digest(state) != expected_digest:
        raise DamagedFileError(f"{path} is damaged: its content doesn't match its hash.")
    return state


def write_state(path: Path, state: BlockState) -> str:
    """Write the file atomically, and return the state's hash."""
    digest = state_digest(state)
    write_atomic(path, state_bytes(state, digest))
    return digest


def read_state(path: Path) -> BlockState:
    if not path.is_file():
        raise DamagedFileError(f"{path} is missing.")
    return parse_state(path.read_bytes(), path)
