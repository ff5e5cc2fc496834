"""Classical heads, the controls for a quantum one."""

from torch import Tensor, nn

from qlego_core.protocols.trained import ClassicalHead


class Linear(ClassicalHead):
    starts_linear = True

    def build(self, width: int, classes: int, budget: int) -> None:
        self.network: nn.Module = nn.Linear(width, classes)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.network(features)
        return logits


class Mlp(Linear):
    starts_linear = False

    def __init__(self, hidden: int | None = None) -> None:
        super().__init__()
        self.hidden = hidden

    def build(self, width: int, classes: int, budget: int) -> None:
        hidden = self.hidden or matching_hidden(width, classes, budget)
        # tanh, since a size-matched layer has so few units that a dead ReLU would handicap it.
        self.network = nn.Sequential(
            nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, classes)
        )


def matching_hidden(width: int, classes: int, budget: int) -> int:
    """The number of hidden units that brings the parameter count nearest to `budget`."""
    return max(1, round((budget - classes) / (width + 1 + classes)))
