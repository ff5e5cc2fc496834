"""The local simulators, and what is refused before anything runs."""

import numpy as np
import pytest

from qlego_braket.backend import Braket
from qlego_core import Circuit, Gate, Noise, QlegoError, Request
from qlego_core.conformance import checks_for


def flips(qubits=2, shots=4000, noise="", layers=1):
    circuit = Circuit(qubits, (Gate("X", (0,)),) * layers)
    return Request(circuit, np.zeros((1, 0)), np.zeros(0), shots=shots, noise=Noise.parse(noise))


@pytest.mark.parametrize("check", checks_for("braket"), ids=str)
def test_it_conforms(check):
    check()


@pytest.mark.parametrize(
    ("device", "noise", "engine"),
    [
        ("local", "", "braket_sv"),
        ("local", "readout=0.1", "braket_sv"),
        ("local", "damping=0.1", "braket_dm"),
        (" Braket_DM ", "", "braket_dm"),
    ],
)
def test_it_says_which_simulation_runs(device, noise, engine, aws):
    backend, request = Braket(device=device), flips(noise=noise)
    words = backend.plan(request).executed_on
    assert words.startswith("local simulation")
    assert engine in words
    assert backend.run(request)[0, 0] == pytest.approx(-0.8 if noise else -1, abs=0.05)
    assert backend.estimate(request.circuit, 100, [5]).usd == 0
    assert aws.calls == []


def test_the_twin_of_a_simulator_has_only_the_noise_asked_for():
    circuit, noise = flips().circuit, Noise(dephasing=0.1)
    for device in ("local", "dm1"):
        assert Braket(device=device).twin_noise(circuit, noise) == noise
        assert not Braket(device=device).twin_noise(circuit, Noise())


def test_mitigation_undoes_readout_error():
    measured = Braket(mitigation=True).measure(flips(noise="readout=0.15"))
    assert measured.raw[0] == pytest.approx([-0.7, 0.7], abs=0.05)
    assert measured.mitigated[0] == pytest.approx([-1, 1], abs=0.07)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "garnett"}, "not a Braket device.*garnet"),
        ({"device": "arn:aws:braket:::device/quantum-simulator/amazon/tn1"}, "not a Braket device"),
        ({"device": "arn:aws:braket:us-east-1::device/qpu/new/One"}, "backend.usd_per_shot=PRICE"),
        ({"usd_per_shot": 1.0}, "local simulator.*Leave out backend.usd_per_shot"),
        ({"timeout": 0.0}, "Leave out backend.timeout"),
        ({"device": "garnet", "usd_per_minute": 1.0}, "billed by the task and the shot"),
        ({"device": "sv1", "usd_per_shot": 1.0}, "billed by the minute"),
        ({"device": "sv1", "circuits_per_job": 5}, "Leave out backend.circuits_per_job"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, words):
    with pytest.raises(QlegoError, match=words):
        Braket(**options)


@pytest.mark.parametrize(
    ("device", "asked", "words"),
    [
        ("local", {"qubits": 27}, "at most 26"),
        ("local", {"qubits": 14, "noise": "damping=0.1"}, "at most 13"),
        ("braket_sv", {"noise": "damping=0.1"}, "backend.device=local"),
        ("sv1", {"noise": "damping=0.1"}, "backend.device=dm1"),
        ("dm1", {"noise": "dephasing=0.6"}, "dephasing up to 0.5"),
        ("dm1", {"qubits": 18}, "at most 17"),
        ("garnet", {"noise": "readout=0.1"}, "own noise"),
        ("garnet", {"shots": 20_001}, "from 1 to 20,000"),
        ("ibex", {}, "from 1 to 2,000"),
        ("cepheus", {"shots": 9}, "from 10 to 50,000"),
        ("forte", {"shots": 99}, "from 100 to 5,000"),
        ("forte", {"layers": 2001}, "at most 2,000"),
        ("dm1", {"layers": 60_000, "noise": "damping=0.1,dephasing=0.1"}, "5 MB"),
    ],
)
def test_work_past_a_limit_is_refused_with_no_account(device, asked, words, aws):
    with pytest.raises(QlegoError, match=words):
        Braket(device=device).plan(flips(**asked))
    assert aws.calls == []
