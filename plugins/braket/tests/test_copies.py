"""Copies side by side and folded gates, with the real client on loopback."""

import json

import numpy as np
import pytest

from qlego_braket.backend import Braket
from qlego_core import Circuit, Gate, Noise, QlegoError, Request, Slot

pytestmark = pytest.mark.filterwarnings("ignore:.*reports no calibration")

PAIR = Circuit(2, (Gate("RX", (0,), Slot(0)), Gate("RX", (1,), Slot(1)), Gate("CNOT", (0, 1))))
# Seven rows leave the last of three circuits with one sample.
DIGITS = np.array([0, 1, 2, 3, 1, 0, 2])[:, None] >> np.arange(2) & 1
COUNTING = Request(PAIR, np.pi * DIGITS, np.zeros(0), shots=100)
COUNTED = 1 - 2 * (DIGITS.cumsum(axis=1) % 2)


class Killed(BaseException):
    """Stands for the end of the process: nothing catches it."""


def calibrated(aws, operations):
    limits = {"maximumExecutables": 100, "maximumTotalShots": 200_000}
    aws.capabilities = {
        "standardized": {"readoutFidelity": [{"fidelity": 0.98}]},
        "action": {
            "braket.ir.openqasm.program": {"supportedOperations": operations},
            "braket.ir.openqasm.program_set": limits,
        },
    }


def test_each_sample_gets_its_own_bits_at_the_price_of_the_circuits(aws, authorised):
    backend = authorised(COUNTING, copies=3, cap=0.30 + 300 * 0.00145)
    assert backend.run(COUNTING).tolist() == COUNTED.tolist()
    assert aws.received == {"jobs": 1, "circuits": 3, "shots": 300}


@pytest.mark.parametrize("failed", [0, 2])
def test_a_failed_circuit_is_sent_again_alone_with_its_own_samples(aws, authorised, failed):
    aws.fates = [("FAILED", {failed: "retryable"})]
    with pytest.raises(QlegoError, match="only the 1 that failed"):
        authorised(COUNTING, copies=3).run(COUNTING)
    assert authorised(COUNTING, copies=3).run(COUNTING).tolist() == COUNTED.tolist()
    assert [task["circuits"] for task in aws.tasks] == [3, 1]


def test_after_a_kill_the_task_is_found_again(aws, authorised, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("qlego_braket.service.BraketService.collect", die)
        authorised(COUNTING, copies="auto").run(COUNTING)
    assert authorised(COUNTING, copies="auto").run(COUNTING).tolist() == COUNTED.tolist()
    assert aws.received == {"jobs": 1, "circuits": 1, "shots": 100}


@pytest.mark.parametrize(("device", "circuits"), [("garnet", 200), ("cepheus", 34), ("ibex", 400)])
def test_auto_takes_the_room_that_a_device_has(device, circuits):
    eight = Circuit(8, tuple(Gate("RY", (qubit,), Slot(qubit)) for qubit in range(8)))
    assert Braket(device=device, copies="auto").estimate(eight, 100, [400]).circuits == circuits


def test_folds_are_sent_between_barriers_and_priced(aws, authorised):
    calibrated(aws, ["rx", "cnot", "barrier"])
    backend = authorised(COUNTING, copies=3, mitigation="zne")
    np.testing.assert_allclose(backend.run(COUNTING), COUNTED / 0.96)
    sources = [json.loads(task["action"])["programs"][0]["source"] for task in aws.tasks]
    assert [(s.count("cnot"), s.count("barrier")) for s in sources] == [(3, 0), (9, 6), (15, 12)]
    assert backend.estimate(PAIR, 100, [7]).usd == pytest.approx(3 * 0.30 + 900 * 0.00145)


def test_a_compiler_that_would_undo_the_folds_is_refused(aws, authorised):
    calibrated(aws, ["rx", "cnot"])
    for device in ("garnet", "forte"):
        with pytest.raises(QlegoError, match="would undo the folded gates"):
            authorised(COUNTING, device, mitigation="zne")
    assert aws.tasks == []


def test_the_local_simulator_extrapolates_each_copy():
    noise = Noise(two_qubit=0.06)
    request = Request(PAIR, np.pi * DIGITS[:3], np.zeros(0), noise=noise, shots=100_000)
    measured = Braket(copies=2, mitigation="zne").measure(request)
    np.testing.assert_allclose(measured.raw, COUNTED[:3] * (1 - 0.06 * 16 / 15), atol=0.005)
    np.testing.assert_allclose(measured.mitigated, COUNTED[:3], atol=0.012)


@pytest.mark.parametrize(("device", "words"), [("sv1", "by the minute"), ("garnet", "room for 7")])
def test_copies_that_save_nothing_or_do_not_fit_are_refused(device, words):
    with pytest.raises(QlegoError, match=words):
        Braket(device=device, copies=8).estimate(PAIR, 100, [8])
