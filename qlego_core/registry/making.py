"""From a block's name and options, or a caller's object, to a block ready for use."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import qlego_core
from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.protocols.backend import Backend
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.registry.options import resolve_options
from qlego_core.registry.records import Kind, Option, OptionValue

T = TypeVar("T")

# By their public names, since some import torch, and a backend is made without it.
_BASES: dict[Kind, tuple[str, ...]] = {
    "feature": ("FeatureBlock",),
    "encoder": ("Encoder",),
    "head": ("QuantumHead", "ClassicalHead", "SolvedHead"),
    "backend": ("Backend",),
}
_WEIGHTS = Option("weights", str, None, "A file that `qlego pretrain` wrote, used frozen")
_READOUT = Option(
    "readout",
    str,
    None,
    "From expectations to outputs (default: by the task, the classes and the width)",
    choices=("pooled", "first", "linear", "centred"),
)
# A new run resolves it to "linear". Stored runs that lack it started at random.
_START = Option(
    "start",
    str,
    "random",
    "The first weights. A new run takes linear, which imitates logistic or ridge regression",
    choices=("linear", "random"),
)


@dataclass(frozen=True, eq=False)
class Block(Generic[T]):
    """A block with every option resolved. `packaged` is False for an object passed in Python."""

    kind: Kind
    name: str
    instance: T
    options: Mapping[str, OptionValue]
    local: frozenset[str]
    packaged: bool

    @property
    def stored_options(self) -> dict[str, OptionValue]:
        """The options that describe the model, and not this machine or this call's budget."""
        return {k: _stored(value) for k, value in self.options.items() if k not in self.local}

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A backend may hold clients and compiled code, so a copy is made afresh from its name.
        if self.kind == "backend" and self.packaged:
            return make_block, (self.kind, self.name, self.stored_options)
        return super().__reduce_ex__(protocol)


def _stored(value: Any) -> Any:
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return f"{value.__module__}:{name}" if callable(value) else value


def make_block(kind: Kind, block: object, given: Mapping[str, Any]) -> Block[Any]:
    """Make the block that a name stands for, or adopt an object. `given` has no kind prefixes."""
    if isinstance(block, str):
        name, own, cls = block, registry.find(kind, block).options, registry.load_class(kind, block)
    else:
        name, own, cls = block_name(block), (), type(block)
    allowed = tuple(getattr(qlego_core, base) for base in _BASES[kind])
    if not (isinstance(cls, type) and issubclass(cls, allowed)) and not hasattr(cls, "block_name"):
        bases = " or ".join(f"qlego_core.{base}" for base in _BASES[kind])
        raise QlegoError(f"A {kind} is a name or an instance of {bases}, and {name} is neither.")
    declared = (*core_options(cls), *own)
    options = resolve_options(kind, name, declared, given)
    if isinstance(block, str):
        instance = cls(**{option.name: options[option.name] for option in own})
    else:
        # Fitting and training change a block, and the caller's object may serve several models.
        instance = block if kind == "backend" else copy.deepcopy(block)
    local = frozenset(option.name for option in declared if option.local)
    return Block(kind, name, instance, options, local, packaged=isinstance(block, str))


def block_name(block: object) -> str:
    """What a run calls a block that was given as an object."""
    return getattr(block, "block_name", type(block).__name__)


def core_options(cls: type) -> tuple[Option, ...]:
    """The options that the core honours on behalf of a block of this class."""
    if issubclass(cls, FeatureBlock):
        choices = ("pca", "random", "none")
        summary = "From the block's features to the encoder's width"
        projection = Option("projection", str, cls.projection, summary, choices=choices)
        return (projection, _WEIGHTS) if cls.pretrainable else (projection,)
    start = (_START,) if getattr(cls, "starts_linear", False) else ()
    if not issubclass(cls, Backend) and issubclass(cls, qlego_core.QuantumHead):
        return (_READOUT, *start)
    return start or getattr(cls, "_core_options", ())
