"""`assemble` and `resume`: read, extract, train, test, save."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress, Recorder
from qlego_core.data.reading import read
from qlego_core.data.splitting import Splits, split
from qlego_core.features.extraction import Extractor, Parts
from qlego_core.protocols.dataset import Dataset
from qlego_core.runs.config import RunConfig
from qlego_core.runs.destination import SEARCH, home_of, pending_config
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.identity import fit_identity
from qlego_core.runs.manifest import Summary
from qlego_core.runs.preparation import Prepared, build, prepare
from qlego_core.runs.tuning import tune_and_prepare
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.pipeline import planned_requests, planned_seconds, score_head, train_head
from qlego_core.training.spec import RunSettings


@dataclass(frozen=True)
class Finished:
    """`test_samples` are the raw test split, in the order of `Parts.test`, if it was read."""

    run: RunFolder
    test_samples: Dataset | None = None


def read_and_prepare(config: RunConfig, progress: Progress) -> Prepared:
    """Without any search: a tuned run's config is taken as it stands."""
    return prepare(config, _read(config, progress), progress)


def _read(config: RunSettings, progress: Progress) -> Splits:
    return split(read(config.data, config.seed, progress), config.seed, progress)


def assemble_run(
    config: RunConfig,
    folder: Path,
    shown: Progress,
    announce: Callable[[Summary], object] = id,
) -> Finished:
    """`folder` is claimed. `announce` is told what was assembled, before the work starts."""
    progress, record = Recorder(shown), home_of(folder) / SEARCH
    prepared = tune_and_prepare(config, _read(config, progress), progress, record=record)
    announce(prepared.manifest.summary)
    run = RunFolder(folder, prepared.manifest)
    _authorise(run, prepared.assembly, progress)
    run.begin()
    return _go_on(run, prepared, *prepared.extract(progress), progress)


def resume_run(
    folder: Path,
    caps: Mapping[str, Any],
    shown: Progress,
    announce: Callable[[Summary], object] = id,
) -> Finished:
    """Finish the run in a claimed folder. `caps` are the budget's options, which no run stores."""
    if pending := pending_config(folder):
        return assemble_run(pending.with_options(caps), folder, shown, announce)
    run, path = RunFolder.open(folder, finished=False), home_of(folder)
    manifest, progress = run.manifest, Recorder(shown)
    announce(manifest.summary)
    if manifest.stage == "finished":
        shown.note(f"The run {path} has already finished.")
        return Finished(run)
    spec = manifest.config
    if manifest.stage == "started":
        prepared = build(spec, _read(spec, progress), progress, caps)
        if prepared.manifest.data_sha256 != manifest.data_sha256:
            raise QlegoError(f"{spec.data.data} has changed since the run {path} started.")
        run.manifest = prepared.manifest
        run.manifest.summary.tuning = manifest.summary.tuning
        _authorise(run, prepared.assembly, progress)
        run.begin()
        return _go_on(run, prepared, *prepared.extract(progress), progress)
    assembly = assemble(spec, run.objective(), caps, saved=manifest.circuit)
    start = run.checkpoint()
    done = len(start.history) if start else 0
    shown.note("Solving again." if assembly.solution else f"Resuming after epoch {done}.")
    _authorise(run, assembly, progress, done)
    _train_and_test(run, assembly, run.parts(), progress, start)
    return Finished(run)


def _authorise(run: RunFolder, assembly: Assembly, progress: Recorder, done: int = 0) -> None:
    if assembly.executor:
        data = run.manifest.summary.data
        requests = planned_requests(assembly, data.sizes, epochs_done=done)
        journal, work = run.journal / "assemble", fit_identity(run.manifest)
        assembly.executor.billing.authorise(requests, journal, progress.shown, work=work)
        progress.foresee(planned_seconds(assembly, data.sizes, epochs_done=done))


def _go_on(
    run: RunFolder, prepared: Prepared, extractor: Extractor, parts: Parts, progress: Recorder
) -> Finished:
    run.manifest.notes = list(progress.notes)
    run.manifest.summary.warnings = list(progress.warnings)
    run.save_frozen(extractor, parts)
    _train_and_test(run, prepared.assembly, parts, progress, None)
    return Finished(run, prepared.splits.data.take(prepared.splits.test))


def _train_and_test(
    run: RunFolder, assembly: Assembly, parts: Parts, progress: Recorder, start: Checkpoint | None
) -> None:
    config, summary, objective = run.manifest.config, run.manifest.summary, assembly.objective
    trained = train_head(assembly, parts, progress, start=start, save=run.save_checkpoint)
    rows = objective.limited_rows(parts.test.y, config.limit)
    samples = parts.test.take(rows)
    tested = score_head(assembly, parts, samples, progress, trained)
    summary.executed_on = assembly.executed_on()
    summary.warnings = list(dict.fromkeys([*summary.warnings, *progress.warnings]))
    summary.record_training(assembly, trained)
    summary.record_test(tested, objective, parts.train, samples)
    run.manifest.chip = tested.chip
    run.save_trained(trained, rows, tested.outputs)
