"""Layers behave as torch's own do."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional

from qlego_core import (
    Circuit,
    CircuitLayer,
    Gate,
    Pauli,
    Probabilities,
    QlegoError,
    QuantumLayer,
    Slot,
    Variance,
)
from tests.circuit.support import in_pennylane, slots_for
from tests.support import OnlyRuns

CIRCUIT = Circuit(
    2,
    [
        Gate("AMPLITUDES", (0,), Slot(0)),
        Gate("RY", (1,), Slot(1, scale=1.7, offset=0.2)),
        Gate("CRX", (0, 1), Slot(0, shared=True)),
        Gate("RZY", (1, 0), Slot(1, shared=True, scale=-0.6)),
        Gate("RY", (1,), Slot(0, shared=True)),
    ],
    [Pauli("XZ", (0, 1)), Variance(Pauli("Z", (0,))), Probabilities((1,))],
)
WAYS = {
    "exact": {},
    "shifts": {"backend": OnlyRuns()},
    "twin": {"backend": OnlyRuns(), "gradient": "twin"},
    "noisy": {"noise": "damping=0.1,readout=0.05"},
}
each_way = pytest.mark.parametrize("settings", WAYS.values(), ids=WAYS)


def of_one_vector(layer):
    return lambda vector: layer(vector[None, :2], vector[2:]).sin().sum()


POINT = torch.tensor([0.4, -0.9, 0.7, 1.3], dtype=torch.float64)


@each_way
def test_first_and_second_derivatives_match_finite_differences(settings):
    layer = CircuitLayer(CIRCUIT, **settings)
    slots = [each.requires_grad_() for each in slots_for(CIRCUIT)]
    assert torch.autograd.gradcheck(layer, slots, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(layer, slots, check_fwd_over_rev=True)


@pytest.mark.parametrize(
    "hessian",
    [
        func.hessian,
        lambda f: func.jacrev(func.jacrev(f)),
        lambda f: func.jacrev(func.jacfwd(f)),
        lambda f: func.jacfwd(func.jacfwd(f)),
        lambda f: lambda x: functional.hessian(f, x),
        lambda f: lambda x: functional.hessian(f, x, vectorize=True),
    ],
)
def test_every_kind_of_hessian_matches_pennylane(hessian):
    expected = functional.hessian(of_one_vector(in_pennylane(CIRCUIT)), POINT)
    torch.testing.assert_close(hessian(of_one_vector(CircuitLayer(CIRCUIT)))(POINT), expected)


def test_the_fourth_derivative_is_the_closed_form():
    layer = CircuitLayer(Circuit(1, [Gate("RY", (0,), Slot(0, scale=2))]))
    angle = torch.tensor([0.3], dtype=torch.float64, requires_grad=True)
    derivative = layer(angle)
    for _ in range(4):
        (derivative,) = torch.autograd.grad(derivative, angle, create_graph=True)
    torch.testing.assert_close(derivative, 16 * torch.cos(2 * angle))


def test_forward_mode_nests_to_the_third_order():
    ours, theirs = of_one_vector(CircuitLayer(CIRCUIT)), of_one_vector(in_pennylane(CIRCUIT))
    expected = functional.jacobian(lambda x: functional.hessian(theirs, x, True), POINT)
    torch.testing.assert_close(func.jacfwd(func.hessian(ours))(POINT), expected)


def test_slots_that_depend_on_each_other_are_counted_once():
    def slope(layer):
        shared = POINT[2:].clone().requires_grad_()
        return torch.autograd.grad(
            layer(shared[None] ** 2, shared).sum(), shared, create_graph=True
        )

    torch.testing.assert_close(slope(CircuitLayer(CIRCUIT)), slope(in_pennylane(CIRCUIT)))


def test_a_penalty_on_the_inputs_gradient_shifts_no_weight_twice():
    layer = QuantumLayer(2, 3, head="vqc", backend=(plugin := OnlyRuns()), seed=0)
    angles = torch.rand(1, 2, requires_grad=True)
    (slope,) = torch.autograd.grad(layer(angles).sum(), angles, create_graph=True)
    slope.square().sum().backward()
    assert layer.weights.grad.abs().max() > 0
    assert max(len(request.per_sample) for request in plugin.requests) <= 2 * 2 * (1 + 2 * 20)


@each_way
def test_vmap_gives_each_samples_own_gradient_and_each_models_own_values(settings):
    layer, (rows, shared) = CircuitLayer(CIRCUIT, **settings), slots_for(CIRCUIT, 3)
    own = func.vmap(func.grad(lambda w, x: layer(x, w).sum()), (None, 0))(shared, rows)
    expected = functional.jacobian(lambda w: layer(rows, w).sum(dim=1), shared)
    torch.testing.assert_close(own, expected)
    models = torch.stack([shared, -2 * shared], dim=1)
    expected = torch.stack([layer(rows, each) for each in models.T])
    torch.testing.assert_close(func.vmap(layer, (None, 1))(rows, models), expected)


def test_a_tangent_is_carried_with_no_backward_graph():
    f, direction = of_one_vector(CircuitLayer(CIRCUIT)), POINT.flip(0)
    with forward_ad.dual_level(), torch.no_grad():
        tangent = forward_ad.unpack_dual(f(forward_ad.make_dual(POINT, direction))).tangent
    torch.testing.assert_close(tangent, functional.jacobian(f, POINT) @ direction)


@pytest.mark.parametrize("gradient", ["exact", "parameter-shift", "spsa", "twin"])
def test_an_empty_batch_gives_no_rows_and_gradients_of_zero(gradient):
    layer = QuantumLayer(3, 1, head="reupload", gradient=gradient)
    values = layer(torch.zeros(2, 0, 3))
    values.sum().backward()
    assert values.shape == (2, 0, 3)
    assert torch.equal(layer.weights.grad, torch.zeros(1, 3, 3))
    assert func.vmap(layer)(torch.zeros(2, 0, 3)).shape == (2, 0, 3)


def test_the_default_dtype_is_followed():
    torch.set_default_dtype(torch.float64)
    try:
        assert QuantumLayer(2, 1, head="reupload")(torch.rand(3, 2)).dtype == torch.float64
        assert CircuitLayer(Circuit(1, []))().dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_result_has_the_inputs_common_dtype_and_leading_dimensions():
    layer, (rows, shared) = CircuitLayer(CIRCUIT), slots_for(CIRCUIT, 6)
    expected = layer(rows, shared)
    torch.testing.assert_close(layer(rows.view(2, 3, 2), shared), expected.view(2, 3, 4))
    torch.testing.assert_close(layer(rows[1], shared), expected[1])
    assert layer(rows.float(), shared).dtype == torch.float64
    assert layer(rows.long(), shared.long()).dtype == torch.float32
    assert layer(rows.bfloat16(), shared.bfloat16()).dtype == torch.bfloat16


def test_weights_can_be_assigned():
    layer, angles = QuantumLayer(2, 1, head="reupload"), torch.rand(3, 2)
    held = layer.weights
    layer.weights = np.ones((1, 2, 3))
    assert layer.weights is held and held.eq(1).all()
    before = layer(angles)
    layer.weights = replacement = torch.nn.Parameter(torch.zeros(1, 2, 3))
    assert layer.weights is replacement and not torch.equal(layer(angles), before)
    assert list(layer.state_dict()) == ["head.weights", "head.scale", "head.bias"]
    with pytest.raises(QlegoError, match=r"shape \(1, 2, 3\), not \(6,\)"):
        layer.weights = torch.zeros(6)
    with pytest.raises(QlegoError, match="functional_call"):
        layer.weights = 2 * layer.weights


def test_a_used_layer_is_pickled_and_copied():
    layer, slots = CircuitLayer(CIRCUIT), slots_for(CIRCUIT)
    expected = func.jacrev(layer)(*slots)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(func.jacrev(other)(*slots), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: CircuitLayer(CIRCUIT)(np.zeros((1, 2)), torch.zeros(2)), "torch.as_tensor"),
        (lambda: QuantumLayer(2, 1, head="reupload")(np.zeros((1, 2))), "torch.as_tensor"),
        (lambda: CircuitLayer(CIRCUIT)(torch.zeros(1, 2)), r"shared of \(2,\), not"),
        (lambda: CircuitLayer(CIRCUIT)(torch.zeros(3), torch.zeros(2)), r"\(\.\.\., 2\)"),
        (lambda: CircuitLayer(CIRCUIT)(torch.zeros(2) + 0j, torch.zeros(2)), "view_as_real"),
        (lambda: CircuitLayer(CIRCUIT.gates), "takes a qlego_core.Circuit"),
        (lambda: CircuitLayer(CIRCUIT, noise=0.1), "noise is a Noise"),
        (lambda: CircuitLayer(CIRCUIT, options={"head.entangler": "ring"}), "can't honour"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(QlegoError, match=cause):
        call()
