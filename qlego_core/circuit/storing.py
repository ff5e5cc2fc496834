"""A circuit as the JSON of a run's manifest, and back."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args

from qlego_core.circuit.gates import Gate, Slot
from qlego_core.circuit.outputs import Output, Pauli

# Released manifests name no kinds, so these are told by a field of their own.
_BY_FIELD = {"name": Gate, "index": Slot, "letters": Pauli}
_BY_KIND = {kind.__name__: kind for kind in get_args(Output) if kind is not Pauli}


def to_json(value: Any) -> Any:
    if is_dataclass(value):
        kind = type(value).__name__
        given = {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
        used = {name: each for name, each in given.items() if each is not None or name == "angle"}
        return {"kind": kind, **used} if kind in _BY_KIND else used
    if isinstance(value, tuple):
        return [to_json(each) for each in value]
    return repr(value) if isinstance(value, complex) else value


def from_json(value: Any) -> Any:
    """Gates, slots and outputs, however deep. Their constructors read complex numbers' text."""
    if isinstance(value, list | tuple):
        return [from_json(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    given = {name: from_json(each) for name, each in value.items()}
    if "kind" in given:
        return _BY_KIND[given.pop("kind")](**given)
    return next((kind(**given) for name, kind in _BY_FIELD.items() if name in given), given)
