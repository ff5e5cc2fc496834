"""Zero-noise extrapolation on `sim`, against closed forms."""

import numpy as np
import pytest
import torch

from qlego_core import Circuit, CircuitLayer, Gate, QlegoError, Slot
from tests.support import QUICK, qlego_json, write_blobs

TURNS = Circuit(1, (Gate("RY", (0,), Slot(0)),) * 4)


def test_values_and_derivatives_are_the_parabolas_at_no_noise():
    noise, angle = "depolarizing=0.01,readout=0.1", torch.tensor([[0.2]], requires_grad=True)
    value = CircuitLayer(TURNS, noise=noise, options={"backend.mitigation": "zne"})(angle)
    value.sum().backward()
    scales = np.array([1, 3, 5])
    left = np.polyfit(scales, (1 - 0.04 / 3) ** (4 * scales), 2)[-1]
    assert 1 - left < 0.01 * 4 * 0.04
    assert value.item() == pytest.approx(left * np.cos(0.8), abs=1e-5)
    assert angle.grad.item() == pytest.approx(-4 * left * np.sin(0.8), abs=1e-4)


def test_true_still_corrects_the_readout_alone():
    noise, options = "depolarizing=0.01,readout=0.1", {"backend.mitigation": True}
    value = CircuitLayer(TURNS, noise=noise, options=options)(torch.tensor([[0.2]]))
    assert value.item() == pytest.approx((1 - 0.04 / 3) ** 4 * np.cos(0.8), abs=1e-5)


def test_another_word_is_refused():
    with pytest.raises(QlegoError, match="zne"):
        CircuitLayer(TURNS, options={"backend.mitigation": "pec"})


@pytest.mark.usefixtures("no_report")
def test_scores_come_before_and_after(tmp_path):
    data, run = write_blobs(tmp_path / "blobs.npz"), tmp_path / "run"
    clean = qlego_json("assemble", "--data", data, *QUICK, "--epochs", 5, "--out", run)
    noisy = ["evaluate", run, "--noise", "depolarizing=0.003,two_qubit=0.01,readout=0.02"]
    plain, both = qlego_json(*noisy), qlego_json(*noisy, "--set", "backend.mitigation=zne")
    assert both["test_unmitigated"]["loss"] == pytest.approx(plain["test"]["loss"], abs=1e-6)
    before, after = (abs(each["test"]["loss"] - clean["test"]["loss"]) for each in (plain, both))
    assert after < before / 10
