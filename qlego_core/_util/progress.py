"""How the library tells a caller what it is doing."""

import warnings
from collections.abc import Iterable, Iterator
from typing import TypeVar

from qlego_core._util.errors import QlegoWarning
from qlego_core._util.wording import duration

T = TypeVar("T")

_WORTH_A_NOTE, _WORTH_A_WARNING = 20, 3600  # seconds


class Progress:
    """Silent but for warnings. The command line's subclass draws bars and prints notes."""

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        """Yield `items`, showing how far along they are."""
        return iter(items)

    def note(self, text: str) -> None:
        """Say what was read, skipped, chosen or is being waited for."""

    def warn(self, text: str) -> None:
        """Say that the result may mislead."""
        warnings.warn(text, QlegoWarning, stacklevel=2)

    def foresee(self, seconds: float | None) -> None:
        """Say how long the simulation will take, if that is long."""
        if seconds and seconds >= _WORTH_A_WARNING:
            self.warn(
                f"The simulation may take {duration(seconds)}. Fewer qubits, layers, samples or "
                "epochs would shorten it."
            )
        elif seconds and seconds >= _WORTH_A_NOTE:
            self.note(f"The simulation may take {duration(seconds)}.")


class Recorder(Progress):
    """Passes everything on, and keeps the notes and warnings for a run's record."""

    def __init__(self, shown: Progress) -> None:
        self.shown = shown
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        return self.shown.track(items, description, total)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.shown.note(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.shown.warn(text)

    def foresee(self, seconds: float | None) -> None:
        """It depends on the machine, so it is no part of the record."""
        self.shown.foresee(seconds)


SILENT = Progress()
