"""A later release finds the jobs and journals of an earlier one."""

from dataclasses import replace

import numpy as np
import pytest

from qlego_core import BlockInfo, Circuit, Noise, Option, registry
from qlego_core.migrations.journals import evaluation_journals
from qlego_core.registry.making import make_block
from qlego_core.remote import Job
from qlego_core.remote.identity import backend_facts, job_keys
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
RELEASED = ["3d8214ad0b3f", "3f62d91370e2196c"]
DATA = {"data": "/data/größe.csv", "label_column": "kind"}
GIVEN = {"data": DATA, "shots": 50, "noise": "readout=0.1", "seed": 3, "limit": 4}


class Optional(Qpu):
    cloud = Cloud()

    def __init__(self, **options):
        super().__init__()


@pytest.fixture
def found(monkeypatch, tmp_path):
    """Which of the two releases' journals are found for an evaluation."""
    for name in RELEASED:
        (tmp_path / name).mkdir()

    def find(declared=OPTIONS, options=None, **changes):
        target = "tests.remote.test_identity:Optional"
        info = BlockInfo(name="qpu", summary="", target=target, api_version=1, options=declared)
        entry = registry.Entry("backend", "qpu", "qlego-learn", info)
        monkeypatch.setattr("qlego_core.registry.discovery.entries", lambda: (entry,))
        backend = make_block("backend", "qpu", {"a": 1e-5, "c": "é"} | (options or {}))
        journals = evaluation_journals(tmp_path, backend_facts(backend), GIVEN | changes, 1024)
        return [journal.name for journal in journals]

    return find


def test_the_journals_that_the_releases_named_are_found(found):
    assert found() == found(NEWER) == found(NEWER, {"max_usd": 5}) == RELEASED
    assert found(NEWER, {"usd_per_job": 2}) == found(noise=" readout=0.10") == RELEASED[1:]
    assert found(seed=4) == found(shots=51) == found(NEWER, {"x": 2}) == []


def test_a_jobs_key_is_fixed_and_owes_nothing_to_repr(monkeypatch):
    for cls in (Circuit, Noise):
        monkeypatch.setattr(cls, "__repr__", lambda _: "with a new field")
    noise = Noise(readout=(0.1,))
    job = Job(
        circuit=replace(FLIP), basis="Z", angles=np.ones((2, 1)), shots=9, noise=noise, seed=5
    )
    assert job_keys(Cloud().device, job)[0][:16] == "e8a48b46b38cb02a"
