"""The command line and IBM's real client, against a server on loopback."""

import json
import logging
import math
import os
import signal
import subprocess
import sys

import ibm_loopback
import pytest
from ibm_loopback import INSTANCE, KEY, READOUT_ERROR, needs_a_current_runtime
from qiskit.transpiler import StagedPassManager

pytestmark = needs_a_current_runtime

FEZ = ["--backend", "heron", "--set", "backend.device=ibm_fez"]
CAP = ["--max-qpu-seconds", 60]
# Of the gap between two pooled logits, each scaled by 5, from 1,024 shots.
MARGIN_ERROR = 5 * math.sqrt(2 / 1024)


@pytest.fixture
def evaluate(run):
    return ["evaluate", run, *FEZ, *CAP]


@pytest.fixture
def check_result(trained, ibm):
    """The server has no noise, so a right result is `sim`'s but for the shots."""

    def check(summary, jobs=1):
        assert summary["executed_on"] == "IBM quantum hardware: ibm_fez"
        assert summary["test"]["accuracy"] == trained["test"]["accuracy"] == 1
        # A small loss is exp(-margin), so its logarithm moves as far as the margins do.
        assert abs(math.log(summary["test"]["loss"] / trained["test"]["loss"])) < 3 * MARGIN_ERROR
        assert len(ibm.jobs) == jobs

    return check


def counts(estimate):
    return {name: estimate[name] for name in ("jobs", "circuits", "shots")}


def test_an_evaluation_is_what_its_dry_run_said_and_is_paid_for_once(
    qlego, evaluate, ibm, check_result
):
    estimate = qlego(*evaluate, "--dry-run")["estimate"]
    assert ibm.posts == []
    first = qlego(*evaluate)
    check_result(first)
    assert ibm.totals() == counts(estimate) == {"jobs": 1, "circuits": 10, "shots": 10_240}
    assert estimate["qpu_seconds"] == pytest.approx(2 + 0.000254 * 10_240, abs=0.01)
    assert estimate["usd"] == pytest.approx(estimate["qpu_seconds"] * 96 / 60)
    (job,) = ibm.jobs
    assert job.body["cost"] == 60
    assert "/sessions" not in ibm.posts
    assert "session_id" not in job.body
    assert qlego(*evaluate) == first
    assert len(ibm.jobs) == 1


def test_training_transpiles_once_and_sends_one_job_a_step(
    qlego, assemble, ibm, tmp_path, monkeypatch
):
    transpiled, transpile = [], StagedPassManager.run

    def counted(passes, circuit):
        transpiled.append(circuit)
        return transpile(passes, circuit)

    monkeypatch.setattr(StagedPassManager, "run", counted)
    command = [*assemble, *FEZ, *CAP, "--gradient", "twin", "--epochs", 2, "--batch-size", 16]
    estimate = qlego(*command, "--shots", 100, "--dry-run")["estimate"]
    transpiled.clear()
    summary = qlego(*command, "--shots", 100, "--out", tmp_path / "run")
    assert summary["training"]["executed_on"] == "IBM quantum hardware: ibm_fez"
    assert ibm.totals() == counts(estimate)
    assert [job.circuits for job in ibm.jobs] == [16, 16, 8, 16, 16, 8, 10]
    # Once on the snapshot, for the price before logging in, and once on the device.
    assert len(transpiled) == 2
    lines = (tmp_path / "run/journal/assemble/journal.jsonl").read_text().splitlines()
    (twin,) = (line["noise"] for line in map(json.loads, lines) if "twin" in line)
    assert twin["readout"] == 3 * [READOUT_ERROR]


def test_no_credential_is_written_or_logged(qlego, assemble, ibm, tmp_path, caplog):
    ibm.script = ["Failed"]
    caplog.set_level(logging.INFO)
    qlego(*assemble, *FEZ, *CAP, "--epochs", 1, "--out", tmp_path / "run", code=1)
    qlego("resume", tmp_path / "run", *CAP)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"journal.jsonl", "manifest.json", "report.html"} <= {path.name for path in files}
    for written in (caplog.text.encode(), *(path.read_bytes() for path in files)):
        assert KEY.encode() not in written
        assert INSTANCE.encode() not in written


@pytest.mark.parametrize(
    ("status", "reason"), [("Failed", "The fridge warmed up"), ("Cancelled", "cancelled")]
)
def test_a_failed_job_is_explained_and_sent_again_only_by_resume(
    qlego, evaluate, run, ibm, check_result, status, reason
):
    ibm.script = [status]
    message = qlego(*evaluate, code=1)
    assert all(words in message for words in ("job0", reason, "2.0 QPU seconds", "qlego resume"))
    assert len(ibm.jobs) == 1
    check_result(qlego("resume", run, *CAP), jobs=2)


def test_a_429_backs_off(qlego, evaluate, ibm, check_result, pauses):
    ibm.script = [429, 429, 429]
    check_result(qlego(*evaluate))
    assert pauses == [1, 2, 4]


