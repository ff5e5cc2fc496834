"""A run's files on disk. Each is written atomically, so a kill never leaves half of one."""

from __future__ import annotations

from pathlib import Path

from qlego_core._util.storage import write_atomic
from qlego_core._util.tensorfile import DamagedFileError, read_state, write_state
from qlego_core.runs import destination
from qlego_core.runs.destination import JOURNAL, MANIFEST
from qlego_core.runs.manifest import Manifest
from qlego_core.runs.stored import StoredRun
from qlego_core.training.checkpoint import Checkpoint

_CHECKPOINT = "checkpoint.safetensors"


class RunFolder(StoredRun):
    @classmethod
    def open(cls, path: Path, *, finished: bool = True) -> RunFolder:
        """Read the manifest of a folder that may be a stranger's."""
        destination.recover(path)
        if not (path / MANIFEST).is_file():
            raise destination.no_run(path)
        destination.refuse_links(path)
        manifest = Manifest.parse((path / MANIFEST).read_bytes(), path / MANIFEST)
        if finished and manifest.stage != "finished":
            raise destination.no_run(path)
        return cls(manifest, path)

    @property
    def journal(self) -> Path:
        """It outlives a run that is replaced, since it holds what was paid for."""
        return destination.home_of(self.path) / JOURNAL / "assemble"

    def begin(self) -> None:
        """Take a claimed folder over, removing an earlier run's files but never its journal."""
        super().begin()
        destination.clear(self.path)

    def save_checkpoint(self, state: Checkpoint) -> None:
        write_state(self.path / _CHECKPOINT, state.state())

    def checkpoint(self) -> Checkpoint | None:
        path = self.path / _CHECKPOINT
        return Checkpoint.restore(read_state(path)) if path.exists() else None

    def _finish(self) -> None:
        super()._finish()
        (self.path / _CHECKPOINT).unlink(missing_ok=True)
        self.path = destination.home_of(self.path)
        destination.complete_replacement(self.path)

    def _put(self, file: str, content: bytes) -> None:
        write_atomic(self.path / file, content)

    def _get(self, file: str) -> bytes:
        if not (path := self.path / file).is_file():
            raise DamagedFileError(f"{path} is missing.")
        return path.read_bytes()
