import errno
import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from qlego_core import LegoClassifier, QlegoError
from qlego_core.data.reading import read
from qlego_core.runs import tuning
from qlego_core.runs.destination import locked, pending_config
from qlego_core.runs.folder import RunFolder
from tests.support import QUICK, blobs, overridden, qlego, qlego_json, refusal, write_blobs


def outcome(path):
    manifest = RunFolder.open(path).manifest
    return manifest.files, manifest.summary.test


def fail_at_write(monkeypatch, number, error):
    """Make the `number`th file fail, after its bytes are written and before it takes its name."""
    writes, fsync = itertools.count(1), os.fsync

    def failing(descriptor):
        if next(writes) == number:
            raise error
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)


STOPS = {130: KeyboardInterrupt(), 1: OSError(errno.ENOSPC, "No space left on device")}


# The first write is the pending config, the second the manifest, and the 15th the last manifest.
@pytest.mark.parametrize(("write", "code"), [*((n, 130) for n in range(2, 16)), (2, 1), (3, 1)])
@pytest.mark.usefixtures("no_report")
def test_a_run_stopped_at_any_write_resumes_to_the_same_weights(
    write, code, command, unbroken, tmp_path, monkeypatch
):
    fail_at_write(monkeypatch, write, STOPS[code])
    said = qlego(*command, "--out", tmp_path, code=code).stderr
    assert ("qlego resume" if code == 130 else "No space") in said
    qlego("resume", tmp_path)
    assert outcome(tmp_path) == outcome(unbroken)


@pytest.mark.usefixtures("no_report")
def test_a_full_disk_leaves_the_last_checkpoint_whole(command, unbroken, tmp_path, monkeypatch):
    fail_at_write(monkeypatch, 10, OSError(errno.ENOSPC, "No space left on device"))
    message = refusal(*command, "--out", tmp_path)
    assert f"No space left on device: {tmp_path / 'checkpoint.safetensors'}" in message
    assert len(RunFolder.open(tmp_path, finished=False).checkpoint().history) == 2
    assert "didn't finish" in refusal("evaluate", tmp_path)
    qlego("resume", tmp_path)
    assert outcome(tmp_path) == outcome(unbroken)


