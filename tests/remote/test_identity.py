"""A later release finds the jobs and journals of an earlier one."""

from dataclasses import replace

import numpy as np
import pytest

from qlego_core import BlockInfo, Circuit, Noise, Option, registry
from qlego_core.registry.making import make_block
from qlego_core.remote import Job
from qlego_core.remote.identity import evaluation_journal, job_key
from tests.remote.mock import FLIP, Cloud, Qpu

OPTIONS = (
    Option("a", float, 1.0, ""),
    Option("b", str, None, ""),
    Option("c", str, None, ""),
    Option("d", float, 96.0, ""),
)
NEWER = (
    Option("x", int, 1, ""),
    *OPTIONS[:2],
    Option("usd_per_job", float, None, ""),
    *OPTIONS[2:],
)
DATA = {"data": "/data/größe.csv", "label_column": "kind"}
GIVEN = {"data": DATA, "shots": 50, "noise": "readout=0.1", "seed": 3, "limit": 4}


class Optional(Qpu):
    cloud = Cloud()

    def __init__(self, **options):
        super().__init__()


@pytest.fixture
def journal(monkeypatch, tmp_path):
    def find(declared=OPTIONS, options=None, **changes):
        target = "tests.remote.test_identity:Optional"
        info = BlockInfo(name="qpu", summary="", target=target, api_version=1, options=declared)
        entry = registry.Entry("backend", "qpu", "qlego-learn", info)
        monkeypatch.setattr("qlego_core.registry.discovery.entries", lambda: (entry,))
        backend = make_block("backend", "qpu", {"a": 1e-5, "c": "é"} | (options or {}))
        return evaluation_journal(tmp_path, backend, **GIVEN | changes).name

    return find


@pytest.mark.parametrize("declared", [OPTIONS, NEWER])
def test_the_journal_that_the_release_named_is_found(journal, tmp_path, declared):
    (tmp_path / "3d8214ad0b3f").mkdir()
    assert journal(declared) == "3d8214ad0b3f"
    assert journal(declared, seed=4) != "3d8214ad0b3f"


def test_a_journal_is_named_by_what_shapes_the_result_alone(journal):
    same = [journal(NEWER, {"usd_per_job": 2, "max_usd": 5}), journal(noise=" readout=0.10")]
    assert {journal(), *same} == {"3f62d91370e2196c"}
    assert journal(shots=None) == journal(shots=1024)
    changes = [{"seed": 4}, {"shots": 51}, {"limit": 5}, {"noise": None}, {"data": None}]
    others = [journal(NEWER, {"x": 2}), *(journal(**change) for change in changes)]
    assert len({journal(), *others}) == 7


def test_a_jobs_key_is_fixed_and_owes_nothing_to_repr(monkeypatch):
    for cls in (Circuit, Noise):
        monkeypatch.setattr(cls, "__repr__", lambda _: "with a new field")
    noise = Noise(readout=(0.1,))
    job = Job(
        circuit=replace(FLIP), basis="Z", angles=np.ones((2, 1)), shots=9, noise=noise, seed=5
    )
    assert job_key(Cloud().device, job)[:16] == "e8a48b46b38cb02a"
