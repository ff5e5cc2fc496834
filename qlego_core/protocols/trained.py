"""Encoders and heads: torch modules that describe a circuit, or that stand in for one.

Constructors take the declared options as keywords. Parameters are made in `build`, during which
torch's global generator is seeded from the run's seed, and put back afterwards.
"""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from qlego_core.circuit import Circuit
from qlego_core.protocols.tunable import Head, Space, Tunable, widths_around

_DESCENT: Space = {
    "lr": (0.01, 0.02, 0.05, 0.1, 0.2),
    "weight_decay": (0.0, 1e-4, 1e-3, 0.01),
}


class Encoder(Tunable, nn.Module, ABC):
    """Turns standardised features into the angles of a state-preparation circuit.

    A subclass writes `build` and `forward`. Its constructor takes its declared options.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import Circuit, Encoder, Gate, Slot
    >>> class Arctan(Encoder):
    ...     def build(self, qubits):
    ...         return Circuit(qubits, [Gate("RX", (q,), Slot(q)) for q in range(qubits)])
    ...     def forward(self, features):
    ...         return torch.atan(features)
    >>> Arctan().build(3).sample_slots
    3
    """

    def width(self, qubits: int) -> int:
        """How many features it takes for a circuit of `qubits`."""
        return qubits

    @abstractmethod
    def build(self, qubits: int) -> Circuit:
        """The circuit that prepares the state. All of its slots are per-sample."""

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """Fill the slots: (batch, width) to (batch, circuit.sample_slots)."""


class QuantumHead(Head, nn.Module, ABC):
    """The trained circuit. The core's readout turns its expectations into logits.

    A subclass writes `build` and `forward`. Its constructor takes its declared options, and its
    parameters are made in `build`, during which torch's generator is seeded.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import Circuit, Gate, QuantumHead, QuantumLayer, Slot
    >>> class Turns(QuantumHead):
    ...     def build(self, encoding, layers):
    ...         qubits = [*range(encoding.qubits)] * layers
    ...         self.weights = torch.nn.Parameter(torch.zeros(len(qubits)))
    ...         turns = [Gate("RY", (q,), Slot(n, shared=True)) for n, q in enumerate(qubits)]
    ...         return Circuit(encoding.qubits, [*encoding.gates, *turns])
    ...     def forward(self, features, angles):
    ...         return angles, self.weights
    >>> QuantumLayer(2, 1, head=Turns())(torch.tensor([0, torch.pi])).round().tolist()
    [1.0, -1.0]
    """

    @classmethod
    def search_space(cls, qubits: int) -> Space:
        """The values that tuning may try: by default of rate, decay, depth, width and readout."""
        sizes = {"layers": (1, 2, 4, 6), "qubits": widths_around(qubits)}
        return {**_DESCENT, **sizes, "head.readout": ("pooled", "linear")}

    def layer_before_encoder(self, width: int) -> nn.Linear | None:
        """A classical layer to train ahead of the encoder, which takes `width` features."""
        return None

    @abstractmethod
    def build(self, encoding: Circuit, layers: int) -> Circuit:
        """Make the parameters, and return the whole circuit, the encoding's gates included."""

    @abstractmethod
    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        """Fill the slots, given the features and the encoder's angles for them.

        Returns (batch, circuit.sample_slots) and (circuit.shared_slots,).
        """

    def start_local(self, angles: Tensor, trained_readout: bool) -> None:
        """For `starts_linear`: move to weights at which each output follows few features.

        `angles` are the encoder's for the mean sample.
        """

    def rebuild(self, encoding: Circuit, layers: int, saved: Circuit) -> Circuit:
        """As `build`, for a run being loaded. Override it if `build` imports by name."""
        return self.build(encoding, layers)

    def imports_by_name(self) -> bool:
        """Whether `build` would import what an option names. If so, no stored run may call it."""
        return type(self).rebuild is not QuantumHead.rebuild


class ClassicalHead(Head, nn.Module, ABC):
    """A control: gets the same projected features as a quantum head, and runs no circuit.

    A subclass writes `build` and `forward`. Its constructor takes its declared options, and its
    parameters are made in `build`, during which torch's generator is seeded.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import ClassicalHead
    >>> class Prototypes(ClassicalHead):
    ...     def build(self, width, classes, budget):
    ...         self.centres = torch.nn.Parameter(torch.randn(classes, width))
    ...     def forward(self, features):
    ...         return -(features[:, None] - self.centres).square().sum(dim=2)
    >>> head = Prototypes()
    >>> head.build(width=4, classes=3, budget=48)
    >>> head(torch.zeros(5, 4)).shape
    torch.Size([5, 3])
    """

    @classmethod
    def search_space(cls, qubits: int) -> Space:
        """The values that tuning may try: by default of rate, decay and width."""
        return {**_DESCENT, "qubits": widths_around(qubits)}

    @abstractmethod
    def build(self, width: int, classes: int, budget: int) -> None:
        """Make the parameters. `budget` is how many the matching quantum head would train."""

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """Logits: (batch, width) to (batch, classes)."""
