"""Constructors' arguments as plain numbers, so that equal circuits have equal digests."""

import math
from typing import Any

from qlego_core._util.errors import QlegoError


def settle(frozen: object, **values: object) -> None:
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
