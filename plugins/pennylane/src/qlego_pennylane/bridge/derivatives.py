"""Derivatives for PennyLane's other interfaces, all taken by torch."""

from collections.abc import Callable, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
import pennylane as qml
import torch
from autograd.extend import defvjp, primitive
from torch import Tensor

Run = Callable[[Any], list[Tensor]]
"""From a tape with torch parameters to the result of each measurement."""


def jacobian(run: Run, tape: Any) -> Any:
    """Nested by measurement and then by trainable parameter, less any level of one member."""
    if not tape.trainable_params:
        return unless_single([()] * len(tape.measurements))
    function = _of_parameters(run, tape, tape.trainable_params)
    found = torch.autograd.functional.jacobian(function, _leaves(tape))  # type: ignore[no-untyped-call]
    return unless_single([unless_single([slope.numpy() for slope in row]) for row in found])


def pullback(run: Run, tape: Any, cotangents: Any) -> tuple[Any, ...]:
    if not tape.trainable_params:
        return ()
    leaves = _leaves(tape)
    given = [cotangents] if len(tape.measurements) == 1 else cotangents
    with torch.enable_grad():
        results = _of_parameters(run, tape, tape.trainable_params)(*leaves)
        total = sum(
            (result * torch.tensor(np.real(weights)).reshape(result.shape)).sum()
            for result, weights in zip(results, given, strict=True)
        )
        return tuple(slope.numpy() for slope in _gradient(torch.as_tensor(total), leaves))


def through_autograd(run: Run, tape: Any, boxed: Sequence[int]) -> list[Any]:
    """The results, as one step of autograd's record. `boxed` are the parameters that it follows."""
    parameters = tape.get_parameters(trainable_only=False)
    values = [parameters[index] for index in boxed]
    parts = [[anp.real(v), anp.imag(v)] if anp.iscomplexobj(v) else [v] for v in values]
    function = _of_parameters(run, tape, boxed)
    shapes: list[torch.Size] = []

    def flat(vector: Tensor) -> Tensor:
        pieces = iter(torch.split(vector, [anp.size(part) for both in parts for part in both]))
        rebuilt = [[next(pieces).reshape(anp.shape(part)) for part in both] for both in parts]
        results = function(*(torch.complex(*p) if len(p) == 2 else p[0] for p in rebuilt))
        shapes[:] = [result.shape for result in results]
        return torch.cat([result.flatten() for result in results])

    joined = _primitive(flat)(anp.concatenate([anp.ravel(p) for both in parts for p in both]))
    stops = np.cumsum([shape.numel() for shape in shapes])
    return [
        anp.reshape(joined[stop - shape.numel() : stop], tuple(shape))
        for shape, stop in zip(shapes, stops, strict=True)
    ]


def unless_single(members: Sequence[Any]) -> Any:
    return members[0] if len(members) == 1 else tuple(members)


def _primitive(function: Callable[[Tensor], Tensor]) -> Any:
    """Its pullback is a primitive too, so there is every order of derivative."""

    @primitive  # type: ignore[untyped-decorator]
    def call(vector: Any) -> Any:
        with torch.enable_grad():
            return function(_leaf(vector)).detach().numpy()

    def make_pullback(_: Any, vector: Any) -> Any:
        def pulled(both: Tensor) -> Tensor:
            point, cotangent = both[: len(vector)], both[len(vector) :]
            return _gradient(function(point) @ cotangent, [point], again=True)[0]

        return lambda cotangent: _primitive(pulled)(anp.concatenate([vector, cotangent]))

    defvjp(call, make_pullback)
    return call


def _gradient(total: Tensor, leaves: Sequence[Tensor], *, again: bool = False) -> Sequence[Tensor]:
    if not total.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(total, leaves, create_graph=again, materialize_grads=True)


def _of_parameters(
    run: Run, tape: Any, indices: Sequence[int]
) -> Callable[..., tuple[Tensor, ...]]:
    (plain,), _ = qml.transforms.convert_to_numpy_parameters(tape)
    return lambda *values: tuple(run(plain.bind_new_parameters(values, list(indices))))


def _leaves(tape: Any) -> tuple[Tensor, ...]:
    return tuple(_leaf(value) for value in tape.get_parameters())


def _leaf(value: Any) -> Tensor:
    return torch.tensor(np.asarray(qml.math.toarray(value), float), requires_grad=True)
