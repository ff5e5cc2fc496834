"""A training step under `jax.jit` and `jax.vmap`, on default.qubit and on qlego.sim.

    python benchmarks/jax_device.py [4x2] [8x4] [12x4]

AngleEmbedding, StronglyEntanglingLayers and Z on every qubit, at batch 32, in double precision on
one core. Only the device's name differs, and the two must agree in their values and gradients. The
first call includes tracing and compiling, which takes default.qubit minutes at 12×4. It exits with
1 if a target is missed.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
if hasattr(os, "sched_setaffinity"):  # XLA sizes its pools by the cores that it may use
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

import statistics
import sys
import time

import jax
import numpy as np
import pennylane as qml

BATCH = 32
TARGETS = {"4x2": 1, "8x4": 10, "12x4": 50}
FIRST_CALL_TARGET = 5
ROUNDS, ROUND_SECONDS = 5, 0.2


def training_step(device, qubits, layers):
    @qml.qnode(qml.device(device, wires=qubits))
    def circuit(weights, inputs):
        qml.AngleEmbedding(inputs, range(qubits))
        qml.StronglyEntanglingLayers(weights, range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    def loss(weights, inputs):
        return jax.numpy.mean(jax.numpy.stack(jax.vmap(circuit, (None, 0))(weights, inputs)) ** 2)

    random, step = np.random.default_rng(0), jax.jit(jax.value_and_grad(loss))
    arrays = [jax.numpy.array(random.random(s)) for s in ((layers, qubits, 3), (BATCH, qubits))]
    return lambda: jax.block_until_ready(step(*arrays))


def timed(step):
    start = time.process_time()
    result = step()
    return time.process_time() - start, result


def one_round(step):
    times = []
    while sum(times) < ROUND_SECONDS:
        times.append(timed(step)[0])
    return statistics.median(times)


def report(name, theirs, ours, target):
    ratio = theirs / ours
    print(
        f"{name:18}default.qubit {theirs * 1e3:10,.2f} ms   qlego.sim {ours * 1e3:8,.2f} ms "
        f"{ratio:8,.1f} times   target {target:<4}{'' if ratio >= target else 'MISSED'}",
        flush=True,
    )
    return ratio >= target


def compare(size):
    qubits, layers = map(int, size.split("x"))
    steps = [training_step(device, qubits, layers) for device in ("default.qubit", "qlego.sim")]
    (their_first, expected), (our_first, found) = map(timed, steps)
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-10)
    rounds = [[one_round(step) for step in steps] for _ in range(ROUNDS)]
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    met = report(f"{size}, a step", theirs, ours, TARGETS.get(size, 1))
    return report(f"{size}, first call", their_first, our_first, FIRST_CALL_TARGET) and met


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    # What a process pays only once, such as imports and loading the kernels, is reported apart.
    for device in ("default.qubit", "qlego.sim"):
        print(f"Starting {device} on 2x1 takes {timed(training_step(device, 2, 1))[0]:.1f} s")
    results = [compare(size) for size in sys.argv[1:] or TARGETS]
    sys.exit(not all(results))
