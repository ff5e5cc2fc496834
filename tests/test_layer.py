import copy
import math

import numpy as np
import pytest
import torch

from qlego_core import QlegoError, QuantumLayer


def in_pennylane(qubits, entangler):
    qml = pytest.importorskip("pennylane")
    pairs = {"none": 0, "chain": qubits - 1, "ring": qubits}[entangler]

    @qml.qnode(qml.device("default.qubit", wires=qubits), interface="torch")
    def circuit(angles, weights):
        qml.AngleEmbedding(angles, range(qubits), rotation="Y")
        for layer in weights:
            for u in range(qubits):
                for rotation, angle in zip((qml.RX, qml.RY, qml.RZ), layer[u], strict=True):
                    rotation(angle, u)
            for u in range(pairs):
                qml.CNOT([u, (u + 1) % qubits])
        return [qml.expval(qml.Z(u)) for u in range(qubits)]

    return lambda angles, weights: torch.stack(circuit(angles, weights), dim=-1)


@pytest.mark.parametrize("entangler", ["chain", "ring", "none"])
@pytest.mark.parametrize("spread", [0.0, math.pi])
def test_values_and_both_gradients_match_default_qubit(entangler, spread):
    generator = torch.Generator().manual_seed(0)
    layer = QuantumLayer(7, 3, options={"head.entangler": entangler})
    layer.weights.data = spread * torch.randn(3, 7, 3, generator=generator)
    angles = torch.rand(5, 7, generator=generator).requires_grad_()
    cotangent = torch.randn(5, 7, generator=generator)
    ours, theirs = layer(angles), in_pennylane(7, entangler)(angles, layer.weights).float()
    inputs = (angles, layer.weights)
    torch.testing.assert_close(
        [ours, *torch.autograd.grad(ours, inputs, cotangent)],
        [theirs, *torch.autograd.grad(theirs, inputs, cotangent)],
        atol=1e-4,
        rtol=0,
    )


def test_the_layer_follows_to_and_takes_any_float_input():
    layer, angles = QuantumLayer(3, 2, seed=0), torch.rand(4, 3, dtype=torch.float64)
    single = layer(angles)
    double = layer.to(torch.float64)(angles)
    assert (single.dtype, double.dtype) == (torch.float32, torch.float64)
    assert double.device == angles.device
    torch.testing.assert_close(single, double.float())
    assert torch.autograd.gradcheck(layer, angles.requires_grad_())


def test_leading_dimensions_are_kept():
    layer, angles = QuantumLayer(3, 1, seed=0), torch.rand(2, 4, 3)
    assert layer(angles).shape == (2, 4, 3)
    torch.testing.assert_close(layer(angles[1, 2]), layer(angles)[1, 2])


def test_the_layer_survives_a_state_dict_and_a_copy():
    layer, other, angles = QuantumLayer(3, 2, seed=0), QuantumLayer(3, 2, seed=1), torch.rand(4, 3)
    layer(angles)
    other.load_state_dict(layer.state_dict())
    assert torch.equal(other(angles), layer(angles))
    assert torch.equal(copy.deepcopy(layer)(angles), layer(angles))


def test_shots_differ_between_calls_and_repeat_with_the_seed():
    angles = torch.ones(2, 3)
    first, second = (QuantumLayer(3, 1, shots=100, seed=5) for _ in range(2))
    draw = first(angles)
    assert torch.equal(draw, second(angles))
    assert not torch.equal(draw, first(angles))


def test_readout_noise_shrinks_the_values_by_its_closed_form():
    angles = torch.rand(2, 3)
    clean, noisy = (QuantumLayer(3, 2, seed=0, noise=n)(angles) for n in (None, "readout=0.1"))
    np.testing.assert_allclose(noisy.detach(), 0.8 * clean.detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"head": "linear"}, "classical"),
        ({"options": {"head.readout": "first"}}, "can't honour head.readout"),
        ({"options": {"head.entangler": "rng"}}, "Did you mean 'ring'"),
        ({"noise": "depolarising=0.1"}, "Did you mean 'depolarizing'"),
        ({"noise": "readout=2"}, "not a probability"),
        ({"dtype": torch.float16}, "float32 or torch.float64"),
        ({"shots": 0}, "shots must be from 1"),
    ],
)
def test_what_the_layer_cannot_honour_is_refused(settings, cause):
    with pytest.raises(QlegoError, match=cause):
        QuantumLayer(3, 1, **settings)
