import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from qlego_core import BlockState, QlegoWarning
from qlego_core._util.cache import cache_entries
from qlego_core._util.progress import SILENT
from qlego_core.features.caching import cached
from tests.support import qlego_json, write_blobs

pytestmark = pytest.mark.usefixtures("no_report")

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QLEGO_CACHE_DIR", str(tmp_path / "cache"))


def entry(log, key="key"):
    def compute():
        time.sleep(0.2)
        with log.open("a") as file:
            file.write("x")
        return BlockState({"values": np.arange(100.0)})

    return cached("features", key, compute, SILENT).arrays["values"].sum()


def test_a_cache_that_cannot_be_made_is_only_a_warning(tmp_path):
    (tmp_path / "cache").write_text("a file, so that not even root can make the folder")
    with pytest.warns(QlegoWarning, match="QLEGO_CACHE_DIR can name another folder"):
        assert entry(tmp_path / "log") == 4950


def test_two_processes_compute_an_entry_once(tmp_path):
    script = "import sys, pathlib; from tests.features.test_cache import entry; "
    script += "print(entry(pathlib.Path(sys.argv[1])))"
    command = [sys.executable, "-c", script, tmp_path / "log"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) for _ in range(2)]
    assert [float(process.communicate()[0]) for process in processes] == [4950, 4950]
    assert (tmp_path / "log").read_text() == "x"


@pytest.mark.parametrize("harm", [lambda b: b"", lambda b: b[:-8], lambda b: b[:-1] + b"\x00"])
def test_a_damaged_entry_is_computed_again(tmp_path, harm):
    entry(tmp_path / "log")
    (path,) = cache_entries("features")
    path.write_bytes(harm(path.read_bytes()))
    assert [entry(tmp_path / "log"), entry(tmp_path / "log")] == [4950, 4950]
    assert (tmp_path / "log").read_text() == "xx"


def test_features_are_keyed_by_data_and_weights_and_the_command_clears_them(tmp_path):
    pytest.importorskip("qlego_pca")

    def entries_after(data_seed, *flags):
        data = write_blobs(tmp_path / "blobs.npz", seed=data_seed)
        blocks = ["--feature", "pca", "--head", "linear", "--epochs", 1, "--overwrite"]
        qlego_json("assemble", "--data", data, *blocks, "--out", tmp_path / "run", *flags)
        return qlego_json("cache")["features"]["entries"]

    assert [entries_after(0), entries_after(0, "--lr", 0.1)] == [1, 1]
    assert [entries_after(1), entries_after(1, "--seed", 1)] == [2, 3]
    assert qlego_json("cache", "clear")["features"] == {"entries": 0, "bytes": 0}
