import numpy as np
import pytest

from tests.support import QUICK, blobs, overridden, qlego, qlego_json, refusal

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def assemble(tmp_path):
    def run(x, y, *flags):
        np.savez(tmp_path / "data.npz", x=x, y=y)
        data = ["--data", tmp_path / "data.npz", "--out", tmp_path / "run"]
        words = ["assemble", *QUICK, "--epochs", 8, "--lr", 0.1, *data]
        return qlego_json(*overridden(words, *flags))

    return run


def problems(run):
    findings = qlego_json("diagnose", run, "--seconds", 1)["findings"]
    return {finding["check"] for finding in findings if finding["problem"]}


def test_a_sound_run_gets_every_measurement_and_no_complaint(assemble):
    summary = assemble(*blobs(100), "--shots", 500)
    found = qlego_json("diagnose", summary["run"], "--seconds", 10)
    assert not [finding for finding in found["findings"] if finding["problem"]]
    assert found["theory"]["T"] == summary["training"]["epochs"] * 64 / 32
    assert all(value > 0 for value in found["theory"].values())
    assert found["optimisation"]["error"] >= 0
    assert 0 < found["complexity"]["rademacher"] <= 1
    assert found["shots"]["used"] == 500
    (omitted,) = found["not_measured"]
    assert "Theorem 1's source-data term" in omitted


def test_features_without_the_classes_are_blamed(assemble):
    noise = np.random.default_rng(0).normal(size=(600, 3))
    assert "features" in problems(assemble(noise, np.arange(600) % 2, "--epochs", 1)["run"])


def test_an_untrained_head_on_good_features_is_blamed(assemble):
    found = problems(assemble(*blobs(300, classes=3), "--lr", 1e-6, "--epochs", 1)["run"])
    assert "head" in found
    assert "features" not in found


def test_a_tail_that_has_no_gap_to_clip_at_is_found(assemble):
    x, y = blobs(300)
    x[:15] *= 1.8 ** np.arange(1, 16)[:, None]
    assert "outliers" in problems(assemble(x, y)["run"])


def test_a_test_set_in_other_units_saturates_the_angles(assemble, tmp_path):
    x, y = blobs()
    np.savez(tmp_path / "test.npz", x=x + 1000, y=y)
    found = problems(assemble(x, y, "--test-data", tmp_path / "test.npz")["run"])
    assert found >= {"saturation", "collapse"}


def test_theorem_3s_rate_trains_by_plain_sgd_and_says_so(assemble):
    summary = assemble(*blobs(), "--lr", "theorem3")
    assert 0 < summary["training"]["lr"] < 1
    shown = " ".join(qlego("diagnose", summary["run"], "--seconds", 1).stdout.split())
    assert f"plain SGD at {summary['training']['lr']:.3g}" in shown


def test_a_classical_head_is_diagnosed_without_circuits(assemble):
    found = qlego_json("diagnose", assemble(*blobs(), "--head", "mlp")["run"], "--seconds", 2)
    assert (found["shots"], found["gradient_variance"]) == (None, None)
    assert found["theory"]["L"] > 0


def test_a_device_is_diagnosed_on_its_twin_and_another_simulator_is_refused(assemble):
    run = assemble(*blobs(), "--epochs", 1)["run"]
    device = ["--backend", "heron", "--set", "backend.device=ibm_fez", "--seconds", 1]
    found = qlego_json("diagnose", run, *device)
    assert "no job is submitted" in found["executed_on"]
    assert found["shots"]["bias"] > 0
    assert "has no twin" in refusal("diagnose", run, "--backend", "pennylane")
