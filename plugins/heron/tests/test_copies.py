"""Copies side by side and folded gates, on the snapshot and with the real client on loopback."""

import json
import os
import signal
import subprocess
import sys
from itertools import combinations, pairwise

import ibm_loopback
import numpy as np
import pytest
from ibm_loopback import READOUT_ERROR, needs_a_current_runtime
from qiskit import transpile

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, Request, Slot, entangling_layer
from qlego_core.remote import Budget
from qlego_heron.backend import Heron
from qlego_heron.chip import DEAD, snapshot

pytestmark = pytest.mark.usefixtures("pauses")

FEZ = ["--backend", "heron", "--set", "backend.device=ibm_fez"]
PAIR = Circuit(
    2, (Gate("RX", (0,), Slot(0)), Gate("RX", (1,), Slot(1)), *entangling_layer(2, "chain"))
)
# Seven rows fill neither two copies nor three, and neighbours never have the same answer.
DIGITS = np.array([0, 1, 2, 3, 1, 0, 2])[:, None] >> np.arange(2) & 1
COUNTING = Request(PAIR, np.pi * DIGITS, np.zeros(0), shots=50)
COUNTED = 1 - 2 * (DIGITS.cumsum(axis=1) % 2)


def chain(qubits):
    turns = tuple(Gate("RY", (qubit,), Slot(qubit)) for qubit in range(qubits))
    return Circuit(qubits, (turns + entangling_layer(qubits, "chain")) * 2)


def authorised(folder, request=COUNTING, **options):
    backend = Heron(device="ibm_fez", **options)
    estimate = backend.estimate(request.circuit, request.shots, [len(request.per_sample)])
    backend.authorise(Budget(max_qpu_seconds=100), estimate, folder)
    return backend


def pulses(circuit):
    return {name: n for name, n in circuit.count_ops().items() if name in ("sx", "x", "cz")}


@pytest.mark.parametrize(("qubits", "fewest"), [(8, 10), (20, 4)])
def test_regions_are_working_paths_with_an_idle_qubit_between_any_two(qubits, fewest):
    layout, chip = Heron(copies="auto").layout(chain(qubits), Noise()), snapshot("fake_fez")
    regions = layout.regions[: layout.copies]
    assert len(regions) >= fewest
    for region in regions:
        assert len(set(region) & set(chip.working)) == qubits
        assert all(chip.error("cz", *pair) < DEAD for pair in pairwise(region))
    for first, second in combinations(regions, 2):
        assert not set(first) & set(second)
        assert not any((min(a, b), max(a, b)) in chip.couplers for a in first for b in second)
    for region, noise in zip(regions, layout.noises, strict=False):
        assert noise.readout == pytest.approx([np.mean(chip.misread(q)) for q in region])


def test_poor_regions_are_left_out_and_too_many_copies_are_refused():
    layout = Heron(copies="auto").layout(PAIR, Noise())
    errors = [sum(noise.readout) for noise in layout.noises]
    assert max(errors[: layout.copies]) < 0.08
    assert layout.copies < len(errors)
    with pytest.raises(QlegoError, match=r"has room for \d of this 20-qubit circuit"):
        Heron(copies=9).estimate(chain(20), 100, [400])


@pytest.mark.parametrize("simulation", ["aer", "twin"])
def test_each_copy_is_corrected_by_its_own_readout_error(simulation):
    flip = Circuit(1, (Gate("RX", (0,), Slot(0)),))
    request = Request(flip, np.full((60, 1), np.pi), np.zeros(0), shots=4000)
    measured = Heron(simulation=simulation, copies=60, mitigation=True).measure(request)
    error, correction = measured.raw[:, 0] + 1, (measured.raw - measured.mitigated)[:, 0]
    assert np.corrcoef(error, correction)[0, 1] > 0.8
    assert measured.mitigated.mean() == pytest.approx(-1, abs=0.003)


@needs_a_current_runtime
@pytest.mark.parametrize(("copies", "circuits"), [(2, 4), (3, 3)])
def test_each_sample_gets_its_own_bits_with_the_last_circuit_part_full(
    ibm, tmp_path, copies, circuits
):
    backend = authorised(tmp_path, copies=copies, mitigation=True)
    measured = backend.measure(COUNTING)
    assert measured.raw.tolist() == COUNTED.tolist()
    np.testing.assert_allclose(measured.mitigated, COUNTED / (1 - 2 * READOUT_ERROR))
    assert ibm.totals() == {"jobs": 1, "circuits": circuits, "shots": 50 * circuits}
    assert backend.estimate(PAIR, 50, [7]).shots == 50 * circuits
    assert ibm.jobs[0].circuit.num_clbits == 2 * copies


