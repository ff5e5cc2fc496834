"""The parameters of PennyLane's operators, whichever library's arrays they are."""

from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qlego_core import QlegoError


class UnsupportedError(QlegoError, qml.exceptions.DeviceError):  # type: ignore[misc]
    """An error of both libraries, so that code written for either catches it."""


def is_trained(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def is_constant(operator: Any) -> bool:
    # An evolution's data leave out its operator's.
    inner = not isinstance(operator, qml.ops.SymbolicOp) or is_constant(operator.base)
    return inner and not any(map(is_trained, operator.data))


def as_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().cpu().resolve_conj().numpy()
    return np.asarray(value)


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list | tuple):
        return torch.stack([as_tensor(member) for member in value])
    return torch.tensor(np.asarray(value))


def is_fixed(operation: Any) -> bool:
    return is_constant(operation) and operation.batch_size is None
