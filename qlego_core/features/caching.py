"""Compute once, across processes."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from filelock import FileLock

from qlego_core._util.cache import cache_folder
from qlego_core._util.progress import Progress
from qlego_core._util.seeds import digest_of
from qlego_core._util.tensorfile import DamagedFileError, read_state, write_state
from qlego_core.protocols.feature import BlockState


def cached(
    section: str, key: object, compute: Callable[[], BlockState], progress: Progress
) -> BlockState:
    """The entry for `key` (anything that JSON can hold), computed if it is absent or damaged."""
    path = cache_folder() / section / f"{digest_of(key)[:32]}.safetensors"
    with ExitStack() as held:
        with suppress(OSError):  # then the write fails too, and warns
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock")))
        with suppress(DamagedFileError):
            return read_state(path)
        state = compute()
        try:
            write_state(path, state)
        except OSError as error:
            progress.warn(
                f"The cache at {cache_folder()} can't be written to: {error.strerror}. "
                "QLEGO_CACHE_DIR can name another folder."
            )
        return state
