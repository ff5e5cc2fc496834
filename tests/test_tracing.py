"""A trace gives what its function would, or is refused."""

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from qlego_core import QlegoError, Trace


def written(a, b):
    result = torch.zeros(4, dtype=a.dtype)
    result[1:] = a[:3]
    result[::2] += b[2:]
    result[3].mul_(a[0])
    return result


COMPUTED = 2 * torch.ones(2, requires_grad=True)
# Each takes two vectors of four numbers, and gives one.
STEPS = [
    lambda a, b: a * b + 1,
    lambda a, b: torch.stack([a[k] * b[3 - k] / 2 for k in range(4)]),
    lambda a, b: torch.cat([a[2:], b[:2]]).roll(1).sin(),
    lambda a, b: (a.reshape(2, 2) @ b.reshape(2, 2).T).flatten(),
    lambda a, b: torch.where(a > b, a, -b).clamp(-1, 1),
    lambda a, b: a.softmax(0) - b.mean(),
    lambda a, b: a.sort().values + b[a.argmax(keepdim=True)],
    lambda a, b: a[[3, 3, 0, 1]] / (1 + b.norm()),
    written,
]


def numbers(*shape, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0), st.integers(0)), max_size=5))
@example([(step, -1, 0) for step in STEPS])
def test_any_program_runs_on_other_values_and_on_rows(program):
    def function(*values):
        for step, first, second in program:
            values += (step(values[first % len(values)], values[second % len(values)]),)
        return [sum(values)]

    trace = Trace(function, numbers(4, seed=0), numbers(4, seed=1))
    rows, shared = numbers(3, 4, seed=2), numbers(4, seed=3)
    (found,) = Trace._from_bytes(trace._to_bytes())(rows, shared)
    expected = torch.stack([function(row, shared)[0] for row in rows])
    results = [
        [r, *torch.autograd.grad(r.square().sum(), (rows, shared))] for r in (found, expected)
    ]
    torch.testing.assert_close(*results)


def test_a_loop_becomes_one_step_for_each_operator():
    trace = Trace(lambda x: [torch.stack([(k * x[k]).sin() for k in range(200)])], torch.rand(200))
    assert len(trace._steps) == 2


def test_a_branch_is_a_condition():
    trace = Trace(lambda x: [x if x.sum() > 0 else -x], torch.ones(2))
    assert trace(torch.tensor([3.0, -1.0]))[0].tolist() == [3, -1]
    assert trace(torch.tensor([[3.0, -1.0], [1.0, -3.0]])) is None


def test_whole_numbers_stay_exact():
    trace = Trace(lambda k, x: [x * ((k + 2) % 2)], torch.tensor([1]), torch.ones(1))
    assert trace(torch.tensor([2**60 + 1]), torch.ones(1))[0].item() == 1


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x * x[0].item(), "Python number"),
        (lambda x: x * x.tolist()[0], "out of torch"),
        (lambda x: torch.nn.functional.dropout(x), "random"),
        (lambda x: x * x.detach(), "detach"),
        (lambda x: x * torch.ones(2, requires_grad=True), "none of its arguments"),
        (lambda x: x * COMPUTED[0], "none of its arguments"),
        (lambda x: x[x > 0], "operator index"),
    ],
)
def test_what_no_trace_can_stand_for_is_refused(function, words):
    with pytest.raises(QlegoError, match=words):
        Trace(lambda x: [function(x)], torch.ones(2))


def test_verify_tells_a_function_that_does_something_else_the_next_time():
    factors = iter([2.0, 2.0, 3.0])

    def function(x):
        return [x * next(factors)]

    trace = Trace(function, torch.ones(2))
    trace.verify(function, torch.rand(2))
    with pytest.raises(QlegoError, match="other results"):
        trace.verify(function, torch.ones(2))


def test_a_stored_trace_may_only_compute():
    stored = Trace(lambda x: [x.sin()], torch.ones(2))._to_bytes()
    with pytest.raises(QlegoError, match="can't hold"):
        Trace._from_bytes(stored.replace(b"sin.default", b"from_file.default"))
