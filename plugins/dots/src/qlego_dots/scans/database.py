"""The two-gate runs of a QCoDeS database, read without QCoDeS, which would upgrade the file."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qlego_dots.scans.grids import Scan, Values, check_size, from_points, real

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
    number: int
    table: str
    gates: tuple[str, ...]
    signals: tuple[str, ...]


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        yield connection


def runs(path: Path) -> list[Run]:
    """Those with a signal that depends on exactly two parameters."""
    found: dict[tuple[int, str], dict[str, tuple[str, ...]]] = {}
    with _opened(path) as connection:
        for number, table, signal, gate in connection.execute(_PARAMETERS):
            gates = found.setdefault((number, table), {})
            gates[signal] = (*gates.get(signal, ()), gate)
    return [
        Run(number, table, gates[signals[0]], signals)
        for (number, table), gates in found.items()
        if (signals := tuple(signal for signal in gates if len(gates[signal]) == 2))
    ]


def read(path: Path, run: Run) -> Scan:
    signal = _quoted(run.signals[0])
    columns = ", ".join([*map(_quoted, run.gates), signal])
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
    return Scan(from_points(*points), run.signals[0], run.signals[1:])


def _cell(cell: bytes | float | str | None) -> Values:
    """A whole sweep, or a complex number, is stored as the bytes of a .npy file."""
    if isinstance(cell, bytes):
        return real(np.lib.format.read_array(io.BytesIO(cell), allow_pickle=False))
    return np.array(cell, np.float64)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
