"""Qiskit loads what `qlego export` writes, and gets the same values."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from qlego_core import Circuit, Gate, Pauli, Slot
from qlego_core.circuit.qasm import circuit_qasm
from qlego_core.conformance import reference
from qlego_core.conformance.probes import EVERY_GATE, request_for
from tests.support import blobs, qlego, refusal, write_blobs

pytest.importorskip("qiskit_qasm3_import")
from qiskit import qasm3
from qiskit.quantum_info import SparsePauliOp, Statevector

pytestmark = pytest.mark.usefixtures("no_report")


def measured(circuit, inputs):
    """The mean of ±1 that each bit of the program gives."""
    state = Statevector(circuit.assign_parameters(inputs).remove_final_measurements(inplace=False))
    reads = [step for step in circuit.data if step.clbits]
    qubits = {
        circuit.find_bit(s.clbits[0]).index: circuit.find_bit(s.qubits[0]).index for s in reads
    }
    return [state.probabilities([qubits[bit]]) @ [1, -1] for bit in range(len(qubits))]


def assemble(data, out, *words):
    qlego("assemble", "--data", data, "--feature", "raw", "--epochs", 1, "--out", out, *words)
    return out


@pytest.mark.parametrize(
    ("encoder", "head", "classes"),
    [("tpe", "vqc", 2), ("tpe", "reupload", 3), ("amplitude", "qcnn", 3), ("iqp", "qcnn", 2)],
)
def test_the_program_and_its_inputs_give_the_runs_probabilities(encoder, head, classes, tmp_path):
    x, y = blobs(30, classes)
    labels = np.array(["a\nx q[0];", "b */", "ç"])[y]
    np.savez(data := tmp_path / "blobs.npz", x=x, y=labels)
    blocks = ["--encoder", encoder, "--head", head]
    run = assemble(data, tmp_path / "run", *blocks, "--qubits", 4, "--layers", 3)
    samples = ["--limit", 5, "--inputs", tmp_path / "inputs.csv"]
    program = qlego("export", run, "--qasm", "--data", data, *samples).stdout
    circuit, table = qasm3.loads(program), pd.read_csv(tmp_path / "inputs.csv")
    values = np.array([measured(circuit, row) for row in table.filter(like="angle").to_numpy()])
    facts = {k: json.loads(v) for k, v in re.findall(r"^// (\w+) = (\[.*)", program, re.MULTILINE)}
    values = values[:, [int(name.removeprefix("Z")) for name in facts["observables"]]]
    np.testing.assert_allclose(values, table[facts["observables"]], atol=1e-9)
    predicted = pd.read_csv(io.StringIO(qlego("predict", run, data, "--limit", 5).stdout))
    probabilities = softmax(values @ facts["weights"] + facts["bias"], axis=1)
    np.testing.assert_allclose(probabilities, predicted.iloc[:, 2:], atol=1e-5)
    assert facts["labels"] == sorted(set(labels))
    assert table["id"].tolist() == predicted["id"].tolist()


def test_every_gate_and_kind_of_angle_survives():
    request = request_for(EVERY_GATE, 1, None)
    circuit = qasm3.loads(circuit_qasm(EVERY_GATE, request.shared, []))
    state = Statevector(circuit.assign_parameters(request.per_sample[0]))
    terms = ([(pauli.letters, pauli.qubits, 1)] for pauli in EVERY_GATE.observables)
    values = [state.expectation_value(SparsePauliOp.from_sparse_list(t, 3)).real for t in terms]
    np.testing.assert_allclose(values, reference.expectations(request)[0], atol=1e-12)


def test_observables_of_one_basis_are_measured_in_it():
    gates = (Gate("RY", (0,), Slot(0, scale=1e-1, offset=-1.5)), Gate("RX", (1,), Slot(1)))
    circuit = Circuit(2, gates, (Pauli("X", (0,)), Pauli("Y", (1,))))
    request = request_for(circuit, 1, None)
    loaded = qasm3.loads(circuit_qasm(circuit, request.shared, []))
    expected = reference.expectations(request)[0]
    np.testing.assert_allclose(measured(loaded, request.per_sample[0]), expected, atol=1e-12)


def test_files_are_written_and_mistakes_are_explained(tmp_path):
    data, out, inputs = write_blobs(tmp_path / "blobs.npz"), tmp_path / "x.qasm", tmp_path / "x.csv"
    run = assemble(data, tmp_path / "run", "--head", "reupload", "--qubits", 2)
    assert qlego("export", run, "--qasm", "--out", out, "--inputs", inputs).stdout == ""
    assert out.read_text() == qlego("export", run, "--qasm").stdout
    assert len(pd.read_csv(inputs)) == 18
    assert "--qasm" in qlego("export", run, code=2).stderr
    for words, message in (
        (["--limit", 3], "Add --inputs"),
        (["--out", out, "--inputs", out], "a file of its own"),
        (["--data", data, "--inputs", data], "would be lost"),
        (["--out", run / "manifest.json"], "would be lost"),
        (["--inputs", run / "history.csv"], "would be lost"),
        (["--inputs", run], f"--inputs {run} is a folder"),
    ):
        assert message in refusal("export", run, "--qasm", *words)
    classical = assemble(data, tmp_path / "classical", "--head", "linear")
    assert "no circuit to export" in refusal("export", classical, "--qasm")
