"""A trace run by NumPy gives the values and the gradient that torch gives."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import Trace
from qlego_pennylane.bridge.replay import Replay

# Each takes two vectors of four numbers, and gives one.
STEPS = [
    lambda a, b: torch.stack([a[k] * b[3 - k] / 2 + 1 for k in range(4)]),
    lambda a, b: (2 - a.tanh() ** 2).sqrt() * b.atan().cos() - (-a.abs()).exp().sum(-1),
    lambda a, b: (a / (1 + torch.linalg.norm(a, axis=-1))).asin() + (b.sin() / 2).acos(),
    lambda a, b: (a.reshape(2, 2) @ b.reshape(2, 2).T).flatten().tanh(),
    lambda a, b: torch.where(a > b, a, -b) + (a <= 0.2) * (b.sigmoid() + 1) ** a.sin(),
    lambda a, b: a.sort().values + b[a.argmax(keepdim=True)] + torch.add(a, b, alpha=3),
]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0), st.integers(0)), max_size=4))
def test_any_program_has_torchs_values_and_gradient(program):
    def function(*values):
        for step, first, second in program:
            values += (step(values[first % len(values)], values[second % len(values)]),)
        return [sum(values)]

    examples, arrays = np.random.default_rng(0).standard_normal((2, 2, 4))
    examples, leaves = [*torch.tensor(examples)], torch.tensor(arrays, requires_grad=True)
    (values,), pullback = Replay(Trace(function, *examples), examples, slice(1)).run(
        [*arrays], (True, True)
    )
    (expected,) = function(*leaves)
    np.testing.assert_allclose(values, expected.detach(), atol=1e-9)
    (slopes,) = torch.autograd.grad(expected.square().sum(), leaves)
    np.testing.assert_allclose(pullback([2 * values]), slopes, atol=1e-8)
