"""Noticing when something that a function reads, other than its arguments, has changed.

Everything is followed that the function can reach: its closure, defaults and globals, the functions
that it calls, containers, arrays, and objects. Of the user's own objects and modules, only the
attributes named in the code are followed, so a model's step counter doesn't count.
"""

import dis
import logging
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor, nn

Parts = Callable[[], list[Any]]

_MOST_PARTS = 20_000
_LIBRARIES = sys.stdlib_module_names | {"autograd", "numpy", "pennylane", "scipy", "torch"}
_VALUES = (bool, int, float, complex, str, bytes, range, slice, torch.Size, np.generic, type(None))
_INERT = (
    *(*_VALUES, torch.dtype, torch.device, np.dtype, np.ufunc, logging.Logger),
    *(qml.devices.Device, qml.transforms.core.Transform),
)
# Run without being named.
_IMPLIED = {"__call__", "__getattr__", "__getitem__", "__iter__", "__len__", "__bool__"}
_IMPLIED |= {"forward", "_forward_hooks", "_forward_pre_hooks"}
# Code that names one of these may read any attribute.
_REFLECTION = {"__dict__", "asdict", "attrgetter", "getattr", "hasattr", "vars"}
_REFLECTION |= {"buffers", "children", "modules", "named_parameters", "parameters", "state_dict"}
# Modules and names that lead to what no Python object holds: files, the clock, fresh entropy.
_OUTSIDE_MODULES = {"datetime", "importlib", "io", "os", "pathlib", "secrets", "sys", "time"}
_OUTSIDE_NAMES = {"eval", "exec", "globals", "input", "is_grad_enabled", "open"}
_OUTSIDE_NAMES |= {"fromfile", "genfromtxt", "load", "loadtxt"}
_OUTSIDE_NAMES |= {"Random", "RandomState", "SystemRandom", "default_rng"}


class Watch:
    """`trainable` are the tensors that it found with a gradient, whose values are not watched.

    `owner` is the module that calls the function. `blind` names something that the function
    reaches and that can't be watched. It then counts as always changed.
    """

    def __init__(self, function: object, owner: nn.Module) -> None:
        self._owner = owner
        self._names: set[str] = set()
        self.blind: str | None = None
        known = -1
        # Each function that is found names more attributes, which may hold more functions.
        while known != len(self._names) and not self.blind:
            known = len(self._names)
            self._walk(function)
            self.blind = min(self._names & _OUTSIDE_NAMES, default=self.blind)

    def changed(self) -> bool:
        return not (
            self.blind is None
            and all(_same(parts(), kept) for parts, kept in self._kept)
            and all(torch.equal(tensor, copy) for tensor, copy in self._copies)
        )

    def _walk(self, root: object) -> None:
        self._kept: list[tuple[Parts, list[Any]]] = []
        self._copies: list[tuple[Tensor, Tensor]] = []
        self.trainable: list[Tensor] = []
        waiting, seen, count = [root], set(), 0
        while waiting and not self.blind:
            thing = waiting.pop()
            if isinstance(thing, _INERT) or id(thing) in seen:
                continue
            seen.add(id(thing))
            if (parts := self._parts(thing)) is not None:
                self._kept.append((parts, found := parts()))
                waiting += found
                if (count := count + len(found)) > _MOST_PARTS:
                    self.blind = f"over {_MOST_PARTS:,} objects"

    def _parts(self, thing: Any) -> Parts | None:
        """A function that lists what `thing` holds."""
        if isinstance(thing, Tensor):
            if thing.requires_grad:
                self.trainable.append(thing)
            else:
                self._copies.append((thing, thing.clone()))
            return lambda: [thing.requires_grad, thing.shape, thing.dtype]
        if isinstance(thing, np.ndarray):
            if thing.dtype == object:
                return lambda: list(thing.flat)
            return lambda: [thing.tobytes(), str(thing.shape)]
        if isinstance(thing, dict | MappingProxyType):
            return lambda: [*thing, *thing.values(), getattr(thing, "__dict__", None)]
        if isinstance(thing, list | tuple | set | frozenset | deque):
            return lambda: [*thing, getattr(thing, "__dict__", None)]
        if (home := _home(thing)) in _OUTSIDE_MODULES:
            self.blind = home
            return None
        if isinstance(thing, FunctionType):
            return self._of_function(thing)
        if isinstance(thing, qml.QNode):
            return lambda: [thing.func, thing.device, thing.shots, *thing.compile_pipeline]
        for kind, names in _WRAPPERS:
            if isinstance(thing, kind):
                return lambda: [getattr(thing, name) for name in names]
        if isinstance(thing, ModuleType):
            return None if _is_library(thing.__name__) else self._named([vars(thing)])
        if isinstance(thing, type):
            return self._named(
                _own_classes(thing), _IMPLIED | {"__init__", "compute_decomposition"}
            )
        return self._of_object(thing)

    def _of_function(self, function: FunctionType) -> Parts:
        read, imported = _names_read(function.__code__)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        held = [cell for name, cell in cells if name in read]
        scope = function.__globals__
        if _is_library(scope.get("__name__", "")):
            read = imported = frozenset()
        self._names |= read
        names = [name for name in read if name in scope]
        return lambda: [
            function.__defaults__,
            function.__kwdefaults__,
            *map(_contents, held),
            *map(scope.get, names),
            *map(sys.modules.get, imported),
        ]

    def _of_object(self, thing: Any) -> Parts | None:
        kind = type(thing)
        if kind.__module__.startswith(("qlego_core.", "qlego_pennylane.bridge.")):
            return self._named([thing._parameters]) if isinstance(thing, nn.Module) else None
        if not hasattr(thing, "__dict__") or isinstance(thing, random.Random):
            if _pickled(thing) is None:
                self.blind = f"a {kind.__name__}"
            return lambda: [kind, _pickled(thing)]
        # Code that is not followed may read any attribute of a library's object.
        bases = set(kind.__mro__) - {object, nn.Module}
        if self._names & _REFLECTION or any(_is_library(base.__module__) for base in bases):
            return lambda: [kind, *vars(thing).values()]
        scopes = [vars(thing), *_own_classes(kind)]
        if not isinstance(thing, nn.Module):
            return self._named(scopes, _IMPLIED)
        scopes += [thing._parameters, thing._buffers, thing._modules]
        # The function can't call the model that it is part of.
        inside = any(module is self._owner for module in thing.modules())
        return self._named(scopes, set() if inside else _IMPLIED)

    def _named(self, scopes: list[Any], implied: set[str] | None = None) -> Parts:
        if self._names & _REFLECTION:
            return lambda: [v for scope in scopes for k, v in scope.items() if k not in _MACHINERY]
        names = self._names | (implied or set())
        found = [name for name in names if any(name in scope for scope in scopes)]
        return lambda: [scope.get(name) for scope in scopes for name in found]


