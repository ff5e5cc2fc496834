"""What earlier releases stored, brought up to today's formats when it is opened.

Each stored format has a module here, with an ordered list of steps: step `n` takes format `n` to
format `n + 1`. The rest of the code knows only the last format. A step works on plain data, never
on today's classes, and is not changed once it is released.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

Stored = TypeVar("Stored")


def migrate(stored: Stored, version: int, steps: Sequence[Callable[[Stored], Stored]]) -> Stored:
    """Run the steps that follow format `version`. Formats are numbered from 1."""
    for step in steps[version - 1 :]:
        stored = step(stored)
    return stored
