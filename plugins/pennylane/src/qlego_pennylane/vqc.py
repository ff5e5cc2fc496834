"""The paper's head. It is the default, so it describes its circuit without importing PennyLane."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from qlego_core import Circuit, Gate, QuantumHead, Slot, entangling_layer

_INITIAL_SPREAD = 0.1
_WIDE = 20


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
        if qubits > _WIDE and self.entangler in ("chain", "ring"):
            self._start_local()
        gates = list(encoding.gates)
        for layer in range(layers):
            gates += (
                Gate(name, (qubit,), Slot((layer * qubits + qubit) * 3 + axis, shared=True))
                for qubit in range(qubits)
                for axis, name in enumerate(("RX", "RY", "RZ"))
            )
            gates += entangling_layer(qubits, self.entangler)
        return replace(encoding, gates=tuple(gates))

    @torch.no_grad()
    def _start_local(self) -> None:
        """Begin where each output depends on a few qubits.

        The CNOTs turn Z on qubit k into Z₀Z₁…Z_k, a product that vanishes past about 20 qubits. A
        quarter turn makes that X₀X₁…X_k, which the CNOTs of the layer before fold into X₀X_{k+1}.
        So layers are paired from the last. The spread shrinks, as a product feels every angle.
        """
        layers, qubits, _ = self.weights.shape
        self.weights.mul_(0.5 * _WIDE / qubits)
        for turn, layer in enumerate(range(layers - 1, layers % 2, -1)):
            self.weights[layer, :, 1] -= (-1) ** turn * torch.pi / 2
