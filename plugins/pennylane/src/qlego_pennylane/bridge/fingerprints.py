"""Descriptions of values, which are equal only for things that are equal in every way."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from torch import Tensor

from qlego_pennylane.bridge.values import as_array, is_trained

PLAIN = frozenset((type(None), bool, int, float, complex, str, bytes, range, type(...)))
_LONGEST_KEPT = 1024


class OpaqueError(Exception):
    """The thing may change without its description changing."""


def is_pennylanes(kind: type) -> bool:
    return kind.__module__.startswith("pennylane.")


def opaque(value: Any) -> object:
    raise OpaqueError(type(value).__name__)


def fingerprint(value: Any, otherwise: Callable[[Any], object] = opaque) -> object:
    """`otherwise` describes all but numbers, untrained arrays, containers and PennyLane's own."""
    kind = type(value)
    if kind in PLAIN:
        return kind, value
    if kind is qml.wires.Wires:
        return kind, value.labels
    if isinstance(value, list | tuple):
        return kind, *(fingerprint(member, otherwise) for member in value)
    if isinstance(value, dict):
        return kind, *((key, fingerprint(member, otherwise)) for key, member in value.items())
    if isinstance(value, set | frozenset):
        return kind, frozenset(value)
    if isinstance(value, np.ndarray | np.generic) or (kind is Tensor and not is_trained(value)):
        array = as_array(value)
        if array.dtype == object:
            return fingerprint(array.tolist(), otherwise)
        data = array.tobytes()
        return (
            array.shape,
            array.dtype,
            data if len(data) < _LONGEST_KEPT else blake2b(data).digest(),
        )
    if isinstance(value, Operator) and is_pennylanes(kind) and not draws(value):
        return kind, fingerprint(value._flatten(), otherwise)
    if isinstance(value, type) and is_pennylanes(value):
        return value
    return otherwise(value)


def draws(operator: Any) -> bool:
    """Whether it is another each time: a measurement, or a random template without a seed."""
    unseeded = operator.hyperparameters.get("seed", 0) is None
    return unseeded or isinstance(operator, qml.ops.MidMeasure)
