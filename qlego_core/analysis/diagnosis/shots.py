"""What finite shots and noise do to the expectations, and the shots that the margins need."""

import math

import torch
from torch import Tensor

from qlego_core.analysis.diagnosis.results import ShotError, Shots
from qlego_core.circuit.noise import Noise
from qlego_core.execution.executor import Executor
from qlego_core.training.adaptive import outputs_of
from qlego_core.training.model import CircuitModel, QuantumModel
from qlego_core.training.surface import Surface
from qlego_core.training.theory import rms

SHOT_COUNTS = (64, 256, 1024, 4096)
MOST = 0.9
"""The share of samples that `needed_for_most` resolves."""

_DEVIATIONS = 1.644854  # a margin of this many keeps its sign in 95% of measurements
_REPEATS, _SHOTS_A_REPEAT = 256, 64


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
        margins, needed = shots_needed(logits, _repeats(surface, model, slots), _SHOTS_A_REPEAT)
        found.median_margin = margins.median().item()
        found.needed_for_half, found.needed_for_most = (_enough_for(needed, s) for s in (0.5, MOST))
    return found


def _changed(sampled: Tensor, exact: Tensor) -> float:
    return (sampled.argmax(1) != exact.argmax(1)).double().mean().item()


def runs_a_sample(outputs: int) -> int:
    """Roughly what `measure_shots` costs in exact runs. Shared shots take one for two outputs."""
    return 2 + (len(SHOT_COUNTS) + 2) * min(64, 1 + outputs // 2)


def _repeats(surface: Surface, model: CircuitModel, slots: tuple[Tensor, Tensor]) -> Tensor:
    """The logits of repeated measurements, as (samples, repeats, classes)."""
    plain = surface.executor()
    grouped = Executor(
        plain.circuit, plain.backend, noise=plain.noise, seed=plain.seed, auto_shots=True
    )
    values = grouped.sample(*slots, _REPEATS * _SHOTS_A_REPEAT, _REPEATS).values
    return torch.tensor(outputs_of(model, grouped, values)).view(len(slots[0]), _REPEATS, -1)


def shots_needed(logits: Tensor, repeats: Tensor, shots: int) -> tuple[Tensor, Tensor]:
    """Each sample's lead of the first logit over the second, and the shots that keep it.

    The lead's variance is that between `repeats` of so many `shots` each. So it holds the
    correlations between the qubits, and what mitigation adds.
    """
    top = logits.double().topk(2, dim=1)
    margins = top.values[:, 0] - top.values[:, 1]
    first, second = repeats.take_along_dim(top.indices[:, None], dim=2).unbind(dim=2)
    variances = shots * (first - second).var(dim=1)
    return margins, torch.where(margins > 0, variances * (_DEVIATIONS / margins) ** 2, math.inf)


def _enough_for(needed: Tensor, share: float) -> int | None:
    shots = needed.sort().values[math.ceil(share * len(needed)) - 1].item()
    return max(1, math.ceil(shots)) if math.isfinite(shots) else None
