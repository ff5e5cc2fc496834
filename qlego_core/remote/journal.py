"""The record of every job sent to a billed device, which outlives the process.

    journal.jsonl       a version line, then one line for each change; the last for a tag holds
    TAG.angles.npy      the angles that a job was sent
    TAG.bits.npy        the bits that it measured, packed by shot

Lines are only appended, under a lock, and reach the disk before the step that they announce.
"""

import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Literal, TypeVar, cast

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.storage import write_atomic
from qlego_core.circuit.noise import Noise
from qlego_core.remote.cost import Cost, total

VERSION = 2

# A run resumed with other threads, or on another machine, repeats its angles only to rounding.
ANGLE_TOLERANCE = 1e-5

_LINES = "journal.jsonl"

# How far an attempt has got, which says which of two journals knows more of it.
_STAGES = {"unsent": 0, "sending": 1, "sent": 2, "done": 3, "partial": 3, "failed": 3}

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Entry(BaseModel, frozen=True):
    """One attempt at a job. `key` hashes all of the job but its angles; `tag` marks the attempt.

    "sending" may or may not have reached the service; "unsent" was refused, or sought in
    vain; "partial" failed for the circuits that have no shots. The cost is the forecast until it is
    `billed`, and `limit` is the most that it can come to till then. `readout` is the calibration at
    the time, and `returned` the number of shots that came back for each circuit. `retryable` is
    None until the service has said how the job ended.
    """

    key: str
    tag: Annotated[str, Field(pattern=r"^[\w-]+$")]
    state: Literal["sending", "unsent", "sent", "done", "partial", "failed"]
    device: str
    time: float
    circuits: int
    shots: int
    qpu_seconds: Amount
    usd: Amount
    readout: list[tuple[float, float]]
    id: str | None = None
    returned: list[int] = []
    limit: tuple[Amount, Amount] | None = None
    billed: bool = False
    retryable: bool | None = None

    @property
    def alive(self) -> bool:
        """Whether it has given bits, or still may."""
        return self.state not in ("unsent", "failed")

    @property
    def cost(self) -> Cost:
        """What it counts against the cap."""
        if self.state == "unsent":
            return Cost()
        return Cost(*self.limit or (self.qpu_seconds, self.usd))


class _Twin(BaseModel, frozen=True):
    twin: str
    noise: Noise


class _Choice(BaseModel, frozen=True):
    choice: str
    numbers: Annotated[list[NonNegativeInt], Field(min_length=1)]


class _Header(BaseModel):
    journal_version: int


_Decision = TypeVar("_Decision", _Twin, _Choice)
_Line = Entry | _Twin | _Choice | _Header
_LINE: TypeAdapter[_Line] = TypeAdapter(_Line)


