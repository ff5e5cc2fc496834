"""`diagnose` and the report, for an ansatz of one's own."""

import sys
from pathlib import Path

import numpy as np
import pytest

from qlego_core import LegoClassifier, compare, load
from tests.support import blobs, qlego, qlego_json, write_blobs

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

SOURCE = """
import pennylane as qml

def scaled(weights, inputs, wires):
    for i in wires[:8]:
        qml.RY(weights[0] * inputs[..., i], i)
    qml.IsingZZ(weights[1], [0, 1])
    qml.CNOT([1, len(wires) - 1])

def rooted(weights, wires):
    qml.RX((weights[0] + 1) ** 0.5, 0)
    qml.RY(weights[1], 1)
"""
OPTIONS = {"head.template": "own_ansatz:scaled", "head.shape": "2"}


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("qlego_core.runs.widths.WIDTHS", (4, 5))
    Path("own_ansatz.py").write_text(SOURCE)
    yield
    sys.modules.pop("own_ansatz", None)


def variances(run):
    trend = qlego_json("diagnose", run, "--limit", 4, "--seconds", 2)["gradient_variance"]
    return {width["qubits"]: width["variance"] for width in trend["widths"]}


def test_it_is_named_drawn_as_written_and_diagnosed_without_its_code():
    flags = [word for key, value in OPTIONS.items() for word in ("--set", f"{key}={value}")]
    flags += ["--head", "template", "--qubits", 3, "--epochs", 1, "--out", "run"]
    qlego("assemble", "--data", write_blobs("data.npz"), *flags)
    page = Path("run/report.html").read_text()
    assert "1-layer scaled ansatz" in page
    assert "3 RY gates set by both features and trained weights, 1 IsingZZ gate set by" in page
    assert "As it was written, the circuit has 3 qubits and 8 gates, 2 of them on two" in page

    Path("own_ansatz.py").unlink()
    del sys.modules["own_ansatz"]
    found = variances("run")
    assert [*found] == [3, 4, 5]
    assert all(0 < variance < np.inf for variance in found.values())


@pytest.mark.usefixtures("no_report")
def test_a_function_that_is_undefined_at_some_weights_gives_no_nan():
    from own_ansatz import rooted

    options = OPTIONS | {"head.template": rooted}
    LegoClassifier(head="template", qubits=3, epochs=1, options=options).fit(*blobs()).save("run")
    found = variances("run")
    assert [*found] == [3, 4, 5]
    assert np.isfinite([*found.values()]).all()

    load("run").save("copy")
    assert [*variances("copy")] == [3]


def test_a_study_calls_it_by_its_name():
    small = {"qubits": 3, "epochs": 1, "seeds": 1, "tune": 1, "controls": False}
    study = compare(*blobs(), head="template", options=OPTIONS, **small)
    assert "\nscaled & " in study.latex()
