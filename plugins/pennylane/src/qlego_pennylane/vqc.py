"""The paper's head. It is the default, so it describes its circuit without importing PennyLane."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from qlego_core import Circuit, Gate, QuantumHead, Slot, entangling_layer

_INITIAL_SPREAD = 0.1
_LOCAL_SPREAD = 0.08  # divided by the qubits
_TILT = 0.5  # keeps a common factor's own feature in view
_WIDE = 20


class AnglesHead(QuantumHead):
    """A head whose weights are its shared slots, and which passes the encoder's angles on."""

    def make_weights(self, *shape: int) -> None:
        self.weights = nn.Parameter(_INITIAL_SPREAD * torch.randn(shape))

    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        return angles, self.weights.flatten()


class Vqc(AnglesHead):
    """`weights[layer, qubit]` holds the angles of RX, RY and RZ."""

    starts_linear = True

    def __init__(self, entangler: str = "chain") -> None:
        super().__init__()
        self.entangler = entangler

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        qubits = encoding.qubits
        self.make_weights(layers, qubits, 3)
        if qubits > _WIDE and self.entangler in ("chain", "ring"):
            with torch.no_grad():
                self.weights.mul_(0.5 * _WIDE / qubits)  # A product feels every angle.
                self._pair_layers()
        gates = list(encoding.gates)
        for layer in range(layers):
            gates += (
                Gate(name, (qubit,), Slot((layer * qubits + qubit) * 3 + axis, shared=True))
                for qubit in range(qubits)
                for axis, name in enumerate(("RX", "RY", "RZ"))
            )
            gates += entangling_layer(qubits, self.entangler)
        return replace(encoding, gates=tuple(gates))

    def start_local(self, angles: Tensor, trained_readout: bool) -> None:
        """With paired layers, the outputs are X_r X_u for each qubit u, and X_r itself.

        So the first layer turns the mean state of qubit r onto X, where that factor is nearly 1,
        and the others' onto Z, where X is linear in the feature. After an odd number of layers,
        each qubit is a factor of some other's output.
        """
        layers, qubits, _ = self.weights.shape
        if self.entangler != "chain" or layers == 1:
            return
        self.weights.normal_(0, _LOCAL_SPREAD / qubits)
        self._pair_layers()
        factors = (torch.arange(qubits) == (layers // 2 - 1) % (qubits + 1)) | bool(layers % 2)
        tilt = _TILT if trained_readout or layers % 2 else 0.0
        self.weights[0, :, 1] += factors * (torch.pi / 2 - tilt) - angles[:qubits]
        if not trained_readout:  # The others start at 0, as their signs are still unknown.
            self.weights[0, :, 2] += ~factors * torch.pi / 2

    def _pair_layers(self) -> None:
        """Add quarter turns, with which each output depends on a few qubits.

        The CNOTs turn Z on qubit k into Z₀Z₁…Z_k, a product that vanishes past about 20 qubits. A
        quarter turn makes that X₀X₁…X_k, which the CNOTs of the layer before fold into X₀X_{k+1}.
        So layers are paired from the last.
        """
        layers = len(self.weights)
        for turn, layer in enumerate(range(layers - 1, layers % 2, -1)):
            self.weights[layer, :, 1] -= (-1) ** turn * torch.pi / 2
