"""Who may write in a run's folder, and how a new run takes the place of an old one.

A command locks its folder and saves its config there in its first moments, since importing torch,
reading the data and searching take seconds or hours. So this module imports nothing heavy.

A run that is to replace another is written in a subfolder, and moves up once it is finished.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from qlego_core._util.errors import QlegoError
from qlego_core._util.storage import write_atomic, write_json
from qlego_core._util.wording import setting
from qlego_core.migrations import migrate
from qlego_core.migrations.runs import PENDING_STEPS
from qlego_core.runs.config import RunConfig

MANIFEST = "manifest.json"
JOURNAL = "journal"
EVALUATIONS = "evaluations"
PENDING = "pending-evaluation.json"
SEARCH = ".search.json"
"""How far a search has got. It runs before there is a manifest."""

_PENDING_CONFIG = ".order.json"
_REPLACEMENT = ".replacement"
_LOCK = ".lock"
_RESULTS = ("*.safetensors", "history.csv", "report.html", "report/*.*", f"{EVALUATIONS}/*.json")
_REPLACED = (*_RESULTS, PENDING, SEARCH, _PENDING_CONFIG, ".*.partial")


@contextmanager
def claimed(out: Path, *, overwrite: bool, config: RunConfig | None = None) -> Iterator[Path]:
    """Lock `out` for a new run, and yield the folder to write it in.

    `config` is saved for `resume` until the run has a manifest. A command that is refused leaves
    no trace of itself. One that is stopped in any other way can be resumed.
    """
    _refuse_other_files(out)
    missing = [folder for folder in (out, *out.parents) if not folder.exists()]
    with locked(out):
        complete_replacement(out)
        folder = out / _REPLACEMENT if _replaces(out, overwrite=overwrite) else out
        pending, is_new = folder / _PENDING_CONFIG, not folder.exists()
        earlier = pending.read_bytes() if pending.is_file() else None
        if config is not None:
            _save_pending(pending, config)
        try:
            yield folder
        except QlegoError:
            if is_new and _stage(folder) in (None, "started"):
                shutil.rmtree(folder, ignore_errors=True)
            elif earlier is not None and pending.exists():
                write_atomic(pending, earlier)
            else:
                pending.unlink(missing_ok=True)
            _remove_if_empty(missing)
            raise


@contextmanager
def reclaimed(run: Path) -> Iterator[Path]:
    """Lock `run`, and yield the folder of the run that was last begun in it."""
    if not _holds_run(run) and not _holds_run(run / _REPLACEMENT):
        raise no_run(run)
    refuse_links(run)
    with locked(run):
        complete_replacement(run)
        yield run / _REPLACEMENT if _holds_run(run / _REPLACEMENT) else run


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep a second process from working in the same folder."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise QlegoError(f"Another process is working in {path}. Wait for it to end.") from None
    with held:
        yield


def pending_config(folder: Path) -> RunConfig | None:
    """The config of a command that was stopped before it wrote its manifest."""
    if not (path := folder / _PENDING_CONFIG).is_file():
        return None
    try:
        pending = json.loads(path.read_bytes())
        return RunConfig(**migrate(pending, pending["format"], PENDING_STEPS)["config"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise QlegoError(
            f"The last assemble command into {home_of(folder)} was stopped before it could be "
            "saved. Repeat that command."
        ) from error


def no_run(path: Path) -> QlegoError:
    """The error for a folder with no manifest."""
    if _holds_run(path):
        return QlegoError(f"The run {path} didn't finish. `qlego resume` continues it.")
    return QlegoError(f"{path} is not a run folder: it has no {MANIFEST}.")


def home_of(folder: Path) -> Path:
    """Where the run that is being written in `folder` will be once it is finished."""
    return folder.parent if folder.name == _REPLACEMENT else folder


def own_files(path: Path) -> list[Path]:
    """The files in a run folder that qlego wrote."""
    patterns = (MANIFEST, f"{JOURNAL}/**/*", *_REPLACED)
    return [file for pattern in patterns for file in path.glob(pattern)]


def clear(folder: Path) -> None:
    """Remove an earlier run's files, but for its manifest and its journal."""
    for pattern in _REPLACED:
        for stale in folder.glob(pattern):
            stale.unlink()


def refuse_links(path: Path) -> None:
    for link in filter(Path.is_symlink, path.rglob("*")):
        raise QlegoError(f"{link} is a link, and a run must stand alone. Copy the file in.")


def recover(path: Path) -> None:
    """Before reading a run, complete a replacement that was stopped as it moved up."""
    if _stage(path / _REPLACEMENT) == "finished":
        with locked(path):
            complete_replacement(path)


def complete_replacement(home: Path) -> None:
    """Move a finished replacement up. Each manifest goes last, so this can be repeated."""
    replacement = home / _REPLACEMENT
    if _stage(replacement) != "finished":
        return
    refuse_links(home)
    if (home / MANIFEST).exists():
        clear(home)
        (home / MANIFEST).unlink()
    for file in sorted(replacement.iterdir(), key=lambda file: file.name == MANIFEST):
        file.replace(home / file.name)
    replacement.rmdir()


def _refuse_other_files(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise QlegoError(f"{out} is a file, and a run needs a folder. Choose another.")
    others = [entry for entry in out.glob("[!.]*") if entry.name != JOURNAL]
    if others and not (_stage(out) or _stage(out / _REPLACEMENT)):
        raise QlegoError(f"{out} holds files and is not a run. Choose a new or empty folder.")


def _replaces(out: Path, *, overwrite: bool) -> bool:
    """Whether `out` holds a run with results. Unless it may be replaced, that is an error."""
    _refuse_other_files(out)  # Again: another command may have ended before we had the lock.
    if _stage(out) in (None, "started") and not _holds_run(out / _REPLACEMENT):
        return False
    if not overwrite:
        raise QlegoError(
            f"{out} already holds a run. Choose another folder, continue it with `qlego resume`, "
            f"or replace it with {setting('overwrite', True)}."
        )
    refuse_links(out)
    return True


def _holds_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder / _PENDING_CONFIG).is_file()


def _stage(folder: Path) -> str | None:
    """As the manifest has it, or None if there is no manifest."""
    if not (folder / MANIFEST).is_file():
        return None
    try:
        return str(json.loads((folder / MANIFEST).read_bytes())["stage"])
    except (KeyError, TypeError, ValueError):
        return "damaged"


def _save_pending(path: Path, config: RunConfig) -> None:
    # A full disk has room for an empty file, which tells `resume` that this command was lost.
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"")
    typed = config.without_caps().with_absolute_paths().model_dump(mode="json", exclude_unset=True)
    write_json(path, {"format": len(PENDING_STEPS) + 1, "config": typed})


def _remove_if_empty(folders: list[Path]) -> None:
    """`folders` are a locked one and its parents, from the inside out."""
    with suppress(OSError):
        if folders and all(entry.name == _LOCK for entry in folders[0].iterdir()):
            (folders[0] / _LOCK).unlink(missing_ok=True)
            for folder in folders:
                folder.rmdir()
