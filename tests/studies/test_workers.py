"""One process, several, and a real Dask cluster on loopback all give the same numbers."""

import os
import signal

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from qlego_core import QlegoError
from qlego_core.analysis.studies.workers import local_workers
from tests.support import QUICK, overridden, qlego_json

pytestmark = pytest.mark.usefixtures("no_study_report")


def cells(data, out, *flags):
    study = overridden(QUICK, "--head", "reupload,mlp", "--shots", 200, "--epochs", 2, "--seeds", 3)
    return qlego_json("compare", *study, "--no-controls", "--data", data, "--out", out, *flags)[
        "cells"
    ]


def test_local_processes_give_the_same_numbers(data, tmp_path):
    assert cells(data, tmp_path / "a", "--jobs", 2) == cells(data, tmp_path / "b", "--jobs", 1)


def test_a_process_that_dies_fails_only_its_own_task():
    with local_workers(2, 1) as workers:
        dying = workers.submit(os._exit, 9)
        assert [workers.submit(abs, -n).result() for n in range(4)] == [0, 1, 2, 3]
        with pytest.raises(QlegoError, match="status 9"):
            dying.result()


def test_a_cluster_gives_the_same_numbers_when_a_worker_is_killed(data, tmp_path):
    expected, mark = cells(data, tmp_path / "here", "--jobs", 1), tmp_path / "killed"

    class KillsTheFirstToStart(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing":
                try:
                    mark.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    # The workers get a cache of their own, to show that they need none.
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path / "dask",
            env={"QLEGO_CACHE_DIR": str(tmp_path / "theirs")},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.register_plugin(KillsTheFirstToStart())
        found = cells(data, tmp_path / "there", "--scheduler", cluster.scheduler_address)
    assert mark.exists()
    assert not (tmp_path / "theirs").exists()
    assert found == expected
