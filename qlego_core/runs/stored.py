"""The files of a run, in memory. `RunFolder` keeps the same files on disk.

The manifest holds each file's hash and is written after it, so it only describes whole files.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from qlego_core._util import tensorfile
from qlego_core._util.arrays import Floats
from qlego_core._util.spreadsheet import csv_text
from qlego_core._util.tensorfile import BlockState, DamagedFileError
from qlego_core.features.clipping import Clipping
from qlego_core.features.extraction import Extractor, Part, Parts
from qlego_core.features.projection import Projection
from qlego_core.runs.destination import MANIFEST
from qlego_core.runs.manifest import Manifest, Stage
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.objectives import Objective, objective_for
from qlego_core.training.pipeline import FittedRun

_STATES = ("clipping", "feature", "projection", "familiarity", "samples", "targets", "head", "test")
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
        self.save_manifest("started")

    def save_manifest(self, stage: Stage) -> None:
        self.manifest.stage = stage
        self._put(MANIFEST, self.manifest.content())

    def save_frozen(self, extractor: Extractor, parts: Parts, objective: Objective) -> None:
        for name, state in (extractor.states() | {"samples": parts.state()}).items():
            self._write(name, state)
        if objective.clipping:
            self._write("targets", BlockState(vars(objective.clipping)))
        self.save_manifest("extracted")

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
            test = parts.test.take(fitted.rows)
            summary.record_test(tested, assembly.objective, parts.train, test)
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

    def frozen_states(self) -> dict[str, BlockState]:
        """As `Extractor.states` gave them."""
        optional = self.manifest.files.keys() & {"clipping", "familiarity"}
        return {name: self._read(name) for name in ("feature", "projection", *optional)}

    def projection(self) -> Projection:
        return Projection(**self._read("projection").arrays)

    def parts(self) -> Parts:
        return Parts.restore(self._read("samples"))

    def objective(self) -> Objective:
        manifest = self.manifest
        clipping = Clipping(**self._read("targets").arrays) if "targets" in manifest.files else None
        objective = objective_for(manifest.data_schema, self.parts().train.y, clipping)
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
        self.save_manifest("finished")

    def _write(self, name: str, state: BlockState) -> None:
        digest = tensorfile.state_digest(state)
        self._put(f"{name}.safetensors", tensorfile.state_bytes(state, digest))
        self.manifest.files[name] = digest

    def _read(self, name: str) -> BlockState:
        if name not in self.manifest.files:
            raise DamagedFileError(f"{self.path / MANIFEST} is damaged (no hash for {name}).")
        file, digest = f"{name}.safetensors", self.manifest.files[name]
        return tensorfile.parse_state(self._get(file), self.path / file, digest)

    def _put(self, file: str, content: bytes) -> None:
        self.files[file] = content

    def _get(self, file: str) -> bytes:
        return self.files[file]
