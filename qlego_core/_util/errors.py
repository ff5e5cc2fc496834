"""The error and the warning that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class QlegoError(ValueError):
    """A problem that the user can mend: says what was given, why it is wrong, what to do instead.

    The command line prints it without a traceback.

    Examples
    --------
    >>> from qlego_core import Noise, QlegoError
    >>> try:
    ...     Noise.parse("depolarising=0.01")
    ... except QlegoError as error:
    ...     print(error)
    Unknown noise channel 'depolarising'. Did you mean 'depolarizing'? ...
    """


class QlegoWarning(UserWarning):
    """The work goes on, but its result may mislead.

    Examples
    --------
    To stop at the first one:

    >>> import warnings
    >>> from qlego_core import LegoClassifier, QlegoWarning
    >>> x, y = [[n, n % 2] for n in range(40)], [0, 1] * 20
    >>> with warnings.catch_warnings(action="error", category=QlegoWarning):
    ...     try:
    ...         LegoClassifier().fit(x, y)
    ...     except QlegoWarning as warning:
    ...         print(warning)
    The column 1 ... copies the label...
    """


def unknown(what: str, given: str, choices: Iterable[str]) -> QlegoError:
    """The error for a name that isn't among `choices`, with the nearest match."""
    names = sorted(choices)
    nearest = get_close_matches(given.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f"Choices: {', '.join(names)}." if names else "There are none to choose from."
    return QlegoError(f"Unknown {what} {given!r}.{hint} {listing}")
