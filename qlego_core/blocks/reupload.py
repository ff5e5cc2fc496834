"""The data re-uploading head."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from qlego_core.blocks.encoders import encoded_again
from qlego_core.blocks.layers import rotation_layer
from qlego_core.circuit import Circuit, Gate, Slot, entangling_layer
from qlego_core.protocols.trained import QuantumHead


class Reupload(QuantumHead):
    """Each layer is the encoding of `scale · angles + bias`, RX, RY, RZ, and the entangler."""

    def __init__(self, entangler: str = "chain") -> None:
        super().__init__()
        self.entangler = entangler

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        qubits, uploaded = encoding.qubits, encoding.sample_slots
        self.weights = nn.Parameter(0.1 * torch.randn(layers, qubits, 3))
        self.scale = nn.Parameter(torch.full((layers, uploaded), 1 / layers))
        self.bias = nn.Parameter(torch.zeros(layers, uploaded))
        gates: list[Gate] = []
        for layer in range(layers):
            upload = encoded_again(encoding) if layer else encoding.gates
            gates += (_moved(gate, layer * uploaded) for gate in upload)
            gates += rotation_layer(qubits, layer)
            gates += entangling_layer(qubits, self.entangler)
        return Circuit(qubits, tuple(gates), sample_slots=layers * uploaded)

    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        uploads = self.scale * angles[:, None, :] + self.bias
        return uploads.flatten(1), self.weights.flatten()


def _moved(gate: Gate, first_slot: int) -> Gate:
    if not isinstance(gate.angle, Slot):
        return gate
    return replace(gate, angle=replace(gate.angle, index=first_slot + gate.angle.index))
