"""Checking `KIND.OPTION=VALUE` settings against what a block declares."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, cast

from pydantic import Field, TypeAdapter, ValidationError

from qlego_core._util.errors import QlegoError, unknown
from qlego_core.registry.records import KINDS, Kind, Option, OptionValue


def by_kind(settings: Mapping[str, Any]) -> dict[Kind, dict[str, Any]]:
    """Sort {"head.entangler": "ring"} into {"head": {"entangler": "ring"}, "feature": {}, ...}."""
    grouped: dict[Kind, dict[str, Any]] = {kind: {} for kind in KINDS}
    for key, value in settings.items():
        kind, dot, name = key.strip().partition(".")
        if not dot:
            raise QlegoError(f"The option {key!r} names no kind. Write it like head.entangler.")
        if kind not in KINDS:
            raise unknown(f"kind of block in the option {key!r}:", kind, KINDS)
        grouped[kind][name] = value
    return grouped


def resolve_options(
    kind: Kind, block: str, declared: Iterable[Option], given: Mapping[str, Any]
) -> dict[str, OptionValue]:
    """Every declared option, with its given value converted to its type, or else its default."""
    options = {option.name: option for option in declared}
    for name in given:
        if name not in options:
            choices = (f"{kind}.{known}" for known in options)
            raise unknown(f"option of {block}:", f"{kind}.{name}", choices)
    return {
        name: option.default if given.get(name) is None else _convert(kind, option, given[name])
        for name, option in options.items()
    }


def _convert(kind: Kind, option: Option, value: object) -> OptionValue:
    if option.type is str and callable(value):
        return cast(OptionValue, value)  # A function serves in place of its import name.
    word = value.strip().lower() if isinstance(value, str) else ""
    if any(fnmatchcase(word, pattern) for pattern in option.words):
        return word
    key = f"{kind}.{option.name}"
    bounds = Field(
        ge=option.minimum, le=option.maximum, allow_inf_nan=False if option.type is float else None
    )
    bounded: Any = Annotated[option.type, bounds]
    try:
        converted: OptionValue = TypeAdapter(bounded).validate_python(
            str(value) if option.type is str else value
        )
    except ValidationError as error:
        also = f" It also takes {' or '.join(option.words)}." if option.words else ""
        raise QlegoError(f"{key}={value}: {error.errors()[0]['msg'].lower()}.{also}") from None
    if option.choices and converted not in option.choices:
        raise unknown(f"value of {key}:", str(value), option.choices)
    return converted
