"""Constructors' arguments as plain numbers, so that equal circuits have equal digests."""

import math
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.wording import count

MAX_MATRIX_QUBITS = 8
MAX_VECTOR_QUBITS = 24  # of a prepared state, or of a joint outcome
MAX_LOWERED_QUBITS = 16  # of those, where each amplitude or outcome takes a gate or a Z string
TOLERANCE = 1e-5  # so that a matrix may have been computed in float32


def set_fields(frozen: object, **values: object) -> None:
    """Assign to a frozen dataclass, from its `__post_init__`."""
    vars(frozen).update(values)


def real(what: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | complex) else float(value)
    except (TypeError, ValueError, RuntimeError):
        number = math.nan
    if not math.isfinite(number):
        raise QlegoError(f"{what} must be a finite real number, not {value!r}.")
    return number


def natural(what: str, value: Any) -> int:
    if (number := real(what, value)) < 0 or number % 1:
        raise QlegoError(f"{what} must be a whole number and can't be negative: got {value!r}.")
    return int(number)


def several(what: str, values: Any, kind: Any = object) -> tuple[Any, ...]:
    try:
        found = tuple(values)
    except TypeError:
        raise QlegoError(f"{what} must be a sequence: write [{values!r}].") from None
    if strays := [value for value in found if not isinstance(value, kind)]:
        raise QlegoError(f"{what} can't include {strays[0]!r}, of type {type(strays[0]).__name__}.")
    return found


def distinct(what: str, qubits: Any) -> tuple[int, ...]:
    found = tuple(natural("A qubit", qubit) for qubit in several(f"The qubits of {what}", qubits))
    if not found or len(set(found)) < len(found):
        raise QlegoError(f"{what} acts on one or more distinct qubits, not {found}.")
    return found


def complex_array(what: str, values: Any) -> Array:
    try:
        array = np.asarray(values).astype(complex)
    except (TypeError, ValueError, RuntimeError) as error:
        raise QlegoError(f"{what} must be an array of constant numbers: {error}") from None
    if not np.isfinite(array).all():
        raise QlegoError(f"{what} must be finite.")
    return array


def square(what: str, values: Any, qubits: int, *, stacked: bool = False) -> Array:
    """A matrix on that many qubits, or a list of them."""
    check_range(f"The number of qubits of {what}", qubits, MAX_MATRIX_QUBITS)
    array, side = complex_array(f"The matrix of {what}", values), 2**qubits
    if array.shape[stacked:] != (side, side):
        needed = "a list of matrices" if stacked else "a matrix"
        raise QlegoError(
            f"On {count(qubits, 'qubit')}, {what} takes {needed} of {side}×{side}, "
            f"not {array.shape}."
        )
    return array


def nested(array: Array) -> tuple[Any, ...]:
    """Tuples, which can be hashed and compared, and whose repr leaves no digit out."""
    return tuple(map(nested, array)) if array.ndim > 1 else tuple((array + 0.0).tolist())
