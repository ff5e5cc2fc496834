"""Each job is paid for once and within the cap, whatever the service or the process does."""

import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import QlegoError, QlegoWarning
from qlego_core.conformance.probes import EVERY_GATE, request_for
from qlego_core.remote import Budget, NoReply, Outcome, RateLimited, Rates
from qlego_core.remote.dispatch import BACKOFF_PAUSES, MAX_SILENT_POLLS, SEARCH_PAUSES
from tests.remote.mock import FLIP, SHOTS, Cloud, Killed, Qpu, flips, measure
from tests.support import FIXTURES

pytestmark = pytest.mark.usefixtures("pauses")

PATTERN = [1, 0, 0, 1, 1]


def bits(cloud, folder, pattern=PATTERN, **how):
    return ((1 - measure(cloud, folder, flips(pattern), **how).raw[:, 0]) / 2).tolist()


@pytest.mark.parametrize("limit", [{"circuits_per_job": 100}, {"shots_per_job": 100 * SHOTS + 99}])
def test_721_circuits_are_split_to_the_limit_in_order(limit, tmp_path):
    cloud, pattern = Cloud(**limit), np.random.default_rng(0).integers(2, size=721).tolist()
    assert bits(cloud, tmp_path, pattern) == pattern
    assert [len(job.angles) for job in cloud.jobs] == 7 * [100] + [21]


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 50), st.integers(50, 200))
def test_the_estimate_is_what_the_service_receives(rows, circuits, shots, shots_per_job):
    backend = Qpu()
    cloud = backend.cloud = Cloud(circuits_per_job=circuits, shots_per_job=shots_per_job)
    estimate = backend.estimate(EVERY_GATE, shots, [rows])
    with tempfile.TemporaryDirectory() as folder:
        measure(cloud, Path(folder), request_for(EVERY_GATE, rows, shots), Budget(estimate.usd))
    received = cloud.totals()
    assert received == {name: getattr(estimate, name) for name in received}
    assert estimate.usd == pytest.approx(2 * received["jobs"] + 0.001 * received["shots"])


FAULTS = st.lists(st.sampled_from([None, Killed(), NoReply("504"), RateLimited()]), max_size=5)
LOST = st.lists(st.sampled_from([None, Killed(), NoReply("504")]), max_size=5)


@given(before=FAULTS, after=LOST, finds=FAULTS, collects=FAULTS)
def test_no_run_of_faults_sends_a_job_twice(before, after, finds, collects):
    cloud = Cloud(circuits_per_job=2)
    cloud.before, cloud.after, cloud.collects = before, after, collects
    # A listing may lag, but only for less than one search lasts.
    cloud.finds = finds
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(21):
            try:
                found = bits(cloud, Path(folder), budget=Budget(max_qpu_seconds=6.5))
            except (Killed, QlegoError):
                continue
            break
    assert found == PATTERN
    assert len(cloud.jobs) == 3


def test_a_job_is_in_the_journal_before_it_is_sent_and_its_id_before_the_wait(tmp_path):
    def last():
        entry = json.loads((tmp_path / "journal.jsonl").read_text().splitlines()[-1])
        return entry["state"], entry["id"]

    cloud = Cloud()
    cloud.before, cloud.collects = [Killed()], [Killed()]
    for expected in (("sending", None), ("sent", "0")):
        with pytest.raises(Killed):
            bits(cloud, tmp_path)
        assert last() == expected
    assert bits(cloud, tmp_path) == PATTERN
    assert last() == ("done", "0")


def test_a_job_that_surfaces_after_it_was_given_up_is_collected(tmp_path):
    cloud = Cloud()
    cloud.after, cloud.finds = [NoReply("504")], [None] * 2 * len(SEARCH_PAUSES)
    with pytest.raises(QlegoError, match="not sent again"):
        bits(cloud, tmp_path)
    cloud.before = [QlegoError("closed for the night")]
    with pytest.raises(QlegoError, match="closed"):
        bits(cloud, tmp_path)
    assert bits(cloud, tmp_path) == PATTERN
    assert len(cloud.jobs) == 1


def test_a_lost_job_is_sent_again_under_its_own_tag(tmp_path):
    cloud = Cloud()
    cloud.before = [Killed()]
    with pytest.raises(Killed):
        bits(cloud, tmp_path)
    (angles,) = tmp_path.glob("*.angles.npy")
    bits(cloud, tmp_path)
    assert cloud.tags == [angles.name.partition(".")[0]]


def test_rate_limits_back_off_and_in_the_end_give_up(tmp_path, pauses):
    cloud = Cloud()
    cloud.before = [RateLimited()] * len(BACKOFF_PAUSES)
    with pytest.raises(QlegoError, match="too many"):
        bits(cloud, tmp_path)
    assert pauses == sorted(pauses)
    assert sum(pauses) > 60
    assert cloud.jobs == []


def test_a_service_that_falls_silent_is_not_polled_for_ever(tmp_path):
    cloud = Cloud()
    cloud.collects = [NoReply("502")] * MAX_SILENT_POLLS
    with pytest.raises(QlegoError, match="stopped answering about job 0"):
        bits(cloud, tmp_path)
    assert bits(cloud, tmp_path) == PATTERN
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize("outcome", [Outcome(failure="too warm"), Outcome(bits=[np.zeros((9, 1))])])
def test_only_the_failed_job_is_sent_again_and_both_count(outcome, tmp_path):
    cloud = Cloud(circuits_per_job=3)
    cloud.collects = [outcome]
    with pytest.raises(QlegoError, match="Job 0 on qpu failed"):
        bits(cloud, tmp_path)
    with pytest.raises(QlegoError, match=r"over .*max_usd.: 5}"):
        bits(cloud, tmp_path, budget=Budget(5))
    assert bits(cloud, tmp_path, budget=Budget(7)) == PATTERN
    assert [len(job.angles) for job in cloud.jobs] == [3, 2, 3]


