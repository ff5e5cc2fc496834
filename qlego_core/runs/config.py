"""What a run is asked to be: `assemble`'s flags as one value, and the TOML file that holds them."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.wording import CAPS, setting
from qlego_core.blocks.module import ModuleHead, as_head
from qlego_core.circuit.noise import Noise
from qlego_core.data.spec import DataSpec
from qlego_core.registry.records import KINDS
from qlego_core.training.spec import PATH_FLAGS, Objects, RunSettings

PRESETS: dict[str, dict[str, Any]] = {"paper": {"qubits": 20, "layers": 6, "lr": 0.001}}

_MOST_LR = 1e30  # Adam's first step is ten times the rate, and must fit in a float32.

IN_PYTHON = "arrays passed in Python"


class RunConfig(RunSettings):
    """What the user asked for. `resolve` turns it into a `RunSpec`, by filling in the rest."""

    @property
    def given(self) -> set[str]:
        """The fields and options that were set. No default and no search may change them."""
        return {*self.model_fields_set, *self.options}

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> RunConfig:
        """From flat settings: this class's fields, `DataSpec`'s and `preset`. None is left out."""
        given = {k: value for k, value in split_auto_shots(flags).items() if value is not None}
        if (preset := given.pop("preset", None)) is not None:
            if str(preset) not in PRESETS:
                raise unknown("preset", str(preset), PRESETS)
            given = PRESETS[preset] | given
        data = {name: given.pop(name) for name in DataSpec.model_fields if name in given}
        try:
            config = cls(**given, data=DataSpec(**data))
        except ValidationError as error:
            raise setting_error(error) from None
        if config.lr != "theorem3" and config.lr > _MOST_LR:
            raise QlegoError(f"{setting('lr', config.lr)} would overflow. Try about 0.02.")
        Noise.parse(config.noise)
        return config

    @classmethod
    def from_python(cls, given: Mapping[str, Any]) -> tuple[RunConfig, Objects]:
        """As `from_flags`, with the blocks and functions that are objects set apart."""
        given = {**given, "head": as_head(given.get("head"))}
        objects: dict[str, object]
        objects = {k: given[k] for k in KINDS if not isinstance(given.get(k), str | None)}
        flags = {name: value for name, value in given.items() if name not in objects}
        if isinstance(own := objects.get("head"), ModuleHead):
            flags["head"] = own.block_name
        if isinstance(options := flags.get("options"), Mapping):
            objects |= {key: value for key, value in options.items() if callable(value)}
            flags["options"] = {key: value for key, value in options.items() if key not in objects}
        return cls.from_flags(flags), objects

    def without_caps(self) -> RunConfig:
        """A cap holds for one command, so it is never stored."""
        options = {k: v for k, v in self.options.items() if not k.startswith("backend.max_")}
        return self.model_copy(update={"options": options})


def split_auto_shots(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Shots of "auto" as a field of their own, so that `shots` is always a number."""
    automatic = str(flags.get("shots")).strip().lower() == "auto"
    return dict(flags) | ({"shots": None, "auto_shots": True} if automatic else {})


def setting_error(error: ValidationError) -> QlegoError:
    first = error.errors()[0]
    return QlegoError(f"{first['loc'][0]} = {first['input']!r}: {first['msg'].lower()}.")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn ["head.entangler=ring"] into {"head.entangler": "ring"}."""
    options: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = str(assignment).partition("=")
        if not equals:
            raise QlegoError(
                f"The option {assignment} has no value. "
                f"Write it like {setting('head.entangler', 'ring')}."
            )
        key, value = key.strip(), value.strip()
        if options.setdefault(key, value) != value:
            raise QlegoError(f"{key} is set twice, to {options[key]} and to {value}. Keep one.")
    return options


def read_config(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    """The flat settings in a TOML file whose keys are among `keys`, with [set] as `options`.

    A key is a flag's name, with hyphens or underscores. A file's path counts from the TOML file.
    """
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        repr(document)  # Dotted keys nest without end, and a message could not show them.
    except UnicodeDecodeError:
        raise QlegoError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise QlegoError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise QlegoError(f"{path} nests its values too deeply to be settings.") from None
    if not document:
        raise QlegoError(f"{path} holds no settings.")
    return settings_in(document, keys, path, str(path))


def settings_in(
    table: Mapping[str, Any], keys: Iterable[str], file: Path | None, where: str
) -> dict[str, Any]:
    """The flat settings in one table of a TOML file. `where` is what messages call it."""
    known = {*keys, "set"}
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in known:
            raise unknown(f"key in {where}:", key, known)
        if name in settings:
            raise QlegoError(f"{where} gives {name} twice.")
        if name in PATH_FLAGS and value == "":
            raise QlegoError(f"{where} gives {key} no value. Fill it in, or remove the line.")
        settings[name] = _relative_to(file, value) if name in PATH_FLAGS else value
    options = _flatten_options(settings.pop("set", {}))
    if options.get("feature.weights"):
        options["feature.weights"] = _relative_to(file, options["feature.weights"])
    return settings | {"options": options}


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Flat settings, of which later ones win, with the caps moved into `options`."""
    merged: dict[str, Any] = {"options": {}}
    for layer in layers:
        options = dict(layer.get("options") or {})
        for name in layer.keys() & CAPS:
            if (key := f"backend.{name}") in options:
                raise QlegoError(f"{setting(name)} and {setting(key)} are the same cap. Give one.")
            options[key] = layer[name]
        options = merged["options"] | options
        merged |= {k: v for k, v in layer.items() if k not in CAPS} | {"options": options}
    return merged


def _relative_to(file: Path | None, name: Any) -> Any:
    """A path, or each of a list, as it counts from the TOML file if it is found there."""
    if isinstance(name, list):
        return [_relative_to(file, item) for item in name]
    return str(file.parent / str(name)) if file and (file.parent / str(name)).exists() else name


def _flatten_options(table: object) -> dict[str, Any]:
    """The options in a [set] table, whose dotted keys TOML nests, or in a list of KEY=VALUE."""
    if not isinstance(table, dict):
        return parse_assignments(table if isinstance(table, list) else [str(table)])
    nested = {key: value for key, value in table.items() if isinstance(value, dict)}
    flat = {f"{key}.{name}": v for key, inner in nested.items() for name, v in inner.items()}
    return {key: value for key, value in table.items() if key not in nested} | flat
