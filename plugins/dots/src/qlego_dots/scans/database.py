"""The two-gate runs of a QCoDeS database, read without QCoDeS, which would upgrade the file."""

import io
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import QlegoError
from qlego_dots.scans.grids import Scan, check_size, from_points, real
from qlego_dots.scans.signals import chosen

IN_MEMORY = "QCoDeS kept its points in memory, and not in the database. Give its netCDF export."

_PARAMETERS = """
    SELECT runs.run_id, result_table_name, signal.parameter, gate.parameter
    FROM runs
    JOIN layouts AS signal ON signal.run_id = runs.run_id
    JOIN dependencies ON dependent = signal.layout_id
    JOIN layouts AS gate ON gate.layout_id = independent
    ORDER BY runs.run_id, signal.layout_id, axis_num
"""


@dataclass(frozen=True)
class Run:
    """`gates` has each signal's two, with the signals in the order of their measurement.

    A run that QCoDeS kept in memory is listed in the database, but its points are not `stored`.
    """

    number: int
    table: str
    gates: dict[str, list[str]]
    stored: bool


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    # Even a reader makes files beside a database with a write-ahead log, unless it is immutable.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
        yield connection


def runs(path: Path) -> list[Run]:
    """Those that sweep exactly two parameters. Others, such as a field, may be set once."""
    setpoints: dict[tuple[int, str], dict[str, list[str]]] = {}
    found = []
    with _opened(path) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        for number, table, signal, gate in connection.execute(_PARAMETERS):
            setpoints.setdefault((number, table), {}).setdefault(signal, []).append(gate)
        for (number, table), signals in setpoints.items():
            # A signal with fewer setpoints, such as a temperature on each line, is no scan.
            most = max(map(len, signals.values()))
            gates = {
                signal: [g for g in own if most <= 2 or _is_swept(connection, table, g)]
                for signal, own in signals.items()
                if len(own) == most and (most <= 2 or table in tables)
            }
            if gates := {signal: own for signal, own in gates.items() if len(own) == 2}:
                found.append(Run(number, table, gates, table in tables))
    return found


def _is_swept(connection: sqlite3.Connection, table: str, parameter: str) -> bool:
    column = _quoted(parameter)
    query = f"SELECT DISTINCT {column} FROM {_quoted(table)} WHERE {column} IS NOT NULL LIMIT 2"
    cells = [cell for (cell,) in connection.execute(query)]
    return len(cells) > 1 or any(isinstance(c, bytes) and np.ptp(_cell(c)) > 0 for c in cells)


def read(path: Path, run: Run, wanted: Sequence[str]) -> Scan:
    if not run.stored:
        raise QlegoError(IN_MEMORY)
    name = chosen(list(run.gates), wanted, in_order=True)
    signal = _quoted(name)
    columns = ", ".join([*map(_quoted, run.gates[name]), signal])
    query = f"SELECT {columns} FROM {_quoted(run.table)} WHERE {signal} IS NOT NULL ORDER BY id"
    with _opened(path) as connection:
        check_size(connection.execute(f"SELECT count(*) FROM ({query})").fetchone()[0])
        rows = connection.execute(query).fetchall()
    if not rows:
        return Scan(np.empty((0, 0)))
    if any(isinstance(cell, bytes) for cell in rows[0]):
        sweeps = (np.broadcast_arrays(*map(_cell, row)) for row in rows)
        points = np.concatenate([np.reshape(sweep, (3, -1)) for sweep in sweeps], axis=1)
    else:
        points = np.array(rows, np.float64).T
    first, second = points[:2].real
    return Scan(from_points(first, second, real(points[2])), name, list(run.gates))


def _cell(cell: bytes | float | str | None) -> NDArray[Any]:
    """A whole sweep, or a complex number, is stored as the bytes of a .npy file."""
    if isinstance(cell, bytes):
        return np.lib.format.read_array(io.BytesIO(cell), allow_pickle=False)
    return np.array(cell, np.float64)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
