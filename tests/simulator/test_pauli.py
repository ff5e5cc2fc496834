"""Pauli propagation: exact against PennyLane, and truncated against exact methods."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import Gate, Noise, Slot
from qlego_core.simulator.backend import Simulator
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    circuits,
    device_noise,
    outcome,
    request_for,
)
from tests.simulator.reference import reference

PAULI, WINDOW = Simulator(method="pauli"), Simulator(method="window")


def data_at_the_start(circuit):
    """The same gates with every slot shared, after a rotation of each qubit by its sample."""
    opening = [Gate("RY", (u,), Slot(u % 4)) for u in range(circuit.qubits)]
    gates = (
        replace(gate, angle=replace(gate.angle, shared=True))
        if isinstance(gate.angle, Slot)
        else gate
        for gate in circuit.gates
    )
    return replace(circuit, gates=(*opening, *gates))


@settings(max_examples=10)
@given(circuit=circuits(most=3, gates=16), shared=st.booleans(), data=st.data())
def test_values_and_gradients_match_pennylane(circuit, shared, data):
    noise = data.draw(st.just(Noise()) | device_noise(circuit.qubits))
    circuit = data_at_the_start(circuit) if shared else circuit
    request = request_for(circuit, 2, dtype=np.float64, noise=noise)
    assert_same(outcome(PAULI, request), reference(request), 1e-6)


@settings(max_examples=30)
@given(circuit=circuits(least=2, most=6, gates=50), shared=st.booleans(), data=st.data())
def test_values_and_gradients_match_the_window(circuit, shared, data):
    noise = data.draw(
        st.sampled_from([Noise(), Noise(dephasing=0.1, two_qubit=0.1), EVERY_CHANNEL])
    )
    circuit = data_at_the_start(circuit) if shared else circuit
    request = request_for(circuit, 19 if shared else 2, dtype=np.float64, noise=noise)
    assert_same(outcome(PAULI, request), outcome(WINDOW, request), 1e-10)
