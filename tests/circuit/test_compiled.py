"""The compiled circuit, on NumPy alone."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from qlego_core import (
    Circuit,
    CompiledCircuit,
    Gate,
    Pauli,
    PauliSum,
    Probabilities,
    QlegoError,
    QuantumLayer,
    Slot,
    Variance,
)
from tests.support import OnlyRuns

TOTAL = PauliSum([(0.5, Pauli("XZ", (0, 2))), (-1, Pauli("Y", (1,)))], constant=0.3)
CIRCUIT = Circuit(
    3,
    [
        Gate("STATE", (0, 1), Slot(0)),
        Gate("AMPLITUDES", (2,), Slot(0, shared=True)),
        Gate("CRX", (0, 2), Slot(1, shared=True, scale=0.7)),
        Gate("RY", (1,), Slot(2, offset=0.4)),
        Gate("CNOT", (2, 1)),
    ],
    [TOTAL, Variance(TOTAL), Probabilities((1,))],
)


@pytest.mark.parametrize("backend", ["sim", OnlyRuns()], ids=["exact", "shifts"])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_each_order_is_the_finite_difference_of_the_one_below(backend, order):
    compiled, random = CompiledCircuit(CIRCUIT, backend), np.random.default_rng(order)
    slots, step, *tangents = random.normal(size=(2 + order, 1, 10))
    cotangent = random.normal(size=(1, 4))
    ahead, behind = (compiled.jvp(slots + h * step, *tangents) for h in (1e-5, -1e-5))
    expected = (ahead - behind) / 2e-5
    np.testing.assert_allclose(compiled.jvp(slots, *tangents, step), expected, 1e-5, 1e-7)
    gradient = compiled.vjp(slots, cotangent, *tangents)
    assert np.vdot(gradient, step) == pytest.approx(np.vdot(cotangent, expected), rel=1e-5)


def test_arrays_broadcast_and_the_pullback_sums_the_shared_slots():
    compiled, random = CompiledCircuit(CIRCUIT), np.random.default_rng(0)
    rows, shared, cotangent = (random.normal(size=size) for size in ((3, 8), 2, (3, 4)))
    slots = np.hstack([rows, np.tile(shared, (3, 1))])
    values, pullback = compiled.run_with_vjp(rows, shared)
    np.testing.assert_allclose(compiled.jvp(slots), values)
    each = compiled.vjp(slots, cotangent)
    np.testing.assert_allclose(pullback(cotangent)[0], each[:, :8])
    np.testing.assert_allclose(pullback(cotangent)[1], each[:, 8:].sum(axis=0))
    tangents = random.normal(size=(12, 1, 10))
    together = compiled.vjp(slots, cotangent, tangents)
    np.testing.assert_allclose(together[5], compiled.vjp(slots, cotangent, tangents[5]), atol=1e-12)
    with pytest.raises(QlegoError, match=r"shape \(\.\.\., 10\)"):
        compiled.jvp(rows)


def test_it_never_imports_torch():
    program = """
import sys
from pathlib import Path
from qlego_core import Circuit, CompiledCircuit, Gate, Slot
compiled = CompiledCircuit(Circuit(1, [Gate("RY", (0,), Slot(0))]), shots=10)
compiled.run([[0.1]], []), compiled.vjp([0.1], [1.0], [1.0])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_repeats_the_shots_of_the_forward_pass(reentrant):
    def gradient(call):
        layer, angles = QuantumLayer(2, 1, shots=8, seed=0), torch.ones(3, 2, requires_grad=True)
        for _ in range(2):
            call(lambda x: layer(layer(x)).square(), angles).sum().backward()
        return layer.weights.grad

    expected = gradient(lambda f, x: f(x))
    found = gradient(lambda f, x: checkpoint(f, x, use_reentrant=reentrant))
    torch.testing.assert_close(found, expected)


def test_a_pickled_layer_holds_arguments_and_weights_and_keeps_its_optimiser():
    layer = QuantumLayer(2, 1, head="reupload", shots=8, noise="damping=0.1", dtype=torch.float64)
    layer.head.scale.requires_grad_(False)
    layer(angles := torch.rand(3, 2))
    stored = pickle.dumps((layer, torch.optim.SGD([layer.weights])))
    assert b"qlego_core.execution" not in stored and b"qlego_core.circuit" not in stored
    other, optimiser = pickle.loads(stored)
    assert other.weights is optimiser.param_groups[0]["params"][0]
    assert not other.head.scale.requires_grad
    assert torch.equal(other(angles), layer(angles))


def test_a_layer_stored_in_format_1_goes_on_with_its_stream_of_seeds():
    stored = Path(__file__).parents[1] / "fixtures" / "layer-format-1.pickle"
    layer = pickle.loads(stored.read_bytes())
    again = QuantumLayer(2, 1, head="reupload", shots=8, noise="damping=0.1", seed=3)
    again(angles := torch.ones(3, 2))
    assert torch.equal(layer(angles), again(angles))
