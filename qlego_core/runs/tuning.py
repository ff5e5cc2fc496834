"""From a run that asks for a search, or for the head `auto`, to the settings that won it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import QUIET, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.storage import write_atomic
from qlego_core.blocks.auto import Auto
from qlego_core.data.splitting import Splits
from qlego_core.features.extraction import Parts, fit_and_extract, fit_projection
from qlego_core.protocols.tunable import Settings, Space
from qlego_core.runs.config import RunConfig
from qlego_core.runs.defaults import objective_of
from qlego_core.runs.preparation import Prepared, fit_context, prepare
from qlego_core.training.spec import Objects
from qlego_core.training.tuning.folds import MOST_SAMPLES, folds_of, held_out_losses, holding_out
from qlego_core.training.tuning.search import CandidateError, FoldResult, Search, Tuning


def tune_and_prepare(
    config: RunConfig,
    splits: Splits,
    progress: Progress,
    objects: Objects | None = None,
    *,
    weights: Floats | None = None,
    record: Path | None = None,
) -> Prepared:
    """`prepare`, after any search that the config asks for. The test split is not read.

    The search is kept in the file `record` as it goes, and resumes from what is there.
    """
    tuning = None
    if wants_search(config):
        search = _CrossValidation(config, splits, objects or {}, weights, progress)
        tuning = search.run(record)
        config = search.config_for(tuning.best.settings)
    prepared = prepare(config, splits, progress, objects)
    prepared.manifest.summary.tuning = tuning
    return replace(prepared, data=replace(prepared.data, weights=weights))


def wants_search(config: RunConfig) -> bool:
    return config.head == "auto" or config.tune is not None


def starting_point(config: RunConfig) -> RunConfig:
    """The first candidate of the search, if there is one."""
    return _candidate(config, _contenders(config)[0]) if wants_search(config) else config


def _contenders(config: RunConfig) -> list[Settings]:
    """A setting that the user gave wins over a contender's own."""
    if config.head != "auto":
        return [{}]
    free = ({k: v for k, v in c.items() if k not in config.options} for c in Auto.installed())
    return list({str(settings): settings for settings in free}.values())


def _candidate(config: RunConfig, settings: Settings) -> RunConfig:
    return config.with_settings({"tune": config.tune or len(_contenders(config)), **settings})


class _SavedSearch(Search):
    """`key` is a hash of what was asked, and of the data."""

    key: str
    tuning: Tuning


