"""A batch for a function that may have been written for one sample."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from qlego_pennylane.bridge.calling import Layout, batch_sizes
from qlego_pennylane.bridge.randomness import generators_put_back
from qlego_pennylane.bridge.tapes import with_data

Recorded = tuple[Any, Layout]
Record = Callable[[Tensor], Recorded]
Way = Callable[[Record, Tensor], Recorded]

_has_rows: Callable[[Tensor], bool] = torch._C._functorch.is_batchedtensor


class RowByRowError(Exception):
    """No one tape stands for the batch, so the function must be called for each sample."""


class Batches:
    """Gives a batch whole if the function broadcasts, and otherwise maps it over the rows.

    Which of the two is found for each shape by calling the function on a copy.
    """

    def __init__(self) -> None:
        self._ways: dict[torch.Size, Way] = {}

    def is_row_by_row(self, inputs: Tensor) -> bool:
        return self._ways.get(inputs.shape) is _row_by_row

    def record(self, record: Record, inputs: Tensor) -> Recorded:
        if way := self._ways.get(inputs.shape):
            try:
                return way(record, inputs)
            except Exception:
                if way is _row_by_row or type(inputs) not in (Tensor, torch.nn.Parameter):
                    raise
        failures: list[Exception] = []
        for way in _whole_if_it_broadcasts, _mapped, _first_row:
            try:
                recorded = way(record, given := inputs.clone())
            except Exception as error:
                failures.append(error)
                continue
            self._ways[inputs.shape] = _AGAIN[way]
            if way is _first_row:
                raise RowByRowError
            # A function that changes its inputs changes the caller's, as in PennyLane.
            if not torch._C._are_functorch_transforms_active() and not torch.equal(given, inputs):
                with suppress(RuntimeError):
                    inputs.copy_(given)
            return recorded
        raise failures[-1 if isinstance(failures[0], RowByRowError) else 0]


def _whole(record: Record, inputs: Tensor) -> Recorded:
    tape, layout = record(inputs)
    sizes = batch_sizes(tape)
    if sizes != {len(inputs)} and (sizes or len(inputs) > 1):
        raise RowByRowError
    return tape, layout._replace(batched=bool(sizes))


def _whole_if_it_broadcasts(record: Record, inputs: Tensor) -> Recorded:
    """In a square batch, `inputs[i]` is a row that looks like a column. Another shape tells."""
    rows, features = inputs.shape
    if rows == features > 1:
        longer, first = torch.cat([inputs, inputs[:1]]), inputs[0].clone()
        if _sizes(record, longer) != {rows + 1} and _sizes(record, first) == set():
            raise RowByRowError
    return _whole(record, inputs)


def _mapped(record: Record, inputs: Tensor) -> Recorded:
    """One call under `vmap`, whose values that vary by row then become broadcast parameters."""
    found = []

    def varying(row: Tensor) -> list[Tensor]:
        tape, layout = record(row)
        observed = (value for m in tape.measurements if m.obs is not None for value in m.obs.data)
        if batch_sizes(tape) or any(map(_varies, observed)):
            raise RowByRowError
        with qml.QueuingManager.stop_recording():
            operations = [(op, [*map(_varies, op.data)]) for op in _broadcasting(tape.operations)]
        found.append((tape, layout, operations))
        return [row, *(value for op, _ in operations for value in op.data if _varies(value))]

    _, *columns = torch.vmap(varying)(inputs)
    (tape, layout, marked), rest = found[0], iter(columns)
    operations = [
        with_data(op, [next(rest) if mark else v for v, mark in zip(op.data, marks, strict=True)])
        if any(marks)
        else op
        for op, marks in marked
    ]
    return tape.copy(operations=operations), layout._replace(batched=bool(columns))


def _first_row(record: Record, inputs: Tensor) -> Recorded:
    with generators_put_back():
        return record(inputs[0])


def _row_by_row(record: Record, inputs: Tensor) -> Recorded:
    raise RowByRowError


_AGAIN: dict[Way, Way] = {
    _whole_if_it_broadcasts: _whole,
    _mapped: _mapped,
    _first_row: _row_by_row,
}


def _broadcasting(operations: Iterable[Any]) -> Iterator[Any]:
    for operation in operations:
        inner = getattr(operation, "base", operation)
        if (
            not any(map(_varies, (*operation.data, *inner.data)))
            or operation in qml.ops.qubit.attributes.supports_broadcasting
        ):
            yield operation
        else:
            yield from _broadcasting(operation.decomposition())


def _varies(value: Any) -> bool:
    return isinstance(value, Tensor) and _has_rows(value)


def _sizes(record: Record, inputs: Tensor) -> set[int] | None:
    with generators_put_back(), suppress(Exception):
        return batch_sizes(record(inputs)[0])
    return None
