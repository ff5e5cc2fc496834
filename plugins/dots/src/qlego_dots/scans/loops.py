"""Scans in the HDF5 format of QCoDeS's loops, whose arrays are stored flat with their shapes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qlego_dots.scans.grids import Scan, Values, check_size, real, rising
from qlego_dots.scans.signals import chosen

_ARRAYS = "Data Arrays"


def claims(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return bool(_signals(file))


def read(path: Path, wanted: Sequence[str]) -> Scan:
    with h5py.File(path) as file:
        # The metadata, where it was saved, has each signal's place among the loop's actions.
        places = {
            name: file.get(f"metadata/arrays/{name}/action_indices/tuple")
            for name in _signals(file)
        }
        signals = list(places)
        if in_order := all(place is not None for place in places.values()):
            signals.sort(key=lambda name: list(places[name].attrs.values()))
        signal = chosen(signals, wanted, in_order=in_order)
        array = file[_ARRAYS][signal]
        slow, fast = (_grid(file[_ARRAYS][_text(name)]) for name in array.attrs["set_arrays"])
        return Scan(rising(_grid(array), slow, np.atleast_2d(fast)[0]), signal, signals)


def _signals(file: Any) -> list[str]:
    """Those over two gates, unless one is over more."""
    ranks = {
        name: len(array.attrs.get("shape", ()))
        for name, array in file.get(_ARRAYS, {}).items()
        if _text(array.attrs.get("is_setpoint")) == "False"
    }
    return [name for name, rank in ranks.items() if rank == 2 == max(ranks.values())]


def _grid(array: Any) -> Values:
    """With NaN for the points that the sweep never reached."""
    shape = tuple(map(int, array.attrs["shape"]))
    check_size(max(int(np.prod(shape, dtype=float)), array.size))
    values, stored = np.full(shape, np.nan), real(array[()]).ravel()
    values.flat[: len(stored)] = stored
    return values


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
