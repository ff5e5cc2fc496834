"""Regularised least squares on a kernel, with the regularisation chosen on left-out samples.

With margins, a sample past its target drops out of the fit. Solving again until the same samples
drop out is Newton's method for the support vector machine with a squared hinge (Keerthi and
DeCoste, 2005). Every kernel gets 1 added, which stands for a bias.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.blocks.kernel.measures import Kernel
from qlego_core.protocols.solved import Problem

RIDGES = (3.0, 0.5, 0.1, 0.02, 3e-3, 3e-4, 2e-5, 1e-6)
_NEWTON_STEPS = 12
_SETTLED = 1e-3  # the share of samples that may still be changing sides
_ROWS_AT_ONCE = 2048
_COLUMNS_AT_ONCE = 128
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Fit:
    """`left_out` has each sample's values from a fit without it, or NaN, and `loss` their loss."""

    ridge: float
    coefficients: Tensor
    left_out: Tensor
    loss: float


class Full:
    """The whole Gram matrix, with a coefficient for each sample."""

    def __init__(self, kernel: Kernel, points: Tensor, problem: Problem) -> None:
        self.gram, self.problem = kernel.among(points) + 1, problem

    def solve(self, active: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
        """The coefficients and every sample's values, when only the `active` ones are fitted."""
        targets, rows = self.problem.targets, active.nonzero()[:, 0]
        whole = len(rows) == len(active)
        system = self.gram.clone() if whole else self.gram[rows].index_select(1, rows)
        system.diagonal().add_(ridge / self.problem.weights[rows])
        self._factor, self._rows = _cholesky(system), rows
        coefficients = torch.zeros_like(targets)
        coefficients[rows] = _solved(self._factor, targets[rows])
        return coefficients, self.gram @ coefficients

    def leave_each_out(self, coefficients: Tensor, values: Tensor) -> Tensor:
        """For the last `solve`, in closed form. It is exact if no other sample changes sides."""
        rows = self._rows
        errors = coefficients[rows] / _inverse_diagonal(self._factor)[:, None]
        return values.index_copy(0, rows, self.problem.targets[rows] - errors)


class LowRank:
    """Nyström's form, with a coefficient for each of the first `landmarks` samples.

    Shots and noise leave a measured Gram matrix with negative eigenvalues. Positive ones of that
    size are noise too, so they are dropped with them.
    """

    def __init__(self, kernel: Kernel, points: Tensor, problem: Problem, landmarks: int) -> None:
        anchors, self.problem = points[:landmarks], problem
        gram = kernel.among(anchors) + 1
        values, vectors = torch.linalg.eigh(gram)
        kept = values >= (-values[0]).clamp(_ROUNDING * values[-1], values[-1])
        self.basis = vectors[:, kept] / values[kept].sqrt()
        # Single precision halves the one large array. Every sum over it is in double precision.
        self.features = torch.empty(len(points), self.basis.shape[1], dtype=torch.float32)
        self.features[:landmarks] = gram @ self.basis
        for start in range(landmarks, len(points), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            self.features[rows] = (kernel(points[rows], anchors) + 1) @ self.basis
        self._active = torch.zeros(len(points), dtype=torch.bool)
        self._moments = gram.new_zeros(self.basis.shape[1], self.basis.shape[1])
        self._products = gram.new_zeros(self.basis.shape[1], problem.targets.shape[1])

    def solve(self, active: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
        signed = (active.double() - self._active.double()) * self.problem.weights
        for rows in torch.split(signed.nonzero()[:, 0], _ROWS_AT_ONCE):
            block = self.features[rows].double()
            weighted = block.T * signed[rows]
            self._moments.addmm_(weighted, block)
            self._products.addmm_(weighted, self.problem.targets[rows])
        self._active, system = active, self._moments.clone()
        system.diagonal().add_(ridge)
        weights = _solved(_cholesky(system), self._products)
        blocks = torch.split(self.features, _ROWS_AT_ONCE // 8)
        return self.basis @ weights, torch.cat([block.double() @ weights for block in blocks])


def best_fit(system: Full | LowRank, ridges: Sequence[float], start: float) -> Fit:
    """The fit to all samples, at the ridge that does best on those left out.

    `ridges` descend. From `start`, their neighbours are tried for as long as the loss falls.
    """
    problem = system.problem
    everything = torch.ones_like(problem.held_out)
    each = isinstance(system, Full) and problem.independent
    allowed = everything if each else ~problem.held_out

    def fit_at(ridge: float, active: Tensor) -> tuple[Fit, Tensor]:
        coefficients, values, active = _settle(system, allowed, active, ridge)
        if each and isinstance(system, Full):
            left_out = system.leave_each_out(coefficients, values)
        else:
            left_out = values.masked_fill(allowed[:, None], math.nan)
        return Fit(ridge, coefficients, left_out, loss_of(left_out, problem)), active

    place = ridges.index(start)
    fit, active = fit_at(start, allowed)
    for onwards in (ridges[place + 1 :], ridges[:place][::-1]):
        for ridge in onwards:
            other, its_active = fit_at(ridge, active)
            if other.loss > fit.loss:
                break
            fit, active = other, its_active
        if fit.ridge != start:
            break
    if each:
        return fit
    coefficients = _settle(system, everything, active, fit.ridge)[0]
    return Fit(fit.ridge, coefficients, fit.left_out, fit.loss)


def loss_of(values: Tensor, problem: Problem) -> float:
    """The weighted mean of the loss that is minimised, over the rows that aren't NaN."""
    errors = (1 - values * problem.targets).relu() if problem.margins else values - problem.targets
    losses = errors.square().mean(dim=1)
    return float((losses * problem.weights).nansum() / problem.weights[~losses.isnan()].sum())


def _settle(
    system: Full | LowRank, allowed: Tensor, wanted: Tensor, ridge: float
) -> tuple[Tensor, Tensor, Tensor]:
    problem = system.problem
    for _ in range(_NEWTON_STEPS):
        active = wanted
        coefficients, values = system.solve(active, ridge)
        wanted = allowed & ((values * problem.targets)[:, 0] < 1) if problem.margins else allowed
        if not wanted.any() or (wanted != active).sum() <= _SETTLED * len(active):
            break
    return coefficients, values, active


def _cholesky(matrix: Tensor) -> Tensor:
    factor: Tensor
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        raise QlegoError(
            "The kernel's equations have no stable solution. Raise "
            f"{setting('head.regularisation')}, or narrow the range of the sample weights."
        )
    return factor


def _inverse_diagonal(factor: Tensor) -> Tensor:
    """Of (LLᵀ)⁻¹. Columns of L⁻¹ begin with zeros, and skipping them saves most of the work."""
    sums = []
    for start in range(0, len(factor), _COLUMNS_AT_ONCE):
        corner = factor[start:, start:]
        units = torch.eye(len(corner), min(len(corner), _COLUMNS_AT_ONCE), dtype=factor.dtype)
        sums.append(torch.linalg.solve_triangular(corner, units, upper=False).square().sum(dim=0))
    return torch.cat(sums)


def _solved(factor: Tensor, right: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(factor.T, half, upper=True)
    return solution
