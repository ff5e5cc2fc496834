from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit.library import efficient_su2, zz_feature_map
from qiskit.quantum_info import Statevector

from qlego_core import LegoClassifier, QlegoError, QuantumLayer, load
from qlego_core.conformance import checks_for

PROGRAM = """OPENQASM 3.0;
include "stdgates.inc";
input float[64] θ;
input float[64] scale;
input float[64] x1;
qubit[2] q;
bit c;
gate mix(a) p, r { cry(a) p, r; rz(a / 2) r; }
mix(θ) q[0], q[1];
rx(scale * x1) q[1];
c = measure q[1];
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layer_of(text, qubits=2, layers=1):
    Path("head.qasm").write_bytes(text.encode() if isinstance(text, str) else text)
    options = {"head.file": "head.qasm"}
    return QuantumLayer(qubits, layers, head="qasm", seed=0, dtype=torch.float64, options=options)


@pytest.mark.parametrize("check", checks_for("qasm"), ids=str)
def test_it_conforms(check):
    check()


def test_what_qiskit_wrote_computes_what_qiskit_does():
    encoding, ansatz = zz_feature_map(3, reps=1), efficient_su2(3, reps=1)
    layer = layer_of(qasm3.dumps(encoding.compose(ansatz)), qubits=3, layers=2)
    angles, expected = [0.3, 0.9, 0.5], QuantumCircuit(3)
    for qubit, angle in enumerate(angles):
        expected.ry(angle, qubit)
    for weights in layer.weights.reshape(2, -1).tolist():
        expected &= encoding.assign_parameters(angles) & ansatz.assign_parameters(weights)
    means = [Statevector(expected).probabilities([qubit]) @ [1, -1] for qubit in range(3)]
    np.testing.assert_allclose(layer(torch.tensor(angles, dtype=torch.float64)).detach(), means)


def test_a_run_opens_without_its_file(no_report):
    Path("head.qasm").write_text(PROGRAM, encoding="utf-8")
    x, y = np.random.default_rng(0).random((20, 4)), np.arange(20) % 2
    model = LegoClassifier(head="qasm", qubits=2, epochs=1, options={"head.file": "head.qasm"})
    model.fit(x, y).save("run")
    assert [gate.name for gate in model.circuit_.gates] == ["RY", "RY", "CRY", "RZ", "RX"]
    assert [output.qubits for output in model.circuit_.observables] == [(1,)]
    Path("head.qasm").unlink()
    np.testing.assert_array_equal(load("run").predict_proba(x), model.predict_proba(x))


def test_a_file_from_windows_is_the_same():
    saved = PROGRAM.replace("\n", "\r\n").encode("utf-8-sig")
    assert layer_of(saved).circuit == layer_of(PROGRAM).circuit


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PROGRAM.replace("qubit[2]", "qubit[3]"), "Use qubits=3"),
        (PROGRAM.replace("qubit[2]", "qubit[9999999999]"), "more than qlego runs"),
        (PROGRAM.replace("x1", "x2"), "reads x2"),
        (PROGRAM.replace("bit c;", "bit c"), "line 8"),
        (PROGRAM.replace("rx(", "spin("), "spin"),
        (PROGRAM.replace("3.0", "2.0"), "OpenQASM 2"),
        (PROGRAM.encode("utf-16"), "isn't UTF-8"),
        (PROGRAM + " " * 500_000, "limit"),
        ("qubit[2] q;", "has no weights"),
        ("", "Can't read|0 qubits"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_explained(text, words):
    with pytest.raises(QlegoError, match=words):
        layer_of(text)
