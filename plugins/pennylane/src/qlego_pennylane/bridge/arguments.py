"""A call's arguments, split into the arrays that are traced and a description of all else."""

import pickle
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from autograd.builtins import DictBox, SequenceBox
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.tracer import getval
from torch import Tensor

from qlego_pennylane.bridge.fingerprints import PLAIN, OpaqueError, fingerprint
from qlego_pennylane.bridge.values import as_array, is_trained

_Role = Enum("_Role", "PLAIN FLOAT TENSOR ARRAY BOX SEQUENCE MAPPING BOXES OTHER")


def describe(value: Any, leaves: list[Any]) -> object:
    """All that a trace may depend on. The arrays and floats are appended to `leaves`."""
    kind: Any = type(value)
    role = _role(kind)
    if role is _Role.TENSOR and not value.dtype.is_complex:
        leaves.append(value)
        return value.shape, value.dtype, value.is_cpu
    if role is _Role.ARRAY or role is _Role.BOX:
        array = getval(value) if role is _Role.BOX else value
        if type(array) is float or array.dtype.kind in "fiub":
            leaves.append(value)
            return (kind,) if type(array) is float else (kind, array.shape, array.dtype)
    elif role is _Role.FLOAT:
        leaves.append(value)
        return kind
    elif role is _Role.PLAIN:
        return kind, value
    elif role is _Role.SEQUENCE:
        return kind, *[describe(member, leaves) for member in value]
    elif role is _Role.MAPPING:
        return kind, *[(key, describe(member, leaves)) for key, member in value.items()]
    elif role is _Role.BOXES:
        return describe(_opened(value), leaves)
    if isinstance(value, np.ma.MaskedArray):
        return pickle.dumps(value)
    return fingerprint(value, partial(_object, set()))


def rebuild(value: Any, leaves: Iterator[Any]) -> Any:
    """The value, with the next of `leaves` wherever `describe` took one."""
    kind: Any = type(value)
    role = _role(kind)
    if role is _Role.BOXES:
        return rebuild(_opened(value), leaves)
    if role is _Role.SEQUENCE:
        members = [rebuild(member, leaves) for member in value]
        return kind(*members) if hasattr(kind, "_fields") else kind(members)
    if role is _Role.MAPPING:
        other = value.copy()
        other.update((key, rebuild(member, leaves)) for key, member in value.items())
        return other
    taken: list[Any] = []
    describe(value, taken)
    return next(leaves) if taken else value


def as_numpy(value: Any) -> Any:
    """The value with NumPy's arrays in the place of autograd's and JAX's."""
    leaves: list[Any] = []
    describe(value, leaves)
    return rebuild(value, (v if isinstance(v, Tensor | float) else as_array(v) for v in leaves))


@cache
def _role(kind: type) -> _Role:
    roles: list[tuple[Any, _Role]] = [
        (float | np.floating, _Role.FLOAT),
        (Tensor, _Role.TENSOR),
        (np.ma.MaskedArray | np.matrix, _Role.OTHER),
        (np.ndarray, _Role.ARRAY),
        (ArrayBox, _Role.BOX),
        (list | tuple, _Role.SEQUENCE),
        (dict, _Role.MAPPING),
        (SequenceBox | DictBox, _Role.BOXES),
        (np.integer | Enum, _Role.PLAIN),
    ]
    other = _Role.PLAIN if kind in PLAIN else _Role.ARRAY if _is_jax_array(kind) else _Role.OTHER
    return next((role for bases, role in roles if issubclass(kind, bases)), other)


def _is_jax_array(kind: type) -> bool:
    return kind.__module__.startswith("jax") and kind.__name__.endswith(("ArrayImpl", "Tracer"))


def _opened(box: Any) -> Any:
    """A list, tuple or dict that autograd follows whole, as one of members that it follows."""
    if isinstance(value := getval(box), dict):
        return {key: box[key] for key in value}
    members = [box[index] for index in range(len(value))]
    return members if isinstance(value, list) else tuple(members)


class _Same:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _object(seen: set[int], value: Any) -> object:
    """An object by its attributes, so that a change in one traces again."""
    if isinstance(value, Tensor) and value.is_leaf:
        return _Same(value)
    if is_trained(value):
        raise OpaqueError("a trained array that is complex, or is inside an object")
    if isinstance(value, FunctionType | type | ModuleType) or id(value) in seen:
        return _Same(value)
    seen.add(id(value))
    inner: Callable[[Any], object] = partial(_object, seen)
    if isinstance(value, MethodType):
        return value.__func__, fingerprint(value.__self__, inner)
    if hasattr(value, "__array__") and not isinstance(value, Tensor):
        # Labels, as a DataFrame's, count as much as the numbers.
        return pickle.dumps(value)
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    state = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    if state:
        return type(value), fingerprint(state, inner)
    if not isinstance(value, Hashable):
        raise OpaqueError(f"a {type(value).__name__}, whose changes can't be seen")
    return value
