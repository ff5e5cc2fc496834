"""The stages after the projection: train, review, test. `runs.fitting` puts them in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.cores import cores, torch_threads
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.blocks.module import is_own_model
from qlego_core.features.extraction import Extractor, Part, Parts
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.loop import train
from qlego_core.training.metrics import Scores
from qlego_core.training.model import set_weights, weights_of
from qlego_core.training.preview import TwinComparison, compare_with_twin
from qlego_core.training.solved import SolvedModel
from qlego_core.training.solving import solve
from qlego_core.training.spec import RunSpec
from qlego_core.training.symptoms import failure_warning, silent_outputs_warning
from qlego_core.training.testing import run_model
from qlego_core.training.tuning.grid import UNTUNED, Axis, GridConfig, Point, search_grid
from qlego_core.training.usage import Chip, Compilation, Usage, compilation_of

RATE = "learning rate"
_RATE_STEP = 4.0


@dataclass(frozen=True, eq=False)
class HeadScores:
    outputs: Floats
    scores: Scores
    unmitigated: Scores | None
    usage: Usage | None = None
    compiled: Compilation | None = None
    chip: Chip | None = None
    against_twin: TwinComparison | None = None


@dataclass(frozen=True, eq=False)
class FittedRun:
    """`tested` is of these `rows` of the test split. A resumed run has no `extractor`."""

    assembly: Assembly
    extractor: Extractor | None
    parts: Parts
    trained: Checkpoint
    rows: Ints
    tested: HeadScores | None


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
    if isinstance(assembly.model, SolvedModel):
        return solve(assembly, parts)
    initial, spec = weights_of(assembly.model), assembly.spec

    def fit(
        point: Point, parts: Parts = parts, epochs: int = spec.epochs
    ) -> tuple[Checkpoint, float]:
        set_weights(assembly.model, initial)
        candidate = assembly.with_settings(lr=point.get(RATE, spec.lr), epochs=epochs)
        # A step's tensors are too small to share, and torch's idle threads would spin against the
        # simulator's. Another backend may compute in torch itself.
        with torch_threads(1 if assembly.backend.name == "sim" else cores()):
            trained = train(candidate, parts, progress, start=start, save=save)
        return trained, trained.kept.validation_loss or 0.0

    point, best = search_grid(rate_axes(spec), grid, fit)
    if grid.refit:
        again, _ = fit(point, training_on(parts.train.joined(parts.validation)), best.best_epoch)
        best = replace(best, best=again.best)
    set_weights(assembly.model, best.best)
    return best


def training_on(samples: Part) -> Parts:
    """All of the samples as the training split."""
    nothing = samples.take(np.empty(0, int))
    return Parts(samples, nothing, nothing)


def rate_axes(spec: RunSpec) -> dict[str, Axis]:
    """The grid of a head's learning rate. Theorem 3's is not tuned."""
    return {} if spec.lr == "theorem3" else {RATE: Axis(spec.lr, _RATE_STEP)}


def review_training(
    assembly: Assembly, parts: Parts, trained: Checkpoint, progress: Progress
) -> None:
    """Warn of signs that training failed, and calibrate the probabilities."""
    if warning := _training_warning(assembly, parts, trained):
        norm = f" Gradient norm in the last epoch: {trained.history[-1].gradient_norm:.2g}."
        more = "" if is_own_model(assembly.head.name) else " `qlego diagnose` says more."
        progress.warn(f"{warning}{'' if assembly.solution else norm}{more}")
    if warning := silent_outputs_warning(assembly, parts.train):
        progress.warn(warning)
    scales = assembly.spec.calibrate and len(parts.validation) > 0
    if trained.outputs is not None:
        scored = parts.validation or parts.train
        assembly.objective.calibrate(trained.outputs, scored, temperature=scales)
    if assembly.spec.calibrate and not scales:
        progress.warn(f"No sample is held out, so {setting('calibrate', True)} changes nothing.")


def score_head(
    assembly: Assembly,
    parts: Parts,
    tested: Part,
    progress: Progress,
    trained: Checkpoint | None = None,
) -> HeadScores:
    """Run `tested` on the backend. A failure that `trained` has shown isn't told of again."""
    objective = assembly.objective
    outputs, raw, usage, measured = run_model(assembly, tested.x)
    scores = objective.score(outputs, tested.y)
    failure = failure_warning(objective, outputs, tested, parts.train, "test")
    told = failure and trained and _training_warning(assembly, parts, trained)
    if not told and (warning := failure or objective.caveat(scores)):
        progress.warn(warning)
    unmitigated = None if raw is None else objective.score(raw, tested.y)
    placed = compilation_of(assembly.executor, assembly.requests(len(tested)))
    against_twin = compare_with_twin(assembly, tested.x, measured)
    return HeadScores(outputs, scores, unmitigated, usage, *placed, against_twin)


def _training_warning(assembly: Assembly, parts: Parts, trained: Checkpoint) -> str | None:
    if trained.outputs is None:
        return None
    split = "validation" if len(parts.validation) else "training"
    scored = parts.validation or parts.train
    return failure_warning(assembly.objective, trained.outputs, scored, parts.train, split)
