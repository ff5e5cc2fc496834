"""Running one trial: tune on the validation split, then test once. A worker runs only this."""

import threading
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from qlego_core._util.arrays import Floats
from qlego_core._util.cores import torch_threads
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import naming_flags, setting
from qlego_core.analysis.studies.baselines import BASELINES, fit_baseline
from qlego_core.analysis.studies.study import TestSettings
from qlego_core.analysis.studies.trial import ModelResult, Record, Trial, TrialInput
from qlego_core.runs.config import split_auto_shots
from qlego_core.runs.fitting import fit_run
from qlego_core.runs.manifest import Manifest
from qlego_core.runs.stored import StoredRun
from qlego_core.training.advantage import no_advantage
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.metrics import Scores
from qlego_core.training.model import set_weights, weights_of
from qlego_core.training.pipeline import FittedRun, score_head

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
) -> list[Trial]:
    """A trial for each test. `progress` tells of a billed device's jobs, which `journal` keeps."""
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
        if inputs.variant in BASELINES:
            return [_trial(inputs, *fit_baseline(inputs))]
        return [_trial(inputs, *result) for result in _fit_head(inputs, journal, progress)]


def for_test(assembly: Assembly, test: TestSettings, variant: str) -> Assembly:
    """The same model, with its weights, under the test's noise and shots."""
    if assembly.executor and assembly.executor.billing.billed:
        raise QlegoError(
            f"{setting('test_' + next(iter(test)))} is for simulators, and this device is billed. "
            "Train with `qlego assemble`, and test that run with `qlego evaluate`."
        )
    changes = {**test, "auto_shots": False} if "shots" in test else test
    spec = assembly.spec.with_settings(split_auto_shots(changes) | {"gradient": None})
    other = assemble(spec, assembly.objective, assembly.objects, variant=variant)
    set_weights(other.model, weights_of(assembly.model))
    return other


def _trial(inputs: TrialInput, fit: ModelResult, logits: Floats) -> Trial:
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
) -> Iterator[tuple[ModelResult, Floats]]:
    parts, progress = inputs.parts, shown.recording(quiet=True)
    assembly = assemble(
        inputs.spec, inputs.objective, inputs.objects, variant=inputs.variant, progress=progress
    )
    own = parts if {} in inputs.tests else replace(parts, test=parts.test.take(np.empty(0, int)))
    fitted = fit_run(assembly, own, _TrialStore(inputs.manifest, journal), progress, inputs.grid)
    trained = fitted.trained
    quantum, classical = assembly.model.parameter_counts()
    validation = None
    if search := inputs.manifest.summary.tuning:
        validation = Scores.model_validate({search.score_name: search.best.score})
    elif trained.outputs is not None and len(parts.validation):
        validation = inputs.objective.score(trained.outputs, parts.validation.y)
    for test in inputs.tests:
        model, tested, warned = assembly, fitted.tested, progress
        if test:
            model, warned = for_test(assembly, test, inputs.variant), shown.recording(quiet=True)
            tested = score_head(model, parts, parts.test, warned, trained)
        assert tested is not None
        fit = ModelResult(
            executed_on=model.executed_on(),
            trained_on=assembly.executed_on(training=True),
            quantum_parameters=quantum,
            classical_parameters=classical,
            tuned=None if assembly.solution else trained.lr,
            chosen=search.best.settings if search else {},
            no_advantage=no_advantage(model),
            validation=validation,
            best_epoch=trained.best_epoch,
            history=trained.history,
            test=tested.scores,
            test_unmitigated=tested.unmitigated,
            warnings=warned.warnings,
        )
        yield fit, tested.outputs
