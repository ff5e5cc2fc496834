"""The circuits and noise that backends are tried on. No symmetry hides a mistake in them."""

import numpy as np

from qlego_core.circuit import Circuit, Gate, Pauli, Slot
from qlego_core.circuit.noise import CHANNELS, Noise
from qlego_core.protocols.backend import Request

# The first and second qubits are 1, and the rest 0.
BITS = Circuit(5, (Gate("X", (0,)), Gate("CNOT", (0, 1)), Gate("CNOT", (3, 0))))

ONE_QUBIT = Circuit(1, (Gate("RY", (0,), Slot(0)),))

# Every gate, slots that feed several gates, and observables in every basis.
EVERY_GATE = Circuit(
    3,
    (
        Gate("RY", (0,), Slot(0)),
        Gate("H", (1,)),
        Gate("RX", (2,), Slot(1, scale=-0.7, offset=0.4)),
        Gate("RZ", (1,), Slot(0, shared=True)),
        Gate("S", (1,)),
        Gate("CNOT", (2, 0)),
        Gate("RX", (1,), Slot(1, shared=True, scale=1.3, offset=-0.2)),
        Gate("X", (0,)),
        Gate("CZ", (1, 2)),
        Gate("RY", (2,), Slot(0, shared=True, scale=0.5)),
        Gate("RX", (0,), 0.6),
        Gate("RY", (1,), Slot(0, scale=0.8)),
    ),
    (
        *(Pauli("Z", (qubit,)) for qubit in (2, 0, 1)),
        Pauli("Y", (0,)),
        Pauli("X", (1,)),
        Pauli("ZX", (2, 1)),
        Pauli("YXZ", (0, 1, 2)),
    ),
)

# Pairs that no line of qubits holds as neighbours, a qubit left idle, and a slot left unread.
SCRAMBLED = Circuit(
    6,
    (
        *(Gate("RY", (qubit,), Slot(slot)) for slot, qubit in enumerate((3, 0, 5, 1, 2))),
        *(Gate("CNOT", pair) for pair in ((5, 0), (1, 3), (0, 2), (3, 5))),
        Gate("RX", (0,), Slot(1, shared=True)),
    ),
)

# Shallow, with large values and coherences, so that each channel moves one by far more than
# shots do. The two H gates cancel, but their noise does not.
FRAGILE = Circuit(
    3,
    (
        Gate("X", (0,)),
        Gate("H", (1,)),
        Gate("H", (1,)),
        Gate("RY", (2,), Slot(0, scale=0.2, offset=np.pi / 2)),
        Gate("CNOT", (0, 1)),
        Gate("CZ", (2, 1)),
    ),
    (Pauli("Z", (0,)), Pauli("Z", (1,)), Pauli("X", (2,)), Pauli("ZZ", (0, 1))),
)

NOISES = {f"{channel}=0.2": Noise.parse(f"{channel}=0.2") for channel in CHANNELS} | {
    "all five channels": Noise(
        depolarizing=0.06, dephasing=0.03, damping=0.15, two_qubit=0.08, readout=0.04
    ),
    "noise that differs by qubit and pair": Noise(
        depolarizing=(0.2, 0.0, 0.03),
        dephasing=(0.0, 0.02, 0.15),
        damping=(0.0, 0.1, 0.05),
        two_qubit=((1, 2, 0.25),),
    ),
    "biased readout": Noise(readout=(0.15, 0.02, 0.1), readout_bias=(0.12, -0.02, -0.08)),
}


def request_for(circuit: Circuit, batch: int, shots: int | None, dtype: type = float) -> Request:
    random = np.random.default_rng(batch)
    per_sample = random.uniform(-1.5, 1.5, (batch, circuit.sample_slots))
    shared = random.uniform(-1.5, 1.5, circuit.shared_slots)
    return Request(circuit, per_sample.astype(dtype), shared.astype(dtype), shots=shots)
