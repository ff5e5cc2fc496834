"""`evaluate` and `predict`: a finished run on a backend, with its own test split or new data."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.storage import write_json
from qlego_core._util.tensorfile import DamagedFileError
from qlego_core._util.wording import setting
from qlego_core.data.kinds import kind_of
from qlego_core.data.named import is_generated
from qlego_core.data.reading import read_like
from qlego_core.data.spec import DataSpec
from qlego_core.features.extraction import Extractor, Part, sample_ids
from qlego_core.features.familiarity import UNFAMILIAR
from qlego_core.migrations.journals import evaluation_journals
from qlego_core.protocols.dataset import Dataset
from qlego_core.remote.identity import backend_facts, changed_options
from qlego_core.runs.config import setting_error
from qlego_core.runs.destination import JOURNAL, PENDING
from qlego_core.runs.evaluations import save_evaluation
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.manifest import Summary
from qlego_core.runs.restoring import Target, restore_assembly, restore_extractor
from qlego_core.training.assembly import Assembly
from qlego_core.training.forecast import forecast
from qlego_core.training.metrics import Scores
from qlego_core.training.pipeline import score_head
from qlego_core.training.spec import PATH_FLAGS, Objects, Seed, absolute_paths
from qlego_core.training.testing import run_model
from qlego_core.training.usage import compilation_of


class Evaluation(BaseModel):
    """What to evaluate. With no `data` it is the test split that the run holds."""

    model_config = ConfigDict(frozen=True)

    target: Target
    data: DataSpec | None = None
    seed: Seed | None = None
    limit: PositiveInt | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Evaluation:
        data = {k: flags[k] for k in DataSpec.model_fields if flags.get(k) is not None}
        if "test_data" in data:
            if "data" in data:
                raise QlegoError(
                    f"Only one set of samples can be scored: leave out {setting('test_data')}."
                )
            data["data"] = data.pop("test_data")
        if data and "data" not in data:
            raise QlegoError(f"{setting(next(iter(data)))} needs {setting('data')}.")
        try:
            return cls(
                target=Target.from_flags(flags),
                data=absolute_paths(DataSpec(**data)) if data else None,
                seed=flags.get("seed"),
                limit=flags.get("limit"),
            )
        except ValidationError as error:
            raise setting_error(error) from None

    def with_options(self, options: Mapping[str, Any]) -> Evaluation:
        target = self.target.model_copy(update={"options": dict(options)})
        return self.model_copy(update={"target": target})


@dataclass(frozen=True, eq=False)
class PreparedEvaluation:
    """A restored model with the samples that it is to run on. Nothing has been sent yet."""

    run: RunFolder
    evaluation: Evaluation
    assembly: Assembly
    samples: Part
    progress: Progress
    data: Dataset | None = None  # the samples as they were read, unless they are the run's own

    @property
    def requests(self) -> list[int]:
        return self.assembly.requests(len(self.samples))

    def summary(self) -> Summary:
        """The run's summary, for this backend and these samples, with no score yet."""
        summary = self.run.manifest.summary.model_copy(deep=True)
        summary.blocks["backend"] = self.assembly.backend.name
        summary.shots = self.assembly.spec.shots
        summary.auto_shots = self.assembly.spec.auto_shots
        summary.compiled = compilation_of(self.assembly.executor, self.requests)[0]
        summary.usage = summary.against_twin = None
        summary.noise = self.evaluation.target.noise_for(self.run.manifest.config)
        summary.executed_on = self.assembly.executed_on()
        summary.data.test = len(self.samples)
        summary.warnings = self.progress.warnings
        summary.test, summary.test_unmitigated, summary.linear_probe = Scores(), None, None
        summary.intervals = {}
        return summary

    def evaluate(self) -> Summary:
        parts = self.run.parts()
        with self._authorised(resumable=True):
            tested = score_head(self.assembly, parts, self.samples, self.progress)
        summary = self.summary()
        summary.record_test(tested, self.assembly.objective, parts.train, self.samples)
        save_evaluation(
            self.run, self._settings(), summary, tested.chip, self.progress.unrecorded()
        )
        return summary

    def _settings(self) -> dict[str, Any]:
        """Flat, and the same however the command was typed or resumed."""
        spec, backend, typed = self.assembly.spec, self.assembly.backend, self._typed()
        settings = {
            "backend": backend.name,
            **{f"backend.{name}": value for name, value in changed_options(backend).items()},
            "shots": "auto" if spec.auto_shots else spec.shots,
            "noise": typed["noise"],
            **(typed["data"] or {}),
            "seed": None if typed["seed"] == self.run.manifest.config.seed else typed["seed"],
            "limit": typed["limit"] if typed["limit"] == len(self.samples) else None,
        }
        return {name: value for name, value in settings.items() if value is not None}

    def _typed(self) -> dict[str, Any]:
        """The flags as they were given, with None for the others."""
        data, target = self.evaluation.data, self.evaluation.target
        return {
            "data": data and data.model_dump(mode="json", exclude_defaults=True),
            "shots": "auto" if self.assembly.spec.auto_shots else target.shots,
            "noise": target.noise,
            "seed": self.evaluation.seed,
            "limit": self.evaluation.limit,
        }

    def predict(self, *, familiarity: bool = False) -> tuple[list[str], list[list[Any]]]:
        """A header and rows: each sample's id, and the objective's columns."""
        with self._authorised(resumable=False):
            outputs = run_model(self.assembly, self.samples.x).values
        objective, data = self.assembly.objective, self.data
        if data and (own := kind_of(data.kind).answers(data, objective.values(outputs))):
            header, rows = list(own), [list(row) for row in zip(*own.values(), strict=True)]
        else:
            names, cells = objective.columns(outputs)
            named = zip(self.samples.ids, cells, strict=True)
            header, rows = ["id", *names], [[str(name), *row] for name, row in named]
        if familiarity and (shares := self.samples.familiarity) is not None:
            header += ["familiarity", "unfamiliar"]
            for row, share in zip(rows, shares.repeat(len(rows) // len(shares)), strict=True):
                row += [round(float(share), 6), bool(share < UNFAMILIAR)]
        return header, rows

    @contextmanager
    def _authorised(self, *, resumable: bool) -> Iterator[None]:
        executor = self.assembly.executor
        if executor and self.evaluation.seed is not None:
            executor.seed = self.evaluation.seed
        if not (executor and executor.billing.billed):
            self.progress.announce_duration(forecast(self.assembly, self.requests))
            yield
            return
        # The work is these weights on these samples, however the command was typed.
        samples = hashlib.sha256(self.samples.x.tobytes()).hexdigest()
        work = {"weights": self.run.manifest.files["head"], "samples": samples}
        billing, journals = executor.billing, self.run.path / JOURNAL
        backend, default_shots = backend_facts(executor.backend), billing.runs_on.default_shots
        billing.authorise(
            self.requests,
            journals / billing.work_name(work),
            self.progress.unrecorded(),
            work=work,
            earlier=evaluation_journals(journals, backend, self._typed(), default_shots),
        )
        if resumable:
            options = {f"backend.{name}": value for name, value in backend.options.items()}
            stored = self.evaluation.with_options(options).model_dump(mode="json")
            write_json(self.run.path / PENDING, stored | {"run": str(self.run.path.resolve())})
        yield
        if resumable:
            (self.run.path / PENDING).unlink(missing_ok=True)


def prepare_evaluation(
    run: RunFolder,
    evaluation: Evaluation,
    shown: Progress,
    objects: Objects | None = None,
    *,
    labelled: bool,
) -> PreparedEvaluation:
    progress = shown.recording()
    assembly = restore_assembly(run, evaluation.target, objects, progress)
    extractor = restore_extractor(run, evaluation.target)
    if evaluation.data is None:
        test = run.parts().test
        if not len(test):
            raise QlegoError(f"The run {run.path} holds no test split. Give {setting('data')}.")
        samples, data = test.take(assembly.objective.limited_rows(test.y, evaluation.limit)), None
    else:
        samples, data = _read_samples(run, evaluation, extractor, progress, labelled=labelled)
    extractor.review(samples.familiarity, progress, test=evaluation.data is None)
    return PreparedEvaluation(run, evaluation, assembly, samples, progress, data)


def pending_evaluation(run: RunFolder, caps: Mapping[str, Any]) -> Evaluation | None:
    """The evaluation on a remote backend that was cut off, if there is one."""
    path = run.path / PENDING
    if not path.exists():
        return None
    try:
        stored = Evaluation.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise DamagedFileError(f"{path} is damaged. Repeat the evaluate command.") from error
    if stored.data and (was := json.loads(path.read_bytes()).get("run")):
        stored = stored.model_copy(update={"data": _moved_with(stored.data, str(was), run.path)})
    return stored.with_options(stored.target.options | dict(caps))


def _moved_with(data: DataSpec, was: str, now: Path) -> DataSpec:
    """Files that are gone from their place are sought where they would be, had they moved too."""
    moved = {}
    for name, path in data.model_dump(include=set(PATH_FLAGS), exclude_none=True).items():
        if Path(path).is_absolute() and not Path(path).exists():
            beside = (now / os.path.relpath(path, was)).resolve()
            moved[name] = str(beside) if beside.exists() else path
    return data.model_copy(update=moved)


def _read_samples(
    run: RunFolder,
    evaluation: Evaluation,
    extractor: Extractor,
    progress: Progress,
    *,
    labelled: bool,
) -> tuple[Part, Dataset]:
    assert evaluation.data is not None
    manifest = run.manifest
    trained_on = manifest.config.data
    seed = manifest.config.seed if evaluation.seed is None else evaluation.seed
    data = read_like(evaluation.data, manifest.data_schema, seed, progress, labelled=labelled)
    fresh = is_generated(trained_on.data) and seed != manifest.config.seed
    same_source = evaluation.data.data == trained_on.data and not fresh
    if labelled and (same_source or data.digest == manifest.data_sha256):
        progress.warn(
            "These samples include those that the run was trained on, so the scores flatter it. "
            f"Without {setting('data')}, the run's own test split is scored."
        )
    y = data.y if labelled and data.y is not None else np.zeros(len(data), int)
    limited = run.objective().limited_rows
    rows = limited(y, evaluation.limit) if labelled else np.arange(len(y))[: evaluation.limit]
    x, familiarity = extractor(data.take(rows), progress)
    groups = None if data.groups is None else np.unique(data.groups, return_inverse=True)[1][rows]
    part = Part(x, y[rows], sample_ids(data)[rows], groups=groups, familiarity=familiarity)
    return part, data.take(rows)
