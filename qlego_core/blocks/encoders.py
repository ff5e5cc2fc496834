"""The built-in encoders."""

import math
from collections.abc import Iterator
from itertools import combinations

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import count, setting
from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.table import PREPARATIONS
from qlego_core.protocols.trained import Encoder

_MOST_AMPLITUDE_QUBITS = 12  # Every sample's 4,096 features are held in memory.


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


class Iqp(Encoder):
    """H, RZ(x_u) and RZZ(x_u · x_v), repeated (Havlíček et al., arXiv:1804.11326)."""

    def __init__(self, scale: float = 0.5, pairs: str = "chain", repeats: int = 1) -> None:
        super().__init__()
        self.scale, self.pairs, self.repeats = scale, pairs, repeats

    def build(self, qubits: int) -> Circuit:
        pairs = self._pairs(qubits)
        layer = (
            *(Gate("H", (u,)) for u in range(qubits)),
            *(Gate("RZ", (u,), Slot(u)) for u in range(qubits)),
            *(Gate("RZZ", pair, Slot(index)) for index, pair in enumerate(pairs, qubits)),
        )
        return Circuit(qubits, self.repeats * layer)

    def forward(self, features: Tensor) -> Tensor:
        x, pairs = self.scale * features, self._pairs(features.shape[1])
        products = x[:, [u for u, _ in pairs]] * x[:, [v for _, v in pairs]]
        return torch.cat([x, products], dim=1)

    def _pairs(self, qubits: int) -> list[tuple[int, int]]:
        if self.pairs == "all":
            return list(combinations(range(qubits), 2))
        # They commute, and in this order a chain is two gates deep.
        chain = [(u, u + 1) for start in (0, 1) for u in range(start, qubits - 1, 2)]
        return [*chain, (0, qubits - 1)] if self.pairs == "ring" and qubits > 2 else chain


class Amplitude(Encoder):
    """2^U features as the amplitudes of U qubits, with an offset added to the second half.

    A state has neither length nor sign, and the features are centred. So with no offset, two
    classes on opposite sides of the mean would be the same states. The first half holds a
    projection's strongest features, and an offset on all would hide what features share.
    """

    def __init__(self, offset: float = 3.0) -> None:
        super().__init__()
        self.offset = offset

    def width(self, qubits: int) -> int:
        if qubits > _MOST_AMPLITUDE_QUBITS:
            raise QlegoError(
                f"The encoder amplitude takes 2^{qubits} features on {count(qubits, 'qubit')}. "
                f"Use {setting('qubits', _MOST_AMPLITUDE_QUBITS)} or fewer, or another encoder."
            )
        return 1 << qubits

    def build(self, qubits: int) -> Circuit:
        return Circuit(qubits, (Gate("AMPLITUDES", tuple(range(qubits)), Slot(0)),))

    def forward(self, features: Tensor) -> Tensor:
        strong, weak = features.chunk(2, dim=1)
        return torch.cat([strong, weak + self.offset], dim=1)


def encoded_again(encoding: Circuit) -> Iterator[Gate]:
    """The encoding's gates, for qubits that are in use, from the same slots.

    Only untouched qubits can be prepared, so amplitudes return as angles: rounds of RY and RZ.
    """
    for gate in encoding.gates:
        if gate.name in PREPARATIONS and isinstance(first := gate.angle, Slot):
            for index in range(gate.reads):
                layer, place = divmod(index, len(gate.qubits))
                yield Gate(
                    ("RY", "RZ")[layer % 2], (gate.qubits[place],), Slot(first.index + index)
                )
        else:
            yield gate
