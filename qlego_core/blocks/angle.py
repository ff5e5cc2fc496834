"""The plain angle encoder."""

from torch import Tensor

from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.protocols.trained import Encoder
from qlego_core.protocols.tunable import Space


class Angle(Encoder):
    """RY(scale · x_u) on qubit u. Nothing is squashed, so the state is periodic in a feature."""

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__()
        self.scale = scale

    @classmethod
    def search_space(cls, qubits: int) -> Space:
        return {"encoder.scale": (0.25, 0.5, 1.0, 2.0)}

    def build(self, qubits: int) -> Circuit:
        return Circuit(qubits, tuple(Gate("RY", (u,), Slot(u)) for u in range(qubits)))

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * features
