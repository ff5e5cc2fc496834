"""Getting every trial done once. Each is kept as it ends, and a failure stops only itself.

Features are extracted here, once for all the cells that share them, and travel with each task. So
a worker needs neither the data, nor a backbone's weights, nor a disk in common.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from itertools import groupby
from pathlib import Path

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import names_flags
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.pricing import authorise
from qlego_core.analysis.studies.tasks import run_task
from qlego_core.analysis.studies.trial import Task, Trial
from qlego_core.analysis.studies.workers import Workers, cluster_workers, local_workers, run_here
from qlego_core.data.splitting import Splits, split
from qlego_core.features.extraction import Parts, extract
from qlego_core.runs.folder import JOURNAL
from qlego_core.runs.preparation import prepare
from qlego_core.simulator.resources import thread_count

TRIALS = "trials"

# Each process holds its own torch. Further cores go to the simulator's threads.
_MOST_JOBS_BY_DEFAULT = 8

Attempt = Trial | str
"""A trial, or why it failed."""

Pending = list[tuple[Cell, int]]


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def check(self) -> None:
        """Refuse a folder that holds something to lose."""
        path = self.path
        if path.exists() and not path.is_dir():
            raise QlegoError(f"{path} is a file, and a study needs a folder. Choose another.")
        others = [entry for entry in path.glob("[!.]*") if entry.name != JOURNAL]
        if others and not (path / TRIALS).is_dir():
            raise QlegoError(
                f"{path} holds files and is not a study. Choose a new or empty folder."
            )

    def trial_path(self, key: str) -> Path:
        return self.path / TRIALS / f"{key}.safetensors"

    def survey(
        self, plans: Sequence[StudyPlan], *, redo: bool
    ) -> tuple[dict[str, Attempt], Pending]:
        """The outcomes that are known, by key, and the trials that are still to run."""
        known: dict[str, Attempt] = {}
        pending = []
        wanted = {c.key(s): (c, s) for p in plans for s in p.study.seeds for c in p.cells}
        for key, (cell, seed) in wanted.items():
            if outcome := cell.error or (None if redo else self._kept(cell, seed)):
                known[key] = outcome
            else:
                pending.append((cell, seed))
        return known, pending

    def _kept(self, cell: Cell, seed: int) -> Trial | None:
        found = (Trial.read(self.trial_path(key)) for key in cell.keys(seed))
        return next(filter(None, found), None)


def run_trials(
    pending: Pending,
    folder: StudyFolder,
    progress: Progress,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Attempt]:
    (folder.path / TRIALS).mkdir(parents=True, exist_ok=True)
    authorise(pending, folder.path / JOURNAL, progress)
    outcomes = {}
    with _workers(len(pending), jobs, scheduler, progress) as workers:
        finished = _finished(pending, workers, folder.path / JOURNAL, progress)
        for cell, seed, outcome in progress.track(finished, "Trials", len(pending)):
            outcomes[cell.key(seed)] = outcome
            if isinstance(outcome, Trial):
                outcome.write(folder.trial_path(cell.key(seed)))
    return outcomes


def attempt(task: Task, journal: Path | None = None, progress: Progress | None = None) -> Attempt:
    """The error comes back as text, since a plugin's exception may not survive pickling."""
    try:
        return run_task(task, journal, progress or Progress())
    except Exception as error:
        return _reason(error)


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, QlegoError) else f"{type(error).__name__}: {error}"


def _workers(
    trials: int, jobs: int | None, scheduler: str | None, progress: Progress
) -> AbstractContextManager[Workers]:
    if scheduler and trials:
        return cluster_workers(scheduler, progress)
    cores = thread_count()
    jobs = max(1, min(jobs or min(cores, _MOST_JOBS_BY_DEFAULT), trials))
    return local_workers(jobs, max(1, cores // jobs))


def _finished(
    pending: Pending, workers: Workers, journal: Path, progress: Progress
) -> Iterator[tuple[Cell, int, Attempt]]:
    out: dict[Future[Attempt], tuple[Cell, int]] = {}

    def collect(most_left: int) -> Iterator[tuple[Cell, int, Attempt]]:
        while done := wait(out, None if len(out) > most_left else 0, FIRST_COMPLETED).done:
            for future in done:
                try:
                    outcome = future.result()
                except Exception as error:
                    outcome = _reason(error)
                yield *out.pop(future), outcome

    for cell, seed, task in _tasks(pending, progress):
        if isinstance(task, str):
            yield cell, seed, task
            continue
        if cell.billed:
            # The account, the journal and so the cap are on this machine.
            future = run_here(partial(attempt, journal=journal, progress=progress), task)
        elif cell.variant in ("majority", "logistic"):
            # One needs no work, and the other's features are too wide to be worth sending.
            future = run_here(attempt, task)
        else:
            future = workers.submit(attempt, task)
        out[future] = cell, seed
        yield from collect(workers.ahead - 1)
    yield from collect(0)


def _tasks(pending: Pending, progress: Progress) -> Iterator[tuple[Cell, int, Task | str]]:
    """Seed by seed, so that a study that is cut short has whole seeds."""
    sources = list(dict.fromkeys(cell.source for cell, _ in pending))
    ordered = sorted(pending, key=lambda trial: (trial[1], sources.index(trial[0].source)))
    for (seed, source), trials in groupby(ordered, lambda trial: (trial[1], trial[0].source)):
        sharing: dict[str, list[Cell]] = {}
        for cell, _ in trials:
            sharing.setdefault(cell.frozen, []).append(cell)
        splits = None
        for cells in sharing.values():
            tasks: list[Task | str]
            try:
                splits = splits or split(source.corpus, seed, progress)
                tasks = [*_shared_tasks(cells, splits, seed, progress)]
            except Exception as error:
                tasks = [_reason(error)] * len(cells)
            yield from ((cell, seed, task) for cell, task in zip(cells, tasks, strict=True))


def _shared_tasks(cells: list[Cell], splits: Splits, seed: int, progress: Progress) -> list[Task]:
    """The tasks of cells that have the same frozen half."""
    configs = [cell.config.model_copy(update={"seed": seed}) for cell in cells]
    prepared = prepare(configs[0], splits, progress)
    extractor, projected = prepared.extract(progress)
    objective = prepared.assembly.objective
    tasks = []
    for cell, config in zip(cells, configs, strict=True):
        parts, frozen = projected, extractor.parameter_count()
        if cell.variant == "logistic":
            parts = Parts.of(splits, extract(extractor.block, splits.data, progress))
            frozen = extractor.block.instance.parameter_count()
        tested = parts.test.take(objective.limited_rows(parts.test.y, config.limit))
        task = Task(
            blueprint=replace(config.blueprint(), entangled=cell.variant != "unentangled"),
            regimen=config.regimen(cell.tune),
            objective=objective,
            variant=cell.variant,
            parts=replace(parts, test=tested),
            feature_origin=extractor.origin,
            frozen_parameters=0 if cell.variant == "majority" else frozen,
            names_flags=names_flags(),
            version=metadata.version("qlego-learn"),
        )
        tasks.append(task)
    return tasks
