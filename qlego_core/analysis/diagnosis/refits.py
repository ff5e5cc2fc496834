"""Measurements that fit the head again: its optimisation error, and how much noise it can fit."""

import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from qlego_core.analysis.diagnosis.results import Complexity, Gap, Optimisation
from qlego_core.training.objectives import Objective
from qlego_core.training.surface import Surface, gradient

STEPS = 60
SIGN_DRAWS = 4

_REFINING_LR = 0.03
_FITTING_LR = 0.2


def optimisation_error(
    surface: Surface, initial: Tensor, kept: Tensor, x: Tensor, y: Tensor, objective: Objective
) -> Optimisation:
    """The kept weights' loss less the least that a local search from them finds."""

    def loss(weights: Tensor) -> Tensor:
        return objective.loss(surface.logits(weights, x), y)

    first, least, best = _descend(loss, kept, _REFINING_LR)
    return Optimisation(
        samples=len(y),
        loss=first,
        least_loss=least,
        error=first - least,
        distance=torch.dist(best, initial).item(),
    )


def head_complexity(
    surface: Surface, initial: Tensor, x: Tensor, y: Tensor, train_size: int, seed: int
) -> Complexity:
    """The Rademacher complexity of 2 p(true class) - 1, which bounds the gap in that mean."""

    def outputs(weights: Tensor) -> Tensor:
        return 2 * _true_probability(surface.logits(weights, x), y) - 1

    value, error = rademacher(outputs, initial, len(y), seed)
    scaled = value * math.sqrt(len(y) / train_size)  # as Eq. 6 scales
    return Complexity(
        samples=len(y), rademacher=value, standard_error=error, at_training_size=scaled
    )


def rademacher(
    outputs: Callable[[Tensor], Tensor], initial: Tensor, samples: int, seed: int
) -> tuple[float, float]:
    """The mean, over random signs, of the best correlation with them, and its standard error.

    A local search finds each supremum, so this is an estimate from below.
    """

    def miss(signs: Tensor, weights: Tensor) -> Tensor:
        return -(signs * outputs(weights)).mean()

    draws = np.random.default_rng(seed).choice([-1.0, 1.0], (SIGN_DRAWS, samples))
    searches = (_descend(partial(miss, s), initial, _FITTING_LR) for s in torch.tensor(draws))
    # The correlation at the start has mean zero, so taking it off only lowers the variance.
    gains = np.array([first - least for first, least, _ in searches])
    return min(1.0, gains.mean()), gains.std(ddof=1) / math.sqrt(SIGN_DRAWS)


def train_test_gap(
    surface: Surface, kept: Tensor, train: tuple[Tensor, Tensor], test: tuple[Tensor, Tensor]
) -> Gap:
    def scores(x: Tensor, y: Tensor) -> Tensor:
        logits = surface.logits(kept, x)
        return torch.stack([logits.argmax(dim=1) == y, _true_probability(logits, y)]).mean(dim=1)

    with torch.no_grad():
        accuracy, probability = (scores(*train) - scores(*test)).tolist()
    return Gap(
        train_samples=len(train[1]),
        test_samples=len(test[1]),
        accuracy=accuracy,
        probability=probability,
    )


def _true_probability(logits: Tensor, y: Tensor) -> Tensor:
    return logits.softmax(dim=1)[torch.arange(len(y)), y]


def _descend(
    objective: Callable[[Tensor], Tensor], start: Tensor, lr: float
) -> tuple[float, float, Tensor]:
    """The objective's first value, its least, and where that lay.

    Adam's rate falls to zero, so that it settles.
    """
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([weights])
    visited = []
    for step in range(STEPS):
        value = objective(weights)
        visited.append((value.item(), weights.detach().clone()))
        weights.grad = gradient(value, weights)
        optimiser.param_groups[0]["lr"] = lr * (1 - step / STEPS)
        optimiser.step()
    return visited[0][0], *min(visited, key=itemgetter(0))
