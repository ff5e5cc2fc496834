"""The twin of the compiled circuit, against Aer's density matrix of what would be sent."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit_aer import AerSimulator

from qlego_core import Circuit, Gate, Noise, Pauli, Request, Slot, entangling_layer
from qlego_heron.backend import Heron
from qlego_heron.sampling import Rehearsal

# A twin draws shots, and these leave an error of 0.001.
SHOTS = 1_000_000
FAR_PAIRS = tuple(Gate("CNOT", pair) for pair in ((0, 2), (1, 3), (3, 0), (2, 1), (0, 1)))


def request_for(couplings, layers=3):
    gates = []
    for layer in range(layers):
        gates += [Gate("RY", (qubit,), Slot(4 * layer + qubit)) for qubit in range(4)]
        gates += couplings
    angles = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 4 * layers))
    return Request(Circuit(4, tuple(gates)), angles, np.zeros(0), shots=SHOTS)


def on_aer(compiled, request, *, noisy=True):
    """⟨Z⟩ with no shot noise, and with readout error if `noisy`."""
    rehearsal = Rehearsal(compiled, noisy=noisy)
    cut = rehearsal.cut.remove_final_measurements(inplace=False)
    for qubit in compiled.ends:
        cut.save_probabilities([compiled.used.index(qubit)], label=str(qubit))
    bound = [cut.assign_parameters(row) for row in request.angles()[:, compiled.columns]]
    result = AerSimulator(method="density_matrix", noise_model=rehearsal.model).run(bound).result()
    ones = np.array([[result.data(n)[str(q)][1] for q in compiled.ends] for n in range(len(bound))])
    up, down = noisy * np.array([compiled.chip.misread(qubit) for qubit in compiled.ends]).T
    return 1 - 2 * (ones * (1 - down) + (1 - ones) * up)


@pytest.mark.parametrize("couplings", [entangling_layer(4, "ring"), FAR_PAIRS], ids=["ring", "far"])
def test_the_twin_of_a_routed_circuit_is_aers(couplings):
    request, backend = request_for(couplings), Heron(simulation="twin")
    compiled = backend._place(request.circuit).regions[0]
    assert backend.layout(request.circuit, Noise()).swaps > 0
    exact = on_aer(compiled, request)
    assert np.abs(on_aer(compiled, request, noisy=False) - exact).mean() > 0.03
    np.testing.assert_allclose(backend.run(request), exact, atol=0.005)


@pytest.mark.parametrize("groups", [1, 32])
def test_entangled_qubits_shots_vary_together_as_on_aer(groups):
    circuit = Circuit(4, (Gate("RY", (0,), Slot(0)), *entangling_layer(4, "chain")))
    rows = 1600 // groups
    request = Request(circuit, np.ones((rows, 1)), np.zeros(0), shots=64 * groups)
    twin = Heron(simulation="twin").measure(request, groups).raw
    one = replace(request, per_sample=request.per_sample[:1], shots=64 * 1600)
    aer = Heron(simulation="aer").measure(one, 1600).raw
    assert aer.sum(axis=1).var() > 3 * aer.var(axis=0).sum()
    np.testing.assert_allclose(np.cov(twin.T), np.cov(aer.T), rtol=0.15)
    np.testing.assert_allclose(twin.mean(axis=0), aer.mean(axis=0), atol=0.015)


@pytest.mark.parametrize("twirling", [False, True])
def test_the_noisier_twin_loses_twice_the_signal_and_has_stray_phases_unless_twirled(twirling):
    """Two CZs undo each other, so qubit 0 should end with X = 1 and Y = 0."""
    twice = (Gate("CZ", (0, 1)), Gate("RX", (1,), Slot(0))) * 2
    outputs = Pauli("X", (0,)), Pauli("Y", (0,))
    circuit = Circuit(2, (Gate("H", (0,)), *twice), outputs)
    request = Request(circuit, np.zeros((1, 1)), np.zeros(0))
    heron = Heron(device="ibm_fez", twirling=twirling)
    twins, layout = heron.twins_for(circuit, Noise()), heron.layout(circuit, Noise())
    bias = 2 * layout.noises[0].on_qubit(0).readout_bias
    x, y = twins.measure(request).raw[0] - bias
    noisier_x, noisier_y = twins.noisier().measure(request).raw[0] - 2 * bias
    assert 1 - np.hypot(noisier_x, noisier_y) == pytest.approx(2 * (1 - x), rel=0.03)
    assert y == pytest.approx(0, abs=1e-9)
    assert (abs(noisier_y) > 1e-3) != twirling == (bias == 0)


def test_the_noisier_twins_readout_is_corrected_by_the_calibration_alone():
    request = Request(Circuit(1, (Gate("RX", (0,), Slot(0)),)), np.full((1, 1), np.pi), np.zeros(0))
    twins = Heron(mitigation=True).twins_for(request.circuit, Noise())
    plain, noisier = twins.measure(request), twins.noisier().measure(request)
    assert plain.mitigated[0, 0] == pytest.approx(-1, abs=1e-3)
    assert noisier.mitigated[0, 0] == pytest.approx(plain.raw[0, 0], abs=1e-3)


def test_a_dry_run_gives_the_score_under_both_twins(qlego, run):
    found = qlego("evaluate", run, "--backend", "heron", "--dry-run")["preview"]
    assert found["score"]["high"] >= found["noisier_score"]["value"] >= found["score"]["low"]


def test_a_qubit_that_waits_decays_at_its_t1():
    busy = (Gate("RY", (1,), Slot(1)), Gate("CZ", (1, 2))) * 200
    gates = (Gate("RX", (0,), Slot(0)), Gate("CZ", (0, 1)), *busy)
    request = Request(Circuit(3, gates), np.array([[np.pi, 0.3]]), np.zeros(0), shots=SHOTS)
    backend = Heron(simulation="twin", mitigation=True)
    compiled = backend._place(request.circuit).regions[0]
    chip, qubit = compiled.chip, compiled.homes[0]
    waited = compiled.seconds - chip.seconds("measure", qubit)
    left = np.exp(-waited / chip.target.qubit_properties[qubit].t1)
    assert left < 0.95
    assert backend.run(request)[0, 0] == pytest.approx(1 - 2 * left, abs=0.015)


def test_extrapolation_on_the_twin_is_that_of_aer_on_the_folded_circuits():
    request = request_for(entangling_layer(4, "chain"))
    backend = Heron(simulation="twin", mitigation="zne")
    compiled = backend._place(request.circuit).regions[0]
    clean = on_aer(compiled, request, noisy=False)
    np.testing.assert_allclose(on_aer(compiled.folded(5), request, noisy=False), clean, atol=1e-9)
    up, down = np.array([compiled.chip.misread(qubit) for qubit in compiled.ends]).T
    read = np.array([on_aer(compiled.folded(scale), request) for scale in (1, 3, 5)])
    corrected = (read - (down - up)) / (1 - up - down)
    at_zero = np.polyfit([1, 3, 5], corrected.reshape(3, -1), 2)[-1].reshape(clean.shape)
    extrapolated = backend.run(replace(request, seed=1))
    np.testing.assert_allclose(extrapolated, at_zero, atol=0.007)
    assert np.abs(extrapolated - clean).mean() < np.abs(corrected[0] - clean).mean() / 3
