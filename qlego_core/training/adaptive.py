"""Automatic shots: more are bought only for the samples whose class is still in doubt.

A sample is settled once its leading logit is so far ahead of each other that the remaining shots
would hardly overturn it. That can go wrong at any round but the last, and for any pair of classes,
so the error rate is shared among those. The standard errors come from the spread between groups of
shots, and so hold the correlations between qubits, and what mitigation adds.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from qlego_core._util.arrays import Array, Floats
from qlego_core.execution.executor import Executor
from qlego_core.remote import Measured
from qlego_core.training.model import CircuitModel

ERROR_RATE = 0.01
"""The most chance that stopping early gives a sample another class than all its shots would."""

GROUPS = 32
"""Each round's shots are read in so many groups, whose spread gives the standard error."""

# Shots that nearly all agree show no spread. So a standard error is at least what it would change
# if this many had been a coin's toss, much as in Wilson's interval.
_TOSSES = 5


class Settled(NamedTuple):
    """`bought` has the shots and the rows of each request. `doubtful` counts samples."""

    measured: Measured
    bought: list[tuple[int, int]]
    doubtful: int = 0


@torch.no_grad()
def settle(model: CircuitModel, executor: Executor, x: Floats) -> Settled:
    """Each round follows from the bits of the last, so a journal replays it without a new job."""
    each = model.circuits_a_sample
    rounds = executor.billing.rounds(each * len(x))
    waiting, taken, bought = np.arange(len(x)), 0, []
    for shots in rounds:
        measured = executor.sample(*model.slots(torch.tensor(x[waiting])), shots, GROUPS)
        kinds = [kind for kind in (measured.raw, measured.mitigated) if kind is not None]
        # As (raw or mitigated, samples, a sample's circuits, groups, columns).
        new = np.stack(kinds).reshape(len(kinds), len(waiting), each, GROUPS, -1)
        if not taken:
            pooled = new
        pooled[:, waiting] += shots / (taken + shots) * (new - pooled[:, waiting])
        taken += shots
        bought.append((shots, each * len(waiting)))
        waiting = waiting[_in_doubt(model, executor, pooled[-1, waiting], taken, rounds)]
        if not len(waiting):
            break
    means = pooled.mean(axis=3).reshape(len(pooled), each * len(x), -1)
    return Settled(Measured(*map(executor.lowered.observables.read, means)), bought, len(waiting))


@torch.no_grad()
def outputs_of(model: CircuitModel, executor: Executor, sampled: Floats) -> Floats:
    """From the values of `Executor.sample`, with the samples along the first axis."""
    rows = torch.tensor(executor.lowered.observables.read(sampled.reshape(-1, sampled.shape[-1])))
    outputs: Floats = model.readout(rows.float()).numpy()
    return outputs


def _in_doubt(
    model: CircuitModel, executor: Executor, groups: Floats, shots: int, rounds: Sequence[int]
) -> Array:
    from scipy import stats  # slow to import, and few predictions need it

    mean = groups.mean(axis=2, keepdims=True)
    logits = outputs_of(model, executor, mean)
    # Drawn in towards the mean, the groups vary as it does, and a curved readout is read near it.
    like_means = np.moveaxis(mean + (groups - mean) / np.sqrt(GROUPS), 2, 0)
    leader = logits.argmax(axis=1)[:, None]

    def leads(outputs: Floats) -> Floats:
        return np.asarray(np.take_along_axis(outputs, leader, axis=1) - outputs)

    errors = np.std([leads(outputs_of(model, executor, one)) for one in like_means], 0, ddof=1)
    diluted = outputs_of(model, executor, mean * (1 - _TOSSES / shots))
    errors = np.maximum(errors, leads(logits) - leads(diluted))
    rivals = logits.shape[1] - 1
    if shots < sum(rounds):
        pairs = rivals * (rivals + 1) // 2
        needed = _lead_to_stop(shots / sum(rounds), ERROR_RATE / (pairs * (len(rounds) - 1)))
    else:
        # Nothing more is bought. This only counts the classes that endless shots might change.
        needed = stats.t.isf(ERROR_RATE / rivals, GROUPS - 1)
    return np.asarray((leads(logits) > needed * errors).sum(axis=1) < rivals)


@cache
def _lead_to_stop(share: float, rate: float) -> float:
    """In standard errors, after this `share` of the shots.

    Whatever the true lead, the chance of seeing this much, and the other sign after all the shots,
    is at most `rate`. The running sum is a Brownian motion, whose drift is the true lead.
    """
    from scipy import optimize, stats

    drifts, (noise, step) = np.linspace(0, 4, 41)[:, None], np.linspace(-8, 8, 321, retstep=True)
    seen = noise + drifts * np.sqrt(share)
    final = (np.sqrt(share) * seen + (1 - share) * drifts) / np.sqrt(1 - share)
    overturned = step * stats.norm.pdf(noise) * stats.norm.cdf(-np.sign(seen) * final)

    def excess(lead: float) -> float:
        stops = stats.chi2.cdf((GROUPS - 1) * (seen / lead) ** 2, GROUPS - 1)
        return float((overturned * stops).sum(axis=1).max() - rate)

    return float(optimize.brentq(excess, 0.01, 20, xtol=1e-3))
