"""Opening files of arrays: .npy, .npz, HDF5, netCDF and MATLAB's."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files


def load_npy(path: Path) -> Array:
    """Mapped, so that only the rows in use are in memory."""
    with files.opening(path):
        return _unpickled(path, lambda: np.lib.format.open_memmap(path, mode="r"))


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


@contextmanager
def named_arrays(path: Path, progress: Progress) -> Iterator[Mapping[str, Any]]:
    """The file's arrays, each with a `shape` and a `dtype`, and unread where the format allows."""
    if files.ending(path) == ".npz":
        yield _npz_arrays(path)
        return
    import h5py

    if files.ending(path) == ".mat":
        yield _matlab_arrays(path, progress)
    # xarray writes netCDF-3 under any name where it lacks a library for HDF5.
    elif files.ending(path) in (".nc", ".nc4") or not h5py.is_hdf5(path):
        import xarray

        engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"
        with xarray.open_dataset(
            path, engine=engine, decode_times=False, decode_timedelta=False
        ) as dataset:
            # Coordinates called x and y are the axes of the images, not samples and labels.
            names = [
                str(n) for n in dataset.variables if n not in dataset.dims or n not in ("x", "y")
            ]
            yield {name: dataset[name].variable for name in names}
    else:
        with h5py.File(path, "r") as file:
            if any("pandas_type" in member.attrs for member in file.values() if member):
                raise QlegoError(
                    f"{path} was written by pandas' to_hdf, whose text is pickled. Save the table "
                    "with to_parquet or to_csv."
                )
            members: list[str] = []
            file.visit(members.append)
            found = {name: file[name] for name in members if isinstance(file[name], h5py.Dataset)}
            yield {name: array for name, array in found.items() if not array.is_scale}


def _npz_arrays(path: Path) -> dict[str, Any]:
    files.check_archive(path)
    with np.load(path, allow_pickle=False) as archive:
        if not {"format", "shape", "data"} <= set(archive):
            return {name: _unpickled(path, partial(archive.get, name)) for name in archive}
    from scipy.sparse import load_npz

    return {"x": load_npz(path)}


def _matlab_arrays(path: Path, progress: Progress) -> dict[str, Any]:
    from pymatreader import read_mat

    with path.open("rb") as file:
        if b"\0" not in file.read(128):
            raise QlegoError(
                f"{path} is text, as Octave and save -ascii write it. Save it with -v7, or if it "
                "is one matrix, end its name in .txt."
            )
    with warnings.catch_warnings(record=True, action="always") as said:
        found = read_mat(path, ignore_fields=["#subsystem#"])
    if any(re.search("Complex objects|string variables", str(each.message)) for each in said or ()):
        progress.warn(
            f"{path} holds a table, a string or categorical array, or another object that only "
            "MATLAB can read. If you need it, save it with writetable, table2array or cellstr."
        )
    return dict(_members(found))


def _members(struct: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """A struct's fields are named as HDF5's groups are, and a cell array is stacked."""
    for name, value in sorted(struct.items()):
        if isinstance(value, dict):
            yield from _members(value, f"{within}{name}/")
        elif not name.startswith("__"):
            with suppress(ValueError):  # cells of unequal shapes
                array = value if hasattr(value, "toarray") else np.asarray(value)
                if array.ndim and array.dtype.kind in "biufcU":
                    yield within + name, np.char.rstrip(array) if array.dtype.kind == "U" else array
