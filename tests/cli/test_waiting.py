"""What keeps a user waiting: forecasts, compiling, imports and threads."""

import os
import subprocess
import sys

import pytest

from qlego_core import LegoClassifier, QlegoWarning
from qlego_core._util.wording import duration
from tests.support import QUICK, blobs, overridden, qlego, qlego_json, write_blobs

NOISY_RING = "--qubits 20 --layers 8 --set head.entangler=ring --noise depolarizing=0.01"


def python(code, *words, **variables):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "NUMBA_NUM"))}
    command = [sys.executable, "-c", code, *map(str, words)]
    done = subprocess.run(command, env=kept | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def command_then(code):
    start = "from qlego_core.cli.main import main; main(standalone_mode=False)"
    return f"import os, sys\n{start}\n{code}"


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0.1, "a second or two"),
        (45, "about 45 seconds"),
        (200, "about 3 minutes"),
        (1e8, "1,200 days"),
    ],
)
def test_a_forecast_is_rounded(seconds, words):
    assert words in duration(seconds)


def test_a_dry_run_forecasts_time_in_step_with_the_work(tmp_path):
    words = "assemble", "--data", write_blobs(tmp_path / "x.npz"), "--head", "reupload", "--dry-run"
    small, longer, shifted = (
        qlego_json(*words, *more.split())["seconds"]
        for more in ("--epochs 10", "--epochs 100", "--epochs 10 --gradient parameter-shift")
    )
    assert 9 * small < longer < 10 * small < shifted
    assert "of simulation at most" in qlego(*words, *NOISY_RING.split()).stdout
    assert qlego_json(*overridden(words, "--head", "linear"))["seconds"] is None


@pytest.mark.filterwarnings("error::qlego_core.QlegoWarning")
def test_python_is_warned_before_a_run_of_hours():
    options, noise = {"head.entangler": "ring"}, "depolarizing=0.01"
    model = LegoClassifier(head="reupload", qubits=20, layers=8, noise=noise, options=options)
    with pytest.raises(QlegoWarning, match=r"may take about \d+ (hours|days)"):
        model.fit(*blobs(columns=20))


def test_kernels_compile_with_a_notice_where_nothing_can_be_written():
    code = """
import tempfile
def refuse(*args, **keywords): raise PermissionError
tempfile.TemporaryFile = refuse  # how numba tries each folder, and root may write anywhere
from qlego_core.cli.process import configure_process
configure_process(computes=False)
import numpy as np
from qlego_core.simulator.kernels.slots import from_values
from qlego_core.simulator.sparse import sparse
from_values(sparse([(0, 0, 2.0)], ()), np.array([[3.0]]), 0, result := np.zeros((1, 1)))
print(result.item())
"""
    done = python(code)
    assert done.stdout.split() == ["6.0"]
    assert done.stderr.count("Compiling the simulator") == 1


def test_a_script_that_keeps_its_graph_exits_quietly():
    code = """
import torch
from qlego_core import QuantumLayer
from qlego_core.simulator import resources
resources.kept = QuantumLayer(2, 1)(torch.zeros(2))  # outlives the module's other names
"""
    assert "Exception ignored" not in python(code).stderr


@pytest.mark.usefixtures("no_report")
def test_predict_keeps_to_its_cores_and_imports_nothing_that_only_training_needs(tmp_path):
    data, run = write_blobs(tmp_path / "x.npz"), tmp_path / "run"
    qlego("assemble", *QUICK, "--data", data, "--epochs", 1, "--out", run)
    report = """
import threadpoolctl, torch
from qlego_core.simulator.resources import thread_count
pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
print(pools | {torch.get_num_threads(), thread_count()}, os.environ["OMP_WAIT_POLICY"])
print(sorted({"sklearn", "scipy.stats", "matplotlib", "torch._dynamo"} & set(sys.modules)))
"""
    # joblib takes this for a quota, as it does a container's.
    done = python(command_then(report), "predict", run, data, LOKY_MAX_CPU_COUNT="1")
    assert done.stdout.splitlines()[-2:] == ["{1} PASSIVE", "[]"]