class Journal:
    """The jobs that one cap covers. Processes may share it, so work only inside `locked()`.

    Nothing is written until then. Three kinds of other journal keep a job from being bought twice:

    shared
        Gets every line that is written here, and gives all of its own. It is locked with this one,
        so the same work in two folders takes turns as it would in one.
    earlier
        Give all of their lines, and are never written to.
    searched
        Folders of journals, which give only the attempts at a job that is asked for. The first
        holds the locks by which its journals take turns.
    """

    def __init__(
        self,
        folder: Path,
        *,
        shared: Path | None = None,
        earlier: Sequence[Path] = (),
        searched: Sequence[Path] = (),
    ) -> None:
        self.path = folder / _LINES
        self._shared = Journal(shared) if shared else None
        self._sources = [Journal(path) for path in earlier]
        self._sources += [self._shared] if self._shared else []
        self._searched = searched
        self._others: dict[Path, Journal] = {}
        self._lock = FileLock(folder / "journal.lock")
        self._read = self._version = 0
        self._attempts: dict[str, Entry] = {}
        self._tags: dict[str, list[str]] = {}
        self._decisions: dict[str, _Twin | _Choice] = {}
        if self.path.exists():
            self._catch_up()

    def has_jobs(self) -> bool:
        """Whether any job may have reached the service."""
        entries = (entry for journal in (self, *self._sources) for entry in journal.entries())
        return any(entry.state != "unsent" for entry in entries)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._shared.locked() if self._shared else nullcontext(), self._lock:
            if not (self._read or self.path.exists()):
                write_atomic(self.path, json.dumps({"journal_version": VERSION}) + "\n")
            self._catch_up()
            for source in self._sources:
                self._merge(source)
            yield

    @contextmanager
    def locked_to_send(self, name: str) -> Iterator[None]:
        """As `locked`, and in turn with any other journal that would send a job of this name.

        Otherwise two of them could each search the other for one job, and both send it.
        """
        turn = FileLock(self._searched[0] / "locks" / name) if self._searched else nullcontext()
        with turn, self.locked():
            yield

    def latest(self, keys: Sequence[str], angles: Floats) -> Entry | None:
        """The last attempt at the job with any of these keys, wherever it was recorded."""
        own = self._matching(keys, angles)
        if not any(entry.alive for entry in own):
            for other in self._other_journals():
                for entry in other._matching(keys, angles):
                    self._adopt(other, entry)
            own = self._matching(keys, angles)
        return max(own, key=lambda entry: (entry.alive, entry.time), default=None)

    def entries(self) -> list[Entry]:
        return list(self._attempts.values())

    def spent(self) -> Cost:
        """The cost of every job that the service has, or may have."""
        return total(entry.cost for entry in self._attempts.values())

    def record(self, entry: Entry, **changes: object) -> Entry:
        changed = entry.model_copy(update=changes)
        self._append(changed)
        if self._shared:
            self._shared._copy(self, changed)
        return changed

    def twin(self, names: Sequence[str], calibrate: Callable[[], Noise]) -> Noise:
        """The noise first recorded by any name, so that a resumed run trains on the same twin."""
        with self.locked():
            name = next((name for name in names if name in self._decisions), names[0])
            return self._decide(name, lambda: _Twin(twin=name, noise=calibrate())).noise

    def choice(self, name: str, choose: Callable[[], Sequence[int]]) -> list[int]:
        """The numbers first recorded by this name."""
        with self.locked():
            return self._decide(name, lambda: _Choice(choice=name, numbers=[*choose()])).numbers

    def save_angles(self, entry: Entry, angles: Floats) -> None:
        self._save(entry.tag, "angles", angles)

    def save_bits(self, entry: Entry, bits: Sequence[Array]) -> None:
        shots = np.concatenate([row for row in bits if len(row)]).astype(bool)
        self._save(entry.tag, "bits", np.packbits(shots, axis=1))

    def load_bits(self, entry: Entry, qubits: int) -> list[Array] | None:
        """What the job measured, or None if that must be fetched from the service."""
        packed = self._load(entry.tag, "bits") if entry.state in ("done", "partial") else None
        if packed is None:
            return None
        bits = np.unpackbits(packed, axis=1, count=qubits)
        return np.split(bits, np.cumsum(entry.returned)[:-1])

    def _matching(self, keys: Sequence[str], angles: Floats) -> list[Entry]:
        found = []
        for entry in (self._attempts[tag] for key in keys for tag in self._tags.get(key, [])):
            sent = self._load(entry.tag, "angles")
            if sent is None or sent.shape != angles.shape:
                raise self._damaged(f"{entry.tag}.angles.npy can't be read")
            if np.allclose(sent, angles, rtol=0, atol=ANGLE_TOLERANCE):
                found.append(entry)
        return found

    def _other_journals(self) -> Iterator["Journal"]:
        """They are read without their locks, which is safe since lines are only appended."""
        for path in (path for folder in self._searched for path in folder.glob(f"*/{_LINES}")):
            if path not in self._others:
                self._others[path] = Journal(path.parent)
            self._others[path]._catch_up()
            yield self._others[path]

    def _decide(self, name: str, make: Callable[[], _Decision]) -> _Decision:
        decision = self._decisions.get(name) or make()
        for journal in filter(None, (self, self._shared)):
            if name not in journal._decisions:
                journal._append(decision)
        return cast(_Decision, decision)

    def _merge(self, other: "Journal") -> None:
        for name in other._decisions.keys() - self._decisions.keys():
            self._append(other._decisions[name])
        for entry in other.entries():
            self._adopt(other, entry)

    def _adopt(self, other: "Journal", entry: Entry) -> None:
        """Take an attempt from another journal, if that knows more of it."""
        own = self._attempts.get(entry.tag)
        if own is None or (_STAGES[entry.state], entry.billed) > (_STAGES[own.state], own.billed):
            self._copy(other, entry)

    def _copy(self, other: "Journal", entry: Entry) -> None:
        for what in ("angles", "bits"):
            array = other._load(entry.tag, what)
            if array is not None and self._load(entry.tag, what) is None:
                self._save(entry.tag, what, array)
        self._append(entry)

    def _save(self, tag: str, what: str, array: Array) -> None:
        content = io.BytesIO()
        np.save(content, array)
        write_atomic(self.path.with_name(f"{tag}.{what}.npy"), content.getvalue())

    def _load(self, tag: str, what: str) -> Array | None:
        try:
            return np.asarray(np.load(self.path.with_name(f"{tag}.{what}.npy")))
        except (FileNotFoundError, EOFError, ValueError):
            return None

    def _damaged(self, how: str) -> QlegoError:
        return QlegoError(
            f"The journal in {self.path.parent} is damaged: {how}. What was paid for is unknown, "
            "so nothing was sent. Restore the folder, or move it away to start again."
        )

    def _append(self, line: BaseModel) -> None:
        if self._version < VERSION and not isinstance(line, _Header):
            # An older qlego would misread what follows, and now says to upgrade.
            self._append(_Header(journal_version=VERSION))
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
        if not self._read:
            raise self._damaged(f"{self.path.name} has lost its lines")

    def _apply(self, line: bytes) -> None:
        try:
            record = _LINE.validate_json(line)
        except ValidationError:
            raise self._damaged(f"{self.path.name} is unreadable at byte {self._read}") from None
        if isinstance(record, Entry):
            if record.tag not in self._attempts:
                self._tags.setdefault(record.key, []).append(record.tag)
            self._attempts[record.tag] = record
        elif isinstance(record, _Twin):
            self._decisions[record.twin] = record
        elif isinstance(record, _Choice):
            self._decisions[record.choice] = record
        elif record.journal_version > VERSION:
            raise QlegoError(
                f"The journal {self.path} has version {record.journal_version}, and this qlego "
                f"reads up to {VERSION}. Upgrade qlego."
            )
        else:
            self._version = record.journal_version
