"""HDF5 and netCDF. Their arrays are given unread, so that only those in use are loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from qlego_core import QlegoError


@contextmanager
def read(path: Path, context: Any) -> Iterator[dict[str, Any]]:
    # xarray writes netCDF-3 under any name where it lacks a library for HDF5.
    if path.suffix.lower() in (".nc", ".nc4") or not h5py.is_hdf5(path):
        import xarray

        engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"
        with xarray.open_dataset(
            path, engine=engine, decode_times=False, decode_timedelta=False
        ) as dataset:
            # Coordinates called x and y are the axes of the images, not samples and labels.
            names = [n for n in dataset.variables if n not in dataset.dims or n not in ("x", "y")]
            yield {str(name): dataset[name].variable for name in names}
        return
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
