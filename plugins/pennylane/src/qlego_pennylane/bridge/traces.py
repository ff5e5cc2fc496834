"""One frozen call of a quantum function: what torch's tracing, or JAX's own, made of it."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core import QlegoError
from qlego_pennylane.bridge.calling import Recording
from qlego_pennylane.bridge.contents import Contents
from qlego_pennylane.bridge.programs import Program, nearby
from qlego_pennylane.bridge.randomness import generators_put_back
from qlego_pennylane.bridge.replay import Replay
from qlego_pennylane.bridge.standins import StandIn, taking_stand_ins
from qlego_pennylane.bridge.tapes import example, job_of
from qlego_pennylane.bridge.translation import Engine, Job
from qlego_pennylane.bridge.values import as_tensor, is_trained

Record = Callable[[Sequence[Any]], Recording]
"""Calls the function with other arrays in the place of the given ones."""

IN_PLACE = "changes an argument in place"
_OUTSIDE = "reads a value that is being differentiated, and is none of its arguments"
# A trace holds an index for each number, and so large a batch hides the function's own time.
_MOST_TRACED = 2**20


class TorchTrace:
    """Serves NumPy, autograd and torch. `captured` are the trainable tensors read from outside.

    Raises QlegoError, with a message that completes "The function ...", if there can be none.
    """

    def __init__(
        self,
        record: Record,
        leaves: Sequence[Any],
        captured: Sequence[Tensor],
        engine: Engine,
        wires: Any,
        dtype: torch.dtype,
    ) -> None:
        def function(*tensors: Tensor) -> list[Any]:
            stand_ins = [tensor.as_subclass(StandIn) for tensor in tensors]
            with taking_stand_ins(
                dict(zip(map(id, captured), stand_ins[len(leaves) :], strict=True))
            ):
                recording = record(stand_ins[: len(leaves)])
                tape = _only_tape(recording)
                translation, *numbers = job_of(tape, wires, dtype, bake=True)
                every = (contents := Contents(tape)).tensor()
            if any(tensor._version for tensor in stand_ins):
                raise QlegoError(IN_PLACE)
            if any(is_trained(v) and not isinstance(v, Tensor) for v in contents.values):
                raise QlegoError(_OUTSIDE)
            *numbers, every = (as_tensor(n).as_subclass(Tensor) for n in (*numbers, every))
            return [translation, *numbers, (contents.labels, recording.layout), every]

        self._captured, examples = list(captured), [example(v) for v in (*leaves, *captured)]
        if sum(each.numel() for each in examples) > _MOST_TRACED:
            raise QlegoError(f"gets over {_MOST_TRACED:,} numbers at once")
        # The call on the real arguments gives the function's own warnings.
        with warnings.catch_warnings(action="ignore"):
            self._program = Program(engine, function, examples, dtype)
        self._numbers = Replay(self._program.trace, examples, slice(3, 4))
        ((self._labels, self.layout),) = self._program.description

    def run(self, leaves: list[Any], joined: bool, wrap: bool) -> Any:
        """The results, or None if a branch would go another way for these arguments."""
        return self._program(leaves + self._captured, joined and self.layout.is_list, wrap)

    def agrees(self, recording: Recording, leaves: Sequence[Any]) -> bool | None:
        """With the function's own call, within single precision. None if it doesn't hold."""
        if (expected := self._expected(leaves)) is None:
            return None
        if recording.finish or recording.layout != self.layout:
            return False
        contents = Contents(recording.tapes[0])
        return contents.labels == self._labels and _close(contents.array(), expected, 2e-6)

    def equals(self, other: "TorchTrace", leaves: Sequence[Any]) -> bool:
        same = (self.layout, self._labels) == (other.layout, other._labels)
        return same and _close(self._expected(leaves), other._expected(leaves), 1e-12)

    def roughly_agrees(self, recording: Recording, leaves: Sequence[Any]) -> bool:
        """Loosely enough for any rounding. A stand-in that misleads the function is off by more."""
        contents, expected = Contents(_only_tape(recording)), self._expected(leaves)
        return contents.labels == self._labels and _close(contents.array(), expected, 1e-4)

    def agrees_nearby(self, record: Record, leaves: Sequence[Any]) -> bool:
        """At other arguments of the real types, since zeros may hide a stand-in's difference."""
        for point in nearby(leaves):
            if self._expected(point) is not None:
                # The function is free to refuse arguments that its caller never gave.
                quietly = warnings.catch_warnings(action="ignore")
                with generators_put_back(), quietly, suppress(Exception):
                    return self.roughly_agrees(record(point), point)
                break
        return True

    def _expected(self, leaves: Sequence[Any]) -> Any:
        arrays = [example(each) for each in (*leaves, *self._captured)]
        plain = [
            (each.float() if each.dtype is torch.bfloat16 else each).numpy() for each in arrays
        ]
        found = self._numbers.run(plain)
        return found and found[0][0]


class JaxTrace:
    """A jaxpr of the slots, compiled together with the circuits."""

    def __init__(self, record: Record, leaves: Sequence[Any], engine: Engine, wires: Any) -> None:
        import jax

        from qlego_pennylane.bridge.vectorising import evaluate

        def slots(*tracers: Any) -> list[Any]:
            recording = record(tracers)
            translation, *numbers = job_of(_only_tape(recording), wires, torch.float64, bake=True)
            self.layout, self._translation = recording.layout, translation
            return numbers

        def results(*arrays: Any) -> list[Any]:
            numbers = evaluate(jaxpr, *arrays)
            return engine.results(Job(self._translation, *map(jax.numpy.asarray, numbers)))

        try:
            self._jaxpr = jaxpr = jax.make_jaxpr(slots)(*leaves)
        except jax.errors.JAXTypeError as error:
            raise QlegoError(
                "takes a JAX array's numbers out of JAX, or branches on them"
            ) from error
        if any(map(is_trained, jaxpr.consts)):
            raise QlegoError(_OUTSIDE)
        if self._translation.draws_counts:
            raise QlegoError("returns counts")
        self._compiled = jax.jit(results)

    def run(self, leaves: list[Any], joined: bool, wrap: bool) -> Any:
        return self._compiled(*leaves)

    def equals(self, other: "JaxTrace", leaves: Sequence[Any]) -> bool:
        first, second = ((t.layout, t._translation, str(t._jaxpr)) for t in (self, other))
        constants = zip(self._jaxpr.consts, other._jaxpr.consts, strict=False)
        return first == second and all(np.array_equal(*pair) for pair in constants)


def _only_tape(recording: Recording) -> Any:
    if recording.finish:
        raise QlegoError("has a transform that combines results")
    return recording.tapes[0]


def _close(found: Any, expected: Any, tolerance: float) -> bool:
    if found is None or expected is None or found.shape != expected.shape:
        return False
    return bool(np.allclose(found, expected, tolerance, tolerance, equal_nan=True))
