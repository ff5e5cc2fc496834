"""What finite shots and noise do to the expectations, and the shots that the margins need."""

import math

import torch
from torch import Tensor

from qlego_core.analysis.diagnosis.results import ShotError, Shots
from qlego_core.circuit.noise import Noise
from qlego_core.training.model import CircuitModel, QuantumModel
from qlego_core.training.surface import Surface
from qlego_core.training.theory import rms

SHOT_COUNTS = (64, 256, 1024, 4096)
MOST = 0.9
"""The share of samples that `needed_for_most` resolves."""

_DEVIATIONS = 1.644854  # a margin of this many keeps its sign in 95% of measurements


@torch.no_grad()
def measure_shots(surface: Surface, x: Tensor, used: int | None, *, decides: bool = True) -> Shots:
    """At the model's own weights. τ is Eq. 11's, for the `used` shots and the surface's noise."""
    model = surface.model
    assert isinstance(model, CircuitModel)
    slots = model.slots(x)
    exact = surface.executor()(*slots)
    clean = surface.executor(noise=Noise())(*slots) if surface.noise else exact
    counts = sorted({*SHOT_COUNTS, used or SHOT_COUNTS[0]})
    sampled = {count: surface.executor(count)(*slots) for count in counts}
    logits = model.readout(exact)
    errors = [
        ShotError(
            shots=count,
            one_over_sqrt_m=count**-0.5,
            measured=rms(values - exact),
            changed=_changed(model.readout(values), logits) if decides else None,
        )
        for count, values in sampled.items()
    ]
    found = Shots(
        samples=len(x),
        used=used,
        tau=rms(((sampled[used] if used else exact) - clean).norm(dim=1)),
        bias=rms((exact - clean).norm(dim=1)),
        errors=errors,
    )
    if decides and isinstance(model, QuantumModel):
        # Its readout is affine, so this is its matrix.
        identity = torch.eye(exact.shape[1])
        matrix = model.readout(identity) - model.readout(0 * identity)
        margins, needed = shots_needed(exact, logits, matrix)
        found.median_margin = margins.median().item()
        found.needed_for_half, found.needed_for_most = (_enough_for(needed, s) for s in (0.5, MOST))
    return found


def _changed(sampled: Tensor, exact: Tensor) -> float:
    return (sampled.argmax(1) != exact.argmax(1)).double().mean().item()


def shots_needed(expectations: Tensor, logits: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's lead of the first logit over the second, and the shots that keep it.

    One shot of a Pauli string has variance 1 - z². As on `sim`, the strings are taken to be
    independent. `matrix` is (observables, classes).
    """
    top = logits.double().topk(2, dim=1)
    margins = top.values[:, 0] - top.values[:, 1]
    first, second = (matrix.T[top.indices[:, place]] for place in range(2))
    variances = ((first - second).square() * (1 - expectations.square()).clamp(min=0)).sum(dim=1)
    return margins, torch.where(margins > 0, variances * (_DEVIATIONS / margins) ** 2, math.inf)


def _enough_for(needed: Tensor, share: float) -> int | None:
    shots = needed.sort().values[math.ceil(share * len(needed)) - 1].item()
    return max(1, math.ceil(shots)) if math.isfinite(shots) else None
