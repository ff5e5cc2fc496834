"""A checked cell, the data that it runs on, and the key under which its trials are kept."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Literal

from qlego_core.analysis.studies.identity import Recipe, digest_of, weights_digest
from qlego_core.analysis.studies.legacy import released_digest
from qlego_core.data.corpus import Corpus
from qlego_core.data.named import is_generated
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import Splits
from qlego_core.features.weights import cache_identity
from qlego_core.registry.records import Kind
from qlego_core.runs.config import Objects, RunConfig
from qlego_core.runs.preparation import Prepared

Variant = Literal["head", "unentangled", "majority", "svm", "logistic"]
"""What a cell trains: its head, that head's circuit without two-qubit gates, or a baseline."""

BASELINES: tuple[Variant, ...] = ("majority", "svm", "logistic")


@dataclass(frozen=True, eq=False)
class Source:
    """Data that was read once, with the first seed's split."""

    spec: DataSpec
    corpus: Corpus
    first: Splits

    @property
    def name(self) -> str:
        return PurePath(self.spec.data).name or self.spec.data

    @property
    def described(self) -> str:
        return f"{self.name} (generated)" if is_generated(self.spec.data) else self.name

    @cached_property
    def fingerprint(self) -> str:
        """Of the data as it was read. In `digest`, one split has filled a table's blanks."""
        from pandas.util import hash_pandas_object

        frame = self.corpus.frame
        x = self.first.data.digest if frame is None else hash_pandas_object(frame).tolist()
        return digest_of([x, self.corpus.y.tolist()])

    @cached_property
    def digest(self) -> str:
        corpus = self.corpus
        groups = None if corpus.groups is None else corpus.groups.tolist()
        # A pretrainable block is fitted on other data for a generated set than for a copy of it.
        generated = is_generated(self.spec.data)
        parts = [self.first.data.digest, corpus.y.tolist(), corpus.fixed.tolist(), groups]
        return digest_of([*parts, generated])


@dataclass(frozen=True, eq=False)
class Cell:
    """One model. It is `prepared` on the first split, unless `error` says why it can't be."""

    name: str
    config: RunConfig
    source: Source
    tune: int
    objects: Objects = field(default_factory=dict)
    variant: Variant = "head"
    control: bool = False
    prepared: Prepared | None = None
    error: str | None = None

    def block(self, kind: Kind) -> str:
        """Its name, or an object's class."""
        given = self.objects.get(kind)
        return str(getattr(self.config, kind)) if given is None else type(given).__name__

    @property
    def quantum(self) -> bool:
        return self.prepared is not None and self.prepared.assembly.executor is not None

    @property
    def billed(self) -> bool:
        executor = self.prepared.assembly.executor if self.prepared else None
        return bool(executor and executor.remote and executor.remote.device().runs == "service")

    @property
    def samples(self) -> tuple[Source, int | None]:
        """Cells are tested on the same samples, and so can be paired, if this is the same."""
        return self.source, self.config.limit

    @cached_property
    def frozen(self) -> str:
        """Cells get the same projected features if this is the same."""
        assert self.prepared is not None
        feature = self.prepared.feature
        content = weights_digest(feature.options.get("weights"))
        block = cache_identity(feature) if feature.packaged else id(self.objects["feature"])
        projection = [feature.options["projection"], self.prepared.assembly.width]
        return digest_of([self.source.digest, block, content, projection])

    @property
    def identity(self) -> str:
        """A hash of all that shapes a trial but its seed."""
        return self._identities[0]

    def key(self, seed: int) -> str:
        return self.keys(seed)[0]

    def keys(self, seed: int) -> list[str]:
        """The key that a trial is kept under, then any that an earlier release gave it."""
        return [f"{identity[:20]}-{seed}" for identity in self._identities]

    @cached_property
    def _identities(self) -> list[str]:
        if self.prepared is None or self.objects:
            objects = {name: id(value) for name, value in self.objects.items()}
            return [digest_of([self.config.model_dump(mode="json"), objects, self.variant])]
        manifest, width = self.prepared.manifest, self.prepared.assembly.width
        recipe = Recipe.of(manifest, self.source.digest, width, self.variant, self.tune)
        released = released_digest(recipe, manifest.config.options)
        return [recipe.digest, released] if released else [recipe.digest]
