"""Times one simulator on some cases, in a process of its own: `contenders.py NAME CASES_JSON`.

Each contender computes ⟨Z⟩ on every qubit, then the gradients of the inputs and the weights for
given cotangents. Imports wait until they are needed, since TensorCircuit has its own environment.
"""

import itertools
import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

NOISE = {
    "depolarizing": 0.002,
    "dephasing": 0.002,
    "damping": 0.002,
    "two_qubit": 0.01,
    "readout": 0.02,
}
LEAST_CALLS, TURN_SECONDS = 2, 0.1

Step = Callable[[Any, Any, Any], tuple[Any, Any, Any]]
"""From (inputs, weights, cotangents) to (values, the inputs' gradient, the weights')."""


class Case(NamedTuple):
    qubits: int
    layers: int
    entangler: str
    noisy: bool = False

    def __str__(self) -> str:
        return f"{self.qubits}x{self.layers}-{self.entangler}" + "-noisy" * self.noisy

    @property
    def pairs(self) -> list[tuple[int, int]]:
        controls = range(self.qubits - (self.entangler == "chain"))
        return [(control, (control + 1) % self.qubits) for control in controls]


def qlego(case: Case) -> tuple[int, Step]:
    import torch

    from qlego_core import QuantumLayer

    noise = ",".join(f"{name}={p}" for name, p in NOISE.items()) if case.noisy else None
    options = {"head.entangler": case.entangler}
    layer = QuantumLayer(case.qubits, case.layers, noise=noise, options=options)

    def step(inputs: Any, weights: Any, cotangents: Any) -> tuple[Any, Any, Any]:
        layer.weights.data, angles = torch.from_numpy(weights), torch.from_numpy(inputs)
        return _torch_pullback(layer(angles.requires_grad_()), angles, layer.weights, cotangents)

    return 32, step


def _torch_pullback(values: Any, inputs: Any, weights: Any, cotangents: Any) -> tuple[Any, ...]:
    import torch

    weighting = torch.from_numpy(cotangents).to(values.dtype).reshape(values.shape)
    return values.detach(), *torch.autograd.grad(values, (inputs, weights), weighting)


def _pennylane(case: Case, device: Any, **settings: Any) -> Step:
    import pennylane as qml
    import torch

    paulis = [np.eye(2), *(letter(0).matrix() for letter in (qml.X, qml.Y, qml.Z))]
    chances = [1 - NOISE["two_qubit"]] + [NOISE["two_qubit"] / 15] * 15
    strings = itertools.product(paulis, repeat=2)
    kraus = [np.sqrt(p) * np.kron(*pair) for p, pair in zip(chances, strings, strict=True)]

    def rotate(gate: Any, angle: Any, qubit: int) -> None:
        gate(angle, qubit)
        if case.noisy:
            qml.DepolarizingChannel(NOISE["depolarizing"], qubit)
            qml.PhaseFlip(NOISE["dephasing"], qubit)
            qml.AmplitudeDamping(NOISE["damping"], qubit)

    def circuit(inputs: Any, weights: Any) -> list[Any]:
        for qubit in range(case.qubits):
            rotate(qml.RY, inputs[..., qubit], qubit)
        for layer in weights:
            for qubit, angles in enumerate(layer):
                for gate, angle in zip((qml.RX, qml.RY, qml.RZ), angles, strict=True):
                    rotate(gate, angle, qubit)
            for pair in case.pairs:
                qml.CNOT(pair)
                if case.noisy:
                    qml.QubitChannel(kraus, pair)
        return [qml.expval(qml.Z(qubit)) for qubit in range(case.qubits)]

    node = qml.QNode(circuit, device, interface="torch", **settings)

    def step(inputs: Any, weights: Any, cotangents: Any) -> tuple[Any, Any, Any]:
        leaves = [torch.tensor(array, requires_grad=True) for array in (inputs.squeeze(), weights)]
        values = torch.stack(node(*leaves), dim=-1) * (1 - 2 * NOISE["readout"] * case.noisy)
        return _torch_pullback(values, *leaves, cotangents)

    return step


def lightning_qubit(case: Case) -> tuple[int, Step]:
    """It takes a batch's samples one at a time, so one is enough."""
    import pennylane as qml

    device = qml.device("lightning.qubit", wires=case.qubits, c_dtype=np.complex64)
    return 1, _pennylane(case, device, diff_method="adjoint", device_vjp=True)


