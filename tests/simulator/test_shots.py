"""Outputs of one basis share their shots, whichever source draws them."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import stats

from qlego_core import (
    Backend,
    Circuit,
    CircuitLayer,
    Gate,
    Noise,
    Pauli,
    PauliSum,
    Probabilities,
    Variance,
)
from qlego_core.simulator import shots
from qlego_core.simulator.backend import Simulator
from tests.simulator.circuits import EVERY_CHANNEL, brick_wall, layered, request_for

BIASED = replace(EVERY_CHANNEL, readout=0.1, readout_bias=0.05)
SIM, ROWS = Simulator(), 4000


class Plain(Backend):
    """Exact values of Pauli strings, and no shots that could be trusted."""

    applies_noise = samples_shots = True

    def run(self, request):
        assert request.shots is None
        return SIM.run(request)


def ghz(qubits, outputs=()):
    gates = [Gate("H", (0,)), *(Gate("CNOT", (u, u + 1)) for u in range(qubits - 1))]
    return Circuit(qubits, gates, outputs)


def repeated(request, rows=ROWS):
    return replace(request, per_sample=request.per_sample[:1].repeat(rows, axis=0))


def source_of(backend, request, effort=shots._FOR_A_RESULT):
    return {type(source).__name__ for source in shots._sampling(backend, request, effort)[0]}


@pytest.mark.parametrize("qubits", [2, 11, 40])
@pytest.mark.parametrize("count", [1, 1000])
def test_the_qubits_of_a_ghz_state_agree_in_results_and_in_training(qubits, count):
    request = repeated(request_for(ghz(qubits), shots=count), 500)
    for values in SIM.run(request), SIM.run_with_vjp(request)[0]:
        np.testing.assert_allclose(values, values[:, :1].repeat(qubits, axis=1), atol=1e-6)
        assert values[:, 0].var() * count == pytest.approx(1, rel=0.25)


def mixed_letters(qubits):
    """One basis of X, Y and Z, with a longer string, a repeated one, and a qubit left out."""
    letters = ("ZZZXYZ" * qubits)[:qubits]
    singles = [Pauli(letters[u], (u,)) for u in range(1, qubits)]
    return *singles, Pauli(letters[1:4], (1, 2, 3)), singles[0]


@pytest.mark.parametrize(
    ("source", "backend", "circuit", "noise", "count"),
    [
        ("FromStrings", SIM, layered(6, 2), BIASED, 3),
        ("FromProbabilities", SIM, layered(11, 2), Noise(readout=0.1, readout_bias=0.05), 3),
        ("Sequential", SIM, layered(14, 2), BIASED, 1),
        ("Sequential", SIM, layered(70, 1), BIASED, 1000),
        ("Covariance", SIM, layered(12, 2, "ring"), BIASED, 100),
        ("Covariance", Simulator(method="cones"), brick_wall(14, 1), BIASED, 100),
        ("Covariance", Plain(), layered(12, 2), BIASED, 32),
    ],
)
def test_each_source_gives_the_exact_means_and_covariance(source, backend, circuit, noise, count):
    outputs = mixed_letters(circuit.qubits)
    request = request_for(replace(circuit, observables=outputs), 1, noise=noise, spread=0.7)
    near = [(a, b) for a, b in combinations(range(len(outputs)), 2) if a < 13 > b or a == 0]
    letters = [set(zip(each.qubits, each.letters, strict=True)) for each in outputs]
    products = [sorted(letters[a] ^ letters[b]) for a, b in near]
    strings = [Pauli("".join(x for _, x in own), [u for u, _ in own]) for own in products if own]
    means = SIM.run(request)[0]
    found = iter(SIM.run(replace(request, circuit=replace(circuit, observables=strings)))[0])
    exact = [next(found) if own else 1 for own in products] - means[np.array(near)].prod(axis=1)

    request = repeated(replace(request, shots=count))
    assert source_of(backend, request) == {source}
    errors = (shots.sample(backend, request) - means) * np.sqrt(count)
    assert np.abs(errors.mean(axis=0)).max() < 4.5 / np.sqrt(ROWS)
    np.testing.assert_allclose(errors.var(axis=0), 1 - means**2, atol=0.1)
    np.testing.assert_allclose(
        errors[:, np.array(near)].prod(axis=2).mean(axis=0), exact, atol=0.08
    )
    assert np.abs(exact[:-1]).max() > 0.2


def test_single_shots_have_the_distribution_of_default_mixed():
    from tests.simulator.reference import _noise_after, qml

    circuit = layered(4, 2)
    request = request_for(circuit, 1, noise=replace(EVERY_CHANNEL, two_qubit=0.3), spread=1)

    @qml.qnode(qml.device("default.mixed", wires=4))
    def probabilities():
        angles = iter(request.angles()[0])
        for gate in circuit.gates:
            getattr(qml, gate.name)(*([next(angles)] if gate.angle else []), wires=gate.qubits)
            _noise_after(gate, request.noise)
        for qubit in range(4):
            qml.BitFlip(request.noise.readout, qubit)
        return qml.probs()

    (basis,) = shots._bases(circuit)
    bits = SIM.single_shots(request, basis)(repeated(request, 200), 100, np.random.default_rng(0))
    counts = np.bincount([8, 4, 2, 1] @ bits.reshape(4, -1), minlength=16)
    assert stats.chisquare(counts, probabilities() * counts.sum()).pvalue > 0.001


@pytest.mark.parametrize("qubits", [3, 30])
def test_groups_of_shots_vary_as_so_many_shots_do(qubits):
    for count in 64, 6400:
        request = repeated(request_for(ghz(qubits), shots=count), 100)
        totals = shots.sample(SIM, request, 32).mean(axis=1).reshape(100, 32)
        assert totals.var(axis=1, ddof=1).mean() * count / 32 == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("backend", ["sim", Plain()])
@pytest.mark.parametrize("noise", [None, "depolarizing=0.05,two_qubit=0.1"])
def test_probabilities_and_expectations_come_from_the_same_shots(backend, noise):
    outputs = [Pauli("Z", (2,)), Probabilities((2, 0)), Pauli("X", (2,)), Probabilities((0,))]
    layer = CircuitLayer(ghz(3, outputs), backend=backend, noise=noise, shots=5)
    z, both, x, first = layer(torch.zeros(200, 0)).split([1, 4, 1, 2], dim=1)
    torch.testing.assert_close(z[:, 0], both @ torch.tensor([1.0, 1, -1, -1]))
    torch.testing.assert_close(first, both[:, :2] + both[:, 2:])
    assert both.min() == 0
    assert abs(np.corrcoef(z[:, 0], x[:, 0])[0, 1]) < 0.25


@pytest.mark.parametrize("qubits", [3, 20])
def test_the_variance_of_a_sum_is_that_of_its_shots(qubits):
    total = PauliSum([(1, Pauli("Z", (u,))) for u in range(qubits)])
    layer = CircuitLayer(ghz(qubits, [total, Variance(total)]), shots=4)
    mean, variance = layer(torch.zeros(100, 0)).T
    torch.testing.assert_close(variance, qubits**2 - mean**2, atol=1e-3, rtol=0)


@pytest.mark.parametrize("count", [10, 1000])
def test_a_nan_stays_in_its_own_sample_at_any_width(count):
    request = request_for(layered(20, 1), shots=count)
    request.per_sample[1, 0] = np.nan
    assert np.isnan(SIM.run(request)).any(axis=1).tolist() == [False, True, False]