@pytest.mark.parametrize("fate", [504, "hang up"])
def test_an_accepted_job_whose_reply_is_lost_is_found_and_not_sent_again(
    qlego, evaluate, ibm, check_result, fate
):
    ibm.script = [fate]
    check_result(qlego(*evaluate))
    assert ibm.posts.count("/jobs") == 1


def test_a_job_that_outstays_the_timeout_is_collected_by_resume(
    qlego, evaluate, run, ibm, check_result
):
    ibm.script = ["Queued"]
    message = qlego(*evaluate, "--set", "backend.timeout=0.1", code=1)
    assert "job0 on ibm_fez hasn't finished" in message
    ibm.jobs[0].status = "Completed"
    qlego("evaluate", run, "--backend", "heron", "--limit", 2)
    assert "--max-usd or --max-qpu-seconds" in qlego("resume", run, code=1)
    check_result(qlego("resume", run, *CAP))


def test_a_job_that_the_account_does_not_have_is_not_sent_again(qlego, evaluate, ibm):
    ibm.script = ["Queued"]
    qlego(*evaluate, "--set", "backend.timeout=0", code=1)
    ibm.jobs.clear()
    assert "Use the account and instance that sent it" in qlego(*evaluate, code=1)
    assert ibm.jobs == []


def test_sigkill_before_the_job_has_an_id_loses_nothing(
    qlego, evaluate, run, ibm, check_result, tmp_path
):
    ibm.script = ["hold"]
    command = [sys.executable, ibm_loopback.__file__, ibm.server_port, *evaluate]
    with subprocess.Popen(map(str, command), env=os.environ | {"HOME": str(tmp_path)}) as child:
        while not ibm.holding.wait(0.05):
            assert child.poll() is None
        child.send_signal(signal.SIGKILL)
    assert child.returncode == -signal.SIGKILL
    check_result(qlego("resume", run, *CAP))


def test_with_no_account_only_a_dry_run_works(qlego, evaluate, ibm, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    assert qlego(*evaluate, "--dry-run")["estimate"]["usd"] > 0
    message = qlego(*evaluate, code=1)
    assert "needs an IBM Quantum account" in message
    assert "QISKIT_IBM_TOKEN" in message
    assert ibm.posts == []


def test_a_wrong_key_is_explained_and_not_shown(qlego, evaluate, monkeypatch):
    monkeypatch.setenv("QISKIT_IBM_TOKEN", "mistyped-key")
    message = qlego(*evaluate, code=1)
    assert "Logging in to IBM Quantum failed" in message
    assert "mistyped-key" not in message


def test_an_account_that_names_no_instance_works(qlego, evaluate, ibm, check_result, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    ibm.script = [504]
    check_result(qlego(*evaluate))


def test_an_unknown_device_lists_those_on_offer(qlego, run):
    message = qlego("evaluate", run, *FEZ[:-1], "backend.device=ibm_fezz", *CAP, code=1)
    assert "no device 'ibm_fezz'. It offers: ibm_fez." in message


def test_a_refused_job_costs_nothing(qlego, run, ibm, check_result):
    command = ["evaluate", run, *FEZ, "--max-qpu-seconds", 6]
    ibm.out_of_time = True
    assert "used up its QPU time" in qlego(*command, code=1)
    ibm.out_of_time, ibm.script = False, [400]
    assert "IBM Quantum refused" in qlego(*command, code=1)
    check_result(qlego(*command))


@pytest.mark.parametrize("cap", [[], ["--max-usd", 7], ["--max-qpu-seconds", 4]])
def test_without_a_cap_or_over_it_the_service_is_not_contacted(qlego, run, ibm, cap):
    assert "4.6 QPU seconds ($7.3" in qlego("evaluate", run, *FEZ, *cap, code=1)
    assert ibm.posts == []


def test_decoupling_and_twirling_reach_the_device(qlego, evaluate, ibm, check_result):
    qlego(*evaluate, "--limit", 2)
    options = ["--set", "backend.decoupling=XY4", "--set", "backend.twirling=true"]
    check_result(qlego(*evaluate, *options), jobs=2)
    plain, chosen = ibm.jobs
    if chosen.body["program_id"] == "sampler":
        assert "twirling" not in plain.body["params"]["options"]
        assert chosen.body["params"]["options"]["twirling"]["enable_gates"]
        assert chosen.body["params"]["options"]["dynamical_decoupling"]["sequence_type"] == "XY4"
    else:
        kinds = [job.body["params"]["quantum_program"]["items"][0]["item_type"] for job in ibm.jobs]
        assert kinds == ["circuit", "samplex"]
        assert "XY4" in json.dumps(chosen.body)


def test_with_many_shots_the_loss_is_the_simulators(qlego, run, trained, ibm):
    summary = qlego("evaluate", run, *FEZ, "--shots", 16 * 1024, "--max-qpu-seconds", 100)
    kept, loss = summary["against_twin"]["signal"], summary["test"]["loss"]
    assert 1.01 > kept["device"] > kept["twin"] > kept["noisier twin"] > 0.8
    assert abs(math.log(loss / trained["test"]["loss"])) < 3 * MARGIN_ERROR / 4
