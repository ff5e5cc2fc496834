"""The local rehearsal: layout, bit order, noise and the twin."""

from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
from ibm_loopback import OLD_RUNTIME
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, Statevector

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, Request, Slot, entangling_layer
from qlego_core.conformance import checks_for
from qlego_heron.backend import Heron
from qlego_heron.chip import DEAD, snapshot
from qlego_heron.compiling import compile_for

SHOTS = 4000
MARGIN = 5 / np.sqrt(SHOTS)


def layered(qubits, layers, entangler="chain"):
    gates, slots = [], iter(range(10_000))
    for _ in range(layers):
        for qubit in range(qubits):
            gates += (Gate(name, (qubit,), Slot(next(slots))) for name in ("RX", "RY", "RZ"))
        gates += entangling_layer(qubits, entangler)
    return Circuit(qubits, tuple(gates))


def request_for(circuit, rows=2, spread=1.5, shots=SHOTS):
    angles = np.random.default_rng(0).uniform(-spread, spread, (rows, circuit.sample_slots))
    return Request(circuit, angles, np.zeros(0), shots=shots)


def noiseless(request):
    """Qiskit's state vector of the circuit as written, with no layout or transpiler."""
    circuit, rows = request.circuit, []
    for angles in request.per_sample:
        built = QuantumCircuit(circuit.qubits)
        for gate in circuit.gates:
            if gate.name == "CNOT":
                built.cx(*gate.qubits)
            else:
                getattr(built, gate.name.lower())(angles[gate.angle.index], *gate.qubits)
        terms = [[(pauli.letters, pauli.qubits, 1)] for pauli in circuit.observables]
        operators = (SparsePauliOp.from_sparse_list(term, circuit.qubits) for term in terms)
        rows.append([Statevector(built).expectation_value(each).real for each in operators])
    return np.array(rows)


@pytest.mark.parametrize(
    "check", checks_for("heron", options={"backend.simulation": "noiseless"}), ids=str
)
def test_conforms(check):
    check()


@pytest.mark.parametrize("optimization", range(4))
def test_a_scrambled_layout_on_high_qubits_gives_the_same_values(optimization):
    mixed = (Pauli("XY", (0, 3)), Pauli("Y", (1,)), Pauli("X", (2,)), Pauli("Y", (0,)))
    ring = layered(4, 2, "ring")
    request = request_for(replace(ring, observables=(*ring.observables, *mixed)))
    backend = Heron(simulation="noiseless", layout="152,149,151,148", optimization=optimization)
    expected = noiseless(request)
    assert np.abs(expected[:, :4] - expected[:, 3::-1]).max() > 3 * MARGIN
    np.testing.assert_allclose(backend.run(request), expected, atol=MARGIN)


def test_every_shot_on_high_qubits_is_counted():
    # An odd number of ±1 outcomes has an odd sum, and a lost shot would leave a fraction.
    request = request_for(layered(3, 1), rows=5, shots=101)
    sums = 101 * Heron(layout="154,153,152").run(request)
    np.testing.assert_allclose(sums % 2, 1)


@pytest.mark.parametrize("length", [1, 8, 20, 60])
def test_the_path_avoids_dead_couplers(length):
    chip = snapshot("fake_fez")
    path = chip.best_path(length, 20, 4)
    assert len(set(path)) == length
    assert all(chip.error("cz", *pair) < DEAD for pair in pairwise(path))


def test_the_path_is_the_best_of_all():
    chip = snapshot("fake_fez")

    def error(path):
        couplers = sum(4 * chip.error("cz", *pair) for pair in pairwise(path))
        return couplers + sum(chip.error("measure", q) + 20 * chip.error("sx", q) for q in path)

    paths = [(qubit,) for qubit in chip.working]
    for _ in range(7):
        paths = [
            (*path, there)
            for path in paths
            for here, there in chip.target["cz"]
            if here == path[-1] and there not in path
        ]
    assert error(chip.best_path(8, 20, 4)) == pytest.approx(min(map(error, paths)))


def test_a_chain_needs_no_swap():
    compiled = compile_for(snapshot("fake_fez"), layered(20, 6), None, 2)
    assert compiled.native.count_ops()["cz"] == 19 * 6
    assert len(compiled.used) == 20