@dataclass
class _CrossValidation:
    """The search of one run: its candidates, and how each is scored."""

    config: RunConfig
    splits: Splits
    objects: Objects
    weights: Floats | None
    progress: Progress

    def __post_init__(self) -> None:
        config, splits, weights = self.config, self.splits, self.weights
        self.objective, self.seed = objective_of(splits), derive_seed(config.seed, "tuning")
        whole = Parts.of(splits, np.empty((len(splits.data), 0)), weights)
        samples = whole.train.joined(whole.validation)
        kept = self.objective.limited_rows(samples.y, MOST_SAMPLES)
        self.rows = np.concatenate([splits.train, splits.validation])[kept]
        self.samples, self.validation = samples.take(kept), np.flatnonzero(kept >= len(whole.train))
        self.folds = folds_of(self.samples, self.seed, splits.time.gap if splits.time else 0)
        self._features: dict[str, Floats] = {}

    def config_for(self, settings: Settings) -> RunConfig:
        named = {k: v for k, v in settings.items() if k not in self.objects}
        return _candidate(self.config, named)

    def run(self, record: Path | None) -> Tuning:
        from qlego_core.training.tuning.sampling import propose  # Optuna is slow to import.

        starts, spaces, refusals = self._starts()
        search = self._restore(record)

        def proposals() -> Iterator[Settings]:
            tried, auto = search.tuning.candidates, self.config.head == "auto"
            total = len(starts) + (self.config.tune or 0) - (0 if auto else 1)
            for number in self.progress.track(range(len(tried), total), "Tuning"):
                if number < len(starts):
                    yield starts[number]
                elif search.losses and (settings := propose(spaces, tried, self.seed)):
                    yield settings
                else:
                    return
                if record and search.losses:
                    write_atomic(record, search.model_dump_json())

        search.run(proposals(), self._evaluate)
        for text in (*refusals, search.tuning.verdict()):
            self.progress.note(text)
        return search.tuning

    def _starts(self) -> tuple[list[Settings], dict[str, Space], list[str]]:
        """The contenders that can be built, each head's space, and why the others can't be."""
        starts: list[Settings] = []
        spaces: dict[str, Space] = {}
        refusals: dict[str, QlegoError] = {}
        for settings in _contenders(self.config):
            try:
                prepared = self._prepared(settings)
            except QlegoError as error:
                refusals[Tuning.described({"head": self.config.head, **settings})] = error
                continue
            head = prepared.assembly.head.name
            starts.append({"head": head, **settings})
            spaces.setdefault(head, self._space(prepared))
            # Such a block was fitted to the labels of every sample but the validation split's.
            if prepared.data.feature.instance.pretrainable and len(self.validation):
                self.folds = [holding_out(self.validation, self.samples)]
        if not starts:
            raise next(iter(refusals.values()))
        return starts, spaces, [f"auto left out {name}: {why}" for name, why in refusals.items()]

    def _space(self, prepared: Prepared) -> Space:
        assembly, feature = prepared.assembly, prepared.data.feature.instance
        blocks = [feature, assembly.encoder.instance] if assembly.executor else [feature]
        space: Space = {"feature.projection": ("pca", "random")}
        for block in (*blocks, assembly.head.instance):
            space = {**space, **block.search_space(assembly.spec.qubits)}
        free = {*RunConfig.model_fields, *assembly.spec.options} - self.config.given
        return {key: values for key, values in space.items() if values and key in free}

    def _restore(self, record: Path | None) -> _SavedSearch:
        """The search in `record`, or a new one if that is missing, damaged or another's."""
        asked = self.config.without_caps().with_absolute_paths()
        identity = asked.model_dump_json(exclude_unset=True) + self.splits.data.digest
        key = hashlib.sha256(identity.encode() + self.samples.y.tobytes()).hexdigest()
        with suppress(FileNotFoundError, ValidationError):
            saved = _SavedSearch.model_validate_json(record.read_bytes()) if record else None
            if saved and saved.key == key:
                done = len(saved.tuning.candidates)
                self.progress.note(f"Resuming the search after candidate {done}.")
                return saved
        tuning = Tuning(
            samples=len(self.samples),
            folds=len(self.folds),
            loss_name=self.objective.error_name,
            score_name=self.objective.tracked,
        )
        return _SavedSearch(key=key, tuning=tuning)

    def _prepared(self, settings: Settings) -> Prepared:
        return prepare(self.config_for(settings), self.splits, QUIET, self.objects)

    def _evaluate(self, settings: Settings) -> Iterator[FoldResult]:
        try:
            yield from self._scored(self._prepared(settings))
        except QlegoError as error:
            raise CandidateError(str(error)) from error

    def _scored(self, prepared: Prepared) -> Iterator[FoldResult]:
        feature, assembly = prepared.data.feature, prepared.assembly
        context = fit_context(assembly, QUIET)
        own = {name: value for name, value in feature.options.items() if name != "projection"}
        if (key := str([feature.name, own, assembly.width])) not in self._features:
            features = fit_and_extract(feature, self.splits, context, assembly.spec.data.data)[1]
            self._features[key] = features[self.rows]
        samples = replace(self.samples, x=self._features[key])
        project = partial(fit_projection, feature, self.splits.data.kind, context)
        yield from held_out_losses(assembly, samples, self.folds, project)
