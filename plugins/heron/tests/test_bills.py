"""What IBM bills against what qlego forecasts and allows, with the real client on loopback."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from ibm_loopback import INSTANCE, KEY, Received, needs_a_current_runtime
from qiskit_ibm_runtime import QiskitRuntimeService

from qlego_core import (
    Circuit,
    Gate,
    QlegoError,
    QlegoWarning,
    QuantumLayer,
    Request,
    Slot,
    entangling_layer,
)
from qlego_core.remote import Budget
from qlego_heron.backend import Heron

pytestmark = [needs_a_current_runtime, pytest.mark.usefixtures("pauses")]

FEZ = ["--backend", "heron", "--set", "backend.device=ibm_fez"]
FLIP = Circuit(1, (Gate("RX", (0,), Slot(0)),))
RELEASED = Path(__file__).parent / "release-0.1.0"


def flips(pattern=(0, 1), seed=1, shots=10):
    return Request(FLIP, np.pi * np.array(pattern)[:, None], np.zeros(0), shots=shots, seed=seed)


def authorised(folder, seconds, batches=(2,), shots=10, **options):
    backend = Heron(device="ibm_fez", **options)
    estimate = backend.estimate(FLIP, shots, batches)
    backend.authorise(Budget(max_qpu_seconds=seconds), estimate, folder)
    return backend


@pytest.mark.parametrize("fields", [("seconds",), ("units",)])
@pytest.mark.parametrize("pending", [1, 6])
def test_a_bill_that_comes_late_still_counts(ibm, tmp_path, fields, pending):
    ibm.seconds_billed, ibm.fields, ibm.pending = 20, fields, pending
    backend = authorised(tmp_path, 100)
    for seed in range(1, 6):
        assert backend.run(flips(seed=seed)).tolist() == [[1], [-1]]
    with pytest.raises(QlegoError, match=r"on top of the 100\.0 QPU seconds"):
        backend.run(flips(seed=6))
    assert ibm.billed == 100


def test_a_bill_that_never_comes_counts_at_the_jobs_limit_and_says_so(ibm, tmp_path):
    ibm.fields = ()
    backend = authorised(tmp_path, 100, [2, 2])
    backend.run(flips())
    with pytest.warns(QlegoWarning, match="hasn't said what job job0 cost"):
        backend.run(flips(seed=2))
    with pytest.raises(QlegoError, match="counts 2 with no bill yet"):
        backend.run(flips(seed=3))
    assert sum(job.body["cost"] for job in ibm.jobs) <= 100


def test_the_price_follows_the_circuits_duration_and_the_devices_delay():
    def per_shot(layers, device="ibm_fez"):
        turns = tuple(Gate("RY", (qubit,), Slot(qubit)) for qubit in range(8))
        circuit = Circuit(8, (turns + entangling_layer(8, "ring")) * layers)
        return Heron(device=device).device(circuit).rates.seconds_per_shot

    assert 250e-6 < per_shot(1) < per_shot(20) - 20e-6
    assert 4000e-6 < per_shot(1, "ibm_miami") < 4020e-6
    assert "Nighthawk" in Heron(device="fake_miami").device().executed_on


def test_the_duration_is_qiskits():
    backend, circuit = Heron(), Circuit(4, entangling_layer(4, "ring") * 3)
    compiled = backend._place(circuit).regions[0]
    assert compiled.seconds == pytest.approx(
        compiled.native.estimate_duration(compiled.chip.target)
    )


def test_a_device_slower_than_its_snapshot_is_refused_before_training(
    qlego, assemble, ibm, tmp_path
):
    ibm.configuration = {"default_rep_delay": 4000.0}
    message = qlego(*assemble, *FEZ, "--max-qpu-seconds", 20, "--out", tmp_path / "run", code=1)
    assert "about 43.0 QPU seconds" in message
    assert not (tmp_path / "run/manifest.json").exists()


@pytest.mark.parametrize(("shots", "run"), [(10, 64), (100, 128), (1000, 1024), (2500, 2528)])
def test_twirlings_extra_shots_are_priced(ibm, tmp_path, shots, run):
    backend = authorised(tmp_path, 60, shots=shots, twirling=True)
    backend.run(flips(shots=shots))
    assert backend.estimate(FLIP, shots, [2]).shots == ibm.totals()["shots"] == 2 * run


def test_twirling_keeps_to_ten_million_executions_and_each_sub_job_has_its_overhead():
    twirled = Heron(device="ibm_fez", twirling=True, seconds_per_shot=0)
    assert twirled.estimate(FLIP, 100, [78_125, 78_126]).jobs == 3
    plain = Heron(device="ibm_fez", seconds_per_shot=0)
    assert [plain.estimate(FLIP, 1024, [n]).qpu_seconds for n in (300, 301)] == [2, 4]
    assert twirled.estimate(FLIP, 1024, [300]).qpu_seconds == 2 * 16


def test_a_cap_needs_a_margin_that_lets_a_job_overrun_by_a_second(qlego, run, ibm):
    dry_run = ["evaluate", run, *FEZ, "--dry-run"]
    estimate = qlego(*dry_run)["estimate"]
    assert "over --max-usd 1." in qlego(*dry_run, "--max-usd", 1)["refused"]
    assert qlego(*dry_run, "--max-usd", 9.6)["refused"] is None
    for name, flag in (("qpu_seconds", "--max-qpu-seconds"), ("usd", "--max-usd")):
        message = qlego("evaluate", run, *FEZ, flag, estimate[name], code=1)
        assert "too little margin" in message
        assert "too little margin" in qlego(*dry_run, flag, estimate[name])["refused"]
        assert "at least 6.0 QPU seconds ($9.60)" in message
    assert ibm.posts == []
    ibm.seconds_billed = estimate["qpu_seconds"] + 1
    assert qlego("evaluate", run, *FEZ, "--max-usd", 9.6)["test"]["accuracy"] == 1


def test_a_limit_is_never_rounded_past_the_cap(ibm, tmp_path):
    ibm.seconds_billed = 50
    with pytest.raises(QlegoError, match="longer than maximum execution time"):
        authorised(tmp_path, 7.9).run(flips())
    assert ibm.billed == 7


@pytest.mark.parametrize("reported", [None, 10**6])
def test_the_forecast_owes_nothing_to_max_experiments(ibm, tmp_path, reported):
    ibm.configuration = {"max_experiments": reported}
    backend = authorised(tmp_path, 100, seconds_per_shot=0)
    assert backend.estimate(FLIP, 1024, [901]).qpu_seconds == 8


def test_a_job_that_ibm_stops_late_counts_in_full_and_is_the_last(ibm, tmp_path):
    ibm.seconds_billed, ibm.overrun = 12, 3
    backend = authorised(tmp_path, 10)
    with pytest.warns(QlegoWarning, match=r"billed 12\.0 QPU seconds .* allowed 10\.0"):
        assert backend.run(flips()).tolist() == [[1], [-1]]
    with pytest.raises(QlegoError, match=r"on top of the 12\.0 QPU seconds"):
        backend.run(flips(seed=2))
    assert ibm.billed == 12


@pytest.mark.parametrize("path", ["/backends", "/backends/ibm_fez/configuration"])
def test_a_failure_to_list_or_describe_devices_is_not_their_absence(ibm, tmp_path, path):
    ibm.troubles[path] = [500] * 30
    with pytest.raises(QlegoError, match="isn't answering"):
        authorised(tmp_path, 10)


@pytest.mark.parametrize("path", ["/backends", "/jobs/job0", "/jobs/job0/results"])
def test_a_stalled_reply_is_given_up_and_asked_for_again(ibm, tmp_path, monkeypatch, path):
    monkeypatch.setattr("qlego_heron.client.READ_SECONDS", 0.3)
    ibm.troubles[path] = ["stall"]
    assert authorised(tmp_path, 10).run(flips()).tolist() == [[1], [-1]]
    assert (len(ibm.jobs), ibm.troubles[path]) == (1, [])


def test_the_instance_in_the_environment_is_billed_with_a_saved_account(ibm, tmp_path, monkeypatch):
    paid = INSTANCE.replace("secret-instance", "paid")
    ibm.instances = [paid, INSTANCE]
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    QiskitRuntimeService.save_account(token=KEY, instance=paid, set_as_default=True)
    authorised(tmp_path, 10).run(flips())
    assert ibm.billed_to == [INSTANCE]


def test_an_instance_with_no_time_left_is_refused_before_training(qlego, assemble, ibm, tmp_path):
    ibm.out_of_time = True
    message = qlego(*assemble, *FEZ, "--max-usd", 50, "--out", tmp_path / "run", code=1)
    assert "used up its QPU time" in message
    assert not (tmp_path / "run").exists()


@pytest.fixture
def released(ibm, tmp_path, monkeypatch):
    """What qlego 0.1.0 left, on runtime 0.45, when two jobs outstayed `backend.timeout=0`."""
    for job in json.loads((RELEASED / "service.json").read_text()):
        ibm.jobs.append(Received(circuit=None, status="Completed", **job))
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.mark.parametrize("command", ["resume", "evaluate"])
def test_an_evaluation_that_the_release_stopped_needs_no_new_job(qlego, released, ibm, command):
    flags = [*FEZ, "--set", "backend.mitigation=true", "--shots", 200] * (command == "evaluate")
    for _ in range(1 + (command == "evaluate")):
        summary = qlego(command, released / "run", *flags, "--max-qpu-seconds", 2.7)
        assert summary["test"]["accuracy"] == summary["test_unmitigated"]["accuracy"] == 1
    assert "/jobs" not in ibm.posts


def test_a_layer_that_the_release_stopped_needs_no_new_job(released, ibm):
    pytest.importorskip("qlego_pennylane", reason="the layer's head is vqc")
    options = {"backend.device": "ibm_fez", "backend.max_qpu_seconds": 10}
    angles = torch.tensor([[0.0, 1.0], [3.0, 0.5]])
    with torch.no_grad():
        values = QuantumLayer(2, 1, backend="heron", shots=100, seed=3, options=options)(angles)
        torch.testing.assert_close(values, QuantumLayer(2, 1, seed=3)(angles), atol=0.35, rtol=0)
    assert "/jobs" not in ibm.posts


def test_the_releases_evaluation_is_found_however_it_is_typed(qlego, released, ibm):
    flags = [*FEZ, "--shots", 200, "--seed", 0, "--limit", 999, "--max-qpu-seconds", 9]
    assert qlego("evaluate", released / "run", *flags)["test"]["accuracy"] == 1
    assert "/jobs" not in ibm.posts