def test_swaps_go_round_a_dead_coupler():
    chip = snapshot("fake_fez")
    assert chip.error("cz", 106, 107) == 1
    compiled = compile_for(chip, layered(2, 1), (106, 107), 2)
    assert all(chip.error("cz", *on) < DEAD for name, on in compiled.instructions if name == "cz")
    assert "twin" in Heron(layout="106,107").plan(request_for(layered(2, 1))).executed_on


@pytest.mark.parametrize("entangler", ["chain", "ring"])
def test_the_twin_is_nearer_to_aer_than_no_noise_is(entangler):
    request = request_for(layered(4, 6, entangler), rows=3, spread=0.2, shots=30_000)
    on_aer = Heron(simulation="aer").run(request)
    on_twin = Heron(simulation="twin").run(replace(request, shots=1_000_000))
    assert np.abs(on_twin - on_aer).mean() < np.abs(noiseless(request) - on_aer).mean() / 3


@pytest.mark.parametrize("simulation", ["aer", "twin"])
def test_mitigation_undoes_the_readout_error_of_the_qubits_used(simulation):
    chip = snapshot("fake_fez")
    worst = max(chip.working, key=lambda qubit: chip.error("measure", qubit))
    circuit = Circuit(2, (Gate("RX", (0,), Slot(0)), Gate("RY", (1,), Slot(1))))
    request = Request(circuit, np.array([[0, np.pi], [np.pi, 0]]), np.zeros(0), shots=20_000)
    measured = Heron(simulation=simulation, layout=f"0,{worst}", mitigation=True).measure(request)
    assert np.abs(measured.raw - noiseless(request)).max() > 0.1
    np.testing.assert_allclose(measured.mitigated, noiseless(request), atol=0.03)


@pytest.mark.parametrize(("size", "words"), [((8, 4), "Qiskit Aer"), ((20, 6), "twin")])
def test_the_output_says_which_simulation_it_is(size, words):
    said = Heron().plan(request_for(layered(*size))).executed_on
    assert said.startswith("local simulation")
    assert words in said
    assert "fake_fez (February 2025)" in said


def test_the_default_needs_no_account_and_scores_before_and_after_mitigation(
    qlego, run, ibm, monkeypatch
):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    summary = qlego("evaluate", run, "--backend", "heron", "--set", "backend.mitigation=true")
    assert summary["executed_on"].startswith("local simulation")
    assert summary["test"]["accuracy"] == 1
    assert summary["test"]["loss"] < summary["test_unmitigated"]["loss"]
    assert ibm.posts == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "fez"}, "named like ibm_fez"),
        ({"twirling": True}, "need a real device"),
        ({"decoupling": "XX"}, "need a real device"),
        ({"device": "ibm_fez", "simulation": "twin"}, "leave out backend.simulation"),
        ({"layout": "1-3"}, "Write it like"),
        ({"layout": "1,2,2"}, "a qubit twice"),
        ({"layout": "1,2"}, "lists 2 qubits, and the circuit has 3"),
        ({"layout": "1,2", "device": "ibm_fez"}, "lists 2 qubits"),
        ({"layout": "1,2,156"}, "qubit 156"),
        ({"layout": "30,31,32"}, "Choose another backend.layout"),
        ({"layout": "0,155,1", "simulation": "aer"}, "Use backend.simulation=twin"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, words):
    with pytest.raises(QlegoError, match=words):
        Heron(**options).plan(request_for(layered(3, 1)))


def test_too_many_qubits_and_added_noise_are_refused():
    with pytest.raises(QlegoError, match="Lower qubits="):
        Heron().plan(request_for(layered(157, 1)))
    with pytest.raises(QlegoError, match="Drop noise="):
        Heron().plan(replace(request_for(layered(2, 1)), noise=Noise(readout=0.1)))


def test_a_large_batch_is_split_at_ten_million_shots():
    estimate = Heron(device="ibm_fez").estimate(layered(2, 1), 1024, [9765, 9766])
    assert estimate.jobs == 3


def test_beside_an_old_runtime_a_real_device_says_what_to_upgrade(qlego, run, ibm, monkeypatch):
    if not OLD_RUNTIME:
        monkeypatch.setattr("qlego_heron.client.metadata", Mock(version=lambda _: "0.47.1"))
    words = ["evaluate", run, "--backend", "heron"]
    assert qlego(*words)["test"]["accuracy"] == 1
    message = qlego(*words, "--set", "backend.device=ibm_fez", "--max-usd", 50, code=1)
    assert "needs qiskit-ibm-runtime 0.48 or later" in message
    assert ibm.posts == []
