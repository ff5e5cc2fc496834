"""A training step of a PennyLane or Qiskit model, in its own library and through qlego.

    python benchmarks/bridges.py [layers] [loops] [qiskit]

One thread, batch 32, in CPU time. Both sides get the same weights, and must agree in their values
and gradients. It exits with 1 if a target is missed.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

import statistics
import sys
import time
from functools import partial

import numpy as np
import pennylane as qml
import torch

from qlego_pennylane import TorchLayer, jit

BATCH = 32
# How the circuit is written, its qubits and layers, and how many times faster the layer is to be:
# when it calls the function, and with jit.
LAYER_TARGETS = {
    ("templates", 4, 2): (15, 50),
    ("templates", 8, 4): (45, 130),
    ("templates", 12, 4): (45, 100),
    ("gates", 8, 4): (10, 130),
}
LOOP_TARGETS = {"default.qubit": 40, "lightning.qubit": 8}
KERNEL_TARGET = 20
QISKIT_QUBITS, QISKIT_TARGET = 8, 1000
TRACING_SECONDS = 3
ROUNDS = 5
ROUND_SECONDS = 0.2


def layer_step(layer, inputs):
    """The values and the gradient. The weights stay, so that layers compare."""
    layer.zero_grad()
    values = layer(inputs)
    values.square().mean().backward()
    return values, next(layer.parameters()).grad


def timed(step):
    start = time.process_time()
    results = step()
    return time.process_time() - start, *results


def one_round(step):
    """The mean, which takes in the steps at which jit checks its trace."""
    times = []
    while sum(times) < ROUND_SECONDS:
        times.append(timed(step)[0])
    return statistics.mean(times)


def in_turns(steps):
    rounds = [[one_round(step) for step in steps] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def check_agreement(first, *others):
    for other in others:
        for pair in zip(other[1:], first[1:], strict=True):
            np.testing.assert_allclose(*map(qml.math.toarray, pair), atol=1e-4)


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


def qnode(style, qubits, depth, device="default.qubit", outputs=None):
    def templates(inputs, weights):
        qml.AngleEmbedding(inputs, range(qubits))
        qml.StronglyEntanglingLayers(weights, range(qubits))
        return measured()

    def gates(inputs, weights):
        for wire in range(qubits):
            qml.RX(inputs[..., wire], wire)
        for layer in range(depth):
            for wire in range(qubits):
                qml.RX(weights[layer, wire, 0], wire)
                qml.RY(weights[layer, wire, 1], wire)
                qml.RZ(weights[layer, wire, 2], wire)
            for wire in range(qubits):
                qml.CNOT([wire, (wire + 1) % qubits])
        return measured()

    def measured():
        if outputs == 1:
            return qml.expval(qml.Z(0))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    return qml.QNode(templates if style == "templates" else gates, qml.device(device, wires=qubits))


def layers():
    for (style, qubits, depth), targets in LAYER_TARGETS.items():
        circuit, inputs = qnode(style, qubits, depth), torch.rand(BATCH, qubits)
        steps = []
        for kind, each in (
            (qml.qnn.TorchLayer, circuit),
            (TorchLayer, circuit),
            (TorchLayer, jit(circuit)),
        ):
            torch.manual_seed(0)
            steps.append(partial(layer_step, kind(each, {"weights": (depth, qubits, 3)}), inputs))
        check_agreement(*(first := [timed(step) for step in steps]))
        theirs, *times = in_turns(steps)
        name = f"{qubits}×{depth} {style}"
        for how, seconds, target in zip(("", " with jit"), times, targets, strict=True):
            yield report(f"{name}, layer{how}", seconds, "default.qubit", theirs, target)
        yield report_tracing(f"{name}, jit's first step", first[2][0])


def under_torch(circuit, inputs, weights):
    weights = torch.tensor(weights, requires_grad=True)
    values = torch.stack([circuit(sample, weights) for sample in torch.tensor(inputs)])
    return values.detach(), *torch.autograd.grad(values.square().mean(), weights)


def under_autograd(circuit, inputs, weights):
    def cost(weights):
        return qml.numpy.mean(qml.numpy.array([circuit(sample, weights) for sample in inputs]) ** 2)

    gradient = qml.grad(cost)
    return gradient(qml.numpy.array(weights)), gradient.forward


def kernel_matrix(circuit, points):
    return [qml.kernels.kernel_matrix(points, points, lambda a, b: circuit(a, b)[0])]


def loops():
    generator = np.random.default_rng(0)
    inputs, weights = generator.random((BATCH, 4)), generator.random((2, 4, 3))
    peers = [qnode("templates", 4, 2, device, outputs=1) for device in LOOP_TARGETS]
    for loop in under_autograd, under_torch:
        steps = [partial(loop, each, inputs, weights) for each in (jit(peers[0]), *peers)]
        check_agreement(*map(timed, steps))
        ours, *theirs = in_turns(steps)
        for (peer, target), seconds in zip(LOOP_TARGETS.items(), theirs, strict=True):
            yield report(
                f"4×2, a loop {loop.__name__.replace('_', ' ')}", ours, peer, seconds, target
            )

    @qml.qnode(qml.device("default.qubit", wires=4))
    def overlap(first, second):
        qml.AngleEmbedding(first, range(4))
        qml.adjoint(qml.AngleEmbedding)(second, range(4))
        return qml.probs(range(4))

    steps = [partial(kernel_matrix, each, inputs[:10]) for each in (jit(overlap), overlap)]
    check_agreement(*map(timed, steps))
    ours, theirs = in_turns(steps)
    yield report("4 qubits, a 10×10 kernel matrix", ours, "default.qubit", theirs, KERNEL_TARGET)


def qiskit():
    from qiskit.circuit.library import real_amplitudes, zz_feature_map
    from qiskit_machine_learning.connectors import TorchConnector
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    import qlego_qiskit

    encoding, ansatz = zz_feature_map(QISKIT_QUBITS), real_amplitudes(QISKIT_QUBITS)
    circuit, inputs = encoding.compose(ansatz), torch.rand(BATCH, QISKIT_QUBITS)
    given = {"input_params": encoding.parameters, "weight_params": ansatz.parameters}
    start = time.process_time()
    ours = qlego_qiskit.TorchLayer(circuit, **given)
    tracing = time.process_time() - start
    theirs = TorchConnector(EstimatorQNN(circuit=circuit, default_precision=0, **given))
    theirs.load_state_dict(ours.state_dict())
    # One step of the peer is long enough to time, once a single sample has warmed it.
    layer_step(theirs, inputs[:1])
    step = partial(layer_step, ours, inputs)
    check_agreement(peer := timed(partial(layer_step, theirs, inputs)), timed(step))
    name = f"Qiskit {QISKIT_QUBITS} qubits"
    yield report(f"{name} TorchLayer", *in_turns([step]), "EstimatorQNN", peer[0], QISKIT_TARGET)
    yield report_tracing(f"{name} making the layer", tracing)


if __name__ == "__main__":
    parts = {"layers": layers, "loops": loops, "qiskit": qiskit}
    met = [each for name in sys.argv[1:] or parts for each in parts[name]()]
    sys.exit(not all(met))
