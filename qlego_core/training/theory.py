"""The constants of the paper's Assumptions 1 and 2, measured on a trained model."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from qlego_core.features.extraction import Part
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint, Weights
from qlego_core.training.model import set_weights

_SAMPLES = 16


@dataclass(frozen=True)
class Constants:
    lipschitz: float
    smoothness: float
    radius: float

    def learning_rate(self, steps: int) -> float:
        """Eq. 9."""
        return self.radius / (steps * math.hypot(self.lipschitz, self.smoothness * self.radius))


def measure_constants(assembly: Assembly, part: Part, trained: Checkpoint) -> Constants:
    """L from each sample's gradient, and β from how it changed since the initial weights."""
    initial, best = (_gradients(assembly, part, w) for w in (trained.initial, trained.best))
    radius = trained.history[-1].distance
    change = (best - initial).square().sum(dim=1).mean().sqrt().item()
    return Constants(best.square().sum(dim=1).mean().sqrt().item(), change / radius, radius)


def _gradients(assembly: Assembly, part: Part, weights: Weights) -> Tensor:
    model = assembly.model
    set_weights(model, weights)
    rows = []
    for x, y in zip(part.x[:_SAMPLES], part.y, strict=False):
        logit = model(torch.tensor(x[None]), assembly.executor)[0, y]
        rows.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(logit, [*model.parameters()])])
        )
    return torch.stack(rows)
