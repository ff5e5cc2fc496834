"""The error and the warning that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class QlegoError(ValueError):
    """A problem that the user can mend: says what was given, why it is wrong, what to do instead.

    The command line prints it without a traceback.
    """


class QlegoWarning(UserWarning):
    """The work goes on, but its result may mislead."""


def unknown(what: str, given: str, choices: Iterable[str]) -> QlegoError:
    """The error for a name that isn't among `choices`, with the nearest match."""
    names = sorted(choices)
    nearest = get_close_matches(given.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f"Choices: {', '.join(names)}." if names else "There are none to choose from."
    return QlegoError(f"Unknown {what} {given!r}.{hint} {listing}")
