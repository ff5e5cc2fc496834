"""A training step of a PennyLane or Qiskit model, in its own library and through qlego.

    python benchmarks/bridges.py [pennylane] [qiskit]

One thread, batch 32, in CPU time. Both sides get the same weights, and must agree in their values
and gradients. It exits with 1 if a target is missed.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

import statistics
import sys
import time

import torch

BATCH = 32
# Qubits and layers, and how many times faster the layer and the device are to be.
PENNYLANE_TARGETS = {(4, 2): (20, 1), (8, 4): (60, 3), (12, 4): (60, 10)}
QISKIT_QUBITS, QISKIT_TARGET = 8, 1000
TRACING_SECONDS = 3
ROUNDS = 5
ROUND_SECONDS = 0.2


def step(layer, inputs):
    """The seconds, the values and the gradient. The weights stay, so that layers compare."""
    start = time.process_time()
    layer.zero_grad()
    values = layer(inputs)
    values.square().mean().backward()
    return time.process_time() - start, values, next(layer.parameters()).grad


def one_round(layer, inputs):
    times = []
    while sum(times) < ROUND_SECONDS:
        times.append(step(layer, inputs)[0])
    return statistics.median(times)


def in_turns(layers, inputs):
    rounds = [[one_round(layer, inputs) for layer in layers] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def check_agreement(first, *others):
    for other in others:
        torch.testing.assert_close(other[1:], first[1:], atol=1e-4, rtol=0)


def report(name, seconds, peer, peer_seconds, target):
    ratio = peer_seconds / seconds
    print(
        f"{name:34}{seconds * 1e3:8.2f} ms   {peer:14}{peer_seconds * 1e3:9,.0f} ms "
        f"{ratio:9,.1f} times   target {target:<6,}{'' if ratio >= target else 'MISSED'}"
    )
    return ratio >= target


def report_tracing(name, seconds):
    met = seconds < TRACING_SECONDS
    print(f"{name:34}{seconds * 1e3:8.0f} ms{'' if met else '   MISSED'}")
    return met


def pennylane():
    import pennylane as qml

    from qlego_pennylane import TorchLayer

    def model(kind, device, qubits, layers):
        @qml.qnode(qml.device(device, wires=qubits))
        def circuit(inputs, weights):
            qml.AngleEmbedding(inputs, range(qubits))
            qml.StronglyEntanglingLayers(weights, range(qubits))
            return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

        torch.manual_seed(0)
        return kind(circuit, {"weights": (layers, qubits, 3)})

    for size, targets in PENNYLANE_TARGETS.items():
        inputs, shape = torch.rand(BATCH, size[0]), "{}×{}".format(*size)
        names = ("default.qubit", "lightning.qubit")
        peers = {name: model(qml.qnn.TorchLayer, name, *size) for name in names}
        ours = model(TorchLayer, names[0], *size), model(qml.qnn.TorchLayer, "qlego.sim", *size)
        check_agreement(*(step(layer, inputs) for layer in (*peers.values(), *ours)))
        peer = min(names, key=lambda name: one_round(peers[name], inputs))
        theirs, *times = in_turns([peers[peer], *ours], inputs)
        for name, seconds, target in zip(("TorchLayer", "qlego.sim"), times, targets, strict=True):
            yield report(f"PennyLane {shape} {name}", seconds, peer, theirs, target)
        first = step(model(TorchLayer, names[0], *size), inputs)[0]
        yield report_tracing(f"PennyLane {shape} first step", first)


def qiskit():
    from qiskit.circuit.library import real_amplitudes, zz_feature_map
    from qiskit_machine_learning.connectors import TorchConnector
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    from qlego_qiskit import TorchLayer

    encoding, ansatz = zz_feature_map(QISKIT_QUBITS), real_amplitudes(QISKIT_QUBITS)
    circuit, inputs = encoding.compose(ansatz), torch.rand(BATCH, QISKIT_QUBITS)
    given = {"input_params": encoding.parameters, "weight_params": ansatz.parameters}
    start = time.process_time()
    ours = TorchLayer(circuit, **given)
    tracing = time.process_time() - start
    theirs = TorchConnector(EstimatorQNN(circuit=circuit, default_precision=0, **given))
    theirs.load_state_dict(ours.state_dict())
    # One step of the peer is long enough to time, once a single sample has warmed it.
    step(theirs, inputs[:1])
    check_agreement(peer := step(theirs, inputs), step(ours, inputs))
    name = f"Qiskit {QISKIT_QUBITS} qubits"
    yield report(
        f"{name} TorchLayer", *in_turns([ours], inputs), "EstimatorQNN", peer[0], QISKIT_TARGET
    )
    yield report_tracing(f"{name} making the layer", tracing)


if __name__ == "__main__":
    libraries = {"pennylane": pennylane, "qiskit": qiskit}
    met = [each for name in sys.argv[1:] or libraries for each in libraries[name]()]
    sys.exit(not all(met))
