"""What Braket bills when tasks fail, in whole or in part, with the real client on loopback."""

import json
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from qlego_braket.backend import Braket
from qlego_braket.service import BraketService
from qlego_core import Circuit, Gate, QlegoError, Request, Slot
from qlego_core.remote import Budget

pytestmark = pytest.mark.filterwarnings("ignore:.*reports no calibration")

RELEASED = Path(__file__).parent / "release-0.1.0"
TASK, CIRCUIT = 0.30, 100 * 0.00145

# Each row spells its own number in flipped qubits.
DIGITS = np.arange(5)[:, None] >> np.arange(3) & 1
COUNTING = Request(
    Circuit(3, tuple(Gate("RX", (qubit,), Slot(qubit)) for qubit in range(3))),
    np.pi * DIGITS,
    np.zeros(0),
    shots=100,
)
COUNTED = (1 - 2 * DIGITS).tolist()


class Killed(BaseException):
    """Stands for the end of the process: nothing catches it."""


@pytest.fixture(autouse=True)
def read_off(aws):
    aws.measure = lambda program, shots: np.tile(np.sign([*program.inputs.values()]), (shots, 1))


def rows_run(aws):
    """How often each row has given a result."""
    counts = Counter()
    for task in aws.tasks:
        (program,) = json.loads(task["action"])["programs"]
        numbers = 2 ** np.arange(3) @ np.sign([*program["inputs"].values()])
        counts.update(numbers[task["ran"]].astype(int).tolist())
    return counts


def billed(aws):
    """The most that AWS can charge: a completed task in full, and what ran of any other."""
    whole = (task.get("status", "COMPLETED") == "COMPLETED" for task in aws.tasks)
    circuits = [
        t["circuits"] if w else len(t["ran"]) for t, w in zip(aws.tasks, whole, strict=True)
    ]
    return sum(TASK + CIRCUIT * number for number in circuits if number)


@pytest.mark.parametrize(
    ("status", "fate"),
    [("COMPLETED", "retryable"), ("FAILED", "retryable"), ("CANCELLED", "cancelled")],
)
def test_only_the_circuits_that_failed_are_sent_again(aws, authorised, status, fate):
    aws.fates = [(status, {1: fate, 3: fate}), (status, {0: fate})]
    for words in ("2 of its 5 circuits.*only the 2 that failed", "1 of its 2 circuits"):
        with pytest.raises(QlegoError, match=words):
            authorised(COUNTING).run(COUNTING)
    for _ in range(2):
        assert authorised(COUNTING).run(COUNTING).tolist() == COUNTED
    assert [task["circuits"] for task in aws.tasks] == [5, 2, 1]


def test_lost_bits_of_a_set_that_failed_in_part_are_fetched_again(aws, authorised, tmp_path):
    aws.fates = [("COMPLETED", {2: "retryable"})]
    with pytest.raises(QlegoError, match="Device error"):
        authorised(COUNTING).run(COUNTING)
    next(tmp_path.glob("journal/*.bits.npy")).unlink()
    assert authorised(COUNTING).run(COUNTING).tolist() == COUNTED
    assert [task["circuits"] for task in aws.tasks] == [5, 1]


@pytest.mark.parametrize("failed", [{0: "retryable", 4: "final"}, dict.fromkeys(range(5), "final")])
def test_what_would_fail_again_is_not_sent_again(aws, authorised, failed):
    aws.fates = [("FAILED" if len(failed) == 5 else "COMPLETED", failed)]
    for _ in range(2):
        with pytest.raises(QlegoError, match="would fail again"):
            authorised(COUNTING).run(COUNTING)
    assert len(aws.tasks) == 1


@pytest.mark.parametrize("device", ["garnet", "sv1"])
@pytest.mark.parametrize("status", ["FAILED", "CANCELLED"])
def test_a_failed_or_cancelled_task_is_free(aws, authorised, device, status):
    cap = Braket(device=device).estimate(COUNTING.circuit, 100, [5]).usd
    aws.fates = [(status, None)]
    with pytest.raises(QlegoError, match=r"counts as \$0\.00"):
        authorised(COUNTING, device, cap).run(COUNTING)
    assert authorised(COUNTING, device, cap).run(COUNTING).tolist() == COUNTED


@pytest.mark.parametrize("described", [{}, {"deviceCapabilities": "{}"}])
def test_a_retired_device_is_refused_at_once(aws, authorised, described):
    aws.described = {"deviceStatus": "RETIRED"} | described
    with pytest.raises(QlegoError, match="Garnet is retired"):
        authorised(COUNTING)


def test_a_device_that_has_retired_since_still_gives_its_results(aws, authorised):
    aws.status = "QUEUED"
    with pytest.raises(QlegoError, match="timeout"):
        authorised(COUNTING, timeout=0).run(COUNTING)
    aws.status, aws.described = "COMPLETED", {"deviceStatus": "RETIRED"}
    assert authorised(COUNTING).run(COUNTING).tolist() == COUNTED


SOME = st.dictionaries(st.integers(0, 2), st.sampled_from(["retryable", "cancelled"]), max_size=2)
FAULTS = st.lists(st.sampled_from([None, (504, "", ""), (None, "", "")]), max_size=3)


@settings(max_examples=4, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(
    fates=st.lists(
        st.tuples(st.sampled_from(["COMPLETED", "FAILED", "CANCELLED"]), SOME), max_size=4
    ),
    before=FAULTS,
    after=FAULTS,
    kills=st.lists(st.sampled_from([None, None, "before", "after"]), min_size=4, max_size=8),
    cap=st.floats(2 * TASK + 5 * CIRCUIT, 2.5),
)
def test_no_faults_or_kills_bill_past_the_cap_or_run_a_circuit_twice(
    aws, fates, before, after, kills, cap
):
    aws.tasks, aws.files, aws.fates, kills = [], {}, list(fates), list(kills)
    aws.before["create"], aws.after["create"] = list(before), list(after)

    def mortal(method):
        def call(*arguments):
            if (when := kills.pop() if kills else None) == "before":
                raise Killed
            answer = method(*arguments)
            if when == "after":
                raise Killed
            return answer

        return call

    def work(folder, usd, tries):
        for _ in range(tries):
            backend = Braket(device="garnet", circuits_per_job=3)
            with suppress(Killed, QlegoError):
                backend.authorise(Budget(usd), backend.estimate(COUNTING.circuit, 100, [5]), folder)
                return backend.run(COUNTING).tolist()
        return None

    calls = {name: mortal(getattr(BraketService, name)) for name in ("submit", "find", "collect")}
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(BraketService, **calls):
        work(Path(folder), cap, 8)
        assert billed(aws) <= cap + 1e-6
        assert work(Path(folder), 100, 20) == COUNTED
    assert rows_run(aws) == dict.fromkeys(range(5), 1)


def test_an_evaluation_that_the_release_stopped_buys_only_the_circuit_that_failed(aws, tmp_path):
    """qlego 0.1.0 collected one task, gave up the second for one circuit, and left the third."""
    stored = json.loads((RELEASED / "service.json").read_text())
    aws.tasks, aws.files = stored["tasks"], stored["files"]
    del aws.measure
    run = shutil.copytree(RELEASED / "run", tmp_path / "run")
    (command,) = entry_points(group="console_scripts", name="qlego")
    result = CliRunner().invoke(command.load(), ["resume", str(run), "--max-usd", "2", "--json"])
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["test"]["accuracy"] == 1
    assert [task["circuits"] for task in aws.tasks] == [2, 2, 2, 1]
