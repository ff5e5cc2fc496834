"""The same requests on PennyLane's own simulators, differentiated by its autograd."""

import functools
import itertools

import numpy as np
import pytest

from qlego_core import Slot
from tests.simulator.circuits import cotangents_for

qml = pytest.importorskip("pennylane")
autograd = pytest.importorskip("autograd")

PAULIS = {"I": np.eye(2), "X": qml.X(0).matrix(), "Y": qml.Y(0).matrix(), "Z": np.diag([1, -1])}


def _noise_after(gate, noise):
    if len(gate.qubits) == 2:
        if error := noise.on_pair(*gate.qubits):
            chances = [1 - error] + [error / 15] * 15
            pairs = zip(chances, itertools.product(PAULIS.values(), repeat=2), strict=True)
            qml.QubitChannel([np.sqrt(p) * np.kron(*pair) for p, pair in pairs], gate.qubits)
        return
    channels = qml.DepolarizingChannel, qml.PhaseFlip, qml.AmplitudeDamping
    for channel, chance in zip(channels, noise.on_qubit(gate.qubits[0]), strict=False):
        if chance:
            channel(chance, gate.qubits)


def _as_read(observable, noise):
    factors = []
    for letter, qubit in zip(observable.letters, observable.qubits, strict=True):
        here = noise.on_qubit(qubit)
        factors.append((1 - 2 * here.readout) * PAULIS[letter] + 2 * here.readout_bias * np.eye(2))
    return qml.Hermitian(functools.reduce(np.kron, factors), observable.qubits)


def reference(request):
    """What `outcome` should be: from default.mixed if gates are noisy, else default.qubit."""
    circuit, noise = request.circuit, request.noise
    device = qml.device(
        "default.mixed" if noise.on_gates else "default.qubit", wires=circuit.qubits
    )

    @qml.qnode(device, diff_method="backprop", interface="autograd")
    def node(sample, shared):
        for gate in circuit.gates:
            angle = gate.angle
            if isinstance(angle, Slot):
                angle = (
                    angle.scale * (shared if angle.shared else sample)[angle.index] + angle.offset
                )
            getattr(qml, gate.name)(*([] if angle is None else [angle]), wires=gate.qubits)
            _noise_after(gate, noise)
        return [qml.expval(_as_read(observable, noise)) for observable in circuit.observables]

    def trainable(array):
        return qml.numpy.array(array, dtype=float, requires_grad=True)

    rows = []
    for sample, cotangent in zip(request.per_sample, cotangents_for(request), strict=True):
        pullback, values = autograd.make_vjp(lambda slots: qml.math.stack(node(*slots)))(
            (trainable(sample), trainable(request.shared))
        )
        rows.append((values, *pullback(cotangent.astype(float))))
    values, d_per_sample, d_shared = map(np.array, zip(*rows, strict=True))
    return values, d_per_sample, d_shared.sum(axis=0)
