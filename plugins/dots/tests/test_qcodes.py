"""Files that QCoDeS 0.58 and qcodes_loop 0.2 wrote, of a made-up current over 5 by 6 points.

Where a file also has the fridge's temperature `T_mxc`, the current was measured first.
"""

import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from qlego_core import QlegoError
from qlego_core.cli.main import main
from qlego_dots.scans import reading

VL, VR = np.linspace(-0.1, 0, 5)[:, None], np.linspace(0.2, 0.3, 6)
CURRENT = 1e-9 * (1.5 + np.sin(40 * VL + 25 * VR) + 3 * VL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qcodes")
    shutil.unpack_archive(Path(__file__).with_name("qcodes-0.58.tar.xz"), folder, filter="data")
    return folder


def read(path, *wanted, reader=reading.read_one):
    said = []
    progress = SimpleNamespace(warn=said.append, note=said.append, track=lambda items, *_: items)
    return reader(path, SimpleNamespace(progress=progress, use_columns=wanted)), " ".join(said)


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{run}.{end}"
            for run in ("two_signals", "buffered", "gathered")
            for end in ("db", "nc")
        ),
        *(f"{run}.{end}" for run in ("falling", "one_field") for end in ("db", "nc", "csv")),
        "loop.hdf5",
    ],
)
def test_the_current_is_read_with_both_gates_rising(name, folder):
    before = set(folder.iterdir())
    assert reading.holds_one(folder / name)
    np.testing.assert_allclose(read(folder / name)[0], CURRENT, rtol=1e-6)
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("name", ["phase.db", "phase.nc", "phase.csv"])
def test_a_signal_in_the_phase_alone_is_read_across_the_jump_at_pi(name, folder):
    assert reading.holds_one(folder / name)
    phase = read(folder / name)[0]
    np.testing.assert_allclose(phase - phase.mean(), (CURRENT - CURRENT.mean()) / 2e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "fridge", "current"),
    [
        ("two_signals.csv", "3", "4"),
        ("two_signals_pandas.csv", "T_mxc", "current"),
        ("loop.dat", "T_mxc", "current"),
    ],
)
def test_signals_that_were_sorted_by_name_must_be_chosen_from(name, fridge, current, folder):
    with pytest.raises(QlegoError, match=f"signals '{fridge}', '{current}'.*use_columns"):
        read(folder / name)
    np.testing.assert_allclose(read(folder / name, "absent", current)[0], CURRENT)


@pytest.mark.parametrize("name", ["two_signals.db", "two_signals.nc", "loop.hdf5"])
def test_another_signal_can_be_named(name, folder):
    assert "read the signal 'current', not 'T_mxc'" in read(folder / name)[1]
    np.testing.assert_allclose(read(folder / name, "T_mxc")[0], 0.02, atol=1e-3)
    with pytest.raises(QlegoError, match="no signal 'curent', only 'current', 'T_mxc'"):
        read(folder / name, "curent")


def test_a_run_that_was_kept_in_memory_is_skipped_alone(folder):
    data, said = read(folder / "in_memory.db", reader=reading.read_several)
    assert data.ids.tolist() == [1, 3]
    np.testing.assert_allclose(data.x[:, 0], [CURRENT, CURRENT], rtol=1e-6)
    assert "run 2: QCoDeS kept its points in memory" in said


def test_a_loop_without_its_metadata_does_not_say_which_signal_came_first(folder, tmp_path):
    with h5py.File(path := Path(shutil.copy(folder / "loop.hdf5", tmp_path)), "r+") as file:
        del file["metadata"]
    with pytest.raises(QlegoError, match="doesn't say which was measured first"):
        read(path)


def test_predict_takes_the_signal_s_name(folder, tmp_path, no_report):
    def qlego(*words):
        return CliRunner().invoke(main, [str(word) for word in words])

    y = np.arange(20) % 2
    x = np.random.default_rng(0).normal(0, 1e-10, (20, 5, 6)) + np.where(y, 0, 0.02)[:, None, None]
    np.savez(tmp_path / "scans.npz", x=x + CURRENT, y=y)
    flags = ["--feature", "raw", "--head", "linear", "--lr", 0.3, "--out", run := tmp_path / "run"]
    assert qlego("assemble", "--data", tmp_path / "scans.npz", *flags).exit_code == 0
    assert "--use-columns 4" in qlego("predict", run, folder / "two_signals.csv").stderr
    for column, label in (("3", "0"), ("4", "1")):
        table = qlego("predict", run, folder / "two_signals.csv", "--use-columns", column).stdout
        assert table.splitlines()[1].split(",")[1] == label
