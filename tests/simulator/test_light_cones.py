"""A light cone for each output: against PennyLane, and against the whole circuit's window."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import Circuit, Gate, Noise, Pauli, Slot, entangling_layer
from qlego_core.blocks.layers import phase_layer, rotation_layer
from qlego_core.circuit.lowering import lower_gates
from qlego_core.simulator.backend import Simulator
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    circuits,
    device_noise,
    layered,
    outcome,
    request_for,
)
from tests.simulator.reference import reference

CONES, WINDOW = Simulator(method="cones"), Simulator(method="window")


def on_lattice(qubits, layers, entangler):
    gates = [Gate("RY", (u,), Slot(u)) for u in range(qubits)]
    for layer in range(layers):
        gates += (*phase_layer(qubits, entangler), *rotation_layer(qubits, layer))
    return Circuit(qubits, gates)


def diagonal_gates(random, qubits):
    """Gates that mostly commute, and channels of the kinds that a twin has."""
    for _ in range(8):
        pair, slot = random.permutation(qubits)[:2], Slot(int(random.integers(4)))
        channel = Noise.kraus(random.choice(["damping", "dephasing"]), 0.3)
        yield random.choice(
            [
                Gate("CZ", pair),
                Gate("CNOT", pair),
                Gate("RZZ", pair, slot),
                Gate("CPHASE", pair, slot),
                Gate("RZ", pair[:1], slot),
                Gate("KRAUS", pair[:1], matrix=channel),
            ]
        )


@settings(max_examples=20)
@given(circuit=circuits(least=3, most=6, gates=10), seed=st.integers(0, 2**32), data=st.data())
def test_cones_match_the_whole_circuit(circuit, seed, data):
    random, qubits = np.random.default_rng(seed), circuit.qubits
    last = [Gate(random.choice(["RX", "RZ"]), (u,), Slot(u % 4)) for u in range(qubits)]
    gates = (*circuit.gates, *diagonal_gates(random, qubits), *last)
    circuit = lower_gates(replace(circuit, gates=gates), {"KRAUS"})
    noise = data.draw(device_noise(qubits) | st.sampled_from([Noise(), Noise(two_qubit=0.2)]))
    request = request_for(circuit, 17, noise=noise)
    assert_same(outcome(CONES, request), outcome(WINDOW, request), 3e-5)


def around(circuit, qubit, radius):
    """The gates within so many steps of a qubit, on qubits that are numbered afresh."""
    near = {qubit}
    for _ in range(radius):
        near |= {q for gate in circuit.gates if near & {*gate.qubits} for q in gate.qubits}
    number = {old: new for new, old in enumerate(sorted(near))}
    kept = (gate for gate in circuit.gates if near >= {*gate.qubits})
    gates = [replace(gate, qubits=[number[q] for q in gate.qubits]) for gate in kept]
    return replace(
        circuit, qubits=len(near), gates=gates, observables=[Pauli("Z", [number[qubit]])]
    )


@pytest.mark.parametrize(
    ("circuit", "qubit", "radius", "noise"),
    [
        (on_lattice(156, 3, "heavy-hex"), 23, 3, Noise()),
        (on_lattice(100, 2, "grid"), 44, 2, Noise(readout=0.1)),
        # The noise of a gate at the cone's edge counts, although the gate doesn't.
        (on_lattice(156, 2, "heavy-hex"), 0, 3, EVERY_CHANNEL),
    ],
    ids=["heavy-hex", "grid", "noisy"],
)
def test_one_output_of_a_lattice_matches_pennylane_on_its_neighbourhood(
    circuit, qubit, radius, noise
):
    request = request_for(replace(circuit, observables=[Pauli("Z", [qubit])]), 1, noise=noise)
    expected = reference(replace(request, circuit=around(circuit, qubit, radius)))
    assert_same(outcome(CONES, request), expected, 1e-5)


def test_the_planner_splits_a_noisy_lattice_into_cones():
    plan = Simulator().plan(
        request_for(layered(49, 2, "grid", reupload=True), 32, noise=EVERY_CHANNEL)
    )
    assert "exact, light cones of up to 13 qubits" in plan.executed_on
    assert plan.memory_bytes < 1e7


def test_a_layer_of_rzz_widens_a_cone_by_one_neighbour_in_any_order():
    gates = [Gate("H", (u,)) for u in range(30)]
    for layer in range(3):
        gates += (Gate("RZZ", (u, u + 1), Slot(2 * layer)) for u in range(29))
        gates += (Gate("RX", (u,), Slot(2 * layer + 1)) for u in range(30))
    request = request_for(lower_gates(Circuit(30, gates, [Pauli("ZZ", (14, 15))])))
    assert "light cones of up to 8 qubits" in CONES.plan(request).executed_on
    assert_same(outcome(CONES, request), outcome(Simulator(), request), 1e-5)


@pytest.mark.parametrize(("entangler", "most"), [("heavy-hex", 3), ("grid", 4)])
@pytest.mark.parametrize("qubits", [2, 3, 20, 156, 256])
def test_a_lattice_is_connected_and_its_cnots_commute(entangler, most, qubits):
    from scipy.sparse import coo_array, csgraph

    pairs = np.array([gate.qubits for gate in entangling_layer(qubits, entangler)]).T
    graph = coo_array((np.ones(pairs.shape[1]), pairs), (qubits, qubits))
    assert csgraph.connected_components(graph, directed=False)[0] == 1
    assert not {*pairs[0]} & {*pairs[1]}
    assert np.bincount(pairs.ravel()).max() <= most
