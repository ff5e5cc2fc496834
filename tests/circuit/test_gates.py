"""The whole table against PennyLane, in values and gradients."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from qlego_core import Circuit, CircuitLayer, Gate, Noise, Pauli, Probabilities, QlegoError, Slot
from qlego_core.circuit.lowering import lower_gates
from qlego_core.circuit.table import BASIC, GATES
from tests.circuit.support import (
    UNITARY,
    assert_same,
    circuits,
    in_pennylane,
    outcome,
    random_gate,
    random_outputs,
    scrambled,
    slots_for,
    with_slots,
)
from tests.simulator.circuits import EVERY_CHANNEL
from tests.simulator.reference import _noise_after
from tests.support import OnlyRuns

STRINGS = [Pauli(letters, (0, 1, 2)) for letters in ("XYZ", "ZXX", "YZY")]
STRINGS += [Pauli(letter, (qubit,)) for qubit in range(3) for letter in "XYZ"]


class NoisyOnlyRuns(OnlyRuns):
    applies_noise = True


@pytest.fixture
def float64():
    """PennyLane rounds channels to torch's default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def noisy(noise):
    def after(gate):
        if gate.name != "KRAUS":
            _noise_after(gate, noise)

    return after


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", [*UNITARY, "KRAUS"])
def test_each_gate_matches_pennylane_by_both_gradients(name):
    rng = np.random.default_rng(len(name))
    gates = [*scrambled(3, rng), *(random_gate(name, 3, rng) for _ in range(2))]
    circuit, plugin = with_slots(3, gates, STRINGS), OnlyRuns()
    slots = slots_for(circuit, 1)
    expected = outcome(in_pennylane(circuit), slots)
    for backend in ("sim", plugin):
        found = outcome(CircuitLayer(circuit, backend=backend), slots)
        torch.testing.assert_close(found, expected, atol=1e-9, rtol=0)
    assert {gate.name for gate in plugin.requests[0].circuit.gates} <= BASIC


@settings(max_examples=15)
@given(circuits())
def test_any_circuit_matches_pennylane_in_every_output(circuit):
    slots = slots_for(circuit)
    assert_same(CircuitLayer(circuit), in_pennylane(circuit), slots)
    assert_same(CircuitLayer(circuit, backend=(plugin := OnlyRuns())), CircuitLayer(circuit), slots)
    assert {type(output) for output in plugin.requests[0].circuit.observables} == {Pauli}


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("names", np.array_split(UNITARY, 4), ids=lambda names: names[0])
def test_noise_follows_the_basic_gates_of_each_gate(names):
    rng, noise = np.random.default_rng(1), replace(EVERY_CHANNEL, readout=0.0)
    noise = Noise(**{name: value / 10 for name, value in vars(noise).items()})
    gates = [*scrambled(3, rng), *(random_gate(str(name), 3, rng) for name in names)]
    circuit = with_slots(3, gates, random_outputs(3, rng))
    expected = in_pennylane(lower_gates(circuit), noisy(noise))
    assert_same(CircuitLayer(circuit, noise=noise), expected, slots_for(circuit, 1))


@settings(max_examples=10)
@given(circuits(gates=3))
def test_every_backend_gives_the_same_under_noise(circuit):
    sim, plugin = (
        CircuitLayer(circuit, noise=EVERY_CHANNEL, backend=each)
        for each in ("sim", NoisyOnlyRuns())
    )
    assert_same(sim, plugin, slots_for(circuit, 1))


@pytest.mark.parametrize("cond", [{0: 1}, {0: 0}, {0: 1, 3: 0}], ids=str)
def test_gates_on_measured_bits_match_pennylane(cond):
    rng = np.random.default_rng(2)
    measured = [Gate("MEASURE", (qubit,)) for qubit in cond]
    switched = [random_gate(name, 3, rng, cond=cond) for name in UNITARY]
    gates = [*scrambled(4, rng), Gate("CNOT", (0, 1)), *measured, *switched]
    circuit = with_slots(4, gates, STRINGS)
    assert_same(CircuitLayer(circuit), in_pennylane(circuit), slots_for(circuit, 1))


