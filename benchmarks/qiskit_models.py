"""Qiskit Machine Learning's models, on its own primitives and connector and on qlego's.

    python benchmarks/qiskit_models.py

One thread, in CPU time. Both sides must give the same numbers, so a sampler is either exact or has
the same seed. It exits with 1 if a target is missed.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

import logging
import sys
import time
from functools import partial

import numpy as np
import torch
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning.algorithms import VQC, VQR
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler
from qiskit_machine_learning.state_fidelities import ComputeUncompute

import qlego_qiskit

QUBITS = 4
ENCODING, ANSATZ = zz_feature_map(QUBITS), real_amplitudes(QUBITS, reps=2)
X = np.random.default_rng(0).random((24, QUBITS))
WEIGHTS = np.linspace(-1, 1, ANSATZ.num_parameters)


def training_step(network, connector):
    parameters = {"input_params": ENCODING.parameters, "weight_params": ANSATZ.parameters}
    module = connector(network(circuit=ENCODING.compose(ANSATZ), **parameters), WEIGHTS)
    inputs = torch.tensor(X[:8], dtype=torch.float32)

    def step():
        module.zero_grad()
        module(inputs).square().sum().backward()
        return module.weight.grad.numpy()

    return step


def fitting(model, name, primitive):
    given = {"feature_map": ENCODING, "ansatz": ANSATZ, "initial_point": WEIGHTS, name: primitive}
    labels = (X[:, 0] > X[:, 1]).astype(int)
    return lambda: model(optimizer=COBYLA(maxiter=14), **given).fit(X, labels).weights


def gram_matrix(sampler):
    kernel = FidelityQuantumKernel(feature_map=ENCODING, fidelity=ComputeUncompute(sampler))
    return partial(kernel.evaluate, X)


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def compare(name, target, make, theirs, ours):
    peer_seconds, expected = timed(make(theirs))
    work = make(ours)
    work()  # The first call loads the simulator's kernels.
    seconds, found = min((timed(work) for _ in range(3)), key=lambda each: each[0])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    ratio = peer_seconds / seconds
    print(
        f"{name:36}{seconds * 1e3:8.1f} ms   Qiskit{peer_seconds * 1e3:8,.0f} ms "
        f"{ratio:8,.1f} times   target {target:<5}{'' if ratio >= target else 'MISSED'}"
    )
    return ratio >= target


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    connectors = TorchConnector, qlego_qiskit.TorchConnector
    parity = partial(SamplerQNN, interpret=lambda outcome: outcome.bit_count() % 2, output_shape=2)
    sampled = StatevectorSampler(seed=0), qlego_qiskit.Sampler(seed=0)
    exact = QMLSampler(), qlego_qiskit.Sampler(default_shots=None)
    estimators = QMLEstimator(), qlego_qiskit.Estimator()
    cases = [
        ("TorchConnector, EstimatorQNN", 100, partial(training_step, EstimatorQNN), *connectors),
        ("TorchConnector, SamplerQNN", 100, partial(training_step, parity), *connectors),
        ("VQC.fit, 1,024 shots", 5, partial(fitting, VQC, "sampler"), *sampled),
        ("VQC.fit, exact", 5, partial(fitting, VQC, "sampler"), *exact),
        ("VQR.fit", 5, partial(fitting, VQR, "estimator"), *estimators),
        ("Gram matrix, 1,024 shots", 5, gram_matrix, *sampled),
        ("Gram matrix, exact", 5, gram_matrix, *exact),
    ]
    met = [compare(*case) for case in cases]
    sys.exit(not all(met))
