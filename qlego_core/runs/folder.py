"""The files of a run folder.

Each is written atomically, and the manifest that names its hash is written after it. So whenever
a process dies, the manifest describes files that are whole. A run that is to replace another grows
in a subfolder, and takes its place only once it is finished.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.spreadsheet import csv_text
from qlego_core._util.storage import write_atomic
from qlego_core._util.tensorfile import DamagedFileError, read_state, write_state
from qlego_core._util.wording import setting
from qlego_core.features.extraction import Extractor, Part, Parts
from qlego_core.features.familiarity import Familiarity
from qlego_core.features.projection import Projection
from qlego_core.protocols.feature import BlockState
from qlego_core.runs.manifest import Manifest
from qlego_core.runs.order import ORDER, SEARCH
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.objectives import Objective, objective_for

MANIFEST = "manifest.json"
JOURNAL = "journal"
EVALUATIONS = "evaluations"
PENDING = "pending-evaluation.json"

_REPLACEMENT = ".replacement"
_SPLITS = tuple(field.name for field in fields(Parts))
_REPLACED = (
    "*.safetensors",
    "history.csv",
    "report.html",
    "report/*.*",
    f"{EVALUATIONS}/*.json",
    PENDING,
    ORDER,
    SEARCH,
)


@dataclass
class RunFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path, *, finished: bool = True) -> RunFolder:
        """Read the manifest of a folder that may be a stranger's."""
        _settle(path)
        if not (path / MANIFEST).is_file():
            raise QlegoError(f"{path} is not a run folder: it has no {MANIFEST}.")
        _refuse_links(path)
        manifest = Manifest.read(path / MANIFEST)
        if finished and manifest.stage != "finished":
            raise QlegoError(f"The run {path} didn't finish. `qlego resume` goes on with it.")
        return cls(path, manifest)

    @property
    def journal(self) -> Path:
        """It outlives a run that is replaced, since it holds what was paid for."""
        return self._home / JOURNAL

    @property
    def _home(self) -> Path:
        return self.path.parent if self.path.name == _REPLACEMENT else self.path

    def latest(self) -> RunFolder:
        """The run that was begun to replace this one, or else this one."""
        path = self.path / _REPLACEMENT
        return RunFolder.open(path, finished=False) if (path / MANIFEST).exists() else self

    @contextmanager
    def writing(self, *, replacing: bool = False) -> Iterator[None]:
        """Work in the folder alone. A run that it is `replacing` stays until this one is whole."""
        home = self._home
        with locked(home):
            if replacing:
                self.path = home / _REPLACEMENT
            try:
                yield
            except Exception:
                if replacing and self.manifest.stage == "started":
                    shutil.rmtree(self.path, ignore_errors=True)
                raise
            if self.path != home:
                _promote(home)
                self.path = home

    def begin(self) -> None:
        """Take the folder over, removing an earlier run's files but never its journal."""
        self.save_manifest()
        _clear(self.path)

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


def own_files(path: Path) -> list[Path]:
    """The files in a run folder that qlego wrote."""
    patterns = (MANIFEST, f"{JOURNAL}/**/*", *_REPLACED)
    return [file for pattern in patterns for file in path.glob(pattern)]


def check_destination(path: Path, *, overwrite: bool) -> bool:
    """Refuse a folder that holds something to lose. Returns whether a run would be replaced."""
    if path.exists() and not path.is_dir():
        raise QlegoError(f"{path} is a file, and a run needs a folder. Choose another.")
    _settle(path)
    if not any(e.name != JOURNAL and not e.name.startswith(".") for e in path.glob("*")):
        return False
    if not (path / MANIFEST).is_file():
        raise QlegoError(f"{path} holds files and is not a run. Choose a new or empty folder.")
    if overwrite:
        return True
    if Manifest.read(path / MANIFEST).stage != "started":
        raise QlegoError(
            f"{path} already holds a run. Choose another folder, go on with `qlego resume`, "
            f"or replace it with {setting('overwrite', True)}."
        )
    return False


def _refuse_links(path: Path) -> None:
    for link in filter(Path.is_symlink, path.rglob("*")):
        raise QlegoError(f"{link} is a link, and a run must stand alone. Copy the file in.")


def _clear(path: Path) -> None:
    for pattern in _REPLACED:
        for stale in path.glob(pattern):
            stale.unlink()


def _settle(path: Path) -> None:
    """Complete a replacement that was finished, and then stopped as it took the run's place."""
    waiting = path / _REPLACEMENT / MANIFEST
    if waiting.is_file() and Manifest.read(waiting).stage == "finished":
        _refuse_links(path)
        with locked(path):
            _promote(path)


def _promote(path: Path) -> None:
    """Each manifest moves last, so the two say how far this got, and it can be repeated."""
    if (path / MANIFEST).exists():
        _clear(path)
        (path / MANIFEST).unlink()
    for file in sorted((path / _REPLACEMENT).iterdir(), key=lambda file: file.name == MANIFEST):
        file.replace(path / file.name)
    (path / _REPLACEMENT).rmdir()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep a second process from working in the same run."""
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise QlegoError(f"Another process is working in {path}. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()
