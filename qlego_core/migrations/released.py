"""The names that the pickles of earlier releases import, and what answers to them today.

A pickle names the class of every object in it, and Python imports each before any migration can
run. So every name below always resolves, even once its class or its whole module is gone: to the
public class of that name, or else to a `Record`. A migration reads either one only through
`fields`, so renaming, moving or deleting a class of the core breaks no pickle.

Blocks are the exception. Their own methods give their state, so a block's class keeps its name.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_OUTPUTS = "Counts Hermitian Pauli PauliSum Probabilities Projector Samples Variance"
_PUBLIC = {
    "api.estimator": "LegoClassifier LegoRegressor",
    "api.layer": "CircuitLayer QuantumLayer",
    "circuit": "Circuit Gate Pauli Slot",
    "circuit.circuit": "Circuit",
    "circuit.gates": "Gate Slot",
    "circuit.noise": "Noise",
    "circuit.outputs": _OUTPUTS,
    "dataset": "Dataset",
    "estimator": "LegoClassifier",
    "execution.tracing.trace": "Trace",
    "layer": "QuantumLayer",
    "noise": "Noise",
}
_PRIVATE = {
    "api.loading": "TrainedModel",
    "blocks.dressed": "_Bounded",
    "blocks.kernel.selection": "Choices",
    "config": "RunConfig",
    "data.schema": "Column Schema",
    "data.spec": "DataSpec",
    "execution.executor": "Executor",
    "execution.preparation": "Preparations",
    "execution.tracing.steps": "Read Step",
    "features.extraction": "Extractor Part Parts",
    "features.familiarity": "Familiarity _Known",
    "features.projection": "Projection",
    "making": "Block make_block",
    "registry.making": "Block make_block",
    "runs.config": "RunConfig",
    "runs.loading": "TrainedModel",
    "runs.manifest": "DataCounts Manifest Parameters Summary Training",
    "training.assembly": "Assembly",
    "training.checkpoint": "Checkpoint Epoch",
    "training.execution": "Executor",
    "training.metrics": "Scores",
    "training.model": "ClassicalModel DressedModel QuantumModel",
    "training.objectives.classification": "Classification",
    "training.objectives.regression": "Regression",
    "training.readout": "CentredReadout FixedReadout LinearReadout",
    "training.settings": "Blueprint",
    "training.solved": "BasicEncoder SolvedModel",
    "training.tuning.search": "Candidate Tuning",
}
_MODULES = {
    f"qlego_core.{name.rsplit('.', levels)[0]}"
    for name in (*_PUBLIC, *_PRIVATE)
    for levels in range(name.count(".") + 1)
}


class Record:
    """The attributes of an object whose class is gone. Only unpickling makes one."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise TypeError(f"{type(self).__name__} is gone, and its name only opens old pickles.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["__dict__"] if "__pydantic_fields_set__" in state else state)


class _LoadedModel(Record):
    """What `load` returned. It turns into an estimator, as `load` now returns."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        task = fields(state["_schema"]).get("task")
        self.__class__ = _public("LegoRegressor" if task == "regression" else "LegoClassifier")
        self.__setstate__(state)


def fields(pickled: object) -> dict[str, Any]:
    """The attributes that an object had when it was pickled, whatever its class is now."""
    return dict(vars(pickled))


def resolve(module: str, name: str) -> Any:
    """What a released name stands for, if its module has nothing of that name."""
    path = module.removeprefix("qlego_core.")
    if name in _PUBLIC.get(path, "").split():
        return _public(name)
    if name not in _PRIVATE.get(path, "").split():
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _backend_record if name == "make_block" else _record_class(name)


def answer_to_released_names() -> None:
    sys.meta_path.insert(0, _Finder())


def _public(name: str) -> Any:
    return getattr(import_module("qlego_core"), name)


@cache
def _record_class(name: str) -> type[Record]:
    return _LoadedModel if name == "TrainedModel" else type(name, (Record,), {})


def _backend_record(kind: str, name: str, options: dict[str, Any]) -> Record:
    """A packaged backend was pickled as a call of `make_block`."""
    record = Record.__new__(Record)
    record.__setstate__({"name": name, "options": options, "local": set(), "packaged": True})
    return record


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec, spec.loader)
        return spec


class _Loader(Loader):
    """Runs today's module, if there is one, and lets `resolve` answer for what it lacks."""

    def __init__(self, spec: ModuleSpec, todays: Loader | None) -> None:
        self.spec, self.todays = spec, todays

    def exec_module(self, module: ModuleType) -> None:
        if self.todays:
            module.__loader__ = self.spec.loader = self.todays
            self.todays.exec_module(module)
        vars(module).setdefault("__getattr__", partial(resolve, module.__name__))
