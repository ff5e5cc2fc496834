"""Naming a setting in a message as its reader would type it."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

CAPS = ("max_usd", "max_qpu_seconds")

# Of the process and not of a thread, since a command's work may be spread over threads.
_flags = False


def setting(name: str, value: object = None) -> str:
    """Name a setting for a message: as a flag under the command line, else as a keyword.

    Parameters
    ----------
    name : str
        A setting such as ``"label_column"``, or a block's option such as ``"head.entangler"``.
    value : object, optional
        The value to suggest.

    Returns
    -------
    str
        Such as ``--label-column kind`` or ``label_column="kind"``.

    Examples
    --------
    >>> from qlego_core import setting
    >>> print(setting("qubits", 4), "or", setting("head.readout", "linear"))
    qubits=4 or options={"head.readout": "linear"}
    """
    if _flags:
        return _as_flag(name, value)
    name = f"backend.{name}" if name in CAPS else name
    name = "time" if name == "time_column" else name
    if value is None:
        return name if "." in name else f"{name}="
    literal = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)
    return f'options={{"{name}": {literal}}}' if "." in name else f"{name}={literal}"


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def duration(seconds: float) -> str:
    """A forecast, to two digits in the largest unit of which it has two."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * length:
            return f"about {float(f'{round(seconds / length):.2g}'):,.0f} {unit}"
    return "a second or two"


def names_flags() -> bool:
    return _flags


@contextmanager
def naming_flags(flags: bool = True) -> Iterator[None]:
    global _flags
    before, _flags = _flags, flags
    try:
        yield
    finally:
        _flags = before


def _as_flag(name: str, value: object) -> str:
    if "." in name:
        text = str(value).lower() if isinstance(value, bool) else value
        return name if value is None else f"--set {shlex.quote(f'{name}={text}')}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