def test_resets_and_repeated_measurements_match_pennylane():
    rng = np.random.default_rng(3)
    gates = [
        *scrambled(3, rng),
        Gate("CRY", (0, 1), Slot(0)),
        Gate("RESET", (1,)),
        Gate("MEASURE", (0,)),
        Gate("RESET", (0,)),
        Gate("RX", (0,), Slot(1), cond={0: 1}),
        Gate("MEASURE", (0,)),
        Gate("RY", (1,), Slot(0, shared=True), cond={0: 1}),
    ]
    circuit = with_slots(3, gates, STRINGS)
    assert_same(CircuitLayer(circuit), in_pennylane(circuit), slots_for(circuit))


def test_teleportation_needs_no_spare_qubit():
    gates = [Gate("RY", (0,), Slot(0)), Gate("H", (1,)), Gate("CNOT", (1, 2))]
    gates += [Gate("CNOT", (0, 1)), Gate("H", (0,)), Gate("MEASURE", (0,)), Gate("MEASURE", (1,))]
    gates += [Gate("X", (2,), cond={1: 1}), Gate("Z", (2,), cond={0: 1})]
    circuit = Circuit(3, gates, [Pauli("Z", (2,)), Pauli("X", (2,))])
    angle = torch.tensor([0.7])
    torch.testing.assert_close(CircuitLayer(circuit)(angle), torch.cat([angle.cos(), angle.sin()]))
    assert lower_gates(circuit).qubits == 3


@pytest.mark.parametrize("backend", ["sim", OnlyRuns()], ids=["sim", "lowered"])
@pytest.mark.parametrize("name", ["AMPLITUDES", "STATE"])
def test_sparse_and_even_amplitudes_have_the_right_gradient(name, backend):
    gates = [Gate(name, (2, 0, 1), Slot(0)), *scrambled(3, np.random.default_rng(4))]
    circuit = Circuit(3, gates, STRINGS)
    rows = torch.zeros(4, circuit.sample_slots, dtype=torch.float64)
    rows[0, 0], rows[1, -1], rows[2], rows[3, :3] = 1, -2, 1, torch.tensor([0.5, -1, 2])
    assert_same(CircuitLayer(circuit, backend=backend), in_pennylane(circuit), [rows, rows[0, :0]])


def test_amplitudes_of_any_size_are_normalised_and_zeros_give_the_ground_state():
    layer = CircuitLayer(Circuit(1, [Gate("AMPLITUDES", (0,), Slot(0))], [Probabilities((0,))]))
    rows = torch.tensor([[3e30, 4e30], [3e-30, -4e-30], [0, 0]])
    values, by_row, _ = outcome(layer, [rows, rows[0, :0]])
    torch.testing.assert_close(values, torch.tensor([[0.36, 0.64], [0.36, 0.64], [1, 0]]))
    assert by_row.isfinite().all()


def test_a_backend_gets_the_gates_that_it_names_unless_they_are_noisy_or_shifted():
    class Native(NoisyOnlyRuns):
        differentiates = True

        def runs_natively(self, circuit, noise):
            return GATES.keys() - {"KRAUS"}

    circuit = Circuit(2, [Gate("CRX", (0, 1), 0.3), Gate("SWAP", (0, 1))])

    def names(**settings):
        sent = CircuitLayer(circuit, backend=Native(), **settings).compiled.sent
        return {gate.name for gate in sent.gates}

    assert names() == names(noise="readout=0.1") == {"CRX", "SWAP"}
    assert names(noise="damping=0.1") == names(gradient="spsa") == {"RX", "CZ", "CNOT"}


def test_a_dilated_channel_refuses_noise_on_its_gates():
    circuit = Circuit(1, [Gate("KRAUS", (0,), matrix=Noise.kraus("damping", 0.3))])
    with pytest.raises(QlegoError, match="Write all the noise as channels"):
        CircuitLayer(circuit, backend=NoisyOnlyRuns(), noise="dephasing=0.1")
