"""Two layers of release 12a4cc8, which each left a job in the queue at `backend.timeout=0`."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from ibm_loopback import Received, needs_a_current_runtime

from qlego_core import QuantumLayer

pytestmark = needs_a_current_runtime

RELEASE = Path(__file__).with_name("release-12a4cc8")
ON_FEZ = {"backend.device": "ibm_fez", "backend.max_qpu_seconds": 10}


@pytest.mark.parametrize(
    ("seed", "angles"),
    [(3, [[0.0, 1.0], [3.0, 0.5]]), (None, [[2.0, 0.0], [0.5, 1.5], [1.0, 3.0]])],
    ids=["with a seed", "after torch.manual_seed"],
)
def test_the_job_in_flight_is_collected_and_not_bought_again(ibm, tmp_path, seed, angles):
    for job in json.loads((RELEASE / "service.json").read_text()):
        ibm.jobs.append(Received(circuit=None, status="Completed", **job))
    shutil.copytree(RELEASE / "cache", tmp_path / "cache", dirs_exist_ok=True)

    def values(**how):
        torch.manual_seed(5)
        with torch.no_grad():
            return QuantumLayer(2, 1, head="reupload", seed=seed, **how)(torch.tensor(angles))

    measured = values(backend="heron", shots=100, options=ON_FEZ)
    torch.testing.assert_close(measured, values(), atol=0.35, rtol=0)
    assert "/jobs" not in ibm.posts
