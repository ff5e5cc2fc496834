"""Running one trial: tune on the validation split, then test once. A worker runs only this."""

import threading
from copy import copy
from dataclasses import replace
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
        """`run_trial` takes what it needs."""


def run_trial(
    inputs: TrialInput, journal: Path | None = None, progress: Progress = SILENT
) -> Trial:
    """`journal` is the study's, and `progress` tells of its jobs, where the device is billed."""
    version, needed = metadata.version("qlego-learn"), inputs.manifest.versions["qlego-learn"]
    if version != needed:
        raise QlegoError(f"A worker has qlego {version}, and this study needs {needed}.")
    # Fitting calibrates the objective, which the trials of one split share.
    inputs = replace(inputs, objective=copy(inputs.objective))
    with (
        _ONE_AT_A_TIME,
        torch_threads(1),
        threadpool_limits(1, user_api="blas"),
        naming_flags(inputs.names_flags),
    ):
        # On one thread, sums come out the same in any process.
        baseline = inputs.variant in BASELINES
        fit, logits = fit_baseline(inputs) if baseline else _fit_head(inputs, journal, progress)
    summary = inputs.manifest.summary
    record = Record(
        **dict(fit),
        seed=inputs.spec.seed,
        fitted=len(inputs.parts.train) + len(inputs.parts.validation),
        feature_origin=summary.feature_origin or "",
        frozen_parameters=summary.parameters.classical_frozen or 0,
    )
    values = inputs.objective.values(logits)
    return Trial(record, logits, inputs.parts.test.y, None if values is logits else values)


def _fit_head(
    inputs: TrialInput, journal: Path | None, shown: Progress
) -> tuple[ModelResult, Floats]:
    parts, progress = inputs.parts, shown.recording(quiet=True)
    entangled = inputs.variant != "unentangled"
    assembly = assemble(
        inputs.spec, inputs.objective, inputs.objects, entangled=entangled, progress=progress
    )
    fitted = fit_run(assembly, parts, _TrialStore(inputs.manifest, journal), progress, inputs.grid)
    trained, tested = fitted.trained, fitted.tested
    assert tested is not None
    quantum, classical = assembly.model.parameter_counts()
    validation = None
    if search := inputs.manifest.summary.tuning:
        validation = Scores.model_validate({search.score_name: search.best.score})
    elif trained.outputs is not None and len(parts.validation):
        validation = inputs.objective.score(trained.outputs, parts.validation.y)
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
