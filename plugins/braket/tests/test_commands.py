"""The `qlego` command, from a dry run to a kill and back."""

import json
import shutil
import signal
import subprocess
import sys
from importlib.metadata import entry_points

import numpy as np
import pytest
from click.testing import CliRunner

pytestmark = pytest.mark.filterwarnings("ignore:.*reports no calibration")

(COMMAND,) = entry_points(group="console_scripts", name="qlego")
MODEL = ["--feature=raw", "--head=reupload", "--qubits=2", "--layers=1", "--epochs=2", "--lr=0.2"]
GARNET = ["--backend", "braket", "--set", "backend.device=garnet", "--shots", "500"]


def qlego(*words, code=0):
    result = CliRunner().invoke(COMMAND.load(), [str(word) for word in words])
    assert result.exit_code == code, result.output
    return result


def summary(*words):
    return json.loads(qlego(*words, "--json").stdout)


def counts(dry_run):
    return {key: dry_run["estimate"][key] for key in ("jobs", "circuits", "shots")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path, y = tmp_path_factory.mktemp("data") / "blobs.npz", np.arange(30) % 2
    np.savez(path, x=4 * y[:, None] + np.random.default_rng(0).normal(size=(30, 2)), y=y)
    return path


def test_training_on_the_device_sends_what_the_dry_run_said(aws, data, tmp_path, monkeypatch):
    words = ["assemble", "--data", data, *MODEL, *GARNET, "--gradient", "twin"]
    words += ["--out", tmp_path / "run"]
    with monkeypatch.context() as no_account:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
            no_account.delenv(name)
        planned = summary(*words, "--dry-run")
    usd = planned["estimate"]["usd"]
    assert "--max-usd" in qlego(*words, code=1).stderr
    assert "Nothing was sent" in qlego(*words, "--max-usd", usd - 0.01, code=1).stderr
    assert aws.calls == []
    done = summary(*words, "--max-usd", usd)
    assert done["executed_on"] == "quantum hardware on Amazon Braket: iqm/Garnet"
    assert aws.received == counts(planned)
    assert usd == pytest.approx(0.3 * len(aws.tasks) + 0.00145 * aws.received["shots"])


def test_a_killed_evaluation_is_resumed_with_no_task_twice(aws, data, secrets, tmp_path):
    run = tmp_path / "run"
    local = summary("assemble", "--data", data, *MODEL, "--backend", "braket", "--out", run)
    assert local["executed_on"].startswith("local simulation")
    copy = shutil.copytree(run, tmp_path / "copy")
    flags = [*GARNET, "--set", "backend.circuits_per_job=2"]
    words = ["evaluate", run, *flags]
    planned = summary(*words, "--dry-run")
    assert planned["estimate"]["jobs"] == 3

    script = f"from {COMMAND.module} import {COMMAND.attr} as main; main()"
    command = [sys.executable, "-c", script, *map(str, words), "--max-usd", "6"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        # The first task's id is in the journal, the second's is not, and the third is unsent.
        aws.on_create = lambda: len(aws.tasks) == 2 and process.kill()
        printed = process.communicate()[0]
    assert (process.returncode, len(aws.tasks)) == (-signal.SIGKILL, 2), printed

    assert "--max-usd" in qlego("resume", run, code=1).stderr
    resumed = qlego("resume", run, "--max-usd", 6, "--json")
    assert aws.received == counts(planned)
    assert aws.calls.count("create") == 3
    shutil.rmtree(tmp_path / "cache")
    unbroken = summary("evaluate", copy, *flags, "--max-usd", 6)
    assert json.loads(resumed.stdout)["test"] == unbroken["test"]
    assert unbroken["test"]["loss"] == pytest.approx(local["test"]["loss"], abs=0.15)

    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    everything = b"".join([*kept, printed, resumed.output.encode()])
    assert not [secret for secret in secrets if secret.encode() in everything]
