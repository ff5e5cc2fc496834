"""The public names, for the API reference and for the test of their docstrings."""

from importlib import import_module
from inspect import ismodule
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORE = ["qlego_core", "qlego_core.remote", "qlego_core.conformance"]
PLUGINS = sorted(path.parent.name for path in ROOT.glob("plugins/*/src/*/__init__.py"))


def public_names() -> dict[str, dict[str, object]]:
    """What each module lists in `__all__`. A submodule that it lists is public in its turn."""
    found, waiting = {}, [*CORE, *PLUGINS]
    while waiting:
        module = import_module(waiting.pop(0))
        values = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
        waiting += (value.__name__ for value in values.values() if ismodule(value))
        if names := {name: value for name, value in values.items() if not ismodule(value)}:
            found[module.__name__] = dict(sorted(names.items()))
    return found
