"""Doing a task: tune on the validation split, then test once. This is all that a worker runs."""

import threading
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_limits

from qlego_core._util.arrays import Floats
from qlego_core._util.cores import torch_threads
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import naming_flags
from qlego_core.analysis.studies.baselines import BASELINES, fit_baseline
from qlego_core.analysis.studies.trial import ModelResult, Record, Trial, TrialInput
from qlego_core.runs.fitting import fit_run
from qlego_core.runs.manifest import Manifest
from qlego_core.runs.stored import StoredRun
from qlego_core.training.advantage import no_advantage
from qlego_core.training.assembly import assemble
from qlego_core.training.metrics import Scores
from qlego_core.training.pipeline import FittedRun

# Training seeds torch's global generator, which the threads of a Dask worker would share.
_ONE_AT_A_TIME = threading.Lock()


class _TrialStore(StoredRun):
    """A trial keeps no run's files. Its jobs go in the study's journal."""

    def __init__(self, manifest: Manifest, journal: Path | None) -> None:
        super().__init__(manifest)
        self._journal = journal

    @property
    def journal(self) -> Path | None:
        return self._journal

    def save_fitted(self, fitted: FittedRun) -> None:
        """`run_task` takes what it needs."""


def run_task(task: TrialInput, journal: Path | None = None, progress: Progress = SILENT) -> Trial:
    """`journal` is the study's, and `progress` tells of its jobs, where the device is billed."""
    version, needed = metadata.version("qlego-learn"), task.manifest.versions["qlego-learn"]
    if version != needed:
        raise QlegoError(f"A worker has qlego {version}, and this study needs {needed}.")
    with (
        _ONE_AT_A_TIME,
        torch_threads(1),
        threadpool_limits(1, user_api="blas"),
        naming_flags(task.names_flags),
    ):
        # On one thread, sums come out the same in any process.
        baseline = task.variant in BASELINES
        fit, logits = fit_baseline(task) if baseline else _fit_head(task, journal, progress)
    summary = task.manifest.summary
    record = Record(
        **dict(fit),
        seed=task.spec.seed,
        fitted=len(task.parts.train) + len(task.parts.validation),
        feature_origin=summary.feature_origin or "",
        frozen_parameters=summary.parameters.classical_frozen or 0,
    )
    values = task.objective.values(logits)
    return Trial(record, logits, task.parts.test.y, None if values is logits else values)


def _fit_head(
    task: TrialInput, journal: Path | None, shown: Progress
) -> tuple[ModelResult, Floats]:
    parts, progress = task.parts, shown.recording(quiet=True)
    entangled = task.variant != "unentangled"
    assembly = assemble(
        task.spec, task.objective, task.objects, entangled=entangled, progress=progress
    )
    fitted = fit_run(assembly, parts, _TrialStore(task.manifest, journal), progress, task.grid)
    trained, tested = fitted.trained, fitted.tested
    assert tested is not None
    quantum, classical = assembly.model.parameter_counts()
    validation = None
    if search := task.manifest.summary.tuning:
        validation = Scores.model_validate({search.score_name: search.best.score})
    elif trained.outputs is not None and len(parts.validation):
        validation = task.objective.score(trained.outputs, parts.validation.y)
    fit = ModelResult(
        executed_on=assembly.executed_on(),
        trained_on=assembly.executed_on(training=True),
        quantum_parameters=quantum,
        classical_parameters=classical,
        tuned=None if assembly.solution else trained.lr,
        chosen=search.best.settings if search else {},
        no_advantage=no_advantage(assembly),
        validation=validation,
        best_epoch=trained.best_epoch,
        history=trained.history,
        test=tested.scores,
        test_unmitigated=tested.unmitigated,
        warnings=progress.warnings,
    )
    return fit, tested.outputs
