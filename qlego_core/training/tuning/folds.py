"""Scoring one set of settings on each fold of the training data."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import QUIET
from qlego_core.data.splitting import periods_of, strata
from qlego_core.features.extraction import Part
from qlego_core.features.projection import Projection
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import predict_outputs, set_weights, weights_of
from qlego_core.training.pipeline import train_head, training_on
from qlego_core.training.tuning.search import FoldResult

FOLDS = 4
MOST_SAMPLES = 3000
"""Of more than this, the search sees only a part."""


Fold = tuple[Ints, Ints]
"""The rows to fit to, and the rows to score."""


def folds_of(samples: Part, seed: int, gap: int = 0) -> list[Fold]:
    """With times, each period of the later half is scored by all before it, the latest first.

    `gap` times lie between the two.
    """
    groups = samples.groups
    if samples.times is None:
        return [holding_out(r, samples) for r in stratified_folds(strata(samples.y), groups, seed)]
    period, folds = periods_of(samples.times, FOLDS), list[Fold]()
    for number in range(period.max(), 0, -1):
        held = period == number
        if not (earlier := samples.times < samples.times[held].min() - gap).any():
            break
        if groups is not None and (apart := earlier & ~np.isin(groups, groups[held])).any():
            earlier = apart
        folds.append((np.flatnonzero(earlier), np.flatnonzero(held)))
    return folds


def holding_out(rows: Ints, samples: Part) -> Fold:
    return np.setdiff1d(np.arange(len(samples)), rows), rows


def stratified_folds(strata: Ints, groups: Ints | None, seed: int) -> list[Ints]:
    """The rows of each fold. Strata are spread evenly, and a group is never divided.

    scikit-learn's splitters refuse a class or a number of groups that is smaller than the folds.
    """
    units = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if (count := int(units.max()) + 1) < 2 or len(strata) < FOLDS:
        raise QlegoError(
            f"Cross-validation needs {FOLDS} samples in 2 groups or more, and the training data "
            f"has {len(strata)} sample(s) in {count}."
        )
    kinds = np.zeros(count, int)
    np.maximum.at(kinds, units, strata)
    order = np.random.default_rng(seed).permutation(count)
    folds = np.empty(count, int)
    folds[order[np.argsort(kinds[order], kind="stable")]] = np.arange(count) % FOLDS
    return [np.flatnonzero(folds[units] == fold) for fold in range(min(FOLDS, count))]


def held_out_losses(
    assembly: Assembly,
    samples: Part,
    folds: list[Fold],
    project: Callable[[Floats, Ints], Projection],
) -> Iterator[FoldResult]:
    """Each fold's losses and score in turn, of a model fitted to the others. Nothing is billed.

    `samples` are unprojected, so that even the projection never sees the fold that scores it.
    """
    if (executor := assembly.executor) and executor.remote:
        assembly = replace(assembly, executor=executor.rehearsal())
    initial = weights_of(assembly.model)
    for rest, fold in folds:
        projected = replace(samples, x=project(samples.x, rest)(samples.x))
        set_weights(assembly.model, initial)
        train_head(assembly, training_on(projected.take(rest)), QUIET)
        held, objective = projected.take(fold), assembly.objective
        outputs = predict_outputs(assembly.model, assembly.executor, held.x)
        losses = objective.errors(torch.tensor(outputs), objective.targets(held.y)).numpy()
        weights = 1.0 if held.weights is None else held.weights
        yield losses * weights, objective.track(outputs, held.y)
