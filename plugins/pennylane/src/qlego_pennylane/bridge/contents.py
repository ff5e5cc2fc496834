"""What a tape holds, in a form that is the same for real arguments and for stand-ins."""

from numbers import Number
from typing import Any

import numpy as np
import pennylane as qml
import torch
from autograd.tracer import isbox
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from torch import Tensor

from qlego_pennylane.bridge.gates import NAMES
from qlego_pennylane.bridge.slots import real_pairs
from qlego_pennylane.bridge.tapes import is_users
from qlego_pennylane.bridge.values import as_array, as_tensor, gathered, is_complex, library_of


class Contents:
    """`labels` say which operators act where, and `values` are all of their numbers."""

    def __init__(self, tape: Any) -> None:
        self.labels: list[object] = []
        self.values: list[Any] = []
        with qml.QueuingManager.stop_recording():
            self._add(tape.circuit)

    def array(self) -> Any:
        arrays = [_real(as_array(value)) for value in self.values]
        return np.concatenate([np.zeros(0), *arrays], axis=None)

    def tensor(self) -> Tensor:
        tensors = (as_tensor(_real(gathered(value))).reshape(-1) for value in self.values)
        return torch.cat([torch.zeros(0, dtype=torch.float64), *tensors])

    def _add(self, part: Any) -> None:
        if isinstance(part, Operator):
            self._add_operator(part)
        elif isinstance(part, MeasurementProcess):
            self.labels.append((type(part), part.wires.labels))
            self._add(part.obs)
        elif isinstance(part, list | tuple | dict):
            for member in part.values() if isinstance(part, dict) else part:
                self._add(member)
        elif isinstance(part, Number | np.ndarray | Tensor) or isbox(part):
            self.values.append(part)
        elif isinstance(part, str | type | qml.wires.Wires):
            self.labels.append(part)

    def _add_operator(self, operator: Any) -> None:
        self.labels.append((type(operator), operator.wires.labels))
        if type(operator) in NAMES or type(operator) is qml.Rot:
            self.values += operator.data
        elif isinstance(operator, qml.ops.CompositeOp):
            self._add(operator.operands)
        elif isinstance(operator, qml.ops.MidMeasure):
            self.labels.append(operator.reset)
        elif is_users(operator) and operator.has_decomposition:
            self._add(operator.decomposition())
        elif is_users(operator) and operator.has_matrix and not operator.data:
            self._add(operator.matrix())
        else:
            self._add([operator.data, operator.hyperparameters])


def _real(array: Any) -> Any:
    """Without imaginary parts that are all zero, which a stand-in doesn't have."""
    if not is_complex(array):
        return array
    return real_pairs(array.reshape(-1), library_of([array])) if array.imag.any() else array.real
