"""Circuits and requests for the simulator's tests."""

import itertools
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from qlego_core import Circuit, Gate, Noise, Pauli, Request, Slot, entangling_layer
from qlego_core.circuit import ROTATIONS

GATE_WIDTHS = {"RX": 1, "RY": 1, "RZ": 1, "H": 1, "S": 1, "X": 1, "CNOT": 2, "CZ": 2}

EVERY_CHANNEL = Noise(depolarizing=0.02, dephasing=0.03, damping=0.05, two_qubit=0.04, readout=0.02)


def layered(qubits, layers, entangler="chain", *, reupload=False):
    """The paper's circuit, perhaps with new per-sample rotations before every layer."""
    gates = []
    for layer in range(layers):
        if reupload or layer == 0:
            gates += [Gate("RY", (u,), Slot(layer * qubits + u)) for u in range(qubits)]
        for u in range(qubits):
            for k, name in enumerate(ROTATIONS):
                gates.append(Gate(name, (u,), Slot((layer * qubits + u) * 3 + k, shared=True)))
        gates += entangling_layer(qubits, entangler)
    return Circuit(qubits, gates)


def brick_wall(qubits, layers, link="CNOT"):
    """Per-sample rotations, then links on the even pairs and on the odd ones. With `link="ZZ"`
    each is an IQP circuit's CNOT, RZ, CNOT."""
    gates, slots = [], itertools.count()
    for _ in range(layers):
        gates += [Gate(name, (u,), Slot(next(slots))) for u in range(qubits) for name in ROTATIONS]
        for u in (*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)):
            gate = Gate(link.replace("ZZ", "CNOT"), (u, u + 1))
            gates += (
                [gate, Gate("RZ", (u + 1,), Slot(next(slots))), gate] if link == "ZZ" else [gate]
            )
    return Circuit(qubits, gates)


def renumbered(circuit):
    """The same circuit and observables, on shuffled qubits."""
    label = np.random.default_rng(0).permutation(circuit.qubits)
    gates, strings = (
        [replace(part, qubits=label[list(part.qubits)]) for part in parts]
        for parts in (circuit.gates, circuit.observables)
    )
    return Circuit(circuit.qubits, gates, strings)


def request_for(circuit, batch=3, *, dtype=np.float32, spread=np.pi, **settings):
    rng = np.random.default_rng(0)
    per_sample = rng.uniform(-np.pi, np.pi, (batch, circuit.sample_slots)).astype(dtype)
    shared = rng.uniform(-spread, spread, circuit.shared_slots).astype(dtype)
    return Request(circuit, per_sample, shared, **settings)


def cotangents_for(request):
    shape = len(request.per_sample), request.circuit.columns
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(request.per_sample.dtype)


def outcome(backend, request):
    """The values, and the gradients of both kinds of slot."""
    values, pullback = backend.run_with_vjp(request)
    return values, *pullback(cotangents_for(request))


def assert_same(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@st.composite
def circuits(draw, least=1, most=4, gates=24):
    """Any gates on any qubits, with slots used several times, and any Pauli strings."""
    qubits = draw(st.integers(least, most))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    names = [name for name, width in GATE_WIDTHS.items() if width <= qubits] + list(ROTATIONS)

    def gate(name):
        scale, offset = rng.uniform(-2, 2, 2).tolist()
        slot = Slot(int(rng.integers(4)), shared=rng.random() < 0.5, scale=scale, offset=offset)
        angle = (slot if rng.random() < 0.85 else offset) if name in ROTATIONS else None
        return Gate(name, rng.permutation(qubits)[: GATE_WIDTHS[name]], angle)

    def string():
        on = rng.permutation(qubits)[: rng.integers(1, min(qubits, 5) + 1)]
        return Pauli("".join(rng.choice(list("XYZ"), len(on))), on)

    # Opening with rotations keeps most expectations away from zero, where errors would hide.
    opening = [Gate("RY", (u,), rng.uniform(0, 3)) for u in range(qubits) if rng.random() < 0.8]
    body = [gate(str(name)) for name in rng.choice(names, gates - draw(st.integers(0, gates)))]
    strings = [string() for _ in range(draw(st.integers(0, 5)))]
    return Circuit(qubits, opening + body, strings, sample_slots=4, shared_slots=4)


@st.composite
def device_noise(draw, qubits):
    """Every channel, different on each qubit and each pair."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    names = "depolarizing", "dephasing", "damping", "readout"
    pairs = [(b, a, rng.uniform(0, 0.1)) for b in range(qubits) for a in range(b)]
    return Noise(
        **{name: tuple(rng.uniform(0.02, 0.08, qubits).tolist()) for name in names},
        readout_bias=tuple(rng.uniform(-0.02, 0.02, qubits).tolist()),
        two_qubit=tuple(pairs[1:]),
    )
