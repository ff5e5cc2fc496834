import numpy as np
import pytest

jax = pytest.importorskip("jax")
jnp = jax.numpy
evaluate = pytest.importorskip("qlego_pennylane.bridge.vectorising").evaluate


def angles(x, weights, scale, count):
    hidden = jnp.tanh(weights.T @ x[:2])
    each = [weights[i, j] * x[j] + 0.5 for j in range(3) for i in (1, 0)]
    each += [scale, *hidden[::-1], *x[::2], (np.pi - x[0]) ** 2 / count, weights[-1, 0], 1.5]
    return jnp.stack(each), jnp.broadcast_to(x[1:, None], (2, 2)), x[:0]


def vectorised(*arguments):
    return evaluate(jax.make_jaxpr(angles)(*arguments), *arguments)


def test_values_and_gradients_are_those_of_the_plain_jaxpr():
    random = np.random.default_rng(0)
    arguments = random.random((3, 4)), random.random((2, 3)), 0.7, 3

    def results(function):
        def loss(*arguments):
            first, second, _ = jax.vmap(function, (1, None, None, None))(*arguments)
            return (first * jnp.arange(first.size).reshape(first.shape)).sum() + second.prod()

        return jax.jit(jax.value_and_grad(loss, (0, 1, 2)))(*arguments)

    for pair in zip(*(jax.tree.leaves(results(f)) for f in (vectorised, angles)), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5)


def test_the_number_of_steps_does_not_grow_with_the_gates():
    def steps(count):
        x = np.ones(count, np.float32)
        jaxpr = jax.make_jaxpr(lambda x: jnp.stack([2 * x[i] * x[i - 1] for i in range(count)]))(x)
        return len(jax.make_jaxpr(lambda x: evaluate(jaxpr, x))(x).eqns)

    assert steps(20) == steps(5)
