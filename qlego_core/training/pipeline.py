"""The stages after the projection: price, train, test. `runs.fitting` puts them in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.cores import cores, torch_threads
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.features.extraction import Extractor, Part, Parts
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.forecast import forecast
from qlego_core.training.loop import train
from qlego_core.training.metrics import Scores
from qlego_core.training.model import QuantumModel, request_sizes, set_weights, weights_of
from qlego_core.training.solved import SolvedModel
from qlego_core.training.solving import solve, solving_requests
from qlego_core.training.spec import RunSpec
from qlego_core.training.symptoms import failure_warning, silent_outputs_warning
from qlego_core.training.testing import run_model
from qlego_core.training.tuning.grid import UNTUNED, Axis, GridConfig, Point, search_grid
from qlego_core.training.usage import Chip, Compilation, Usage, compilation_of

RATE = "learning rate"
_RATE_STEP = 4.0
_NO_ROWS = np.empty(0, int)


@dataclass(frozen=True, eq=False)
class Tested:
    outputs: Floats
    scores: Scores
    unmitigated: Scores | None
    usage: Usage | None = None
    compiled: Compilation | None = None
    chip: Chip | None = None


@dataclass(frozen=True, eq=False)
class FittedRun:
    """`tested` is of these `rows` of the test split. A resumed run has no `extractor`."""

    assembly: Assembly
    extractor: Extractor | None
    parts: Parts
    trained: Checkpoint
    rows: Ints
    tested: Tested | None


def planned_requests(
    assembly: Assembly, sizes: tuple[int, int, int], rates: int = 1, epochs_done: int = 0
) -> list[int]:
    """The rows of each request that the backend has still to get, if training never stops early.

    `sizes` are those of the training, validation and test splits.
    """
    model, executor = assembly.model, assembly.executor
    train_size, validation, test = sizes
    if isinstance(model, SolvedModel):
        return solving_requests(assembly, train_size + validation, test)
    if executor is None or executor.gradient == "offline":
        return request_sizes(test)
    assert isinstance(model, QuantumModel)
    per_sample, shared = model.eval().slots(torch.zeros(1, assembly.width))
    rows = executor.rows_per_sample(
        per_sample=per_sample.requires_grad, shared=shared.requires_grad
    )
    steps = [rows * size for size in request_sizes(train_size, assembly.spec.batch_size)]
    epochs = rates * assembly.spec.epochs - epochs_done
    return epochs * (steps + request_sizes(validation)) + request_sizes(test)


def planned_seconds(
    assembly: Assembly, sizes: tuple[int, int, int], rates: int = 1, epochs_done: int = 0
) -> float | None:
    """The time that the circuits still take on this machine, if training never stops early."""
    epochs = 0 if assembly.solution else rates * assembly.spec.epochs - epochs_done
    requests = planned_requests(assembly, sizes, rates, epochs_done)
    return forecast(assembly, requests, epochs * sizes[0], epochs * sizes[1])


def train_head(
    assembly: Assembly,
    parts: Parts,
    progress: Progress,
    *,
    grid: GridConfig = UNTUNED,
    start: Checkpoint | None = None,
    save: Callable[[Checkpoint], object] | None = None,
) -> Checkpoint:
    """Leave `assembly.model` at the weights that validation chose. The test split is not read."""
    best = fit_head(assembly, parts, progress, grid=grid, start=start, save=save)
    if warning := _training_warning(assembly, parts, best):
        norm = f" Gradient norm in the last epoch: {best.history[-1].gradient_norm:.2g}."
        progress.warn(f"{warning}{'' if assembly.solution else norm} `qlego diagnose` says more.")
    if warning := silent_outputs_warning(assembly, parts.train):
        progress.warn(warning)
    if assembly.spec.calibrate and len(parts.validation) and best.outputs is not None:
        assembly.objective.calibrate(best.outputs, parts.validation.y)
    elif assembly.spec.calibrate:
        progress.warn(f"No sample is held out, so {setting('calibrate', True)} changes nothing.")
    return best


def fit_head(
    assembly: Assembly,
    parts: Parts,
    progress: Progress,
    *,
    grid: GridConfig = UNTUNED,
    start: Checkpoint | None = None,
    save: Callable[[Checkpoint], object] | None = None,
) -> Checkpoint:
    """`train_head`, without looking for symptoms."""
    if isinstance(assembly.model, SolvedModel):
        return solve(assembly, parts)
    initial, axes = weights_of(assembly.model), rate_axes(assembly.spec)

    def trained_with(parts: Parts, **settings: object) -> Checkpoint:
        set_weights(assembly.model, initial)
        # A step's tensors are too small to share, and torch's idle threads would spin against the
        # simulator's. Another backend may compute in torch itself.
        with torch_threads(1 if assembly.backend.name == "sim" else cores()):
            return train(
                assembly.with_settings(**settings), parts, progress, start=start, save=save
            )

    def fit(point: Point) -> tuple[Checkpoint, float]:
        trained = trained_with(parts, lr=point.get(RATE, assembly.spec.lr))
        return trained, trained.kept.validation_loss or 0.0

    point, best = search_grid(axes, grid, fit)
    if grid.refit:
        both = Parts(
            parts.train.joined(parts.validation), parts.validation.take(_NO_ROWS), parts.test
        )
        again = trained_with(both, lr=point.get(RATE, assembly.spec.lr), epochs=best.best_epoch)
        best = replace(best, best=again.best)
    set_weights(assembly.model, best.best)
    return best


def rate_axes(spec: RunSpec) -> dict[str, Axis]:
    """The grid of a head's learning rate. Theorem 3's is not tuned."""
    return {} if spec.lr == "theorem3" else {RATE: Axis(spec.lr, _RATE_STEP)}


def score_head(
    assembly: Assembly,
    parts: Parts,
    tested: Part,
    progress: Progress,
    trained: Checkpoint | None = None,
) -> Tested:
    """Run `tested` on the backend. A failure that `trained` has shown isn't told of again."""
    objective, (outputs, raw, usage) = assembly.objective, run_model(assembly, tested.x)
    scores = objective.score(outputs, tested.y)
    failure = failure_warning(objective, outputs, tested, parts.train, "test")
    told = failure and trained and _training_warning(assembly, parts, trained)
    if not told and (warning := failure or objective.caveat(scores)):
        progress.warn(warning)
    unmitigated = None if raw is None else objective.score(raw, tested.y)
    placed = compilation_of(assembly.executor, assembly.requests(len(tested)))
    return Tested(outputs, scores, unmitigated, usage, *placed)


def _training_warning(assembly: Assembly, parts: Parts, trained: Checkpoint) -> str | None:
    if trained.outputs is None:
        return None
    split = "validation" if len(parts.validation) else "training"
    scored = parts.validation or parts.train
    return failure_warning(assembly.objective, trained.outputs, scored, parts.train, split)
