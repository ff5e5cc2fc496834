"""Getting every trial done once. Each is kept as it ends, and a failure stops only itself.

Features are extracted here, once for all the cells that share them, and travel with each trial. So
a worker needs neither the data, nor a backbone's weights, nor a disk in common.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import lru_cache, partial
from operator import itemgetter
from pathlib import Path

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.storage import write_json
from qlego_core._util.wording import names_flags
from qlego_core.analysis.studies.baselines import LAST_KNOWN
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.fitting import run_trial
from qlego_core.analysis.studies.folder import RESULTS, Pending, StudyFolder
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.pricing import authorise
from qlego_core.analysis.studies.results import Findings, Results
from qlego_core.analysis.studies.scoring import analyse
from qlego_core.analysis.studies.sources import Source, shrunk
from qlego_core.analysis.studies.trial import Trial, TrialInput
from qlego_core.analysis.studies.workers import (
    WorkerConfig,
    Workers,
    run_here,
)
from qlego_core.data.splitting import Splits
from qlego_core.data.timing import previous_rows
from qlego_core.features.extraction import Parts, extract
from qlego_core.registry.making import make_block
from qlego_core.runs.tuning import tune_and_prepare

_WORTH_SENDING = 2_000_000  # bytes of features

_Finished = tuple[list[Cell], int, list[Trial] | str]


def run_plans(
    plans: Sequence[StudyPlan], folder: StudyFolder, worker_config: WorkerConfig, progress: Progress
) -> list[Findings]:
    """Run the trials that the folder lacks, and analyse each plan. The caller locks the folder."""
    outcomes, pending = folder.survey(plans, redo=worker_config.redo)
    kept = sum(isinstance(outcome, Trial) for outcome in outcomes.values())
    already = f" Finished already in {folder.path}: {kept:,}." if folder.path else ""
    progress.note(f"Trials to run: {len(pending):,}.{already}")
    folder.begin(redo=worker_config.redo)
    authorise(pending, folder.journal, progress)
    with worker_config.workers(len(pending), progress) as workers:
        finished = _finished(pending, workers, folder.journal, progress)
        for cells, seed, trials in progress.track(finished, "Trials", len(pending)):
            for number, cell in enumerate(cells):
                outcome = trials if isinstance(trials, str) else trials[number]
                outcomes[cell.key(seed)] = outcome
                if isinstance(outcome, Trial):
                    folder.keep(cell, outcome)
    found = [analyse(plan, outcomes, progress.warnings) for plan in plans]
    for warning in (warning for findings in found for warning in findings.results.warnings):
        progress.warn(warning)
    return found


def run_study(
    plan: StudyPlan,
    folder: StudyFolder,
    worker_config: WorkerConfig,
    progress: Progress,
    show: Callable[[Results], object] = id,
) -> Findings:
    """Run one plan and save its report. `show` gets the results before the slow drawing."""
    with folder.locked():
        if not worker_config.redo:
            folder.protect(plan)
        (findings,) = run_plans([plan], folder, worker_config, progress)
        show(findings.results)
        if folder.path:
            from qlego_core.analysis.studies.report import write_study_report

            report = folder.path / "report.html"
            findings.results.report = str(report)
            write_json(folder.path / RESULTS, findings.results.model_dump(mode="json"))
            write_study_report(report, findings, progress)
    return findings


def attempt(
    inputs: TrialInput, journal: Path | None = None, progress: Progress = SILENT
) -> list[Trial] | str:
    """The error comes back as text, since a plugin's exception may not survive pickling."""
    try:
        return run_trial(inputs, journal, progress)
    except Exception as error:
        return _reason(error)


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, QlegoError) else f"{type(error).__name__}: {error}"


def _finished(
    pending: Pending, workers: Workers, journal: Path | None, progress: Progress
) -> Iterator[_Finished]:
    out: dict[Future[list[Trial] | str], tuple[list[Cell], int]] = {}

    def collect(most_left: int) -> Iterator[_Finished]:
        while done := wait(out, None if len(out) > most_left else 0, FIRST_COMPLETED).done:
            for future in done:
                error = future.exception()
                yield *out.pop(future), _reason(error) if error else future.result()

    for cells, seed, inputs in _inputs(pending, progress):
        if isinstance(inputs, str):
            yield cells, seed, inputs
            continue
        if (cell := cells[0]).billed:
            # The account, the journal and so the cap are on this machine.
            future = run_here(partial(attempt, journal=journal, progress=progress), inputs)
        elif cell.objects or (cell.baseline and inputs.parts.train.x.nbytes > _WORTH_SENDING):
            # These may not pickle, or have unprojected features too wide to be worth sending.
            future = run_here(attempt, inputs)
        else:
            future = workers.submit(attempt, inputs)
        out[future] = cells, seed
        yield from collect(workers.ahead - 1)
    yield from collect(0)


def _inputs(
    pending: Pending, progress: Progress
) -> Iterator[tuple[list[Cell], int, TrialInput | str]]:
    """Seed by seed, so that a study that is cut short has whole seeds."""
    sharing: dict[tuple[int, Source, str], list[list[Cell]]] = {}
    for cells, seed in sorted(pending, key=itemgetter(1)):
        sharing.setdefault((seed, cells[0].source, cells[0].frozen), []).append(cells)
    split = lru_cache(maxsize=1)(lambda source, seed: source.split(seed, progress))
    for (seed, source, _), trainings in sharing.items():
        batch: Sequence[TrialInput | str]
        try:
            batch = _shared_inputs(trainings, split(source, seed), seed, progress)
        except Exception as error:
            batch = [_reason(error)] * len(trainings)
        for number, cells in enumerate(trainings):
            yield cells, seed, batch[number]


def _shared_inputs(
    trainings: list[list[Cell]], splits: Splits, seed: int, progress: Progress
) -> list[TrialInput]:
    """The inputs of cells that have the same frozen half. A search may change it, so it is here."""
    first = trainings[0][0]
    config = (first.asked if first.searches else first.config).with_settings({"seed": seed})
    splits = shrunk(splits, first.train_size)
    prepared = tune_and_prepare(config, splits, progress, first.objects)
    extractor, projected = prepared.data.extract(prepared.assembly, progress)
    objective, batch = prepared.assembly.objective, []
    for cells in trainings:
        cell = cells[0]
        own = prepared if cell.searches else cell.prepared
        assert own is not None
        parts, frozen = projected, extractor.parameter_count()
        if (baseline := cell.baseline) and baseline.unprojected:
            block = make_block("feature", "raw", {}) if cell.sees_samples else extractor.block
            parts = Parts.of(splits, extract(block, extractor.clipped(splits.data), progress))
            frozen = block.instance.parameter_count()
        if cell.variant == LAST_KNOWN:
            assert splits.time is not None
            last = cell.source.corpus.y[previous_rows(splits.time.ranks)]
            parts = Parts.of(splits, 0 * last if splits.schema.forecast else last)  # as changes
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
            tests=[each.test for each in cells],
            names_flags=names_flags(),
        )
        batch.append(inputs)
    return batch
