"""The dressed circuit of Mari et al. (2020): trained linear layers before and after it."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from qlego_core.blocks.layers import phase_layer, rotation_layer
from qlego_core.circuit import Circuit
from qlego_core.protocols.trained import QuantumHead
from qlego_core.protocols.tunable import Settings, Space

_MOST_INPUTS = 256
_FEW_SAMPLES = 500
# The linear readout's gain would let small weights, which decay spares, make large logits.
_AGAINST_OVERFITTING: Settings = {
    "head.readout": "centred",
    "encoder.scale": 2.0,
    "weight_decay": 0.02,
}


class Dressed(QuantumHead):
    """Each layer is CZs, then RX, RY, RZ. The layer after the circuit is the linear readout."""

    default_layers = 1

    def __init__(
        self, inputs: int | None = None, activation: str = "none", entangler: str = "chain"
    ) -> None:
        super().__init__()
        self.inputs, self.activation, self.entangler = inputs, activation, entangler

    @classmethod
    def default_settings(
        cls, columns: int | None, outputs: int, samples: int, task: str
    ) -> Settings:
        fits = columns is not None and columns <= _MOST_INPUTS
        few = fits and samples <= _FEW_SAMPLES and task == "classification"
        return {
            "encoder": "angle",
            "qubits": min(128, max(16, 2 * outputs)),
            "epochs": 60,
            "patience": 15,
            "batch_size": 64,
            "head.inputs": columns if fits else min(_MOST_INPUTS, max(32, 4 * outputs)),
            "head.readout": "linear",
            "weight_decay": 1e-3,
            **(_AGAINST_OVERFITTING if few else {}),
        }

    @classmethod
    def search_space(cls, qubits: int) -> Space:
        return {
            "lr": (0.02, 0.04, 0.08),
            "epochs": (30, 60, 90),
            "batch_size": (128, 256),
            "layers": (1, 2),
            "qubits": (max(1, qubits // 2), qubits, 2 * qubits),
            "encoder.scale": (0.5, 1.0, 2.0, 3.0),
            "head.activation": ("tanh", "none"),
            "weight_decay": (1e-4, 1e-3, 6e-3, 0.02, 0.04),
        }

    def layer_before_encoder(self, width: int) -> nn.Linear:
        kind = _Bounded if self.activation == "tanh" else nn.Linear
        layer = kind(self.inputs or width, width)
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
        # Z is even in an angle, so qubits that all began near 0 would miss every linear trend.
        nn.init.normal_(layer.bias, std=0.5 if self.activation == "tanh" else 1.5)
        return layer

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        qubits, gates = encoding.qubits, list(encoding.gates)
        self.weights = nn.Parameter(0.1 * torch.randn(layers, qubits, 3))
        for layer in range(layers):
            gates += (*phase_layer(qubits, self.entangler), *rotation_layer(qubits, layer))
        return replace(encoding, gates=tuple(gates))

    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        return angles, self.weights.flatten()


class _Bounded(nn.Linear):
    def forward(self, features: Tensor) -> Tensor:
        return math.pi / 2 * torch.tanh(super().forward(features))
