"""Running tapes. What follows from a tape's structure is worked out once, and kept.

The structure is all of a tape but the numbers in its gates. So nothing that is kept can go stale:
a function that does something else makes another structure.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.devices.preprocess import validate_device_wires
from torch import Tensor

from qlego_pennylane.bridge.calling import Recording
from qlego_pennylane.bridge.fingerprints import OpaqueError, draws, fingerprint, is_pennylanes
from qlego_pennylane.bridge.gates import NAMES
from qlego_pennylane.bridge.programs import Program, in_torch_func, is_first_order
from qlego_pennylane.bridge.translation import Engine, Job, translate
from qlego_pennylane.bridge.values import as_array, is_trained, library_of, stacked

_STRUCTURES_KEPT = 128
# A structure is traced when it comes for the third time, since that costs several translations.
_SIGHTINGS = 3
_MOST_TRACED = 2**20
_SIMPLE = frozenset((*NAMES, qml.Rot, qml.CRot, qml.U1, qml.U2, qml.U3))
_WRAPPERS = (qml.ops.Adjoint, qml.ops.Controlled)
_MATRICES = (
    *(qml.operation.Channel, qml.QubitUnitary, qml.DiagonalQubitUnitary, qml.SpecialUnitary),
    *(qml.QubitDensityMatrix, qml.BlockEncode, qml.ops.CompositeOp, qml.ops.SymbolicOp),
)


@dataclass
class _Known:
    """`constants` are the numbers to write into the gates, or None once they have changed."""

    constants: object
    sightings: int = 0
    program: Program | None = None
    under_jax: Any = None


class Runner:
    """`bake` writes numbers that are no tensors into the gates, while they stay the same."""

    def __init__(self, engine: Engine, *, bake: bool = False) -> None:
        self.engine, self._bake = engine, bake
        self._known: dict[object, _Known] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}}

    def run(
        self, recording: Recording, wires: Any, dtype: torch.dtype, joined: bool = False
    ) -> Any:
        """The QNode's results, in a list. With `joined` they may come as one array instead."""
        layout, tapes, finish = recording
        if finish is None:
            return self.results(tapes[0], wires, dtype, joined and layout.is_list)
        found = [self.results(tape, wires, dtype) for tape in tapes]
        (results,) = finish(tuple(r[0] if len(r) == 1 else tuple(r) for r in found))
        return list(results) if isinstance(results, tuple | list) else [results]

    def results(
        self, tape: Any, wires: Any, dtype: torch.dtype = torch.float64, joined: bool = False
    ) -> Any:
        """One for each measurement. `wires` are the device's, or None."""
        key = None
        with suppress(OpaqueError, TypeError):
            structure = Structure(tape)
            constants = structure.constants(self._bake)
            known, key = self._known.get(full := (structure.key, wires, dtype)), full
        if key is None:
            return self.engine.results(job_of(tape, wires, dtype, bake=False))
        if known is None:
            if len(self._known) >= _STRUCTURES_KEPT:
                self._known.pop(next(iter(self._known)), None)
            known = self._known[key] = _Known(constants)
        elif known.constants is not None and known.constants != constants:
            known = self._known[key] = _Known(None)
        if not tape.shots and library_of(structure.values).__name__ == "jax.numpy":
            return self._under_jax(known, structure, tape, wires)
        known.sightings += 1
        bake = known.constants is not None
        can_trace = known.program or not in_torch_func()
        if known.sightings >= _SIGHTINGS and can_trace and is_first_order(structure.values):
            groups = structure.groups(bake)
            arrays = structure.arrays(groups)
            if known.sightings == _SIGHTINGS:
                known.program = self._program(structure, groups, arrays, wires, dtype, bake)
            if known.program and (found := known.program(arrays, joined)) is not None:
                return found
        elif known.sightings == _SIGHTINGS:
            known.sightings -= 1
        return self.engine.results(job_of(tape, wires, dtype, bake=bake))

    def _under_jax(self, known: _Known, structure: "Structure", tape: Any, wires: Any) -> Any:
        from qlego_pennylane.bridge.jax_program import JaxProgram

        def translated(values: Sequence[Any]) -> Job:
            return job_of(structure.with_data(values), wires, torch.float64, bake=False)

        if known.under_jax is None:
            known.under_jax = JaxProgram(self.engine)
        if known.under_jax:
            # As in `_program`. A gate may need its numbers, which a concrete array still has.
            with suppress(Exception):
                return known.under_jax(translated, structure.values)
            known.under_jax = False
        return self.engine.results(job_of(tape, wires, torch.float64, bake=False))

    def _program(
        self,
        structure: "Structure",
        groups: list[list[int]],
        arrays: list[Any],
        wires: Any,
        dtype: torch.dtype,
        bake: bool,
    ) -> Program | None:
        def function(*tensors: Tensor) -> Job:
            return job_of(structure.with_values(groups, tensors), wires, dtype, bake=bake)

        if arrays and sum(np.prod(array.shape) for array in arrays) <= _MOST_TRACED:
            # Whatever stops a trace, the tape itself still runs, and raises its own errors.
            with suppress(Exception):
                examples = [example(array) for array in arrays]
                return Program(self.engine, function, examples, dtype)
        return None


