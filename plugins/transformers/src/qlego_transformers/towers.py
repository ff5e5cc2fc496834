"""What the models of every kind share: the half that reads the samples, and pooling."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from qlego_core import Dataset, QlegoError, setting
from qlego_transformers.hub import ModelFiles


class Tower(ABC):
    """The part of a model that takes one kind of data: CLIP has two, and Whisper a decoder too.

    A text or a clip that is longer than the model takes is divided into equal windows, unless the
    tower `truncates`, as those of runs in format 1 do.
    """

    kind: str
    input_names: tuple[str, ...]
    truncates = False

    def __init__(self, files: ModelFiles, pooling: str | None) -> None:
        network, self.has_pooler = files.network()
        self.pooling = pooling
        self.is_joint = hasattr(network, f"get_{self.kind}_features")
        # An encoder that was saved alone, as sentence-T5's is, is loaded beside an empty decoder.
        has_both = network.config.is_encoder_decoder or hasattr(network, "decoder")
        is_half = has_both and hasattr(network, "encoder")
        self.network = network.encoder if is_half else network
        if not (self.is_joint or network.main_input_name in self.input_names):
            raise QlegoError(f"{files.name} doesn't take {self.kind} data. Choose another model.")
        if self.is_joint and pooling is not None:
            raise QlegoError(
                f"{files.name} projects its own pooled output. Leave out "
                f"{setting('feature.pooling')}."
            )

    @abstractmethod
    def features(self, x: NDArray[Any]) -> Tensor: ...

    def over_windows(self, features: Tensor, windows: Sequence[Sized]) -> Tensor:
        """A row for each sample, from the features of all the samples' windows in turn."""
        each = torch.split(features, [len(own) for own in windows])
        return torch.stack([own.amax(0) if self.pooling == "max" else own.mean(0) for own in each])

    def cut(self, data: Dataset) -> tuple[list[int], str]:
        """The rows that are too long for the model, and the length that it takes, in words."""
        return [], ""

    def joint(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The embedding in the space that the model's towers share."""
        output: Tensor = getattr(self.network, f"get_{self.kind}_features")(**inputs).pooler_output
        return output


def pool(states: Tensor, lengths: Tensor | None, how: str) -> Tensor:
    """(batch, width), from (batch, positions, width) whose first `lengths` positions count."""
    lengths = torch.full((len(states),), states.shape[1]) if lengths is None else lengths
    inside = (torch.arange(states.shape[1]) < lengths[:, None])[..., None]
    if how == "first":
        return states[:, 0]
    if how == "last":
        return states[torch.arange(len(states)), lengths - 1]
    if how == "max":
        return states.masked_fill(~inside, -torch.inf).amax(dim=1)
    if how == "weighted":
        weights = inside * torch.arange(1, states.shape[1] + 1)[:, None]
        return (states * weights).sum(dim=1) / weights.sum(dim=1)
    return (states * inside).sum(dim=1) / (lengths.sqrt() if how == "root" else lengths)[:, None]


def chunks(lengths: list[int], budget: int) -> list[list[int]]:
    """Rows of like length together, since padding costs as much as content."""
    found: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not found or (len(found[-1]) + 1) * lengths[row] > budget:
            found.append([])
        found[-1].append(row)
    return found


def in_order(groups: list[list[int]], outputs: list[Tensor]) -> Tensor:
    return torch.cat(outputs)[torch.tensor([row for rows in groups for row in rows]).argsort()]
