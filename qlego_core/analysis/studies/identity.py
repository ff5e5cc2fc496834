"""What names a trial and a study's folder: the content that shapes the result, and nothing else.

A later setting counts only where it leaves its default, so adding one changes no name. Raise
`IDENTITY` when the same settings come to give other numbers, as when such a default changes.
"""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qlego_core import registry
from qlego_core._util.seeds import digest_of
from qlego_core.circuit.noise import Noise
from qlego_core.migrations.trials import FIRST_SETTINGS
from qlego_core.registry.making import core_options
from qlego_core.registry.records import KINDS, Kind, OptionValue
from qlego_core.runs.config import RunConfig
from qlego_core.runs.manifest import Manifest

IDENTITY = 2

# Like `FIRST_SETTINGS`, these always count.
_FIRST_DATA = {"data": "quantum-dots"} | dict.fromkeys(
    ["labels", "label_column", "group_column", "negatives", "test_data"]
)
_NOT_THE_MODEL = {"data", "seed", "noise", "options"}


def trial_recipe(
    manifest: Manifest, data: str, width: int, variant: str, tune: int
) -> dict[str, Any]:
    """All that shapes a trial but its seed: no name, no path, no cap and no version.

    `options` are those that leave their default, with a file of weights as its hash. `noise` has
    the channels that are on, and `code` the hash of each block that a third party wrote.
    """
    spec = manifest.config
    later = spec.model_dump(mode="json", exclude=_NOT_THE_MODEL, exclude_defaults=True)
    names: dict[Kind, str] = {kind: getattr(spec, kind) for kind in KINDS}
    return {
        "data": data,
        "settings": later | spec.model_dump(mode="json", include=set(FIRST_SETTINGS)),
        "options": _chosen_options(names, spec.options),
        "noise": {name: rate for name, rate in asdict(Noise.parse(spec.noise)).items() if rate},
        "width": width,
        "circuit": manifest.circuit.digest if manifest.circuit else None,
        "code": {k: _code(k, n) for k, n in names.items() if not registry.is_first_party(k, n)},
        "variant": variant,
        "tune": tune,
    }


def recipe_digest(recipe: Mapping[str, Any]) -> str:
    return digest_of([IDENTITY, recipe])


def folder_name(configs: Iterable[RunConfig], train_sizes: Iterable[float | None] = ()) -> str:
    """The same for the same cells as they were typed, whatever the cap or today's defaults."""
    return f"compare-{digest_of([*map(_as_typed, configs), *filter(None, train_sizes)])[:8]}"


def weights_digest(weights: OptionValue) -> str | None:
    path = Path(str(weights or "")).expanduser()
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _chosen_options(
    names: Mapping[Kind, str], options: Mapping[str, OptionValue]
) -> dict[str, OptionValue]:
    defaults: dict[str, OptionValue] = {}
    for kind, name in names.items():
        own, core = registry.find(kind, name).options, core_options(registry.load_class(kind, name))
        defaults |= {f"{kind}.{option.name}": option.default for option in (*own, *core)}
    chosen = {key: value for key, value in options.items() if value != defaults.get(key)}
    if content := weights_digest(chosen.get("feature.weights")):
        chosen["feature.weights"] = content
    return chosen


def _code(kind: Kind, name: str) -> str:
    """A block that is being written changes its code without changing its version."""
    cls = registry.load_class(kind, name)
    file = Path(inspect.getfile(cls))
    in_a_package = "." in cls.__module__ or file.name == "__init__.py"
    files = sorted(file.parent.rglob("*.py")) if in_a_package else [file]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _as_typed(config: RunConfig) -> dict[str, Any]:
    def over(first: Mapping[str, Any], model: Any) -> dict[str, Any]:
        typed = model.model_dump(mode="json", include=set(first), exclude_unset=True)
        return {**model.model_dump(mode="json", exclude_defaults=True), **first, **typed}

    settings = over(FIRST_SETTINGS | {"seed": 0, "noise": None}, config)
    # Studies that were begun before there was another start are found under this one.
    options = config.without_caps().options.items() - {("head.start", "random")}
    return settings | {
        "options": dict(options),
        "data": over(_FIRST_DATA, config.data),
    }
