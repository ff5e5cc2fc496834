"""The constants of the paper's Assumptions 1 and 2, measured on a run, and the bounds they give.

The function in Eqs. 7 and 8 is taken to be each sample's loss. That is the reading under which the
proof's steps follow: the mean loss is then β-smooth (Eq. 28), with a gradient no longer than L.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.features.extraction import Part
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.objectives import Objective
from qlego_core.training.surface import OWN_WEIGHTS_SECONDS, Surface, gradient

LEAST_SAMPLES, MOST_SAMPLES = 2, 64

_PATH = (0.0, 0.5, 1.0)  # from the initial weights to the kept ones
_KRYLOV_STEPS = 6
_STEP = 3e-3  # of a difference of float32 gradients: truncation and rounding both stay under 1%
_PILOT_SECONDS = 10.0


@dataclass(frozen=True)
class Constants:
    """L, β and R."""

    lipschitz: float
    smoothness: float
    radius: float

    @property
    def _slope(self) -> float:
        return math.hypot(self.lipschitz, self.smoothness * self.radius)

    def learning_rate(self, steps: int) -> float:
        """Eq. 9."""
        if not (self.radius and self._slope):
            raise QlegoError(
                "Theorem 3 gives no learning rate, since the head's gradient is zero and its "
                "weights didn't move. Look for a step such as sign() or round() in the head."
            )
        return self.radius / (steps * self._slope)

    def theorem3_bound(self, steps: int) -> float:
        """Eq. 10, as printed: it falls as 1/√T."""
        return self.smoothness * self.radius**2 + self.radius * self._slope / math.sqrt(steps)

    def theorem4_bound(self, steps: int, tau: float) -> float:
        """Eq. 14, as printed, at Eq. 9's rate: its middle term falls as 1/T."""
        noise = self.learning_rate(steps) * self.radius * tau * math.sqrt(steps)
        return self.smoothness * self.radius**2 + self.radius * self._slope / steps + noise


def sample_seconds(surface: Surface) -> float:
    """About how long `measure_constants` takes for each sample."""
    return len(_PATH) * (1 + _KRYLOV_STEPS) * (surface.gradient_seconds + OWN_WEIGHTS_SECONDS)


def measure_constants(
    assembly: Assembly, part: Part, trained: Checkpoint, samples: int | None = None
) -> Constants:
    """The suprema are taken over three points of the line from the initial to the kept weights.

    So L and β are estimates from below. By default `samples` is as many as take a few seconds.
    """
    surface, seed = Surface(assembly), derive_seed(assembly.spec.seed, "constants")
    if samples is None:
        affordable = int(_PILOT_SECONDS / sample_seconds(surface))
        samples = max(LEAST_SAMPLES, min(MOST_SAMPLES, affordable))
    x, y = draw_samples(assembly.objective, part, samples, seed)

    def gradients(weights: Tensor) -> Tensor:
        weights = weights.clone().requires_grad_()
        return gradient(assembly.objective.losses(surface.own_logits(weights, x), y).sum(), weights)

    initial, best = surface.flat(trained.initial), surface.flat(trained.best)
    generator = torch.Generator().manual_seed(seed)
    lipschitz = smoothness = 0.0
    for share in _PATH:
        weights = torch.lerp(initial, best, share).expand(len(y), -1)
        first, second = derivative_norms(gradients, weights, generator)
        lipschitz, smoothness = max(lipschitz, rms(first)), max(smoothness, rms(second))
    return Constants(lipschitz, smoothness, trained.history[-1].distance)


def derivative_norms(
    gradients: Callable[[Tensor], Tensor], weights: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """For each row of `weights`, the length of its gradient and its Hessian's spectral norm.

    The second is the largest ‖Hv‖ over a Krylov subspace, as in Lanczos's method. Backends have no
    second derivative, so each Hv is a difference of gradients.
    """
    here = gradients(weights)
    vectors = [torch.randn(weights.shape, generator=generator, dtype=weights.dtype)]
    for _ in range(min(_KRYLOV_STEPS, weights.shape[1])):
        direction = torch.linalg.qr(torch.stack(vectors, dim=-1)).Q[..., -1]
        vectors.append((gradients(weights + _STEP * direction) - here) / _STEP)
    return here.norm(dim=1), torch.linalg.matrix_norm(torch.stack(vectors[1:], dim=-1), ord=2)


def draw_samples(objective: Objective, part: Part, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Features and targets of at most `count` samples, with the strata in proportion."""
    shuffled = part.take(np.random.default_rng(seed).permutation(len(part)))
    drawn = shuffled.take(objective.limited_rows(shuffled.y, count))
    return torch.tensor(drawn.x), objective.targets(drawn.y)


def rms(values: Tensor) -> float:
    return values.double().square().mean().sqrt().item()
