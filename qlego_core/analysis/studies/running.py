"""Getting every trial done once. Each is kept as it ends, and a failure stops only itself.

Features are extracted here, once for all the cells that share them, and travel with each trial. So
a worker needs neither the data, nor a backbone's weights, nor a disk in common.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import names_flags
from qlego_core.analysis.studies.baselines import LAST_KNOWN
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.fitting import run_trial
from qlego_core.analysis.studies.folder import Pending, StudyFolder
from qlego_core.analysis.studies.pricing import authorise
from qlego_core.analysis.studies.sources import shrunk
from qlego_core.analysis.studies.trial import Outcome, Trial, TrialInput
from qlego_core.analysis.studies.workers import (
    WorkerConfig,
    Workers,
    cluster_workers,
    local_workers,
    run_here,
)
from qlego_core.data.splitting import Splits
from qlego_core.data.timing import previous_rows
from qlego_core.features.extraction import Parts, extract
from qlego_core.registry.making import make_block
from qlego_core.runs.tuning import tune_and_prepare
from qlego_core.simulator.resources import thread_count

# Each process holds its own torch. Further cores go to the simulator's threads.
_MOST_JOBS_BY_DEFAULT = 8
_WORTH_SENDING = 2_000_000


def run_trials(
    pending: Pending, folder: StudyFolder, worker_config: WorkerConfig, progress: Progress
) -> dict[str, Outcome]:
    folder.begin()
    authorise(pending, folder.journal, progress)
    outcomes = {}
    with _workers(len(pending), worker_config, progress) as workers:
        finished = _finished(pending, workers, folder.journal, progress)
        for cell, seed, outcome in progress.track(finished, "Trials", len(pending)):
            outcomes[cell.key(seed)] = outcome
            if isinstance(outcome, Trial):
                folder.keep(cell, outcome)
    return outcomes


def attempt(
    inputs: TrialInput, journal: Path | None = None, progress: Progress = SILENT
) -> Outcome:
    """The error comes back as text, since a plugin's exception may not survive pickling."""
    try:
        return run_trial(inputs, journal, progress)
    except Exception as error:
        return _reason(error)


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, QlegoError) else f"{type(error).__name__}: {error}"


def _workers(
    trials: int, worker_config: WorkerConfig, progress: Progress
) -> AbstractContextManager[Workers]:
    if worker_config.scheduler and trials:
        return cluster_workers(worker_config.scheduler, progress)
    cores = thread_count()
    jobs = max(1, min(worker_config.jobs or min(cores, _MOST_JOBS_BY_DEFAULT), trials))
    return local_workers(jobs, max(1, cores // jobs))


def _finished(
    pending: Pending, workers: Workers, journal: Path | None, progress: Progress
) -> Iterator[tuple[Cell, int, Outcome]]:
    out: dict[Future[Outcome], tuple[Cell, int]] = {}

    def collect(most_left: int) -> Iterator[tuple[Cell, int, Outcome]]:
        while done := wait(out, None if len(out) > most_left else 0, FIRST_COMPLETED).done:
            for future in done:
                try:
                    outcome = future.result()
                except Exception as error:
                    outcome = _reason(error)
                yield *out.pop(future), outcome

    for cell, seed, inputs in _inputs(pending, progress):
        if isinstance(inputs, str):
            yield cell, seed, inputs
            continue
        if cell.billed:
            # The account, the journal and so the cap are on this machine.
            future = run_here(partial(attempt, journal=journal, progress=progress), inputs)
        elif cell.objects or (cell.baseline and inputs.parts.train.x.nbytes > _WORTH_SENDING):
            # These may not pickle, or have unprojected features too wide to be worth sending.
            future = run_here(attempt, inputs)
        else:
            future = workers.submit(attempt, inputs)
        out[future] = cell, seed
        yield from collect(workers.ahead - 1)
    yield from collect(0)


def _inputs(pending: Pending, progress: Progress) -> Iterator[tuple[Cell, int, TrialInput | str]]:
    """Seed by seed, so that a study that is cut short has whole seeds."""
    sources = list(dict.fromkeys(cell.source for cell, _ in pending))
    ordered = sorted(pending, key=lambda trial: (trial[1], sources.index(trial[0].source)))
    for (seed, source), trials in groupby(ordered, lambda trial: (trial[1], trial[0].source)):
        sharing: dict[str, list[Cell]] = {}
        for cell, _ in trials:
            sharing.setdefault(cell.frozen, []).append(cell)
        splits = None
        for cells in sharing.values():
            batch: list[TrialInput | str]
            try:
                splits = splits or source.split(seed, progress)
                batch = [
                    *_shared_inputs(cells, shrunk(splits, cells[0].train_size), seed, progress)
                ]
            except Exception as error:
                batch = [_reason(error)] * len(cells)
            yield from ((cell, seed, inputs) for cell, inputs in zip(cells, batch, strict=True))


def _shared_inputs(
    cells: list[Cell], splits: Splits, seed: int, progress: Progress
) -> list[TrialInput]:
    """The inputs of cells that have the same frozen half. A search may change it, so it is here."""
    config = cells[0].asked if cells[0].searches else cells[0].config
    prepared = tune_and_prepare(
        config.with_settings({"seed": seed}), splits, progress, cells[0].objects
    )
    extractor, projected = prepared.data.extract(prepared.assembly, progress)
    objective, batch = prepared.assembly.objective, []
    for cell in cells:
        own = prepared if cell.searches else cell.prepared
        assert own is not None
        parts, frozen = projected, extractor.parameter_count()
        if (baseline := cell.baseline) and baseline.unprojected:
            block = make_block("feature", "raw", {}) if cell.sees_samples else extractor.block
            parts = Parts.of(splits, extract(block, extractor.clipped(splits.data), progress))
            frozen = block.instance.parameter_count()
        if cell.variant == LAST_KNOWN:
            assert splits.time is not None
            parts = Parts.of(splits, cell.source.corpus.y[previous_rows(splits.time.ranks)])
        tested = parts.test.take(objective.limited_rows(parts.test.y, cell.asked.limit))
        parts = replace(parts, test=tested)
        spec, summary = own.assembly.spec, own.manifest.summary.model_copy(deep=True)
        summary.feature_origin = extractor.origin
        summary.parameters.classical_frozen = 0 if baseline and baseline.constant else frozen
        summary.data.train, summary.data.validation, summary.data.test = parts.sizes
        changed = {"config": spec.with_settings({"seed": seed}), "summary": summary}
        inputs = TrialInput(
            manifest=own.manifest.model_copy(update=changed),
            objects={**own.assembly.objects, **cell.objects},
            grid=cell.grid,
            objective=objective,
            variant=cell.variant,
            parts=parts,
            names_flags=names_flags(),
        )
        batch.append(inputs)
    return batch
