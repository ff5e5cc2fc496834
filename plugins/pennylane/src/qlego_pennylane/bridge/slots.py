"""The values that a circuit's slots read, packed in the library that they came in."""

from itertools import groupby
from typing import Any

import numpy as np
import torch

from qlego_core import Slot
from qlego_pennylane.bridge.values import as_tensor, is_complex, stacked

Entry = tuple[Any, bool]
"""A value, and whether its last axis fills several slots."""


class Slots:
    """The values in the order in which they were met. One with a batch axis is per-sample."""

    def __init__(self) -> None:
        self.per_sample: list[Entry] = []
        self.shared: list[Entry] = []
        self.counts = {False: 0, True: 0}

    def add(self, value: Any, *, vector: bool = False) -> Slot:
        width = value.shape[-1] if vector else 1
        shared = value.ndim == vector
        (self.shared if shared else self.per_sample).append((value, vector))
        self.counts[shared] += width
        return Slot(self.counts[shared] - width, shared=shared)


def packed(entries: list[Entry], library: Any, dtype: torch.dtype) -> Any:
    """Side by side along the last axis. `dtype` is for torch: the others use their widest."""
    pieces = []
    for vector, run in groupby(entries, key=lambda entry: entry[1]):
        members = [value for value, _ in run]
        pieces += members if vector else [stacked(members, library)]
    if library is torch:
        pieces = [as_tensor(piece) for piece in pieces]
    if len(pieces) != 1:
        pieces = [library.concatenate(pieces, axis=-1) if pieces else library.zeros(0)]
    whole = library.real(pieces[0]) if is_complex(pieces[0]) else pieces[0]
    if library is torch:
        return whole.to(dtype)
    return whole if whole.dtype == np.float64 else whole.astype(float)


def real_pairs(state: Any, library: Any) -> Any:
    """Each amplitude as its real part and then its imaginary part."""
    pairs = stacked([library.real(state), library.imag(state)], library)
    return library.reshape(pairs, (*state.shape[:-1], -1))
