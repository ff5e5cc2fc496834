"""The files of a run, in memory. `RunFolder` keeps the same files on disk.

The manifest holds each file's hash and is written after it, so it only describes whole files.
"""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.spreadsheet import csv_text
from qlego_core._util.tensorfile import (
    BlockState,
    DamagedFileError,
    parse_state,
    state_bytes,
    state_digest,
)
from qlego_core.features.clipping import Clipping
from qlego_core.features.extraction import Extractor, Part, Parts
from qlego_core.features.familiarity import Familiarity
from qlego_core.features.projection import Projection
from qlego_core.runs.destination import MANIFEST
from qlego_core.runs.manifest import Manifest
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.objectives import Objective, objective_for
from qlego_core.training.pipeline import FittedRun

_SPLITS = tuple(field.name for field in fields(Parts))
_STATES = ("clipping", "feature", "projection", "familiarity", "samples", "head", "test")
_IN_MEMORY = Path("<memory>")


class StoredRun:
    """`files` holds each file's content by its name. `path` is what messages call the run."""

    def __init__(self, manifest: Manifest, path: Path = _IN_MEMORY) -> None:
        self.manifest, self.path = manifest, path
        self.files: dict[str, bytes] = {}

    @staticmethod
    def from_files(files: dict[str, bytes]) -> StoredRun:
        run = StoredRun(Manifest.parse(files[MANIFEST], _IN_MEMORY / MANIFEST))
        run.files = files
        return run

    @property
    def journal(self) -> Path | None:
        """The folder for a remote backend's journals, if the run has one of its own."""
        return None

    def begin(self) -> None:
        self.save_manifest()

    def save_manifest(self) -> None:
        self._put(MANIFEST, self.manifest.content())

    def save_frozen(self, extractor: Extractor, parts: Parts) -> None:
        splits: dict[str, Part] = {name: getattr(parts, name) for name in _SPLITS}
        arrays = {f"{s}/{k}": a for s, part in splits.items() for k, a in part.arrays().items()}
        ids = {name: arrays.pop(f"{name}/ids").tolist() for name in splits}
        self._write("feature", extractor.block.instance.state())
        self._write("projection", extractor.projection.state())
        if extractor.clipping:
            self._write("clipping", BlockState(vars(extractor.clipping)))
        if extractor.familiarity:
            self._write("familiarity", extractor.familiarity.state())
        self._write("samples", BlockState(arrays, ids))
        self.manifest.stage = "extracted"
        self.save_manifest()

    def save_checkpoint(self, state: Checkpoint) -> None:
        """A run in memory can't be resumed, so it keeps none."""

    def checkpoint(self) -> Checkpoint | None:
        """Where an unfinished run's training stands, if an epoch was completed."""
        return None

    def save_fitted(self, fitted: FittedRun) -> None:
        assembly, parts, summary = fitted.assembly, fitted.parts, self.manifest.summary
        summary.record_training(assembly, fitted.trained)
        logits = np.empty((0, assembly.objective.width), np.float32)
        if tested := fitted.tested:
            summary.record_test(
                tested, assembly.objective, parts.train, parts.test.take(fitted.rows)
            )
            summary.executed_on, self.manifest.chip = assembly.executed_on(), tested.chip
            logits = tested.outputs
        self._write("head", replace(fitted.trained, current={}, optimiser={}).state())
        self._write("test", BlockState({"rows": fitted.rows, "logits": logits}))
        self._finish()

    def copy_files(self, source: StoredRun) -> None:
        """Take the files of the finished run that this one's manifest came from."""
        for name in _STATES:
            if name in source.manifest.files:
                self._write(name, source._read(name))
        self._finish()

    def feature_state(self) -> BlockState:
        return self._read("feature")

    def projection(self) -> Projection:
        return Projection.restore(self._read("projection"))

    def clipping(self) -> Clipping | None:
        stored = "clipping" in self.manifest.files
        return Clipping(**self._read("clipping").arrays) if stored else None

    def familiarity(self) -> Familiarity | None:
        """A run without that file is judged by its projected samples, if it kept any."""
        if "familiarity" in self.manifest.files:
            return Familiarity.restore(self._read("familiarity"))
        if not self.manifest.summary.data.train:
            return None
        parts = self.parts()
        return Familiarity.of_projected(parts.train.x, parts.validation.x)

    def parts(self) -> Parts:
        state = self._read("samples")

        def part(split: str) -> Part:
            x, y = (state.arrays[f"{split}/{name}"] for name in "xy")
            names = ("weights", "groups", "familiarity", "times")
            optional = (state.arrays.get(f"{split}/{name}") for name in names)
            return Part(x, y, np.array(state.meta[split], str), *optional)

        return Parts(*map(part, _SPLITS))

    def objective(self) -> Objective:
        manifest, parts = self.manifest, self.parts()
        held_out = parts.validation.y if manifest.clips_targets else None
        objective = objective_for(manifest.data_schema, parts.train.y, held_out)
        if training := manifest.summary.training:
            objective.temperature = training.temperature
            objective.thresholds = np.array(training.thresholds) if training.thresholds else None
        return objective

    def trained(self) -> Checkpoint:
        """The initial weights, the best ones, and the history."""
        return Checkpoint.restore(self._read("head"))

    def tested(self) -> tuple[Part, Floats]:
        """The samples that the run was tested on, and their logits."""
        arrays = self._read("test").arrays
        return self.parts().test.take(arrays["rows"]), arrays["logits"]

    def _finish(self) -> None:
        rows = [epoch.columns() for epoch in self.trained().history]
        self._put("history.csv", csv_text(rows[0], (row.values() for row in rows)).encode())
        self.manifest.stage = "finished"
        self.save_manifest()

    def _write(self, name: str, state: BlockState) -> None:
        digest = state_digest(state)
        self._put(f"{name}.safetensors", state_bytes(state, digest))
        self.manifest.files[name] = digest

    def _read(self, name: str) -> BlockState:
        if name not in self.manifest.files:
            raise DamagedFileError(f"{self.path / MANIFEST} is damaged (no hash for {name}).")
        file = f"{name}.safetensors"
        return parse_state(self._get(file), self.path / file, self.manifest.files[name])

    def _put(self, file: str, content: bytes) -> None:
        self.files[file] = content

    def _get(self, file: str) -> bytes:
        return self.files[file]
