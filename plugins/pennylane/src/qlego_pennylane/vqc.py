"""The paper's head. It is the default, so it describes its circuit without importing PennyLane."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from qlego_core import Circuit, Gate, QuantumHead, Slot, entangling_layer

# Near the identity, the first gradients are large at any width.
_INITIAL_SPREAD = 0.1


class AnglesHead(QuantumHead):
    """A head whose weights are its shared slots, and which passes the encoder's angles on."""

    def make_weights(self, *shape: int) -> None:
        self.weights = nn.Parameter(_INITIAL_SPREAD * torch.randn(shape))

    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        return angles, self.weights.flatten()


class Vqc(AnglesHead):
    """`weights[layer, qubit]` holds the angles of RX, RY and RZ."""

    def __init__(self, entangler: str = "chain") -> None:
        super().__init__()
        self.entangler = entangler

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        qubits = encoding.qubits
        self.make_weights(layers, qubits, 3)
        gates = list(encoding.gates)
        for layer in range(layers):
            gates += (
                Gate(name, (qubit,), Slot((layer * qubits + qubit) * 3 + axis, shared=True))
                for qubit in range(qubits)
                for axis, name in enumerate(("RX", "RY", "RZ"))
            )
            gates += entangling_layer(qubits, self.entangler)
        return replace(encoding, gates=tuple(gates))
