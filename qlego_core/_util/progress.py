"""The one way in which the library tells the user something."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

from qlego_core._util.errors import QlegoWarning
from qlego_core._util.wording import duration

T = TypeVar("T")

_WORTH_A_NOTE, _WORTH_A_WARNING = 20, 3600  # seconds


class Progress:
    """In Python a warning is a `QlegoWarning`, and notes are printed only if `verbose`.

    A `quiet` one shows nothing. The command line's subclass prints everything, and draws bars.
    """

    def __init__(self, *, verbose: bool = False, quiet: bool = False) -> None:
        self.verbose, self.quiet = verbose, quiet
        self._origin: Self | None = None
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        """Yield `items`, showing how far along they are."""
        return iter(items)

    def note(self, text: str) -> None:
        """Say what was read, skipped, chosen or is being waited for."""
        if self._is_new(text, self.notes):
            self.show(text, warning=False)

    def warn(self, text: str) -> None:
        """Say that the result may mislead."""
        if self._is_new(text, self.warnings):
            self.show(text, warning=True)

    def announce_duration(self, seconds: float | None) -> None:
        """Say how long the simulation will take, if that is long. It is never recorded."""
        text = f"The simulation may take {duration(seconds)}." if seconds else ""
        if seconds and seconds >= _WORTH_A_WARNING:
            self.show(
                f"{text} Fewer qubits, layers, samples or epochs would shorten it.", warning=True
            )
        elif seconds and seconds >= _WORTH_A_NOTE:
            self.show(text, warning=False)

    def show(self, text: str, *, warning: bool) -> None:
        if self.quiet:
            return
        if warning:
            warnings.warn(text, QlegoWarning, stacklevel=3)
        elif self.verbose:
            print(text)

    def recording(self, *, quiet: bool = False) -> Self:
        """A copy that says each thing once, and keeps it in `notes` or `warnings`."""
        other = copy.copy(self)
        other.notes, other.warnings, other.quiet = [], [], quiet or self.quiet
        other._origin = self.unrecorded()
        return other

    def unrecorded(self) -> Self:
        """For what depends on the moment, such as a job's place in its queue."""
        return self._origin or self

    def _is_new(self, text: str, said: list[str]) -> bool:
        if text in said:
            return False
        if self._origin:
            said.append(text)
        return True


SILENT = Progress()
"""Silent but for warnings."""

QUIET = Progress(quiet=True)
