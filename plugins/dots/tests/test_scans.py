"""Each format is written as its own software writes it, and must give back the same grid."""

import io
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import LegoClassifier, QlegoError, QlegoWarning
from qlego_dots.scans import reading
from qlego_dots.scans.grids import completed, from_points

SLOW, FAST = np.linspace(-0.5, -0.39, 12), np.linspace(0.2, 0.36, 17)
SCAN = 1e-9 * np.random.default_rng(0).normal(size=(12, 17))


def points(z, stop=None):
    slow, fast = np.meshgrid(SLOW[: len(z)], FAST[: z.shape[1]], indexing="ij")
    return np.column_stack([slow.ravel(), fast.ravel(), z.ravel()])[:stop]


def padded(z, stop):
    return np.where(
        np.arange(z.size).reshape(z.shape) < (z.size if stop is None else stop), z, np.nan
    )


def gnuplot(path, z, stop):
    lines = [
        "# P1_set\tP2_set\tcurrent",
        '# "P1 (V)"\t"P2 (V)"\t"I (µA)"',
        "# {}\t{}".format(*z.shape),
    ]
    for n, point in enumerate(points(z, stop)):
        lines += [""] * (n > 0 and n % z.shape[1] == 0) + ["\t".join(map(str, point))]
    path.write_text("\n".join(lines) + "\n", encoding="latin-1")


