"""A checked cell, and the key under which its trials are kept."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from qlego_core._util.arrays import Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.seeds import digest_of
from qlego_core.analysis.studies.baselines import BASELINES, Baseline
from qlego_core.analysis.studies.fitting import for_test
from qlego_core.analysis.studies.identity import recipe_digest, trial_recipe, weights_digest
from qlego_core.analysis.studies.sources import Source, shrunk
from qlego_core.analysis.studies.study import TestSettings
from qlego_core.analysis.studies.trial import Record
from qlego_core.circuit.noise import Noise, noise_spec
from qlego_core.data.splitting import Splits
from qlego_core.features.weights import cache_identity
from qlego_core.migrations.trials import released_digest
from qlego_core.registry.making import block_name
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.config import RunConfig
from qlego_core.runs.defaults import objective_of, with_defaults
from qlego_core.runs.preparation import Prepared, prepare
from qlego_core.runs.tuning import starting_point, wants_search
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.objectives import Objective
from qlego_core.training.pipeline import RATE, rate_axes
from qlego_core.training.spec import Objects, RunSettings
from qlego_core.training.tuning.grid import UNTUNED, Axis, GridConfig

FEWEST_TO_WIDEN = 3

ABLATIONS = {"unentangled": "no entanglement", "classical": "classical layers"}
"""The variants of a head, with their names."""

CIRCUIT_SETTINGS: dict[str, Any] = {"backend": "sim", "auto_shots": False} | dict.fromkeys(
    ["shots", "noise", "gradient"]
)
"""The settings that only a circuit can honour, with the values that a classical head has."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    """One model of a study. It is `prepared` on the first split, unless `error` says why not."""

    name: str = ""
    label: str = ""  # its name in words, for tables and figures
    samples_name: str = ""  # the end of its name, which tells its family from the others
    asked: RunConfig
    unused: tuple[str, ...] = ()  # settings that were asked of it, and are left to its controls
    objects: Objects = field(default_factory=dict)
    source: Source
    seeds: range
    train_size: int | None = None
    tune: int
    variant: str = "head"  # what it trains: its head, one of its ABLATIONS, or a baseline
    test: TestSettings = field(default_factory=dict)
    control: bool = False
    among: tuple[Cell, ...] = ()  # if any, it is the one of them that each split's validation picks
    tuned: str = ""  # what those differ in
    against: str | None = None  # of an ablation, the identity of the whole model
    rival: bool = False  # whether it must not lose for lack of tuning or of samples
    refit: bool = False  # whether it learns from the validation samples too, as the reference does
    prepared: Prepared | None = None
    error: str | None = None

    def checked(self, progress: Progress) -> Cell:
        try:
            first = shrunk(self.source.first, self.train_size)
            prepared = prepare(self.config, first, progress, self.objects)
            if self.test:
                for_test(prepared.assembly, self.test, self.variant)
        except QlegoError as error:
            return replace(self, prepared=None, error=str(error))
        return replace(self, prepared=prepared, error=None)

    def tested_with(self, test: TestSettings, progress: Progress) -> Cell:
        """The same trained model, tested under other noise or shots."""
        trained = {"noise": Noise.parse(self.asked.noise), "shots": self.shots}
        given = {**test, "noise": Noise.parse(test.get("noise"))}
        changed = {name: value for name, value in test.items() if given[name] != trained[name]}
        return replace(self, test=changed).checked(progress) if changed else self

    @cached_property
    def config(self) -> RunConfig:
        """With the defaults that all seeds share. Of a search, its first candidate."""
        unset = {name: RunConfig.model_fields[name].default for name in self.unused}
        start = starting_point(self.asked).with_settings(unset)
        return with_defaults(start, self.source.first, self.objects)

    @property
    def resolved(self) -> RunSettings:
        """With what the blocks chose for themselves too, such as the depth."""
        return self.prepared.manifest.config if self.prepared else self.config

    @property
    def shots(self) -> int | str | None:
        return "auto" if self.config.auto_shots else self.config.shots

    @cached_property
    def assembly(self) -> Assembly:
        assert self.prepared is not None
        whole = self.prepared.assembly
        if self.variant not in ABLATIONS:
            return whole
        return assemble(whole.spec, whole.objective, whole.objects, variant=self.variant)

    @cached_property
    def objective(self) -> Objective:
        return objective_of(self.source.first)

    def block(self, kind: Kind) -> str:
        """Its name, or an object's class."""
        if kind in self.objects:
            return block_name(self.objects[kind])
        return str((kind == "head" and self.asked.head) or getattr(self.config, kind))

    @property
    def baseline(self) -> Baseline | None:
        return BASELINES.get(self.variant)

    @property
    def searches(self) -> bool:
        return wants_search(self.asked)

    @property
    def runs(self) -> tuple[Cell, ...]:
        return self.among or (self,)

    @property
    def grid(self) -> GridConfig:
        if self.searches:
            return UNTUNED
        # Fewer values have no middle. An ablation keeps the grid of the circuit that it is held
        # against, or the extra tuning would pass for an effect of entanglement.
        widen = self.rival and self.tune >= FEWEST_TO_WIDEN and bool(self.axes) and not self.quantum
        return GridConfig(self.tune, widen, self.refit)

    @property
    def axes(self) -> Mapping[str, Axis]:
        """The settings that a trial tunes on its grid. A search or a solver has its own."""
        if self.baseline:
            return self.baseline.settings
        return rate_axes(self.assembly.spec) if self.descends else {}

    @property
    def descends(self) -> bool:
        """Whether it is trained by gradient descent, with the same settings on every split."""
        return not (self.baseline or self.searches or not self.prepared or self.assembly.solution)

    def chosen(self, record: Record) -> dict[str, OptionValue]:
        """What tuning chose in a trial. A record keeps the first setting as `tuned`."""
        names = [RATE] if self.descends else self.axes
        return dict(zip(names, [record.tuned], strict=False)) | record.chosen

    def edges(self, record: Record, *, widened: bool = True) -> list[str]:
        """The settings for which a trial chose a value that its grid could not go past."""
        chosen, grid = self.chosen(record), replace(self.grid, widen=self.grid.widen and widened)
        return [
            f"{side} {name.replace('_', ' ')}, {value:g}"
            for name, axis in self.axes.items()
            if isinstance(value := chosen.get(name), float) and (side := axis.edge(value, grid))
        ]

    def widening_changes(self, record: Record) -> bool:
        """Whether a trial that was run on the unwidened grid might now come out otherwise."""
        starts_wider = any(axis.start for axis in self.axes.values())
        return self.grid.widen and (starts_wider or bool(self.edges(record, widened=False)))

    @property
    def quantum(self) -> bool:
        runs_circuits = self.prepared is not None and self.prepared.assembly.executor is not None
        return runs_circuits and self.variant != "classical"

    @property
    def billed(self) -> bool:
        executor = self.prepared.assembly.executor if self.prepared and self.quantum else None
        return bool(executor and executor.billing.billed)

    @property
    def samples(self) -> tuple[Source, int | None, int | None]:
        """Cells that agree in this are a family: their trials are paired, on the same samples."""
        return self.source, self.asked.limit, self.train_size

    def tested_rows(self, splits: Splits) -> Ints:
        y = self.source.corpus.y[splits.test]
        return splits.test[self.objective.limited_rows(y, self.asked.limit)]

    @property
    def sees_samples(self) -> bool:
        """Whether it gets the samples' own columns, in place of the feature block's.

        A table's are features already, and `pca` is itself a projection.
        """
        plain = self.source.corpus.kind == "table" or self.block("feature") == "pca"
        return plain and self.baseline is not None and self.baseline.unprojected

    @cached_property
    def frozen(self) -> str:
        """A hash of the frozen half. Cells that agree in it share their projected features."""
        assert self.prepared is not None
        if self.searches:
            return self.training
        feature = self.prepared.data.feature
        content = weights_digest(feature.options.get("weights"))
        block = cache_identity(feature) if feature.packaged else id(self.objects["feature"])
        projection = [feature.options["projection"], self.prepared.assembly.width]
        return digest_of([self._data, block, content, projection])

    @property
    def identity(self) -> str:
        """A hash of all that shapes a trial but its seed."""
        return self._identities[0]

    @cached_property
    def training(self) -> str:
        """The same, but for its test. Cells that agree in it are trained once."""
        return (replace(self, test={}) if self.test else self).identity

    def key(self, seed: int) -> str:
        return self.keys(seed)[0]

    def keys(self, seed: int) -> list[str]:
        """The key that a trial is kept under, then any that it had unwidened, or in 0.1.0."""
        return [f"{identity[:20]}-{seed}" for identity in self._identities]

    @property
    def _data(self) -> str:
        whole = self.source.digest
        return whole if self.train_size is None else digest_of([whole, self.train_size])

    @cached_property
    def _identities(self) -> list[str]:
        if self.among:
            return [digest_of([cell.identity for cell in self.among])]
        variant = f"{self.variant}, refitted" if self.refit else self.variant
        if self.sees_samples and self.block("feature") != "raw":
            variant += " on the samples"
        if self.searches:
            # What was typed is what the search leaves alone.
            typed = self.asked.given - {"seed", "data"}
            held = sorted(name for name in typed if not name.startswith("backend.max_"))
            variant += f" from a search of {self.asked.head} that holds {held}"
        for name, value in sorted(self.test.items()):
            variant += (
                f", tested with {noise_spec(Noise.parse(value)) if name == 'noise' else value}"
            )
        if self.prepared is None or self.objects:
            objects = {name: id(value) for name, value in self.objects.items()}
            return [digest_of([self.config.model_dump(mode="json"), objects, variant, self._data])]
        manifest, width = self.prepared.manifest, self.prepared.assembly.width
        recipe = trial_recipe(manifest, self._data, width, variant, self.tune)
        released = released_digest(recipe, manifest.config.options)
        plain = [recipe_digest(recipe), released] if released else [recipe_digest(recipe)]
        if not self.grid.widen:
            return plain
        return [recipe_digest(recipe | {"variant": f"{variant}, widened"}), *plain]
