"""Views of the features: a monotone warp of each one, then a linear map, ahead of the encoder."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

_KNOTS = 17
# Angles are periodic, so a far outlier would come round to look like an ordinary sample.
_FARTHEST = 8.0
_WHITENING_FLOOR = 1e-3
_UNCORRELATED = 0.05


@dataclass(frozen=True, eq=False)
class View:
    """Feature j goes through the broken line from `knots[j]` to `levels[j]`, then `matrix`."""

    knots: Tensor
    levels: Tensor
    matrix: Tensor

    @classmethod
    def fit(cls, x: Tensor, *, warp: bool, whiten: float) -> View:
        """`warp` makes each feature normal. `whiten` is how far to decorrelate them, 0 to 1."""
        line = torch.linspace(-_FARTHEST, _FARTHEST, _KNOTS).to(x).repeat(x.shape[1], 1)
        view = cls(*(_normal_scores(x) if warp else (line, line)), torch.eye(x.shape[1]).to(x))
        return replace(view, matrix=_whitening(view(x), whiten)) if whiten else view

    def __call__(self, x: Tensor) -> Tensor:
        lines = zip(x.numpy(force=True).T, self.knots.numpy(), self.levels.numpy(), strict=True)
        return torch.from_numpy(np.stack([np.interp(*line) for line in lines], 1)) @ self.matrix

    def scaled(self, scale: Tensor | float) -> View:
        return replace(self, matrix=self.matrix * scale)


def correlated(x: Tensor) -> bool:
    """Whether whitening standardised features would change them."""
    covariance = _covariance(x)
    return bool((covariance - covariance.diag().diag()).abs().max() > _UNCORRELATED)


def _normal_scores(x: Tensor) -> tuple[Tensor, Tensor]:
    last = ndtri(1 - 0.5 / len(x))
    shares = ndtr(np.linspace(-last, last, _KNOTS))
    columns = np.sort(x.numpy().T, axis=1)
    knots = columns[:, (shares * len(x)).astype(int)]
    # The middle rank, so that equal knots get equal levels and a discrete feature stays centred.
    ranks = [
        np.searchsorted(column, at, "left") + np.searchsorted(column, at, "right")
        for column, at in zip(columns, knots, strict=True)
    ]
    return torch.from_numpy(knots), torch.from_numpy(ndtri(np.array(ranks) / (2 * len(x))))


def _whitening(x: Tensor, power: float) -> Tensor:
    """Symmetric, so that each qubit keeps mostly its own feature. The mean variance becomes 1."""
    variances, axes = torch.linalg.eigh(_covariance(x))
    if variances[-1] <= 0:
        return torch.eye(x.shape[1]).to(x)
    gains = (variances + _WHITENING_FLOOR * variances[-1]) ** (-power / 2)
    matrix: Tensor = (axes * gains) @ axes.T / (variances * gains**2).mean().sqrt()
    return matrix


def _covariance(x: Tensor) -> Tensor:
    centred = x - x.mean(dim=0)
    return centred.T @ centred / len(x)