def default_qubit(case: Case) -> tuple[int, Step]:
    import pennylane as qml

    device = qml.device("default.qubit", wires=case.qubits)
    return 32, _pennylane(case, device, diff_method="backprop")


def default_mixed(case: Case) -> tuple[int, Step]:
    import pennylane as qml

    device = qml.device("default.mixed", wires=case.qubits)
    return min(32, 4 ** max(0, 9 - case.qubits)), _pennylane(case, device, diff_method="backprop")


def tensorcircuit(case: Case) -> tuple[int, Step]:
    """JAX with jit, vmap and a scan over layers, and every ⟨Z⟩ from one vector of probabilities."""
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_dtype("complex64")
    tc.set_contractor("plain-experimental")  # the fastest here: up to twice the default
    qubits = range(case.qubits)
    signs = 1 - 2 * (np.arange(2**case.qubits)[:, None] >> np.flip(qubits) & 1).astype(np.float32)

    def apply_layer(state: Any, weights: Any) -> tuple[Any, None]:
        circuit = tc.Circuit(case.qubits, inputs=state)
        for qubit in qubits:
            for axis, gate in enumerate((circuit.rx, circuit.ry, circuit.rz)):
                gate(qubit, theta=weights[qubit, axis])
        for pair in case.pairs:
            circuit.cnot(*pair)
        return circuit.state(), None

    def expectations(angles: Any, weights: Any) -> Any:
        encoder = tc.Circuit(case.qubits)
        for qubit in qubits:
            encoder.ry(qubit, theta=angles[qubit])
        state, _ = jax.lax.scan(apply_layer, encoder.state(), weights)
        return (state.real**2 + state.imag**2) @ signs

    @jax.jit
    def compiled(inputs: Any, weights: Any, cotangents: Any) -> tuple[Any, Any, Any]:
        values, pullback = jax.vjp(jax.vmap(expectations, (0, None)), inputs, weights)
        return values, *pullback(cotangents)

    return 32 if case.qubits <= 12 else 1, lambda *given: jax.block_until_ready(compiled(*given))


CONTENDERS = {
    "qlego": qlego,
    "lightning.qubit": lightning_qubit,
    "default.qubit": default_qubit,
    "default.mixed": default_mixed,
    "TensorCircuit-NG": tensorcircuit,
}


class Timed:
    """One contender on one case, with the first sample's numbers for comparing."""

    def __init__(self, contender: str, case: Case) -> None:
        self.batch, step = CONTENDERS[contender](case)
        rng, width = np.random.default_rng(0), case.qubits
        weights = rng.normal(0, 0.3, (case.layers, width, 3)).astype(np.float32)
        inputs, cotangents = (rng.random((32, width), np.float32)[: self.batch] for _ in range(2))
        first_only = cotangents * (np.arange(self.batch) == 0)[:, None]
        values, d_inputs, d_weights = (np.ravel(part) for part in step(inputs, weights, first_only))
        self.numbers = np.hstack([values[:width], d_inputs[:width], d_weights]).tolist()
        self.call = lambda: step(inputs, weights, cotangents)
        self.times: list[float] = []

    def take_turn(self) -> None:
        end = time.perf_counter() + TURN_SECONDS
        while (start := time.perf_counter()) < end:
            self.call()
            self.times.append(time.perf_counter() - start)


def measure(contender: str, cases: list[Case], seconds: float) -> list[dict[str, Any]]:
    """Each case's calls for about `seconds`. They take turns, since clock speeds drift."""
    timed = [Timed(contender, case) for case in cases]
    while waiting := [t for t in timed if len(t.times) < LEAST_CALLS or sum(t.times) < seconds]:
        for one in waiting:
            one.take_turn()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return [
        {
            "ms": 1e3 * min(t.times) / t.batch,
            "median_ms": 1e3 * np.median(t.times) / t.batch,
            "peak_bytes": peak,
            "numbers": t.numbers,
        }
        for t in timed
    ]


if __name__ == "__main__":
    name, cases, seconds = sys.argv[1], json.loads(sys.argv[2]), float(sys.argv[3])
    print(json.dumps(measure(name, [Case(*case) for case in cases], seconds)))