def job_of(tape: Any, wires: Any, dtype: torch.dtype, *, bake: bool) -> Job:
    with qml.QueuingManager.stop_recording():
        (tape,), _ = validate_device_wires(tape, wires, name="the device")
    return translate(tape, wires, dtype, bake=bake)


def example(value: Any) -> Tensor:
    """A tensor with the numbers of any library's array."""
    return value.detach().cpu() if isinstance(value, Tensor) else torch.tensor(as_array(value))


class Structure:
    """A tape, split into `key` and the `values` of its gates. Raises OpaqueError if it can't be."""

    def __init__(self, tape: Any) -> None:
        self._tape = tape
        self.values: list[Any] = []
        self._operations: list[tuple[Any, int]] = []
        self._key: list[object] = [tape.shots]
        self._add(tape.operations)
        self._key += map(_measurement_key, tape.measurements)
        self._kinds = [
            (type(v), getattr(v, "shape", ()), getattr(v, "dtype", None)) for v in self.values
        ]
        self.key = (*self._key, *self._kinds)

    def constants(self, bake: bool) -> object:
        return fingerprint([v for v in self.values if _is_constant(v)]) if bake else None

    def groups(self, bake: bool) -> list[list[int]]:
        """The places of the values that a program takes. Those of one shape go in one array."""
        groups = defaultdict(list)
        for place, (value, kind) in enumerate(zip(self.values, self._kinds, strict=True)):
            if not (bake and _is_constant(value)):
                groups[kind].append(place)
        return list(groups.values())

    def arrays(self, groups: list[list[int]]) -> list[Any]:
        members = ([self.values[place] for place in group] for group in groups)
        return [
            each[0] if _is_alone(each) else stacked(each, library_of(each[:1]), axis=0)
            for each in members
        ]

    def with_values(self, groups: list[list[int]], tensors: Sequence[Tensor]) -> Any:
        values = list(self.values)
        for group, tensor in zip(groups, tensors, strict=True):
            alone = _is_alone([values[place] for place in group])
            for place, value in zip(group, [tensor] if alone else tensor.unbind(), strict=True):
                values[place] = value
        return self.with_data(values)

    def with_data(self, values: Sequence[Any]) -> Any:
        """The tape with other `values`."""
        rest = iter(values)
        operations = [
            with_data(op, [next(rest) for _ in range(count)]) if count else op
            for op, count in self._operations
        ]
        return self._tape.copy(operations=operations)

    def _add(self, operations: Sequence[Any]) -> None:
        for operation in operations:
            data = operation.data
            if type(operation) in _SIMPLE:
                self._key.append((type(operation), operation.wires.labels))
            elif _runs_users_code(operation):
                with qml.QueuingManager.stop_recording():
                    self._add(operation.decomposition())
                continue
            elif (key := _key_without_data(operation)) is not None:
                self._key.append(key)
            else:
                self._key.append(fingerprint(operation))
                data = ()
            self.values += data
            self._operations.append((operation, len(data)))


def with_data(operation: Any, data: Sequence[Any]) -> Any:
    """A copy with other parameters, which its constructor doesn't check or normalise again."""
    other = copy(operation)
    other.data = tuple(data)
    inner = other
    while inner is not None:
        inner._batch_size = inner._ndim_params = qml.operation._UNSET_BATCH_SIZE
        inner = inner.base if isinstance(inner, _WRAPPERS) else None
    return other


def is_users(operation: Any) -> bool:
    """Whether what it does may hang on code that isn't PennyLane's."""
    functions = (v for v in operation.hyperparameters.values() if callable(v))
    foreign = (f for f in functions if not isinstance(f, qml.operation.Operator))
    return not is_pennylanes(type(operation)) or any(
        not (isinstance(f, type) and is_pennylanes(f)) for f in foreign
    )


def _runs_users_code(operation: Any) -> bool:
    plain = not isinstance(operation, _MATRICES) and not isinstance(operation, tuple(NAMES))
    return plain and is_users(operation) and operation.has_decomposition


def _key_without_data(operation: Any) -> object:
    """None unless its data are angles or amplitudes, and all else of it is in hyperparameters."""
    kind, settings = type(operation), dict(operation.hyperparameters)
    if not is_pennylanes(kind) or draws(operation):
        return None
    if isinstance(operation, _WRAPPERS):
        if (inner := _key_without_data(settings.pop("base"))) is None:
            return None
        return kind, operation.wires.labels, inner, fingerprint(settings)
    nested = (
        qml.pytrees.flatten(settings, lambda v: isinstance(v, qml.operation.Operator))[0]
        if settings
        else ()
    )
    if isinstance(operation, _MATRICES) or any(
        isinstance(v, qml.operation.Operator) for v in nested
    ):
        return None
    if getattr(operation, "is_sparse", False):
        return None
    return kind, operation.wires.labels, fingerprint(settings)


def _measurement_key(measurement: Any) -> object:
    kind, observable = type(measurement), measurement.obs
    if kind is qml.measurements.ExpectationMP and type(observable) in NAMES and not observable.data:
        return type(observable), observable.wires.labels
    if not is_pennylanes(kind):
        raise OpaqueError(kind.__name__)
    return kind, fingerprint(vars(measurement))


def _is_constant(value: Any) -> bool:
    return not isinstance(value, Tensor) and not is_trained(value)


def _is_alone(members: list[Any]) -> bool:
    return len(members) == 1 and hasattr(members[0], "shape")
