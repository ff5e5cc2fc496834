"""Fitting a head that solves: the objective as least squares, and its values as outputs."""

from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.data.splitting import cut_by_time
from qlego_core.features.extraction import Part, Parts
from qlego_core.protocols.solved import Problem
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint, Epoch
from qlego_core.training.model import (
    predict_outputs,
    prediction_requests,
    request_sizes,
    seeded_torch,
    weights_of,
)
from qlego_core.training.objectives import Objective
from qlego_core.training.solved import SolvedModel, is_exact, run_rows

_GAINS = (0.05, 12.0)
_SCORED = 500


def solving_requests(assembly: Assembly, samples: int, test: int) -> list[int]:
    """The rows of each request that fitting to `samples` and then testing send, at most."""
    model, executor = assembly.model, assembly.executor
    assert isinstance(model, SolvedModel) and executor is not None
    to_solve, each = model.solver.circuits(samples, is_exact(executor))
    if executor.gradient == "offline":
        to_solve = 0
    return request_sizes(to_solve) + prediction_requests(test, each)


def solve(assembly: Assembly, parts: Parts) -> Checkpoint:
    """Fit to both splits. The validation scores are of samples as if they had been left out."""
    model, executor, objective = assembly.model, assembly.executor, assembly.objective
    assert isinstance(model, SolvedModel) and executor is not None
    seed, initial = derive_seed(assembly.spec.seed, "solving"), weights_of(model)
    part = parts.train.joined(parts.validation)
    weights = objective.class_weights(part.y) * (1.0 if part.weights is None else part.weights)
    counted = np.flatnonzero(weights > 0)
    # Copies of a sample become one row with their summed weight, so all are left out at once.
    firsts, row_of = _distinct(part.take(counted))
    if len(firsts) < 2:
        raise QlegoError(f"The head {assembly.head.name} needs more than 1 sample to learn from.")
    distinct, summed = part.take(counted[firsts]), np.bincount(row_of, weights[counted])
    codes, spread = objective.codes(part.y)
    targets = codes[counted[firsts]].astype(np.float64)
    shares = (weights[counted] / summed[row_of])[:, None]
    np.add.at(targets, row_of, shares * (codes[counted] - targets[row_of]))
    held_out = _held_out(distinct, counted[firsts] >= len(parts.train), seed)
    rehearsal = executor.rehearsal()
    for stream in (executor, rehearsal):
        stream.restart("solving")
    ungrouped = distinct.groups is None or len(set(distinct.groups)) == len(distinct)
    problem = Problem(
        features=torch.tensor(distinct.x, dtype=torch.float64),
        targets=torch.from_numpy(targets),
        weights=torch.tensor(summed / summed.mean(), dtype=torch.float64),
        margins=objective.decides and codes.shape[1] == 1 and bool((abs(targets) == 1).all()),
        held_out=torch.from_numpy(held_out),
        independent=ungrouped and part.times is None,
        exact=is_exact(executor),
        run=partial(run_rows, rehearsal if executor.gradient == "offline" else executor),
        rehearse=partial(run_rows, rehearsal),
        differentiate=partial(run_rows, executor.twin),
        seed=seed,
    )
    with torch.no_grad(), seeded_torch(seed):
        left_out = model.solver.eval().solve(problem)[row_of] @ torch.from_numpy(spread)
    known = ~left_out.isnan().any(dim=1)
    scored = counted[known.numpy()]
    gain = _gain(objective, left_out[known], part.take(scored)) if objective.decides else 1.0
    model.spread = gain * torch.from_numpy(spread)
    outputs = np.zeros((len(part), objective.width), np.float32)
    outputs[counted] = (gain * left_out).nan_to_num().numpy()
    held, fitted = outputs[len(parts.train) :] if len(parts.validation) else None, weights_of(model)
    # The training scores are from a free simulation, on a part of a large split.
    train = parts.train.take(objective.limited_rows(parts.train.y, _SCORED))
    seen = predict_outputs(model, executor.rehearsal(), train.x)
    record = objective.tracking("train", seen, train)
    record |= objective.tracking("validation", held, parts.validation)
    epoch = Epoch(epoch=1, steps=0, gradient_norm=0, distance=0, **record)
    return Checkpoint(0.0, initial, fitted, fitted, history=[epoch], outputs=held)


def _distinct(part: Part) -> tuple[Ints, Ints]:
    """The first of each set of copies, which share a group, and each sample's place among those."""
    if part.groups is None:
        return np.arange(len(part)), np.arange(len(part))
    keyed = np.column_stack([part.groups, part.x])
    _, first, inverse = np.unique(keyed, axis=0, return_index=True, return_inverse=True)
    return np.unique(first[inverse.ravel()], return_inverse=True)


def _held_out(part: Part, validation: Array, seed: int) -> Array:
    """The validation split, or else a fifth of the samples: the latest, or whole groups."""
    if validation.any() and not validation.all():
        return validation
    if part.times is not None and np.ptp(part.times):
        return np.equal(cut_by_time(part.times, np.array([0.8, 0.2])), 1)
    groups = part.groups if part.groups is not None and np.ptp(part.groups) else range(len(part))
    distinct = np.random.default_rng(seed).permutation(np.unique(groups))
    return np.isin(groups, distinct[::5])


def _gain(objective: Objective, outputs: Tensor, part: Part) -> float:
    """The factor that gives left-out samples the least loss, and so honest probabilities.

    Samples that are all classed rightly would drive it, and the confidence, to ∞. So each label
    is doubted by about one sample's share of its class, as in Platt's scaling.
    """

    def loss(gain: float) -> float:
        right, wrong = (objective.loss(gain * outputs, each).item() for each in targets)
        return right + 2 / (len(part) + 2) * wrong

    targets = objective.targets(part.y), objective.targets((part.y + 1) % objective.width)
    return float(minimize_scalar(loss, bounds=_GAINS, method="bounded").x)
