"""Buying shots only where a class is in doubt: the error rate, the cap, kills and the dry run."""

import json
import shutil

import numpy as np
import pytest
import torch

from qlego_core import Circuit, Gate, LegoClassifier, Noise, Slot
from qlego_core.execution.executor import Executor
from qlego_core.registry.making import make_block
from qlego_core.remote import Measured
from qlego_core.remote.pricing import MOST_SHOTS
from qlego_core.training.adaptive import ERROR_RATE, settle
from qlego_core.training.model import CircuitModel
from tests.remote.mock import PLUGIN, Cloud, Killed, Qpu
from tests.support import blobs, qlego, qlego_json, refusal, write_blobs

pytestmark = pytest.mark.usefixtures("no_report", "pauses")

MODEL = ["--feature", "raw", "--head", "reupload", "--qubits", 2, "--layers", 1, "--lr", 0.3]
AUTO = ["--backend", "qpu", "--shots", "auto"]
CAP = ["--max-usd", 1000]
# Every bit is a coin's toss, so no class is ever clear.
BLIND = Noise(readout=0.5)


class Linear(CircuitModel):
    """A sample's features are the ⟨Z⟩ that its qubits are to have."""

    def __init__(self, matrix, bias):
        super().__init__()
        self.readout = lambda z: z @ torch.tensor(matrix).float() + torch.tensor(bias)

    def slots(self, features):
        return torch.arccos(features), torch.zeros(0)


def turns(qubits):
    return Circuit(qubits, tuple(Gate("RY", (qubit,), Slot(qubit)) for qubit in range(qubits)))


@pytest.fixture(autouse=True)
def cloud(monkeypatch, tmp_path, install_plugin):
    install_plugin("mock-qpu", PLUGIN)
    monkeypatch.setattr(Qpu, "cloud", Cloud(Noise(readout=0.02)), raising=False)
    monkeypatch.setenv("QLEGO_CACHE_DIR", str(tmp_path / "cache"))
    return Qpu.cloud


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    data = write_blobs(folder / "blobs.npz", samples=100)
    qlego("assemble", "--data", data, *MODEL, "--epochs", 10, "--out", folder / "run")
    return folder / "run"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


