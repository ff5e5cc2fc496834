"""Scans in netCDF and HDF5: xarray's grids, Quantify's lists of points and QCoDeS's exports."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from qlego_core import QlegoError
from qlego_dots.scans.grids import Scan, Values, check_size, from_points, real


def claims(path: Path) -> bool:
    """Whether it holds a signal over two gates, and nothing that could be a stack of samples."""
    with _opened(path) as data:
        if any(sum(n > 1 for n in array.shape) > 2 for array in data.data_vars.values()):
            return False
        signals = _signals(data)
        return bool(signals) and not _may_be_flattened_images(data, data[signals[0]])


def read(path: Path) -> Scan:
    with _opened(path) as data:
        if not (signals := _signals(data)):
            raise QlegoError("it has no signal over two gates.")
        array = data[signals[0]].squeeze(drop=True)
        check_size(array.size)
        values = real(array.to_numpy())
        if array.ndim == 1:
            first, second = _gates(data, array)
            values = from_points(first, second, values)
    return Scan(values, signals[0], tuple(signals[1:]))


@contextmanager
def _opened(path: Path) -> Iterator[xr.Dataset]:
    engine = {"engine": "h5netcdf", "phony_dims": "sort"} if h5py.is_hdf5(path) else {}
    with xr.open_dataset(path, decode_times=False, decode_timedelta=False, **engine) as data:
        yield data


def _signals(data: xr.Dataset) -> list[str]:
    numeric = {str(name): a for name, a in data.data_vars.items() if a.dtype.kind in "iufc"}
    ranks = {name: sum(n > 1 for n in array.shape) for name, array in numeric.items()}
    grids = [name for name, rank in ranks.items() if rank == 2]
    listed = [name for name, rank in ranks.items() if rank == 1 and name not in ("x0", "x1")]
    return grids or [name for name in listed if len(_gate_names(data, numeric[name])) == 2]


def _gate_names(data: xr.Dataset, array: xr.DataArray) -> list[str]:
    along = array.squeeze().dims[0]
    if along in data.coords and "compress" in data[along].attrs:
        return str(data[along].attrs["compress"]).split()
    # Older Quantify files hold their settables as variables, not as coordinates.
    names = [name for name in data.variables if name in data.coords or name in ("x0", "x1")]
    return [str(name) for name in names if name != along and data[name].dims == (along,)]


def _gates(data: xr.Dataset, array: xr.DataArray) -> list[Values]:
    gates = [real(data[name].to_numpy()) for name in _gate_names(data, array)]
    index = data[array.dims[0]]
    if "compress" not in index.attrs:
        return gates
    # CF's compression by gathering, which is how QCoDeS exports an unfinished sweep.
    places = np.unravel_index(index.to_numpy(), [len(gate) for gate in gates])
    return [gate[place] for gate, place in zip(gates, places, strict=True)]


def _may_be_flattened_images(data: xr.Dataset, array: xr.DataArray) -> bool:
    """The core reads (samples, pixels) for a model of images, and must go on doing so."""
    if array.ndim != 2:
        return False
    rows, columns = array.shape
    has_axis = any(other.shape == (columns,) for other in data.variables.values())
    return not has_axis and rows != columns and math.isqrt(columns) ** 2 == columns