@needs_a_current_runtime
def test_a_failed_job_is_sent_again_alone_and_its_samples_get_their_own_bits(
    ibm, tmp_path, monkeypatch
):
    monkeypatch.setattr("qlego_heron.backend.SHOTS_PER_JOB", 100)
    ibm.script = ["Failed"]
    with pytest.raises(QlegoError, match=r"job0 .* failed"):
        authorised(tmp_path, copies=2).run(COUNTING)
    assert authorised(tmp_path, copies=2).run(COUNTING).tolist() == COUNTED.tolist()
    assert [job.circuits for job in ibm.jobs] == [2, 2, 2]


@needs_a_current_runtime
def test_copies_measure_in_any_basis(tmp_path):
    turns = tuple(Gate("RY", (qubit,), Slot(qubit)) for qubit in range(2))
    circuit = Circuit(2, turns, observables=(Pauli("X", (0,)), Pauli("XX", (0, 1))))
    signs = 1 - 2 * DIGITS
    request = Request(circuit, np.pi / 2 * signs, np.zeros(0), shots=20)
    values = authorised(tmp_path, request, copies=3).run(request)
    assert values.tolist() == signs.cumprod(axis=1).tolist()


@needs_a_current_runtime
def test_folds_reach_the_service_are_priced_and_survive_its_compiler(ibm, tmp_path):
    backend = authorised(tmp_path, copies=2, mitigation="zne")
    measured = backend.measure(COUNTING)
    # The server has no noise, so every scale gives the same answer only if the folds cancel.
    np.testing.assert_allclose(measured.mitigated, COUNTED / (1 - 2 * READOUT_ERROR))
    estimate = backend.estimate(PAIR, 50, [7])
    assert ibm.totals() == {name: getattr(estimate, name) for name in ibm.totals()}
    once = pulses(ibm.jobs[0].circuit)
    for scale, job in zip((1, 3, 5), ibm.jobs, strict=True):
        assert pulses(job.circuit) == {name: scale * number for name, number in once.items()}
    again = transpile(ibm.jobs[2].circuit, basis_gates=[*once, "rz"], optimization_level=3)
    assert pulses(again)["cz"] == 5 * once["cz"]
    assert sum(pulses(again).values()) >= 5 * sum(once.values()) - 2 * once["cz"]
    authorised(tmp_path, copies=2, mitigation="zne").run(COUNTING)
    assert len(ibm.jobs) == 3


@needs_a_current_runtime
def test_a_sigkill_loses_nothing_and_the_evaluation_reaches_the_report(
    qlego, trained, run, ibm, tmp_path
):
    savings = ["--set", "backend.copies=2", "--set", "backend.mitigation=zne", "--shots", "auto"]
    cap = ["--max-qpu-seconds", 60]
    ibm.script = ["Completed", "hold"]
    words = [ibm_loopback.__file__, ibm.server_port, "evaluate", run, *FEZ, *savings, *cap]
    with subprocess.Popen(
        map(str, [sys.executable, *words]), env=os.environ | {"HOME": str(tmp_path)}
    ) as child:
        while not ibm.holding.wait(0.05):
            assert child.poll() is None
        child.send_signal(signal.SIGKILL)
    summary = qlego("resume", run, *cap)
    assert summary["test"]["accuracy"] == summary["test_unmitigated"]["accuracy"] == 1
    assert {name: summary["usage"][name] for name in ibm.totals()} == ibm.totals()
    assert [job.circuits for job in ibm.jobs[:3]] == [5, 5, 5]
    (saved,) = (run / "evaluations").iterdir()
    assert json.loads(saved.read_text())["settings"]["backend.copies"] == 2
    page = (run / "report.html").read_text()
    assert "IBM quantum hardware: ibm_fez" in page
    assert "The layout on the chip" in page


def test_a_dry_run_gives_the_compiled_circuit_and_the_twins_score(qlego, run, ibm):
    alone, plan = (
        qlego("evaluate", run, *FEZ, "--set", f"backend.copies={copies}", "--dry-run")
        for copies in (1, "auto")
    )
    compiled, score = plan["compiled"], plan["preview"]["score"]
    assert (compiled["two_qubit_gates"], compiled["swaps"]) == (2, 0)
    assert compiled["copies"] == len(compiled["layout"]) == 10
    assert (alone["estimate"]["circuits"], plan["estimate"]["circuits"]) == (10, 1)
    assert score["low"] < score["value"] == 1
    assert ibm.posts == []


@needs_a_current_runtime
def test_a_new_calibration_changes_neither_the_copies_nor_the_jobs_of_a_journal(
    ibm, tmp_path, monkeypatch
):
    assert authorised(tmp_path, copies="auto").run(COUNTING).tolist() == COUNTED.tolist()
    assert ibm.jobs[0].circuits < len(DIGITS)
    monkeypatch.setattr("qlego_core.remote.regions._POOR_FACTOR", 1.0)
    monkeypatch.setattr("qlego_core.remote.regions._POOR_PER_QUBIT", 0.0)
    assert authorised(tmp_path, copies="auto").run(COUNTING).tolist() == COUNTED.tolist()
    assert len(ibm.jobs) == 1
    authorised(tmp_path / "new", copies="auto").run(COUNTING)
    assert ibm.jobs[1].circuits == len(DIGITS)
