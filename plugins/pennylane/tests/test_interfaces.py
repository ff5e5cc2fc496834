"""A compiled circuit under JAX and autograd, against the same circuit in closed form."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from qlego_core import Backend, Circuit, CompiledCircuit, Gate, Pauli, Samples, Slot
from qlego_pennylane.bridge.interfaces import call

jax = pytest.importorskip("jax")
jnp = jax.numpy

CIRCUIT = Circuit(
    1,
    [Gate("RY", (0,), Slot(0)), Gate("RX", (0,), Slot(0, shared=True, scale=2))],
    [Pauli("Z", (0,)), Pauli("X", (0,))],
)
POINT = np.array([0.3, -0.8, 0.5])


@pytest.fixture(autouse=True)
def double_precision():
    with jax.experimental.enable_x64():
        yield


class Counting(Backend):
    differentiates = True

    def __init__(self):
        self.sim, self.rows = CompiledCircuit(CIRCUIT).backend.instance, []

    def run(self, request):
        return self.run_with_vjp(request)[0]

    def run_with_vjp(self, request):
        self.rows.append(len(request.per_sample))
        if np.isnan(request.per_sample).any():
            raise ValueError("no angle")
        return self.sim.run_with_vjp(request)


def losses(xp, **settings):
    compiled = CompiledCircuit(CIRCUIT, **settings)

    def closed_form(x, w):
        return xp.concatenate([xp.cos(x) * xp.cos(2 * w), xp.sin(x)], axis=1)

    def loss(circuit):
        return lambda v: xp.sum(xp.exp(circuit(xp.reshape(v[:2], (2, 1)), v[2:])))

    return loss(lambda x, w: call(compiled, x, w)), loss(closed_form)


@pytest.mark.parametrize(
    "transform",
    [
        jax.grad,
        jax.jacfwd,
        jax.hessian,
        lambda f: jax.jacrev(jax.jacfwd(f)),
        lambda f: jax.jacrev(jax.jacrev(jax.grad(f))),
        lambda f: lambda v: jax.vmap(jax.grad(jax.jit(f)))(jnp.stack([v, 2 * v])),
    ],
)
def test_every_transform_of_jax_matches_the_closed_form(transform):
    ours, expected = (jax.jit(transform(each))(POINT) for each in losses(jnp))
    np.testing.assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("gradient", ["exact", "parameter-shift"])
@pytest.mark.parametrize(
    "transform",
    [
        autograd.grad,
        lambda f: autograd.jacobian(autograd.hessian(f)),
        lambda f: lambda v: autograd.make_jvp(autograd.grad(f))(v)(v)[1],
        lambda f: autograd.grad(lambda v: autograd.make_jvp(f)(v)(v)[1]),
    ],
)
def test_every_transform_of_autograd_matches_the_closed_form(transform, gradient):
    ours, expected = (transform(each)(POINT) for each in losses(anp, gradient=gradient))
    np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_a_whole_batch_and_its_gradient_are_one_call_of_the_engine():
    loss = losses(jnp, backend=(backend := Counting()))[0]
    step = jax.jit(jax.value_and_grad(lambda points: jax.vmap(loss)(points).var()))
    jax.block_until_ready(step(np.random.default_rng(0).random((5, 3))))
    assert backend.rows == [10]
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="no angle"):
        jax.block_until_ready(step(np.full((5, 3), np.nan)))


def test_every_jitted_call_has_shots_of_its_own():
    compiled = CompiledCircuit(Circuit(1, CIRCUIT.gates, [Samples((0,))]), shots=64, seed=0)
    twice = jax.jit(lambda x: [call(compiled, x, jnp.zeros(1)) for _ in range(2)])
    draws = np.array([*twice(jnp.array([1.5])), *twice(jnp.array([1.5]))])
    assert draws.shape == (4, 64, 1)
    assert len(np.unique(draws, axis=0)) == 4
