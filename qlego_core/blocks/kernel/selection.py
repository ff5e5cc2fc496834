"""Choosing the kernel's variant: the view of the features, the bandwidth and the profile."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter
from typing import TypeVar

import torch
from torch import Tensor

from qlego_core.blocks.kernel.measures import PROFILES, Fidelity, Kernel, Projected
from qlego_core.blocks.kernel.solvers import RIDGES, Fit, Full, LowRank, best_fit
from qlego_core.blocks.kernel.views import View, correlated
from qlego_core.circuit import Circuit
from qlego_core.protocols.solved import Problem, Runner

T = TypeVar("T")

# In units of the typical distance between two samples.
_WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 6.0)
# Small angles keep distances true, and large ones stand out from shot noise.
_PROJECTED_BANDWIDTHS = (0.3, 0.9)
_ALIGNMENT_RATE = 0.15
_LOSS = attrgetter("fit.loss")


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The head's options. None is to be chosen."""

    projected: bool
    bandwidth: float | None = None
    width: float | None = None
    profile: str | None = None
    regularisation: float | None = None
    warp: bool | None = None
    whiten: float | None = None


@dataclass(frozen=True)
class Variant:
    """`profile` and `width` belong to the projected kernel."""

    warp: bool
    whiten: float
    bandwidth: float
    profile: str = PROFILES[0]
    width: float = 1.0
    scales: tuple[float, ...] = (1.0,)

    @property
    def encoding(self) -> "Variant":
        """Variants that share this share their circuits."""
        return Variant(self.warp, self.whiten, self.bandwidth, scales=self.scales)


@dataclass(frozen=True, eq=False)
class Machine:
    """A fitted variant. `anchors` are the points that have coefficients."""

    variant: Variant
    view: View
    kernel: Kernel
    anchors: Tensor
    fit: Fit