def database(path, *runs, arrays=False):
    def blob(values):
        np.save(file := io.BytesIO(), values)
        return file.getvalue()

    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE runs (run_id INTEGER PRIMARY KEY, result_table_name)")
        db.execute("CREATE TABLE layouts (layout_id INTEGER PRIMARY KEY, run_id, parameter)")
        db.execute("CREATE TABLE dependencies (dependent, independent, axis_num)")
        for run, (z, stop) in enumerate(runs, start=1):
            table, first = f"results-1-{run}", 3 * run
            db.execute("INSERT INTO runs VALUES (?, ?)", (run, table))
            for n, name in enumerate(("P1", "P2", "current")):
                db.execute("INSERT INTO layouts VALUES (?, ?, ?)", (first + n, run, name))
            for axis in (0, 1):
                db.execute(
                    "INSERT INTO dependencies VALUES (?,?,?)", (first + 2, first + axis, axis)
                )
            db.execute(f'CREATE TABLE "{table}" (id INTEGER PRIMARY KEY, P1, P2, "current")')
            rows = points(z, stop).tolist()
            if arrays:
                whole = z[: len(rows) // z.shape[1]]
                rows = [(SLOW[n], blob(FAST[: len(row)]), blob(row)) for n, row in enumerate(whole)]
            db.executemany(f'INSERT INTO "{table}" VALUES (NULL, ?, ?, ?)', rows)


def gridded(path, z, stop, engine="h5netcdf"):
    gates = {"P1": SLOW[: len(z)], "P2": FAST[: z.shape[1]]}
    xr.Dataset({"current": (("P1", "P2"), padded(z, stop))}, gates).to_netcdf(path, engine=engine)


def gathered(path, z, stop):
    index = ("multi_index", np.arange(z.size)[:stop], {"compress": "P1 P2"})
    gates = {"P1": SLOW[: len(z)], "P2": FAST[: z.shape[1]], "multi_index": index}
    xr.Dataset({"current": ("multi_index", z.ravel()[:stop])}, gates).to_netcdf(path)


def quantify(path, z, stop):
    slow, fast, signal = points(padded(z, stop)).T
    gates = {"x0": ("dim_0", fast), "x1": ("dim_0", slow)}
    xr.Dataset({"y0": ("dim_0", signal)}, gates).to_netcdf(path, engine="h5netcdf")


def plain_hdf5(path, z, stop):
    with h5py.File(path, "w") as file:
        file["signal"], file["x"] = padded(z, stop), FAST[: z.shape[1]]


def frame(z, stop):
    return pd.DataFrame(padded(z, stop), SLOW[: len(z)], FAST[: z.shape[1]])


def columns(z, stop):
    return pd.DataFrame(points(z, stop), columns=["P1 (V)", "P2 (V)", "I (A)"])


WRITERS = {
    "legacy.dat": gnuplot,
    "export.dat": lambda path, z, stop: np.savetxt(path, points(z, stop), delimiter="\t"),
    "points.db": lambda path, z, stop: database(path, (z, stop)),
    "sweeps.db": lambda path, z, stop: database(path, (z, stop), arrays=True),
    "grid.nc": gridded,
    "classic.nc": lambda path, z, stop: gridded(path, z, stop, "scipy"),
    "gathered.nc": gathered,
    "dataset.hdf5": quantify,
    "plain.h5": plain_hdf5,
    "bare.csv": lambda path, z, stop: np.savetxt(path, padded(z, stop), delimiter=","),
    "spaces.txt": lambda path, z, stop: np.savetxt(path, padded(z, stop)),
    "axes.csv": lambda path, z, stop: frame(z, stop).to_csv(path),
    "corner.csv": lambda path, z, stop: frame(z, stop).to_csv(path, index_label="P1\\P2"),
    "zero.csv": lambda path, z, stop: frame(z, stop).to_csv(path, index_label="0"),
    "header.csv": lambda path, z, stop: frame(z, stop).to_csv(path, index=False),
    "german.csv": lambda path, z, stop: frame(z, stop).to_csv(path, sep=";", decimal=","),
    "columns.csv": lambda path, z, stop: columns(z, stop).to_csv(path, index=False),
    "counted.csv": lambda path, z, stop: columns(z, stop).to_csv(path),
    "signal-first.tsv": lambda path, z, stop: columns(z, stop).iloc[:, ::-1].to_csv(path, sep="\t"),
}
each_format = pytest.mark.parametrize("name", WRITERS)


def read(path, reader=reading.read_one):
    said = []
    progress = SimpleNamespace(warn=said.append, note=said.append, track=lambda items, *_: items)
    return reader(path, SimpleNamespace(progress=progress, use_columns=())), " ".join(said)


@each_format
def test_a_whole_scan_comes_back(name, tmp_path):
    WRITERS[name](path := tmp_path / name, SCAN, None)
    assert reading.holds_one(path)
    values, said = read(path)
    np.testing.assert_allclose(values, SCAN, rtol=1e-12)
    assert not said


@each_format
def test_an_unfinished_sweep_is_cropped_or_refused_by_name(name, tmp_path):
    WRITERS[name](path := tmp_path / name, SCAN, 9 * 17 + 5)
    values, said = read(path)
    np.testing.assert_allclose(values, SCAN[:9], rtol=1e-12)
    assert name == "sweeps.db" or (name in said and "cropped to the 9×17" in said)

    WRITERS[name](path := tmp_path / f"early-{name}", SCAN, 2 * 17 + 5)
    with pytest.raises(QlegoError, match=f"early-{name}: .* too few"):
        read(path)


@pytest.mark.parametrize(
    "z", [np.zeros((12, 17)), np.add.outer(SLOW, FAST)], ids=["blank", "slope"]
)
@pytest.mark.parametrize("name", ["bare.csv", "axes.csv", "columns.csv"])
def test_a_featureless_scan_is_not_taken_for_its_axes(name, z, tmp_path):
    WRITERS[name](path := tmp_path / name, z, None)
    np.testing.assert_allclose(read(path)[0], z, atol=1e-12)


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_the_order_of_a_sweep_and_a_readback_s_jitter_change_nothing(seed, snakes, falls):
    order = np.arange(SCAN.size).reshape(SCAN.shape)[:: -1 if falls else 1].copy()
    if snakes:
        order[::2] = order[::2, ::-1]
    slow, fast, signal = points(SCAN)[order.ravel()].T
    slow, fast = np.array([slow, fast]) + np.random.default_rng(seed).uniform(
        -1e-3, 1e-3, (2, SCAN.size)
    )
    np.testing.assert_array_equal(from_points(fast, slow, signal), SCAN)


@given(st.integers(8 * 17, 12 * 17), st.integers(0, 7))
def test_wherever_a_sweep_stops_what_is_kept_is_whole(stop, way):
    def turn(z):
        return np.rot90(z.T if way > 3 else z, way)

    kept = completed(turn(padded(SCAN, stop)), lambda _: None)
    assert np.isin(kept, SCAN.ravel()[:stop]).all()
    assert len(np.unique(kept)) == kept.size >= stop // 17 * 17 - 12


def test_a_few_lost_points_are_filled_and_many_are_refused():
    z, said = SCAN.copy(), []
    z[4, 5] = np.inf
    assert completed(z, said.append)[4, 5] in SCAN[3:6, 4:7]
    assert "filled in 1 " in said[0]
    z[3:8, 3:8] = np.nan
    with pytest.raises(QlegoError, match="12% of its points are missing"):
        completed(z, said.append)


def test_a_small_grid_is_never_taken_for_a_list_of_points(tmp_path):
    for seed in range(10):
        z = np.random.default_rng(seed).normal(size=(9, 10))
        np.savetxt(path := tmp_path / "small.csv", z, delimiter=",")
        np.testing.assert_allclose(read(path)[0], z)


def test_a_spreadsheet_s_minus_signs_totals_and_errors_shift_nothing(tmp_path):
    table = frame(SCAN, None)
    table.loc["Total"] = table.sum()
    (path := tmp_path / "sheet.csv").write_text(table.to_csv().replace("-", "−"), encoding="utf-8")
    np.testing.assert_allclose(read(path)[0], SCAN)

    table = frame(SCAN, None).astype(object)
    table.iloc[0, 5] = "#DIV/0!"
    table.to_csv(path, header=False, index=False)
    values, said = read(path)
    np.testing.assert_allclose(values[:, 6:], SCAN[:, 6:])
    assert "filled in 1 " in said


def test_the_first_of_several_signals_is_read_and_named(tmp_path):
    table = columns(SCAN, None).assign(phase=SCAN.ravel()[::-1])
    table.insert(2, "held", 0.7)
    table.to_csv(path := tmp_path / "two.csv", index=False)
    values, said = read(path)
    np.testing.assert_allclose(values, SCAN)
    assert "read the signal 'I (A)', not 'phase'" in said


def test_a_sweep_of_three_gates_is_refused(tmp_path):
    cube = np.array(list(np.ndindex(5, 6, 7)), float)
    np.savetxt(path := tmp_path / "cube.dat", np.column_stack([cube, np.sin(np.arange(210))]))
    with pytest.raises(QlegoError, match="grid of two gates"):
        read(path)


def test_tables_and_stacks_stay_with_the_core(tmp_path):
    names = pd.DataFrame({"path": [f"{n}.png" for n in range(9)], "a": 1, "b": 2, "c": 3})
    names.to_csv(tmp_path / "paths.csv", index=False)
    names[["a", "b"]].to_csv(tmp_path / "labels.csv", index=False)
    for name, shape in {"stack.h5": (9, 8, 8), "flat.h5": (9, 64)}.items():
        with h5py.File(tmp_path / name, "w") as file:
            file["x"], file["y"] = np.ones(shape), np.arange(9)
    assert not [path.name for path in tmp_path.iterdir() if reading.holds_one(path)]


def test_a_database_gives_its_runs_by_id_and_is_left_unchanged(tmp_path):
    database(path := tmp_path / "lab.db", (SCAN, None), (SCAN, 0), (-SCAN, None), (SCAN[:9], None))
    before = path.read_bytes()
    assert reading.holds_several(path)
    assert not reading.holds_one(path)
    data, said = read(path, reading.read_several)
    assert (data.ids.tolist(), data.x.shape) == ([1, 3, 4], (3, 1, 12, 17))
    np.testing.assert_allclose(data.x[1, 0], -SCAN, rtol=1e-6)
    assert "lab.db, run 2: the sweep has no measured point" in said
    assert path.read_bytes() == before


def test_files_of_any_format_and_size_train_a_model_together(tmp_path):
    random, paths = np.random.default_rng(0), []
    for n, (name, write) in enumerate(WRITERS.items()):
        z = random.normal(size=(12 - n % 3, 17 - n % 2)) + 5 * (n % 2)
        write(path := tmp_path / name, z, 150 if n == 0 else None)
        paths.append(path)
    y = np.arange(len(paths)) % 2
    with pytest.warns(QlegoWarning, match="legacy.dat: the sweep is unfinished"):
        model = LegoClassifier(feature="raw", head="linear", qubits=2).fit(paths, y)
    np.testing.assert_array_equal(model.predict(paths[1:]), y[1:])