def test_resume_writes_a_report_that_was_cut_off(run):
    (run / "report.html").unlink()
    qlego("resume", run)
    assert "Methods" in (run / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_a_killed_process_resumes_to_the_same_weights(command, tmp_path):
    command = [*map(str, overridden(command, "--epochs", 150, "--patience", 150))]
    killed = tmp_path / "killed"
    launch = [sys.executable, "-c", "from qlego_core.cli.main import main; main()"]
    with subprocess.Popen([*launch, *command, "--out", killed]) as process:
        while process.poll() is None and not (killed / "checkpoint.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    assert RunFolder.open(killed, finished=False).manifest.stage == "extracted"
    resumed, whole = qlego_json("resume", killed), qlego_json(*command, "--out", tmp_path / "whole")
    assert outcome(killed) == outcome(tmp_path / "whole")
    assert resumed | {"run": None} == whole | {"run": None}


def test_data_that_changed_before_its_features_were_saved_is_refused(tmp_path, monkeypatch):
    data = write_blobs(tmp_path / "blobs.npz")
    fail_at_write(monkeypatch, 3, KeyboardInterrupt())
    qlego("assemble", *QUICK, "--data", data, "--out", tmp_path / "run", code=130)
    write_blobs(data, seed=1)
    assert "has changed" in refusal("resume", tmp_path / "run")


def test_a_refused_command_leaves_no_folder(tmp_path):
    assert "missing.csv" in refusal("assemble", "--data", "missing.csv", "--out", tmp_path / "a/b")
    assert list(tmp_path.iterdir()) == []


def test_a_cap_is_not_saved_with_the_pending_config(command, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("qlego_core.runs.assembling._read", interrupt)
    qlego(*command, "--max-usd", 5, "--set", "head.entangler=ring", "--out", tmp_path, code=130)
    assert pending_config(tmp_path).options == {"head.entangler": "ring"}


def test_two_processes_never_work_in_one_run(run):
    with locked(run):
        assert "Another process" in refusal("resume", run)


@pytest.mark.usefixtures("no_report")
def test_a_run_is_replaced_only_when_asked_and_only_by_one_that_can_start(command, run):
    before = outcome(run)
    assert "--overwrite" in refusal(*command, "--out", run)
    broken = ["--set", "feature.projection=none", "--qubits", 2]
    assert "can't fit" in refusal(*overridden(command, *broken), "--out", run, "--overwrite")
    assert outcome(run) == before
    qlego(*command, "--seed", 1, "--out", run, "--overwrite")
    assert outcome(run) != before


@pytest.mark.parametrize(("write", "code"), [(2, 130), (2, 1), (3, 1), (7, 130), (14, 1)])
@pytest.mark.usefixtures("no_report")
def test_a_run_stays_whole_until_its_replacement_is(
    write, code, command, run, tmp_path, monkeypatch
):
    before, other = outcome(run), [*command, "--seed", 1]
    qlego(*other, "--out", tmp_path / "other")
    fail_at_write(monkeypatch, write, STOPS[code])
    qlego(*other, "--out", run, "--overwrite", code=code)
    assert qlego_json("evaluate", run)["test"] == before[1].model_dump()
    assert outcome(run) == before
    qlego("resume", run)
    assert outcome(run) == outcome(tmp_path / "other")
    assert not (run / ".replacement").exists()


@pytest.mark.parametrize("moved", [0, 3, 6])
@pytest.mark.usefixtures("no_report")
def test_a_replacement_stopped_as_it_moves_in_opens_whole(moved, command, run, monkeypatch):
    before, moves, replace = outcome(run), itertools.count(), Path.replace

    def stopping(file, target):
        if target.parent == run and next(moves) == moved:
            raise KeyboardInterrupt
        return replace(file, target)

    monkeypatch.setattr(Path, "replace", stopping)
    qlego(*command, "--seed", 1, "--out", run, "--overwrite", code=130)
    assert qlego_json("evaluate", run)["test"] == outcome(run)[1].model_dump()
    assert outcome(run) != before


def test_a_folder_of_other_files_is_never_taken_over(command, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    assert "is not a run" in refusal(*command, "--out", tmp_path, "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.usefixtures("no_report")
def test_a_replacement_stopped_in_its_search_resumes_even_after_a_refusal(data, run, monkeypatch):
    command = ["assemble", *QUICK, "--data", data, "--tune", 2, "--epochs", 1]
    fail_at_write(monkeypatch, 3, KeyboardInterrupt())
    qlego(*command, "--out", run, "--overwrite", code=130)
    assert "missing.csv" in refusal(
        "assemble", "--data", "missing.csv", "--out", run, "--overwrite"
    )
    assert len(qlego_json("resume", run)["tuning"]["candidates"]) == 2
    assert RunFolder.open(run).manifest.config.tune == 2


@pytest.mark.parametrize("replacing", [False, True])
def test_a_command_that_could_not_be_saved_is_not_called_finished(
    replacing, command, run, monkeypatch
):
    out = run if replacing else run.parent / "new"
    fail_at_write(monkeypatch, 1, STOPS[1])
    refusal(*command, "--out", out, "--overwrite")
    assert "Repeat that command" in refusal("resume", out)


@pytest.mark.usefixtures("no_report")
def test_nothing_else_writes_in_a_folder_during_its_search(command, data, tmp_path, monkeypatch):
    model = LegoClassifier(head="linear", epochs=1).fit(*blobs())
    search = tuning._CrossValidation.run

    def others_try(*given):
        for words in (command, [*command, "--overwrite"], ["compare", *QUICK, "--data", data]):
            assert "Another process" in refusal(*words, "--out", tmp_path)
        assert "Another process" in refusal("resume", tmp_path)
        with pytest.raises(QlegoError, match="Another process"):
            model.save(tmp_path)
        return search(*given)

    monkeypatch.setattr(tuning._CrossValidation, "run", others_try)
    assert qlego_json(*command, "--tune", 1, "--out", tmp_path)["tuning"]


def test_a_study_leaves_a_run_that_finished_while_it_read(data, unbroken, tmp_path, monkeypatch):
    def overtaken(*given):
        shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
        return read(*given)

    monkeypatch.setattr("qlego_core.analysis.studies.planning.read", overtaken)
    assert "is not a study" in refusal("compare", *QUICK, "--data", data, "--out", tmp_path)
    assert (tmp_path / "report.html").read_bytes() == (unbroken / "report.html").read_bytes()


def test_an_option_set_twice_must_agree(command):
    ring = ["--set", "head.entangler=ring"]
    assert "set twice" in refusal(*command, *ring, "--set", "head.entangler = chain", "--dry-run")
    assert qlego_json(*command, *ring, *ring, "--dry-run")["dry_run"]