class Fitter:
    """Fits variants to one problem, running each view's circuits once."""

    def __init__(
        self, problem: Problem, circuit: Circuit, encode: Runner, choices: Choices, landmarks: int
    ) -> None:
        self.problem, self.circuit, self.encode = problem, circuit, encode
        self.choices, self.landmarks = choices, min(landmarks, len(problem.features))
        self.ridges: dict[Variant, float] = {}
        self._points: dict[Variant, tuple[View, Tensor]] = {}

    def fit(self, variant: Variant) -> Machine:
        problem, choices = self.problem, self.choices
        if variant.encoding not in self._points:
            view = View.fit(problem.features, warp=variant.warp, whiten=variant.whiten)
            view = view.scaled(variant.bandwidth * problem.features.new_tensor(variant.scales))
            self._points[variant.encoding] = view, self._embed(view, problem.run)
        view, points = self._points[variant.encoding]
        kernel = self._kernel(variant, points, problem.run)
        definite = choices.projected or problem.exact
        system = (
            Full(kernel, points, problem)
            if definite and self.landmarks == len(points)
            else LowRank(kernel, points, problem, self.landmarks)
        )
        ridges = (choices.regularisation,) if choices.regularisation else RIDGES
        fit = best_fit(system, ridges, choices.regularisation or self._likely_ridge(variant))
        self.ridges[variant] = fit.ridge
        return Machine(variant, view, kernel, points[: self.landmarks], fit)

    def ranked(self, variants: Iterable[Variant]) -> list[Machine]:
        return sorted(map(self.fit, dict.fromkeys(variants)), key=_LOSS)

    def search(self) -> list[Machine]:
        """Variants that the options leave open, best first: shapes, bandwidths, then views."""
        choices, features = self.choices, self.problem.features
        whitenings = _open(choices.whiten, (0.0, 0.5) if correlated(features) else (0.0,))
        views = list(product(_open(choices.warp, (False, True)), whitenings))
        if not choices.projected:
            # On a product state, this bandwidth gives nearly the Gaussian of that width.
            suited = [1 / (width * math.sqrt(features.shape[1])) for width in _WIDTHS]
            bandwidths = _open(choices.bandwidth, suited)
            return self.ranked(Variant(*view, b) for view in views for b in bandwidths)
        first, *others = _open(choices.bandwidth, _PROJECTED_BANDWIDTHS)
        found = self.ranked(self._shapes(Variant(*views[0], first)))
        found = self._with_near(found, [replace(found[0].variant, bandwidth=b) for b in others])
        viewed = [replace(found[0].variant, warp=warp, whiten=whiten) for warp, whiten in views[1:]]
        return self._with_near(found, viewed)

    def _with_near(self, found: list[Machine], variants: list[Variant]) -> list[Machine]:
        near = (shape for variant in variants for shape in self._shapes(variant, variant.width))
        return sorted([*found, *self.ranked(near)], key=_LOSS)

    def narrower(self, variant: Variant) -> list[Variant]:
        """The variant that more samples would favour, if the options allow one."""
        if self.choices.projected:
            return [] if self.choices.width else [replace(variant, width=variant.width / 1.6)]
        free = self.problem.exact and not self.choices.bandwidth
        return [replace(variant, bandwidth=variant.bandwidth * 1.6)] if free else []

    def aligned(self, machine: Machine, steps: int) -> list[Machine]:
        """Train a scale for each feature, to make the targets likely under the kernel.

        The measure is a Gaussian process's marginal likelihood. Unlike the plain product of the
        kernel with the targets, it rewards fine structure and charges for the freedom used.
        """
        problem, variant = self.problem, machine.variant
        logits = problem.features.new_zeros(problem.features.shape[1], requires_grad=True)
        noise = problem.features.new_tensor(math.log(0.05), requires_grad=True)
        optimiser = torch.optim.Adam([logits, noise], lr=_ALIGNMENT_RATE)
        for _ in range(steps):
            with torch.enable_grad():
                view = machine.view.scaled(2 * logits.sigmoid())
                kernel = self._kernel(variant, machine.anchors, problem.differentiate)
                gram = kernel.among(self._embed(view, problem.differentiate))
                optimiser.zero_grad()
                torch.autograd.backward(_negative_log_likelihood(gram + 1, noise.exp(), problem))
            optimiser.step()
        scales = tuple((2 * logits.sigmoid()).tolist())
        return self.ranked(self._shapes(replace(variant, scales=scales)))

    def _likely_ridge(self, variant: Variant) -> float:
        """Its own from before, or else that of the latest variant that is most like it in shape."""

        def unlike(other: Variant) -> tuple[bool, bool, float]:
            widths = abs(math.log(other.width / variant.width))
            return other != variant, other.profile != variant.profile, widths

        return self.ridges[min(reversed(self.ridges), key=unlike)] if self.ridges else RIDGES[1]

    def _shapes(self, variant: Variant, near: float | None = None) -> list[Variant]:
        """With each profile, and each width or those that are next to the one `near`."""
        if not self.choices.projected:
            return [variant]
        widths = [width for width in _WIDTHS if not near or 1 / 3.5 < width / near < 3.5]
        shapes = product(_open(self.choices.profile, PROFILES), _open(self.choices.width, widths))
        return [replace(variant, profile=profile, width=width) for profile, width in shapes]

    def _embed(self, view: View, run: Runner) -> Tensor:
        angles = self.encode(view(self.problem.features))
        return run(angles) if self.choices.projected else angles

    def _kernel(self, variant: Variant, points: Tensor, run: Runner) -> Kernel:
        if not self.choices.projected:
            return Fidelity(self.circuit, None if self.problem.exact else run)
        typical = math.sqrt(2 * points.var(dim=0, correction=0).sum())
        # Where every sample gives the same state, only rounding is left to tell them apart.
        return Projected(variant.profile, variant.width * max(typical, 1e-3))


def _open(given: T | None, values: Iterable[T]) -> list[T]:
    return list(values) if given is None else [given]


def _negative_log_likelihood(gram: Tensor, noise: Tensor, problem: Problem) -> Tensor:
    """Has the gradient, not the value, of log(yᵀK⁻¹y) + log det K / n, for one inverse's cost.

    That is -2 log likelihood a value, but for a constant, at the kernel's most likely amplitude.
    """
    system = gram + torch.diag((noise + 1e-6) / problem.weights)
    inverse = torch.linalg.inv(system.detach())
    weights = inverse @ problem.targets
    misfit = (problem.targets * weights).sum().abs() + 1e-12
    loss: Tensor = (system * (inverse / len(gram) - weights @ weights.T / misfit)).sum()
    return loss
