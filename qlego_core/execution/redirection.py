"""Taking over the circuits that a user's code runs, to record them or to run them elsewhere.

Every layer, `jit` function and device ends in a `CompiledCircuit`. So a `Redirection` sees all the
circuits of a model by calling it, wherever the model keeps its layers.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.circuit.outputs import Probabilities

if TYPE_CHECKING:
    from qlego_core.execution.compiled import CompiledCircuit

F = TypeVar("F", bound=Callable[..., Any])
_ACTIVE: ContextVar[Redirection | None] = ContextVar("redirection", default=None)


class Redirection:
    """While `active`, it gets each request to a compiled circuit, and each call of a layer."""

    _in_layer = False

    def request(self, compiled: CompiledCircuit, method: str, *args: Any, **kwargs: Any) -> Any:
        """Answer for the circuit's `run`, `run_with_vjp`, `jvp` or `vjp`."""
        raise NotImplementedError

    def call(self, layer: Any, run: Callable[[], Any], arguments: Any) -> Any:
        """Answer for a layer or a `jit` function. `run` calls it on its `arguments`."""
        return run()

    def active(self) -> AbstractContextManager[None]:
        return _activated(self)


@contextmanager
def _activated(redirection: Redirection | None) -> Iterator[None]:
    token = _ACTIVE.set(redirection)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def redirectable(method: F) -> F:
    """Marks a method by which a compiled circuit runs."""

    @wraps(method)
    def marked(self: CompiledCircuit, *args: Any, **kwargs: Any) -> Any:
        if (redirection := _ACTIVE.get()) is None:
            return method(self, *args, **kwargs)
        with _activated(None):
            return redirection.request(self, method.__name__, *args, **kwargs)

    return cast(F, marked)


def layer_call(method: F) -> F:
    """Mark the method that takes a layer's inputs to its circuit's outputs.

    A study can then count the layer's parameters, and put a classical layer in its place.

    Parameters
    ----------
    method : callable
        A torch module's ``forward``, or a function object's ``__call__``.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import Inspectable, QuantumLayer, layer_call
    >>> class Doubled(Inspectable, torch.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.circuit = QuantumLayer(1, 1, head="reupload")
    ...     @layer_call
    ...     def forward(self, x):
    ...         return self.circuit(2 * x)
    >>> Doubled()(torch.zeros(3, 1)).shape
    torch.Size([3, 1])
    """

    @wraps(method)
    def marked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (redirection := _ACTIVE.get()) is None or redirection._in_layer:
            return method(self, *args, **kwargs)
        redirection._in_layer = True
        try:
            return redirection.call(self, lambda: method(self, *args, **kwargs), (args, kwargs))
        finally:
            redirection._in_layer = False

    return cast(F, marked)


class Recorded(NamedTuple):
    compiled: CompiledCircuit
    per_sample: Floats
    shared: Floats


class LayerCall(NamedTuple):
    layer: Any
    arguments: Any
    result: Any
    requests: list[Recorded]


@dataclass
class Recording(Redirection):
    """Notes what would run, and runs nothing, so that it is quick and free at any width.

    The outputs are placeholders: positive numbers that vary with the slots, and have no gradient.
    """

    requests: list[Recorded] = field(default_factory=list)
    calls: list[LayerCall] = field(default_factory=list)

    def call(self, layer: Any, run: Callable[[], Any], arguments: Any) -> Any:
        start, result = len(self.requests), run()
        self.calls.append(LayerCall(layer, arguments, result, self.requests[start:]))
        return result

    def request(self, compiled: CompiledCircuit, method: str, *args: Any, **kwargs: Any) -> Any:
        if method in ("jvp", "vjp"):
            slots = np.broadcast_arrays(args[0], *(each[..., :1] for each in args[1:]))[0]
            rows = slots.reshape(math.prod(slots.shape[:-1]), slots.shape[-1])
            values = self.request(compiled.rowwise, "run", rows, np.zeros(0))
            return 0 * slots if method == "vjp" else values.reshape(*slots.shape[:-1], -1)
        rows, shared = np.array(args[0]), np.array(args[1])
        self.requests.append(Recorded(compiled, rows, shared))
        level = 0.5 + 0.25 * np.sin(rows.sum(axis=1, keepdims=True) + shared.sum())
        values = np.repeat(level, compiled.columns, axis=1).astype(rows.dtype)
        if isinstance(compiled.circuit.observables[0], Probabilities):
            values[:, 1:] = (1 - level) / (compiled.columns - 1)
        values = np.ceil(values) if compiled.circuit.counts_shots else values
        return values if method == "run" else (values, lambda _: (0 * rows, 0 * shared))


def scaled_requests(recorded: Sequence[int], given: int, samples: int) -> list[int]:
    """The rows of each request for so many `samples`, from those `recorded` for `given` ones.

    A request that took the whole batch grows. One that took a sample alone is repeated.
    """
    scaled = []
    for rows, times in Counter(recorded).items():
        if rows % given:
            scaled += [rows] * math.ceil(times * samples / given)
        else:
            scaled += [rows // given * samples] * times
    return scaled