def test_missing_shots_are_reported(tmp_path):
    cloud = Cloud()
    cloud.collects = [Outcome(bits=[np.ones((60, 1))])]
    with pytest.warns(QlegoWarning, match="60 of a circuit's 100 shots"):
        assert bits(cloud, tmp_path, [1]) == [1]
    assert bits(cloud, tmp_path, [1]) == [1]


def test_the_cap_survives_a_restart_and_counts_the_time_really_billed(tmp_path):
    cloud, budget = Cloud(), Budget(max_qpu_seconds=10)
    cloud.seconds = 4
    for seed in (1, 2):
        measure(cloud, tmp_path, flips([1], seed), budget)
    with pytest.raises(QlegoError, match=r"8\.0 QPU seconds.*over .*max_qpu_seconds.: 10}"):
        measure(cloud, tmp_path, flips([1], 3), budget)
    assert cloud.allowances == pytest.approx([10, 6])
    assert measure(cloud, tmp_path, flips([1], 2), budget).raw.tolist() == [[-1]]


def test_workers_that_share_a_journal_share_its_jobs_and_its_cap(tmp_path):
    cloud = Cloud()

    def work(seed):
        try:
            return measure(cloud, tmp_path, flips([1], seed), Budget(max_usd=7))
        except QlegoError:
            return None

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, [1, 1, 2, 2, 3, 3, 4, 4]))
    assert len({job.seed for job in cloud.jobs}) == len(cloud.jobs) == 3
    assert results.count(None) == 2


@pytest.mark.parametrize(
    ("limits", "budget", "words"),
    [
        ({}, Budget(), "give a cap with backend.max_usd or backend.max_qpu_seconds"),
        ({}, Budget(2.49), "over .*max_usd.: 2.49}"),
        ({}, Budget(100, 0), "over .*max_qpu_seconds.: 0}"),
        ({"rates": Rates(usd_per_job=0.3)}, Budget(None, 60), "would cap nothing"),
        ({"min_shots": 500}, Budget(100), "shots= from 500"),
        ({"shots_per_job": 99}, Budget(100), "to 99, not 100"),
    ],
)
def test_what_is_not_allowed_sends_nothing(limits, budget, words, tmp_path):
    cloud = Cloud(**limits)
    with pytest.raises(QlegoError, match=words):
        bits(cloud, tmp_path, budget=budget)
    assert cloud.jobs == []


@pytest.mark.parametrize("cap", [-1, float("nan"), float("inf")])
def test_a_cap_is_a_finite_amount(cap):
    with pytest.raises(QlegoError, match="max_usd must be"):
        Budget(cap)


def test_nothing_is_sent_without_authorising_or_with_a_nan(tmp_path):
    backend = Qpu()
    backend.cloud = Cloud()
    with pytest.raises(QlegoError, match="no cap was given"):
        backend.run(flips([1]))
    with pytest.raises(QlegoError, match="NaN"):
        bits(backend.cloud, tmp_path, [1, np.nan])
    assert backend.cloud.jobs == []


def test_only_the_same_job_is_taken_from_the_journal(tmp_path):
    cloud, request = Cloud(), flips([1])
    for same in (request, flips([1 + 1e-7])):
        measure(cloud, tmp_path, same)
    assert len(cloud.jobs) == 1
    turned = replace(FLIP, gates=(replace(FLIP.gates[0], name="RY"),))
    for other in (flips([0]), replace(request, shots=7), replace(request, circuit=turned)):
        measure(cloud, tmp_path, other)
    cloud.device = replace(cloud.device, settings="another layout")
    measure(cloud, tmp_path, request)
    assert len(cloud.jobs) == 5


def test_a_line_cut_short_or_lost_bits_cost_nothing(tmp_path):
    cloud = Cloud()
    bits(cloud, tmp_path)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('{"key": "cut sh')
    next(tmp_path.glob("*.bits.npy")).write_bytes(b"")
    assert bits(cloud, tmp_path) == bits(cloud, tmp_path) == PATTERN
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize(
    ("pattern", "content", "words"),
    [
        ("journal.jsonl", b"nonsense\n", "damaged"),
        ("journal.jsonl", b"", "damaged"),
        ("*.angles.npy", b"", "damaged"),
        ("journal.jsonl", b'{"journal_version": 3}\n', "Upgrade qlego"),
    ],
)
def test_an_unreadable_journal_stops_all_spending(pattern, content, words, tmp_path):
    cloud = Cloud()
    bits(cloud, tmp_path)
    next(tmp_path.glob(pattern)).write_bytes(content)
    with pytest.raises(QlegoError, match=words):
        bits(cloud, tmp_path)
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("journal-format-*")), ids=lambda p: p.name)
def test_a_journal_of_every_format_is_read_and_its_jobs_are_recognised(stored, tmp_path):
    """It holds three jobs: the first is done, and the service has the other two."""
    cloud = Cloud(circuits_per_job=2)
    cloud.collects = [
        Outcome(bits=[np.full((SHOTS, 1), b) for b in rest]) for rest in ([0, 1], [1])
    ]
    folder = shutil.copytree(stored, tmp_path / "journal")
    assert bits(cloud, folder, budget=Budget(6.5)) == PATTERN
    assert cloud.jobs == []
    with pytest.raises(QlegoError, match=r"on top of the 6\.5 QPU seconds"):
        bits(cloud, folder, [1], budget=Budget(6.5))
