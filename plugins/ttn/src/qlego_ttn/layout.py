"""What the layouts share: the description that sizes their cores, and their interface."""

from abc import ABC, abstractmethod

import quimb.tensor as qtn
import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from qlego_ttn import MAX_BOND, MAX_WIDTH, MAX_WINDOW

VARIANCE_FLOOR = 1e-5


class Design(BaseModel):
    """The resolved options, and the kind and shape of the samples that the block was fitted on."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str
    shape: tuple[PositiveInt, ...] = Field(min_length=1, max_length=3)
    bond: int = Field(ge=1, le=MAX_BOND)
    window: int | None = Field(ge=1, le=MAX_WINDOW)  # None in the matrix layout
    width: int = Field(ge=1, le=MAX_WIDTH)
    classes: tuple[str, ...] = ()  # only in the motifs layout


def weights(*shape: int) -> torch.nn.Parameter:
    """Zeros in float32, whatever torch's default type is."""
    return torch.nn.Parameter(torch.zeros(shape, dtype=torch.float32))


class Layout(torch.nn.Module, ABC):
    """One way to apply a tensor train to a batch. Its `state_dict` is all that is stored."""

    learning_rate = 0.02
    steps = 400
    batch_size = 64
    fixed = 0  # How many features that aren't learnt follow the design's `width`.
    committees = 1  # The features are dealt among so many classifiers, which are trained apart.

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.outputs = self.learnt_outputs = design.width + self.fixed

    @abstractmethod
    def start(self, probe: torch.Tensor, random: torch.Generator) -> None:
        """Draw the first weights, and take the input's scale from a few training samples."""

    def halfway(self) -> None:
        """Called once, halfway through training."""

    def penalty(self) -> torch.Tensor | float:
        """Minus the log of the weights' prior, to be added to the loss of the whole data set."""
        return 0.0

    def learnt(self, x: torch.Tensor) -> torch.Tensor:
        """What the classifier sees in training: (batch, learnt_outputs)."""
        return self.forward(x)

    def conclude(self, samples: list[torch.Tensor], classifier: torch.Tensor) -> torch.Tensor:
        """After training, each feature's use from 0 to 1. Fixed features keep their full weight."""
        use: torch.Tensor = (classifier - classifier.mean(dim=0)).norm(dim=0).clamp(min=1e-12)
        use[self.design.width :] = use.max()
        return use / use.max()

    @abstractmethod
    def network(self) -> qtn.TensorNetwork:
        """The cores as a quimb network of torch arrays, through which gradients flow."""

    @abstractmethod
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Features (batch, outputs)."""
