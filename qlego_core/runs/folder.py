"""The files of a run folder.

Each is written atomically, and the manifest that names its hash is written after it. So whenever
a process dies, the manifest describes files that are whole.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.spreadsheet import csv_text
from qlego_core._util.storage import write_atomic
from qlego_core._util.tensorfile import DamagedFileError, read_state, write_state
from qlego_core.features.extraction import Extractor, Part, Parts
from qlego_core.features.familiarity import Familiarity
from qlego_core.features.projection import Projection
from qlego_core.protocols.feature import BlockState
from qlego_core.runs import destination
from qlego_core.runs.destination import JOURNAL, MANIFEST
from qlego_core.runs.manifest import Manifest
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.objectives import Objective, objective_for

_SPLITS = tuple(field.name for field in fields(Parts))


@dataclass
class RunFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path, *, finished: bool = True) -> RunFolder:
        """Read the manifest of a folder that may be a stranger's."""
        destination.recover(path)
        if not (path / MANIFEST).is_file():
            raise destination.no_run(path)
        destination.refuse_links(path)
        manifest = Manifest.read(path / MANIFEST)
        if finished and manifest.stage != "finished":
            raise destination.no_run(path)
        return cls(path, manifest)

    @property
    def journal(self) -> Path:
        """It outlives a run that is replaced, since it holds what was paid for."""
        return destination.home_of(self.path) / JOURNAL

    def begin(self) -> None:
        """Take a claimed folder over, removing an earlier run's files but never its journal."""
        self.save_manifest()
        destination.clear(self.path)

    def save_manifest(self) -> None:
        self.manifest.write(self.path / MANIFEST)

    def save_frozen(self, extractor: Extractor, parts: Parts) -> None:
        projection = extractor.projection
        splits: dict[str, Part] = {name: getattr(parts, name) for name in _SPLITS}
        arrays = {f"{s}/{k}": a for s, part in splits.items() for k, a in part.arrays().items()}
        ids = {name: arrays.pop(f"{name}/ids").tolist() for name in splits}
        self._write("feature", extractor.block.instance.state())
        self._write(
            "projection", BlockState({"mean": projection.mean, "matrix": projection.matrix})
        )
        if extractor.familiarity and not extractor.judges_projected:
            self._write("familiarity", extractor.familiarity.state())
        self._write("samples", BlockState(arrays, ids))
        self.manifest.stage = "extracted"
        self.save_manifest()

    def save_checkpoint(self, state: Checkpoint) -> None:
        state.write(self._file("checkpoint"))

    def save_trained(self, state: Checkpoint, tested: Ints, logits: Floats) -> None:
        final = replace(state, current={}, optimiser={})
        self.manifest.files["head"] = final.write(self._file("head"))
        self._write("test", BlockState({"rows": tested, "logits": logits}))
        rows = [epoch.columns() for epoch in state.history]
        write_atomic(self.path / "history.csv", csv_text(rows[0], (row.values() for row in rows)))
        self.manifest.stage = "finished"
        self.save_manifest()
        self._file("checkpoint").unlink(missing_ok=True)
        self.path = destination.publish(self.path)

    def feature_state(self) -> BlockState:
        return self._read("feature")

    def projection(self) -> Projection:
        return Projection(**self._read("projection").arrays)

    def familiarity(self) -> tuple[Familiarity, bool]:
        """With whether it is of the projected features, which is all that format 1 kept."""
        if "familiarity" in self.manifest.files:
            return Familiarity.restore(self._read("familiarity")), False
        parts = self.parts()
        x = parts.train.joined(parts.validation).x
        train, held = np.split(np.arange(len(x)), [len(parts.train)])
        return Familiarity.fit(lambda rows: [x[rows]], train, held, seed=0), True

    def parts(self) -> Parts:
        state = self._read("samples")

        def part(split: str) -> Part:
            x, y = (state.arrays[f"{split}/{name}"] for name in "xy")
            optional = (
                state.arrays.get(f"{split}/{name}") for name in ("weights", "groups", "familiarity")
            )
            return Part(x, y, np.array(state.meta[split], str), *optional)

        return Parts(*map(part, _SPLITS))

    def objective(self) -> Objective:
        objective = objective_for(self.manifest.data_schema, self.parts().train.y)
        if training := self.manifest.summary.training:
            objective.temperature = training.temperature
        return objective

    def checkpoint(self) -> Checkpoint | None:
        """Where an unfinished run's training stands, if an epoch was completed."""
        path = self._file("checkpoint")
        return Checkpoint.read(path) if path.exists() else None

    def trained(self) -> Checkpoint:
        """The initial weights, the best ones, and the history."""
        return Checkpoint.read(self._file("head"), self._digest("head"))

    def tested(self) -> tuple[Part, Floats]:
        """The samples that the run was tested on, and their logits."""
        arrays = self._read("test").arrays
        return self.parts().test.take(arrays["rows"]), arrays["logits"]

    def _file(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def _digest(self, name: str) -> str:
        if name not in self.manifest.files:
            raise DamagedFileError(f"{self.path / MANIFEST} is damaged (no hash for {name}).")
        return self.manifest.files[name]

    def _write(self, name: str, state: BlockState) -> None:
        self.manifest.files[name] = write_state(self._file(name), state)

    def _read(self, name: str) -> BlockState:
        return read_state(self._file(name), self._digest(name))
