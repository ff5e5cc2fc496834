"""The quantum convolutional head (Cong, Choi and Lukin, arXiv:1810.03787)."""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise

import torch
from torch import Tensor, nn

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit, Gate, Pauli, Slot
from qlego_core.protocols.trained import QuantumHead

# Each gate has one weight, and acts on these places of a pair.
_Unit = Sequence[tuple[str, tuple[int, ...]]]
_CONVOLUTION: _Unit = (
    *((name, (place,)) for name in ("RZ", "RY") for place in (0, 1)),
    *((name, (0, 1)) for name in ("RXX", "RYY", "RZZ")),
)
_POOLING: _Unit = (("CRX", (1, 0)), ("CRY", (1, 0)), ("RY", (0,)))
_LAST: _Unit = (("RX", (0,)), ("RY", (0,)))


class Qcnn(QuantumHead):
    """Each stage is `layers` convolutions of neighbours, and a pooling that halves the qubits.

    Pooling measures a qubit in Z, and rotates its neighbour if that gave 1. The measurement is
    deferred, so the pooled qubits' means come from the same shots as the last qubit's.
    """

    default_layers = 1

    def __init__(self, outputs: int | None = None, tied: bool = True) -> None:
        super().__init__()
        self.outputs, self.tied = outputs, tied

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        if (self.outputs or 0) > encoding.qubits:
            raise QlegoError(
                f"{setting('head.outputs', self.outputs)} is more than the {encoding.qubits} "
                "qubits, and qcnn has one output for each."
            )
        alive, pooled = list(range(encoding.qubits)), list[int]()
        gates, weights = list(encoding.gates), count()
        while len(alive) > 1:
            pairs = list(pairwise(alive))
            for _ in range(layers):
                gates += self._placed(_CONVOLUTION, [pairs[::2], pairs[1::2]], weights)
            gates += self._placed(_POOLING, [pairs[::2]], weights)
            alive, pooled = alive[::2], alive[1::2] + pooled
        gates += self._placed(_LAST, [[alive]], weights)
        self.weights = nn.Parameter(0.1 * torch.randn(next(weights)))
        read = tuple(Pauli("Z", (qubit,)) for qubit in (alive + pooled)[: self.outputs])
        return Circuit(encoding.qubits, tuple(gates), read, sample_slots=encoding.sample_slots)

    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        return angles, self.weights

    def _placed(
        self, unit: _Unit, rounds: Sequence[Sequence[Sequence[int]]], weights: Iterator[int]
    ) -> Iterator[Gate]:
        """The unit on each pair of each round. The pairs of one round share no qubit."""
        common = [next(weights) for _ in unit] if self.tied else []
        for pairs in rounds:
            for step, (name, places) in enumerate(unit):
                for pair in pairs:
                    slot = Slot(common[step] if self.tied else next(weights), shared=True)
                    yield Gate(name, tuple(pair[place] for place in places), slot)
