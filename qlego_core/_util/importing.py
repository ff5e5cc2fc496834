"""Importing what a user names as `module:name`."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from qlego_core._util.errors import QlegoError


def import_named(name: str, what: str, example: str) -> Any:
    # The `qlego` command, unlike `python`, doesn't look in the current folder by itself.
    sys.path.append(here := str(Path.cwd()))
    try:
        return resolve_name(name)
    except Exception as error:
        raise QlegoError(
            f"The {what} {name} failed to import: {type(error).__name__}: {error}. Write it like "
            f"{example}."
        ) from error
    finally:
        sys.path.remove(here)
