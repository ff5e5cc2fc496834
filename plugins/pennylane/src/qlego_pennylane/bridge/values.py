"""The parameters of PennyLane's operators, whichever library's arrays they are."""

import sys
from collections.abc import Iterable
from typing import Any

import autograd.numpy as anp
import numpy as np
import pennylane as qml
import torch
from autograd.tracer import getval, isbox
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from qlego_core import QlegoError
from qlego_pennylane.bridge.standins import StandIn


class UnsupportedError(QlegoError, qml.exceptions.DeviceError):  # type: ignore[misc]
    """An error of both libraries, so that code written for either catches it."""


def is_trained(value: object) -> bool:
    """Whether a library follows the value, so that it can't be written into a gate."""
    if isinstance(value, Tensor):
        if value.requires_grad or isinstance(value, StandIn):
            return True
        wrapped = torch._C._functorch.is_functorch_wrapped_tensor(value)
        return wrapped or unpack_dual(value).tangent is not None  # type: ignore[no-untyped-call]
    jax = sys.modules.get("jax")
    return bool(isbox(value) or (jax and isinstance(value, jax.core.Tracer)))


def is_constant(operator: Any) -> bool:
    # An evolution's data leave out its operator's.
    inner = not isinstance(operator, qml.ops.SymbolicOp) or is_constant(operator.base)
    return inner and not any(map(is_trained, operator.data))


def is_fixed(operation: Any) -> bool:
    return is_constant(operation) and operation.batch_size is None


def library_of(values: Iterable[Any]) -> Any:
    """The module to compute with: torch, jax.numpy, autograd.numpy or numpy."""
    values, jax = list(values), sys.modules.get("jax")
    if any(isinstance(value, Tensor) for value in values):
        return torch
    if jax and any(isinstance(value, jax.Array) for value in values):
        return jax.numpy
    return anp if any(map(isbox, values)) else np


def as_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().cpu().resolve_conj().numpy()
    return np.asarray(getval(value))


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(np.asarray(value))


def gathered(value: Any) -> Any:
    """An array in the value's own library. PennyLane also takes numbers, and lists of arrays."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        value = np.asarray(value)
        return gathered(value.tolist()) if value.dtype == object else value
    if isbox(value) and type(getval(value)) is float:
        return value * np.float64(1)  # A Python float that autograd follows has no shape.
    if not isinstance(value, list | tuple):
        return value
    members = [gathered(member) for member in value]
    return stacked(members, library_of(members), axis=0)


def stacked(values: list[Any], library: Any, axis: int = -1) -> Any:
    if library is torch:
        return torch.stack([as_tensor(value) for value in values], axis)
    if library in (np, anp):
        # One step of autograd's record, where `stack` would leave one for each value.
        rows = library.array(values)
        return library.moveaxis(rows, 0, axis) if axis and rows.ndim > 1 else rows
    return library.stack(values, axis)


def is_complex(value: Any) -> bool:
    return bool(value.is_complex() if isinstance(value, Tensor) else value.dtype.kind == "c")
