"""Scans in netCDF and HDF5: xarray's grids, Quantify's lists of points and QCoDeS's exports."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from qlego_core import QlegoError
from qlego_dots.scans.grids import Scan, Values, check_size, from_points, real, rising
from qlego_dots.scans.signals import are_in_order, chosen


def claims(path: Path) -> bool:
    """Whether it holds a signal over two gates, and nothing that could be a stack of samples."""
    with _opened(path) as data:
        if any(sum(n > 1 for n in array.shape) > 2 for array in data.data_vars.values()):
            return False
        signals = _signals(data)
        return bool(signals) and not _may_be_flattened_images(data, data[signals[0]])


def read(path: Path, wanted: Sequence[str]) -> Scan:
    with _opened(path) as data:
        if not (signals := _signals(data)):
            raise QlegoError("it has no signal over two gates.")
        if measured := [name for name in _measured_by_qcodes(data) if name in signals]:
            signals = list(dict.fromkeys([*measured, *signals]))
        signal = chosen(signals, wanted, in_order=bool(measured) or are_in_order(signals))
        array = data[signal].squeeze(drop=True)
        check_size(array.size)
        values = real(array.to_numpy())
        if array.ndim == 1:
            first, second = _gates(data, array)
            return Scan(from_points(first, second, values), signal, signals)
        slow, fast = (array[gate].to_numpy() for gate in array.dims)
        return Scan(rising(values, slow, fast), signal, signals)


def _measured_by_qcodes(data: xr.Dataset) -> list[str]:
    """Its export sorts the signals by name, and keeps their order in the run's description."""
    description = json.loads(data.attrs.get("run_description", "{}"))
    parameters = description.get("interdependencies", {}).get("paramspecs", ())
    return [parameter["name"] for parameter in parameters if parameter["depends_on"]]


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
        # A parameter that was set once, such as a field, is no gate.
        return [name for name in data[along].attrs["compress"].split() if data[name].size > 1]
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