_MACHINERY = {"__builtins__", "__dict__", "__loader__", "__spec__", "__weakref__", "_abc_impl"}
_MACHINERY |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__slotnames__"}
_WRAPPERS = (
    (MethodType, ("__self__", "__func__")),
    (partial, ("func", "args", "keywords")),
    (property, ("fget",)),
    (staticmethod, ("__func__",)),
    (classmethod, ("__func__",)),
)


def _same(found: list[Any], kept: list[Any]) -> bool:
    if len(found) != len(kept):
        return False
    return all(map(operator.is_, found, kept)) or all(
        a is b or (type(a) is type(b) and isinstance(a, _VALUES) and a == b)
        for a, b in zip(found, kept, strict=True)
    )


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _home(thing: Any) -> str:
    """The package of a module, a function or a class, or of an object's class."""
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    return str(getattr(thing if callable(thing) else type(thing), "__module__", "")).split(".")[0]


def _own_classes(kind: type) -> list[Mapping[str, Any]]:
    return [vars(base) for base in kind.__mro__ if not _is_library(base.__module__)]


def _contents(cell: CellType) -> object:
    with suppress(ValueError):
        return cell.cell_contents
    return None


def _pickled(thing: object) -> bytes | None:
    """The only view of an object written in C, such as a random generator."""
    with suppress(Exception):
        return pickle.dumps(thing)
    return None


@lru_cache(maxsize=1024)
def _names_read(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The names that the code reads, and the modules that it imports.

    What it only adds to, as in `calls += 1` or `log.append(x)`, isn't read.
    """
    steps = [(step, _start(step)) for step in dis.get_instructions(code)]
    tallies = {at for step, at in steps if step.argrepr == "+=" or step.argval == "append"} - {None}
    names = frozenset(
        step.argval
        for step, at in steps
        if step.opname.startswith(("LOAD_", "IMPORT_FROM"))
        and isinstance(step.argval, str)
        and at not in tallies
    )
    imported = frozenset(step.argval for step, _ in steps if step.opname == "IMPORT_NAME")
    for part in code.co_consts:
        if isinstance(part, CodeType):
            more_names, more_imported = _names_read(part)
            names, imported = names | more_names, imported | more_imported
    return names, imported


def _start(step: dis.Instruction) -> tuple[int | None, int] | None:
    """Where its expression begins in the source."""
    where = step.positions
    return None if not where or where.col_offset is None else (where.lineno, where.col_offset)