class Tape(Executor):
    """Has all of each sample's shots beforehand, so that it is known what stopping changed."""

    def __init__(self, z, circuit):
        super().__init__(circuit, make_block("backend", "sim", {}), noise=Noise(), auto_shots=True)
        tosses = np.random.default_rng(0).random((len(z), MOST_SHOTS, z.shape[1]), np.float32)
        self.signs, self.taken = np.where(2 * tosses - 1 < z[:, None], 1, -1).astype(np.int8), 0

    def sample(self, rows, shared, shots, groups):
        self.taken += shots
        own = self.signs[rows[:, 0].long(), self.taken - shots : self.taken]
        return Measured(own.reshape(len(own) * groups, shots // groups, -1).mean(axis=1))


@pytest.mark.parametrize(
    ("z", "matrix", "bias"),
    [
        *(([z], [[1, 0]], [0, z + 1e-4]) for z in (0, 0.5, 0.8, 0.96)),
        ([0.03], [[1, 0]], [0, 1e-4]),
        ([0, 0, 0], np.eye(3), [0, 1e-4, 2e-4]),
    ],
)
def test_even_at_a_tie_stopping_early_changes_no_more_classes_than_stated(z, matrix, bias):
    samples, model = 6000, Linear(matrix, bias)
    model.slots = lambda rows: (rows, None)
    tape = Tape(np.tile(z, (samples, 1)), turns(len(z)))
    found = settle(model, tape, np.arange(samples, dtype=np.float32)[:, None])
    in_full = (tape.signs.mean(axis=1) @ np.array(matrix) + bias).argmax(axis=1)
    changed = np.sum((found.measured.values @ np.array(matrix) + bias).argmax(axis=1) != in_full)
    assert changed <= ERROR_RATE * samples + 2 * np.sqrt(ERROR_RATE * samples)
    # The rate is used, and not merely kept to.
    assert z != [0] or changed > ERROR_RATE * samples / 2


def test_clear_samples_stop_first_and_each_keeps_its_own_value():
    sim = Executor(turns(3), make_block("backend", "sim", {}), noise=Noise(), auto_shots=True)
    z = np.array([[0.9, -0.9, -0.9], [0.3, 0.3, -0.9], [-0.9, -0.9, 0.9], [-0.9, 0.5, 0.5]])
    found = settle(Linear(np.eye(3), [0.0] * 3), sim, np.float32(z))
    assert found.bought == [(64, 4), (192, 2), (768, 2)]
    assert found.doubtful == 2
    np.testing.assert_allclose(found.measured.values, z, atol=0.17)


def test_the_forecast_is_the_twins_and_the_estimate_is_the_worst_case(run, cloud):
    plan = qlego_json("evaluate", run, *AUTO, "--dry-run")
    assert cloud.jobs == []
    summary = qlego_json("evaluate", run, *AUTO, *CAP)
    assert plan["estimate"]["shots"] == 20 * MOST_SHOTS
    assert {name: summary["usage"][name] for name in cloud.totals()} == cloud.totals()
    assert plan["preview"]["forecast"]["shots"] == cloud.totals()["shots"] == 20 * 128
    score = plan["preview"]["score"]
    assert score["value"] == summary["test"]["accuracy"] == 1
    # Wilson's interval for 20 of 20.
    assert score["low"] == pytest.approx(20 / (20 + 1.96**2), abs=1e-3)
    assert plan["warnings"] == []


def test_the_cap_must_hold_the_worst_case_and_does(run, cloud):
    worst = qlego_json("evaluate", run, *AUTO, "--dry-run")["estimate"]
    assert "Nothing was sent" in refusal("evaluate", run, *AUTO, "--max-usd", worst["usd"] - 0.01)
    assert cloud.jobs == []
    cloud.noise = BLIND
    usage = qlego_json("evaluate", run, *AUTO, "--max-usd", worst["usd"])["usage"]
    assert 0.9 * worst["usd"] < usage["usd"] <= worst["usd"] + 1e-9
    assert usage["doubtful"] >= 15


@pytest.mark.parametrize("accepted", [0, 1])
def test_a_kill_in_any_round_buys_nothing_twice(run, cloud, tmp_path, accepted):
    cloud.noise = BLIND
    unbroken = qlego_json("evaluate", shutil.copytree(run, tmp_path / "other"), *AUTO, *CAP)
    bought = cloud.totals()
    shutil.rmtree(tmp_path / "cache")
    cloud.jobs, cloud.tags, cloud.after = [], [], [*[None] * accepted, Killed()]
    with pytest.raises(Killed):
        qlego("evaluate", run, *AUTO, *CAP)
    assert qlego_json("resume", run, *CAP)["test"] == unbroken["test"]
    assert cloud.totals() == bought
    (saved,) = (run / "evaluations").iterdir()
    assert json.loads(saved.read_text())["summary"]["test"] == unbroken["test"]


def test_a_dry_run_warns_where_shot_noise_would_drown_the_signal(run, cloud):
    cloud.noise = Noise(readout=0.495)
    plan = qlego_json("evaluate", run, "--backend", "qpu", "--dry-run")
    assert "under the shot noise" in plan["warnings"][0]
    more = qlego_json("evaluate", run, "--backend", "qpu", "--dry-run", "--shots", 400_000)
    assert more["warnings"] == []
    assert plan["preview"]["shot_noise"] / more["preview"]["shot_noise"] == pytest.approx(20, 0.2)


@pytest.mark.parametrize("head", ["vqc", "kernel"])
def test_an_estimator_on_sim_takes_automatic_shots(head):
    x, y = blobs(40, classes=3)
    settings = {"feature": "raw", "head": head, "qubits": 3, "layers": 1}
    trained = {"lr": 0.3, "epochs": 10} if head == "vqc" else {}
    exact, auto = (LegoClassifier(**settings, **trained, shots=s).fit(x, y) for s in (None, "auto"))
    assert np.mean(auto.predict(x) == exact.predict(x)) >= 0.9
    assert not np.allclose(*(np.log(each.predict_proba(x)) for each in (auto, exact)), atol=0.01)


@pytest.mark.parametrize(
    ("more", "words"),
    [(["--task", "regression"], "has no classes"), (["--gradient", "spsa"], "needs a number")],
)
def test_what_has_no_class_to_settle_is_refused(trained, more, words):
    data = trained.with_name("blobs.npz")
    assert words in refusal("assemble", "--data", data, *MODEL, *AUTO, *more, "--dry-run")
