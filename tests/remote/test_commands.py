"""Training, evaluating and resuming on a billed device, through the command line."""

import shutil

import numpy as np
import pytest

from qlego_core import LegoClassifier, Noise, QlegoError
from tests.remote.mock import Killed, Qpu
from tests.support import blobs, qlego, qlego_json, refusal, write_blobs

pytestmark = pytest.mark.usefixtures("cloud", "no_report", "pauses")

MODEL = ["--feature", "raw", "--head", "reupload", "--qubits", 2, "--layers", 1, "--batch-size", 16]
QPU = ["--backend", "qpu", "--shots", 50]
CAP = ["--max-usd", 1000]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("data") / "blobs.npz", samples=50)


@pytest.fixture
def assemble(data):
    return ["assemble", "--data", data, *MODEL, *QPU, "--epochs", 2, "--lr", 0.3]


@pytest.fixture
def run(assemble, cloud, tmp_path):
    qlego(*assemble, *CAP, "--out", tmp_path / "run")
    return tmp_path / "run"


# Of the 8 angles of 2 qubits in 1 layer, the 2 last RZs can't change a Z.
@pytest.mark.parametrize(
    ("gradient", "rows"), [("parameter-shift", 13), ("spsa", 3), ("twin", 1), ("offline", 0)]
)
def test_each_gradient_method_learns_in_one_job_a_step_as_its_dry_run_said(
    data, cloud, tmp_path, gradient, rows
):
    command = ["assemble", "--data", data, *MODEL, *QPU, "--gradient", gradient, "--lr", 0.1]
    command += ["--epochs", 15, "--patience", 15]
    estimate = qlego_json(*command, "--dry-run")["estimate"]
    assert cloud.jobs == []
    summary = qlego_json(*command, "--max-usd", estimate["usd"], "--out", tmp_path / "run")
    epoch = [16 * rows, 16 * rows, 8] if rows else []
    assert [len(job.angles) for job in cloud.jobs] == 15 * epoch + [10]
    assert cloud.totals() == {name: estimate[name] for name in ("jobs", "circuits", "shots")}
    assert summary["test"]["accuracy"] >= 0.9
    assert ("twin" in summary["training"]["executed_on"]) == (gradient == "offline")


def test_offline_is_the_default_and_a_dry_run_prints_the_price_with_its_rates(assemble):
    shown = " ".join(qlego(*assemble, "--dry-run", "--limit", 4).stdout.split())
    for words in ("offline", "4 circuits, 200 shots, 1 job", "2.2 QPU seconds, $2.20", "(a test)"):
        assert words in shown


@pytest.mark.parametrize("cap", [[], ["--max-usd", 2.4], ["--max-qpu-seconds", 2.4]])
def test_over_the_cap_nothing_is_trained_or_sent(assemble, cloud, tmp_path, cap):
    assert "$2.50" in refusal(*assemble, *cap, "--out", tmp_path / "run")
    assert cloud.jobs == []
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("gradient", ["twin", "spsa"])
@pytest.mark.parametrize("accepted", [1, 5, 7])
def test_a_killed_run_resumes_to_the_same_result_for_the_same_price(
    assemble, cloud, tmp_path, gradient, accepted
):
    command = [*assemble, "--gradient", gradient]
    cap = ["--max-usd", qlego_json(*command, "--dry-run")["estimate"]["usd"]]
    unbroken = qlego_json(*command, *cap, "--out", tmp_path / "unbroken")
    price, cloud.jobs, cloud.tags = cloud.totals(), [], []
    shutil.rmtree(tmp_path / "cache")
    cloud.after = [None] * (accepted - 1) + [Killed()]
    with pytest.raises(Killed):
        qlego(*command, *cap, "--out", tmp_path / "run")
    assert "give a cap" in refusal("resume", tmp_path / "run")
    assert qlego_json("resume", tmp_path / "run", *cap)["test"] == unbroken["test"]
    assert cloud.totals() == price


def test_a_resumed_run_trains_on_the_twin_that_it_began_with(assemble, cloud, tmp_path):
    cloud.after = [None, Killed()]
    with pytest.raises(Killed):
        qlego(*assemble, "--gradient", "twin", *CAP, "--out", tmp_path / "run")
    cloud.noise = Noise(depolarizing=0.1, readout=(0.2, 0.0))
    qlego("resume", tmp_path / "run", *CAP)
    assert len(cloud.jobs) == 7


def test_a_run_that_overruns_its_forecast_stops_at_the_cap_until_it_is_raised(
    assemble, cloud, tmp_path
):
    cloud.seconds, cap = 10, ["--max-qpu-seconds", 40]
    command = [*assemble, "--gradient", "twin", "--out", tmp_path / "run"]
    for words in (command, ["resume", tmp_path / "run"]):
        assert "over --max-qpu-seconds 40" in refusal(*words, *cap)
        assert len(cloud.jobs) == 4
    qlego("resume", tmp_path / "run", "--max-qpu-seconds", 70)
    assert len(cloud.jobs) == 7


