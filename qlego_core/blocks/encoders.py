"""Product-state encoders."""

import math

import torch
from torch import Tensor

from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.protocols.trained import Encoder


class TensorProduct(Encoder):
    """The paper's Eq. 3: RY(π/2 · φ(x_u)) on qubit u."""

    def __init__(self, squash: str = "sigmoid") -> None:
        super().__init__()
        self.squash = {"sigmoid": torch.sigmoid, "tanh": torch.tanh}[squash]

    def build(self, qubits: int) -> Circuit:
        return Circuit(qubits, tuple(Gate("RY", (u,), Slot(u)) for u in range(qubits)))

    def forward(self, features: Tensor) -> Tensor:
        return math.pi / 2 * self.squash(features)


class Dense(TensorProduct):
    """RY from feature u, then RZ from feature U + u, on qubit u.

    A projection puts its strongest features first, so they get the polar angles, which Z sees
    without further gates.
    """

    def width(self, qubits: int) -> int:
        return 2 * qubits

    def build(self, qubits: int) -> Circuit:
        phases = (Gate("RZ", (u,), Slot(qubits + u)) for u in range(qubits))
        return Circuit(qubits, (*super().build(qubits).gates, *phases))
