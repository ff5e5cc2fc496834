"""Doing a task: tune on the validation split, then test once. This is all that a worker runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import naming_flags
from qlego_core.analysis.studies.baselines import BASELINES, fit_baseline
from qlego_core.analysis.studies.trial import Fit, Record, Task, Trial
from qlego_core.training.advantage import no_advantage
from qlego_core.training.assembly import assemble
from qlego_core.training.metrics import Scores
from qlego_core.training.pipeline import planned_requests, score_head, train_head

# Training seeds torch's global generator, which the threads of a Dask worker would share.
_ONE_AT_A_TIME = threading.Lock()


class _Kept(Progress):
    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(text)


def run_task(task: Task, journal: Path | None = None, progress: Progress = SILENT) -> Trial:
    """`journal` is the study's, and `progress` tells of its jobs, where the device is billed."""
    if (version := metadata.version("qlego-learn")) != task.version:
        raise QlegoError(f"A worker has qlego {version}, and this study needs {task.version}.")
    with _ONE_AT_A_TIME, _one_thread(), naming_flags(task.names_flags):
        baseline = task.variant in BASELINES
        fit, logits = fit_baseline(task) if baseline else _fit_head(task, journal, progress)
    record = Record(
        **dict(fit),
        seed=task.spec.seed,
        fitted=len(task.parts.train) + len(task.parts.validation),
        feature_origin=task.feature_origin,
        frozen_parameters=task.frozen_parameters,
    )
    values = task.objective.values(logits)
    return Trial(record, logits, task.parts.test.y, None if values is logits else values)


def _fit_head(task: Task, journal: Path | None, progress: Progress) -> tuple[Fit, Floats]:
    parts, kept = task.parts, _Kept()
    assembly = assemble(
        task.spec,
        task.objective,
        task.objects,
        entangled=task.variant != "unentangled",
        progress=kept,
    )
    if assembly.executor and journal:
        requests = planned_requests(assembly, parts.sizes, task.grid.values)
        assembly.executor.billing.authorise(requests, journal, progress)
    trained = train_head(assembly, parts, kept, grid=task.grid)
    tested = score_head(assembly, parts, parts.test, kept, trained)
    quantum, classical = assembly.model.parameter_counts()
    validation = None
    if search := task.search:
        validation = Scores.model_validate({search.score_name: search.best.score})
    elif trained.outputs is not None and len(parts.validation):
        validation = task.objective.score(trained.outputs, parts.validation.y)
    fit = Fit(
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
        warnings=list(dict.fromkeys(kept.warnings)),
    )
    return fit, tested.outputs


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums then come out the same in any process, however many threads it has."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)
