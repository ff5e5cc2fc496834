"""What `sim` takes whole, against the same circuits lowered to basic gates."""

import numpy as np
import pytest
import torch

from qlego_core import (
    Circuit,
    CircuitLayer,
    Gate,
    Noise,
    Pauli,
    Probabilities,
    QlegoError,
    Slot,
)
from qlego_core.simulator.backend import Simulator
from tests.circuit.support import assert_same, in_pennylane, random_gate, scrambled, slots_for
from tests.circuit.test_gates import float64, noisy  # noqa: F401
from tests.simulator.circuits import layered, request_for


class Lowering(Simulator):
    def runs_natively(self, circuit, noise):
        return ()


def sent(circuit, **settings):
    sent = CircuitLayer(circuit, **settings).compiled.sent
    return {gate.name for gate in sent.gates} | {type(each).__name__ for each in sent.observables}


def executed_on(layer):
    return layer.compiled.plan(1).executed_on


@pytest.mark.parametrize(("qubits", "batch"), [(6, 19), (11, 2), (12, 3), (15, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_amplitudes_matrices_and_probabilities_match_their_lowering(qubits, batch, seed):
    rng = np.random.default_rng(seed)
    on = rng.permutation(qubits)
    gates = [
        Gate("AMPLITUDES", on[:2], Slot(0)),
        Gate("STATE", on[2:4], Slot(0, shared=True)),
        Gate("STATE" if seed else "AMPLITUDES", on[4:5], Slot(4)),
    ][seed % 2 :]
    for _ in range(2):
        gates += scrambled(qubits, rng)
        gates += [random_gate(name, qubits, rng) for name in ("UNITARY", "CRY", "CNOT", "RZZ") * 3]
    outputs = [Probabilities(on[3:0:-1]), Pauli("XY", on[4:6]), Probabilities(on[2:6])]
    circuit = Circuit(qubits, gates, outputs, sample_slots=8, shared_slots=8)
    noise = Noise(readout=rng.uniform(0.02, 0.1, qubits), readout_bias=0.01) if seed else None
    whole, lowered = (
        CircuitLayer(circuit, backend=kind(method="statevector"), noise=noise)
        for kind in (Simulator, Lowering)
    )
    assert {"UNITARY", "STATE", "Probabilities"} <= sent(
        circuit, backend=whole.compiled.backend.instance
    )
    assert_same(whole, lowered, slots_for(circuit, batch))


def test_a_matrix_on_eight_of_eleven_qubits_matches_numpy():
    rng = np.random.default_rng(0)
    matrix = np.linalg.qr(rng.normal(size=(256, 256)) + 1j * rng.normal(size=(256, 256)))[0]
    on, state = rng.permutation(11), rng.normal(size=2048)
    gates = [Gate("AMPLITUDES", on, Slot(0)), Gate("UNITARY", on[:8], matrix=matrix)]
    found = CircuitLayer(Circuit(11, gates, [Probabilities(on)]))(torch.tensor(state))
    expected = np.abs(matrix @ state.reshape(256, 8)).ravel() ** 2 / (state @ state)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_few_amplitudes_or_outcomes_leave_a_wide_chain_to_the_window():
    chain = layered(60, 2)
    gates = [Gate("AMPLITUDES", (0, 1), Slot(0)), *chain.gates]
    gates.append(random_gate("UNITARY", 3, np.random.default_rng(0)))
    assert "exact" in executed_on(CircuitLayer(Circuit(60, gates, [Probabilities((1, 2, 3))])))


def channels(qubits, rng, widths):
    gates = [*scrambled(qubits, rng), *layered(qubits, 1, "ring").gates]
    while widths:
        if len((gate := random_gate("KRAUS", qubits, rng)).qubits) == widths[-1]:
            gates += [gate, random_gate("CRX", qubits, rng)]
            widths = widths[:-1]
    return Circuit(qubits, gates, sample_slots=4, shared_slots=16)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("method", ["window", "contraction"])
def test_channels_meet_no_noise_of_their_own(method):
    rng = np.random.default_rng(0)
    noise = Noise(depolarizing=(0.01, 0.02, 0.03), damping=0.02, two_qubit=0.01)
    circuit = channels(3, rng, (1, 2, 1) if method == "window" else (1,))
    layer = CircuitLayer(circuit, noise=noise, options={"backend.method": method})
    lowered = layer.compiled.sent
    assert_same(layer, in_pennylane(lowered, noisy(noise)), slots_for(circuit, 1))


def test_channels_run_on_spare_qubits_where_the_state_is_a_vector():
    circuit, noise = channels(3, np.random.default_rng(1), (1, 2)), Noise(dephasing=0.01)
    exact, pure = (
        CircuitLayer(circuit, backend=Simulator(method=m)) for m in ("window", "statevector")
    )
    assert_same(exact, pure, slots_for(circuit))
    request = request_for(exact.compiled.sent, 1, noise=noise)
    sampled = Simulator(method="trajectories", trajectories=1600).run(request)
    np.testing.assert_allclose(sampled, Simulator().run(request), atol=4 / 1600**0.5)


def test_spare_qubits_need_no_rates_of_their_own():
    circuit = channels(3, np.random.default_rng(1), (1, 2))
    listed = Noise(dephasing=(0.01,) * 3, readout=(0.02,) * 3, readout_bias=0.01)
    alike = Noise(dephasing=(0.01,) * 3, readout=0.02, readout_bias=0.01)
    layers = (CircuitLayer(circuit, noise=noise) for noise in (listed, alike))
    assert_same(*layers, slots_for(circuit, 1))


def test_a_channel_after_every_gate_of_a_wide_chain_takes_no_spare_qubit():
    chain, kraus = layered(30, 3), Noise.kraus("damping", 0.05)
    gates = []
    for gate in chain.gates:
        gates += [gate, Gate("KRAUS", gate.qubits, matrix=kraus)] if gate.angle else [gate]
    written = CircuitLayer(Circuit(30, gates))
    assert "window of 3 qubits" in executed_on(written)
    assert_same(written, CircuitLayer(chain, noise="damping=0.05"), slots_for(chain))


def test_a_request_that_the_core_would_have_lowered_is_refused():
    joint = Circuit(1, [Gate("H", (0,))], [Probabilities((0,))])
    for request in (
        request_for(joint, noise=Noise(damping=0.1)),
        request_for(Circuit(1, [Gate("RESET", (0,))])),
    ):
        with pytest.raises(QlegoError, match="CircuitLayer"):
            Simulator().run(request)
