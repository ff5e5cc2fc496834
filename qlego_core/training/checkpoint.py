"""Where training stands at the end of an epoch: enough to resume as if it never stopped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from qlego_core._util.arrays import Array
from qlego_core.protocols.feature import BlockState

Weights = dict[str, Array]

_GROUPS = ("initial", "current", "best", "optimiser")


class Epoch(BaseModel):
    """`steps` counts from the start of training, and `distance` is the farthest that the weights
    have been from the initial ones. The losses are as training minimises them, and of the scores
    only those that the objective tracks are set."""

    epoch: int
    steps: int
    train_loss: float
    train_accuracy: float | None = None
    train_rmse: float | None = None
    validation_loss: float | None
    validation_accuracy: float | None = None
    validation_rmse: float | None = None
    gradient_norm: float
    distance: float

    def columns(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def described(self) -> str:
        figures = (
            f"{name.replace('_', ' ')} {value:.4g}"
            for name, value in self.columns().items()
            if name.startswith(("train", "validation")) and value is not None
        )
        return f"Epoch {self.epoch}: {', '.join(figures)}"


def best_epoch(history: Sequence[Epoch]) -> int:
    """The epoch of least validation loss, or the last one if nothing is held out."""
    losses = [(e.validation_loss, e.epoch) for e in history if e.validation_loss is not None]
    return min(losses)[1] if losses else len(history)


@dataclass
class Checkpoint:
    """`outputs` are the best epoch's, for the validation split or else for the training split."""

    lr: float
    initial: Weights
    current: Weights
    best: Weights
    optimiser: Weights = field(default_factory=dict)
    history: list[Epoch] = field(default_factory=list)
    outputs: Array | None = None

    @property
    def best_epoch(self) -> int:
        return best_epoch(self.history)

    @property
    def kept(self) -> Epoch:
        return self.history[self.best_epoch - 1]

    def state(self) -> BlockState:
        arrays = {
            f"{group}/{name}": array
            for group in _GROUPS
            for name, array in getattr(self, group).items()
        }
        arrays |= {} if self.outputs is None else {"outputs": self.outputs}
        meta = {"lr": self.lr, "history": [epoch.columns() for epoch in self.history]}
        return BlockState(arrays, meta)

    @classmethod
    def restore(cls, state: BlockState) -> Checkpoint:
        groups: dict[str, Weights] = {group: {} for group in _GROUPS}
        outputs = (arrays := dict(state.arrays)).pop("outputs", None)
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            groups[group][name] = array
        history = [Epoch.model_validate(epoch) for epoch in state.meta["history"]]
        return cls(lr=state.meta["lr"], history=history, outputs=outputs, **groups)