def test_a_run_never_authorises_its_own_device(run, data, cloud):
    assert "simulation" in qlego_json("evaluate", run)["executed_on"]
    qlego("predict", run, data)
    assert "give a cap" in refusal("evaluate", run, "--backend", "qpu")
    assert "give a cap" in refusal("predict", run, data, "--backend", "qpu")
    assert "max_usd" not in (run / "manifest.json").read_text()
    assert len(cloud.jobs) == 1


def test_an_evaluation_of_new_data_resumes_after_its_project_is_renamed(run, data, cloud, tmp_path):
    project = tmp_path / "project"
    shutil.copytree(run, project / "run")
    shutil.copy(data, project / "new.npz")
    cloud.collects = [Killed()]
    with pytest.raises(Killed):
        qlego("evaluate", project / "run", "--data", project / "new.npz", *QPU, *CAP)
    project = project.rename(tmp_path / "renamed")
    shutil.rmtree(tmp_path / "cache")
    resumed = qlego_json("resume", project / "run", *CAP)
    again = qlego_json("evaluate", project / "run", "--data", project / "new.npz", *QPU, *CAP)
    assert resumed["test"] == again["test"]
    assert [len(job.angles) for job in cloud.jobs] == [10, 50]


def test_evaluating_what_assemble_tested_is_free(run, cloud, tmp_path):
    shutil.rmtree(tmp_path / "cache")
    for typed in ([], ["--seed", 0], ["--limit", 1000]):
        assert "1 job sent earlier" in qlego("evaluate", run, *QPU, *CAP, *typed).stderr
    assert len(cloud.jobs) == len(list((run / "evaluations").iterdir())) == 1


@pytest.mark.parametrize("lost", ["runs", "cache"])
def test_assemble_typed_again_continues_with_its_job(assemble, cloud, tmp_path, monkeypatch, lost):
    monkeypatch.chdir(tmp_path)
    cloud.collects = [Killed()]
    with pytest.raises(Killed):
        qlego(*assemble, *CAP)
    shutil.rmtree(lost)
    if lost == "runs":
        cloud.noise = Noise(depolarizing=0.1)
    qlego(*assemble, *CAP, "--seed", 0, "--gradient", "offline", "--limit", 99)
    assert len(cloud.jobs) == 1


def test_a_devices_values_are_set_against_its_twins(run, cloud, monkeypatch):
    """The device misreads a tenth of its bits, where its calibration says 2%."""
    monkeypatch.setattr(Qpu, "calibration", lambda *_: Noise(readout=0.02))
    cloud.noise = Noise(readout=0.1)
    more = ["--backend", "qpu", "--shots", 20_000, *CAP]
    found = qlego_json("evaluate", run, *more)["against_twin"]
    assert found["signal"] == pytest.approx({"device": 0.8, "twin": 0.96}, abs=0.01)
    assert found["gap"] > 5 * found["shot_noise"] > 0
    measured, rehearsed = np.array(found["points"]).T
    np.testing.assert_allclose(measured, rehearsed * 0.8 / 0.96, atol=0.025)
    assert qlego_json("evaluate", run)["against_twin"] is None


def test_a_run_refuses_another_journal(assemble, tmp_path):
    named = ["--set", "backend.journal=mine", "--out", tmp_path / "run"]
    assert "keeps its own journal" in refusal(*assemble, *CAP, *named)


def test_a_killed_evaluation_resumes_with_its_limit_in_a_moved_folder(run, cloud, tmp_path):
    cloud.collects = [Killed()]
    with pytest.raises(Killed):
        qlego("evaluate", run, *QPU, *CAP, "--limit", 4)
    moved = shutil.move(run, tmp_path / "moved")
    summary = qlego_json("resume", moved, *CAP)
    assert (summary["data"]["test"], summary["executed_on"]) == (4, "a mock")
    assert [len(job.angles) for job in cloud.jobs] == [10, 4]


def test_repeating_a_prediction_is_free_and_another_seed_buys_new_shots(run, data, cloud):
    command = ["predict", run, data, *QPU, *CAP]
    assert qlego(*command).stdout == qlego(*command).stdout != qlego(*command, "--seed", 1).stdout
    assert [len(job.angles) for job in cloud.jobs] == [10, 50, 50]


def test_the_python_api_is_capped_and_journalled_too(cloud):
    x, y = blobs(30)
    model = LegoClassifier(feature="raw", head="reupload", backend="qpu", qubits=2, epochs=1)
    with pytest.raises(QlegoError, match="give a cap"):
        model.fit(x, y).predict(x)
    model.set_params(options={"backend.max_usd": 40})
    for _ in range(2):
        model.fit(x, y).predict(x)
    with pytest.raises(QlegoError, match=r"over .*max_usd.: 40}"):
        model.predict(x + 1)
    assert len(cloud.jobs) == 1
