"""The record of every job sent to a billed device, which outlives the process.

    journal.jsonl       a version line, then one line for each change; the last for a tag holds
    TAG.safetensors     the bits that a finished job measured

Lines are only appended, under a lock, and reach the disk before the step that they announce.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from filelock import FileLock
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from qlego_core.arrays import Array
from qlego_core.errors import QlegoError
from qlego_core.noise import Noise
from qlego_core.remote.cost import Cost, total
from qlego_core.storage import write_atomic

VERSION = 1

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Entry(BaseModel, frozen=True):
    """One attempt at a job. `key` is a hash of the job's content, and `tag` marks the attempt.

    "sending" may or may not have reached the service; "unsent" is known not to have. The cost is
    the forecast until the service reports its own. `readout` is the calibration at the time.
    """

    key: str
    tag: Annotated[str, Field(pattern=r"^[\w-]+$")]
    state: Literal["sending", "unsent", "sent", "done", "failed"]
    device: str
    time: float
    circuits: int
    shots: int
    qpu_seconds: Amount
    usd: Amount
    readout: list[tuple[float, float]]
    id: str | None = None

    @property
    def cost(self) -> Cost:
        return Cost() if self.state == "unsent" else Cost(self.qpu_seconds, self.usd)


class _Twin(BaseModel, frozen=True):
    twin: str
    noise: Noise


class _Header(BaseModel):
    journal_version: int


_LINE: TypeAdapter[Entry | _Twin | _Header] = TypeAdapter(Entry | _Twin | _Header)


class Journal:
    """Several processes may share one folder. Read and write only inside `locked()`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "journal.jsonl"
        self._lock = FileLock(folder / "journal.lock")
        self._read = 0
        self._attempts: dict[str, Entry] = {}
        self._latest_tags: dict[str, str] = {}
        self._twins: dict[str, Noise] = {}
        with self._lock:
            if not self.path.exists():
                write_atomic(self.path, json.dumps({"journal_version": VERSION}) + "\n")
            self._catch_up()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock:
            self._catch_up()
            yield

    def latest(self, key: str) -> Entry | None:
        """The last attempt at the job with this content."""
        return self._attempts.get(self._latest_tags.get(key, ""))

    def spent(self) -> Cost:
        """The cost of every job that the service has, or may have."""
        return total(entry.cost for entry in self._attempts.values())

    def record(self, entry: Entry, **changes: object) -> Entry:
        changed = entry.model_copy(update=changes)
        self._append(changed)
        return changed

    def twin(self, name: str, calibrate: Callable[[], Noise]) -> Noise:
        """The noise first recorded under `name`, so that a resumed run trains on the same twin."""
        if name not in self._twins:
            self._append(_Twin(twin=name, noise=calibrate()))
        return self._twins[name]

    def save_bits(self, entry: Entry, bits: Sequence[Array]) -> None:
        arrays = {
            "bits": np.packbits(np.concatenate(bits).astype(bool, order="C"), axis=1),
            "shots": np.array([len(row) for row in bits]),
        }
        write_atomic(self._bits_path(entry), safetensors.numpy.save(arrays))

    def load_bits(self, entry: Entry, qubits: int) -> list[Array] | None:
        """What the job measured, or None if that must be fetched from the service."""
        try:
            arrays = safetensors.numpy.load_file(self._bits_path(entry))
        except (FileNotFoundError, safetensors.SafetensorError):
            return None
        bits = np.unpackbits(arrays["bits"], axis=1, count=qubits)
        return np.split(bits, np.cumsum(arrays["shots"])[:-1])

    def _bits_path(self, entry: Entry) -> Path:
        return self.path.with_name(f"{entry.tag}.safetensors")

    def _append(self, line: BaseModel) -> None:
        with self.path.open("r+b") as file:
            # Anything past the last whole line was cut short by a kill, and never acted on.
            file.seek(self._read)
            file.truncate()
            file.write(line.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._catch_up()

    def _catch_up(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if line.endswith(b"\n"):
                    self._apply(line)
                    self._read += len(line)

    def _apply(self, line: bytes) -> None:
        try:
            record = _LINE.validate_json(line)
        except ValidationError:
            raise QlegoError(
                f"The journal {self.path} is damaged at byte {self._read}, so what was paid for "
                "is unknown and nothing was sent. Restore it, or move it away to start again."
            ) from None
        if isinstance(record, Entry):
            if record.tag not in self._attempts:
                self._latest_tags[record.key] = record.tag
            self._attempts[record.tag] = record
        elif isinstance(record, _Twin):
            self._twins[record.twin] = record.noise
        elif record.journal_version > VERSION:
            raise QlegoError(
                f"The journal {self.path} has version {record.journal_version}, and this qlego "
                f"reads up to {VERSION}. Upgrade qlego."
            )
