"""Where released modules now are. Users' pickles and imports name them by their old paths."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "config": "runs.config",
    "dataset": "protocols.dataset",
    "errors": "_util.errors",
    "estimator": "api.estimator",
    "hookspecs": "registry.hookspecs",
    "layer": "api.layer",
    "making": "registry.making",
    "noise": "circuit.noise",
    "progress": "_util.progress",
    "records": "registry.records",
    "runs.loading": "api.loading",
    "training.execution": "execution.executor",
}


class _OldNames(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        return ModuleSpec(name, self) if package == "qlego_core" and old in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]
        sys.modules[module.__name__] = import_module(f"qlego_core.{_MOVED[old]}")


def answer_to_old_names() -> None:
    sys.meta_path.append(_OldNames())
