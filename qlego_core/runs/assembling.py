"""`assemble` and `resume`: fitting a run in its folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.reading import read
from qlego_core.data.splitting import Splits, split
from qlego_core.protocols.dataset import Dataset
from qlego_core.runs.config import RunConfig
from qlego_core.runs.destination import SEARCH, home_of, pending_config
from qlego_core.runs.fitting import fit_run
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.manifest import Summary
from qlego_core.runs.preparation import Prepared, build, prepare
from qlego_core.runs.tuning import tune_and_prepare
from qlego_core.runs.widths import keep_widths
from qlego_core.training.assembly import assemble
from qlego_core.training.spec import Objects, RunSettings


@dataclass(frozen=True)
class Finished:
    """`test_samples` are the raw test split, in the order of `Parts.test`, if it was read."""

    run: RunFolder
    test_samples: Dataset | None = None


def read_and_prepare(
    config: RunConfig, progress: Progress, objects: Objects | None = None
) -> Prepared:
    """Without any search: a tuned run's config is taken as it stands."""
    return prepare(config, _read(config, progress), progress, objects)


def _read(config: RunSettings, progress: Progress) -> Splits:
    corpus = read(config.data, config.seed, progress, config.feature)
    return split(corpus, config.seed, progress)


def assemble_run(
    config: RunConfig,
    folder: Path,
    shown: Progress,
    announce: Callable[[Summary], object] = id,
    objects: Objects | None = None,
) -> Finished:
    """`folder` is claimed. `announce` is told what was assembled, before the work starts."""
    progress, record = shown.recording(), home_of(folder) / SEARCH
    prepared = tune_and_prepare(config, _read(config, progress), progress, objects, record=record)
    announce(prepared.manifest.summary)
    return _fit(prepared, folder, progress)


def resume_run(
    folder: Path,
    caps: Mapping[str, Any],
    shown: Progress,
    announce: Callable[[Summary], object] = id,
    objects: Objects | None = None,
) -> Finished:
    """Finish the run in a claimed folder. `caps` are the budget's options, which no run stores."""
    if pending := pending_config(folder):
        return assemble_run(pending.with_options(caps), folder, shown, announce, objects)
    run, path = RunFolder.open(folder, finished=False), home_of(folder)
    manifest, progress = run.manifest, shown.recording()
    announce(manifest.summary)
    if manifest.stage == "finished":
        shown.note(f"The run {path} has already finished.")
        return Finished(run)
    spec, caps = manifest.config, {**caps, **(objects or {})}
    if manifest.stage == "started":
        prepared = build(spec, _read(spec, progress), progress, caps)
        if prepared.manifest.data_sha256 != manifest.data_sha256:
            raise QlegoError(f"{spec.data.data} has changed since the run {path} started.")
        prepared.manifest.summary.tuning = manifest.summary.tuning
        return _fit(prepared, folder, progress)
    assembly = assemble(spec, run.objective(), caps, saved=manifest.circuit)
    done = len(start.history) if (start := run.checkpoint()) else 0
    shown.note("Solving again." if assembly.solution else f"Resuming after epoch {done}.")
    fit_run(assembly, run.parts(), run, progress)
    return Finished(run)


def _fit(prepared: Prepared, folder: Path, progress: Progress) -> Finished:
    run, splits = RunFolder(prepared.manifest, folder), prepared.data.splits
    fit_run(prepared.assembly, prepared.data, run, progress)
    keep_widths(prepared.assembly, run.path)
    return Finished(run, splits.data.take(splits.test))
