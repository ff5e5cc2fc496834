"""The user's own scikit-learn estimators, as they are named on the command line or in Python."""

import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting

_EXAMPLE = "sklearn.ensemble:RandomForestClassifier"


def named_estimators(given: Any) -> list[tuple[str, Any]]:
    """From one, a list or a mapping by name. Each is an object, a class, or an import name."""
    if isinstance(given, Mapping):
        return [(str(name), _estimator(each)) for name, each in given.items()]
    listed = given if isinstance(given, list | tuple) else [given]
    return [(_name(estimator), estimator) for estimator in map(_estimator, listed)]


def _estimator(given: Any) -> Any:
    found = _imported(given) if isinstance(given, str) else given
    if not all(hasattr(found, method) for method in ("fit", "get_params", "__sklearn_tags__")):
        raise QlegoError(
            f"{given!r} is not a scikit-learn estimator. Give one as in "
            f"{setting('estimators', _EXAMPLE)}."
        )
    try:
        return found() if isinstance(found, type) else found
    except TypeError as error:
        raise QlegoError(
            f"{error}. Make the estimator in a module, and name that object."
        ) from None


def _imported(name: str) -> Any:
    # The `qlego` command, unlike `python`, doesn't look in the current folder by itself.
    sys.path.append(here := str(Path.cwd()))
    try:
        return resolve_name(name)
    except Exception as error:
        raise QlegoError(
            f"The estimator {name} failed to import: {type(error).__name__}: {error}. Write it "
            f"like {_EXAMPLE}, or as mine:model for the object model in mine.py."
        ) from error
    finally:
        sys.path.remove(here)


def _name(estimator: Any) -> str:
    """A pipeline is named by its last step."""
    return _name(estimator[-1]) if hasattr(estimator, "steps") else type(estimator).__name__
