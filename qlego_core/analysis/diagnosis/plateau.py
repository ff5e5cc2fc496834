"""Gradient variance against width: the test for a barren plateau.

At weights drawn evenly from a whole turn, the variance of each expectation's derivative in each
weight is summed over both. A chain's first qubits see only their neighbours, so its sum stays
level. Where every observable sees every qubit, as on a deep ring, it falls exponentially.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from qlego_core.analysis.diagnosis.results import GradientVariance, WidthVariance
from qlego_core.training.assembly import Assembly
from qlego_core.training.surface import Surface, gradient

PLATEAU_FACTOR = 0.8
"""Between a level variance (1) and one that halves with each qubit."""


def gradient_variance(assembly: Assembly, x: Tensor, seed: int) -> float:
    """One draw of the weights for each row of `x`, whose columns repeat to fill the width."""
    surface, generator = Surface(assembly), torch.Generator().manual_seed(seed)
    weights = 2 * math.pi * torch.rand(len(x), surface.size, generator=generator) - math.pi
    width = assembly.encoder.instance.width(assembly.spec.qubits)
    features = x[:, torch.arange(width) % x.shape[1]]
    expectations = surface.own_expectations(weights.requires_grad_(), features)
    # With random signs, the variance of a sum is the sum of the variances.
    signs = 2 * torch.randint(2, expectations.shape, generator=generator) - 1
    gradients = gradient((signs * expectations).sum(), weights)
    # A function of one's own, such as a root, may be undefined at some weights. Those draws go.
    sums = gradients.double().square().sum(dim=1)
    return sums[sums.isfinite()].mean().item()


def variance_trend(variances: Mapping[int, float], draws: int) -> GradientVariance:
    """A straight line through the logarithms."""
    variances = {qubits: v for qubits, v in variances.items() if math.isfinite(v)}
    points = sorted((qubits, math.log(v)) for qubits, v in variances.items() if v > 0)
    # A few qubits lie wholly within a chain's reach too, so the narrowest says least.
    fitted = np.array(points[1:] if len(points) > 3 else points)
    factor = math.exp(np.polyfit(fitted[:, 0], fitted[:, 1], 1)[0]) if len(points) > 2 else None
    return GradientVariance(
        draws=draws,
        widths=[WidthVariance(qubits=qubits, variance=v) for qubits, v in variances.items()],
        factor_per_qubit=factor,
        plateau=None if factor is None else factor < PLATEAU_FACTOR,
    )
