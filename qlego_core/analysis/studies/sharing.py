"""A setting that cells share goes to those that can honour it. One that none can is an error.

So with the heads `vqc` and `mlp`, shots are sampled for the circuit and the other is left alone.
"""

from collections.abc import Sequence

from qlego_core import registry
from qlego_core.analysis.studies.study import Wanted
from qlego_core.protocols.trained import ClassicalHead
from qlego_core.registry.making import core_options
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind
from qlego_core.runs.config import RunConfig

_CIRCUIT_SETTINGS = {"backend": "sim", "shots": None, "noise": None, "gradient": None}


def honoured_configs(wanted: Sequence[Wanted]) -> list[RunConfig]:
    """Each cell's config, without the settings that are meant for other cells.

    A setting that suits no cell stays in, so that assembling refuses it in its own words.
    """
    unsuited = [_unsuited(cell) for cell in wanted]
    honoured = {
        _scope(cell, key)
        for cell, keys in zip(wanted, unsuited, strict=True)
        for key in _given(cell.config) - keys
    }
    return [
        _without(cell.config, {key for key in keys if _scope(cell, key) in honoured})
        for cell, keys in zip(wanted, unsuited, strict=True)
    ]


def with_classical_head(config: RunConfig, head: str) -> RunConfig:
    """The same features and training, for a classical head with its default options."""
    options = {key: value for key, value in config.options.items() if key.startswith("feature.")}
    return config.model_copy(update={"head": head, "options": options, **_CIRCUIT_SETTINGS})


def _scope(cell: Wanted, key: str) -> tuple[int | None, str]:
    """The setting, with the [[cell]] table that gave it if it isn't the whole study's."""
    own = key in cell.table or key in cell.table["options"]
    return id(cell.table) if own else None, key


def _given(config: RunConfig) -> set[str]:
    changed = (name for name, value in _CIRCUIT_SETTINGS.items() if getattr(config, name) != value)
    return {*changed, *config.options}


def _unsuited(cell: Wanted) -> set[str]:
    config, objects = cell.config, cell.objects

    def class_of(kind: Kind) -> type:
        given = objects.get(kind)
        return registry.load_class(kind, getattr(config, kind)) if given is None else type(given)

    classical = issubclass(class_of("head"), ClassicalHead)
    keys = _given(config) & set(_CIRCUIT_SETTINGS) if classical else set()
    for kind, names in by_kind(config.options).items():
        declared = set()
        if names and not (classical and kind in ("encoder", "backend")):
            own = () if kind in objects else registry.find(kind, getattr(config, kind)).options
            declared = {option.name for option in (*own, *core_options(class_of(kind)))}
        keys |= {f"{kind}.{name}" for name in names.keys() - declared}
    return keys


def _without(config: RunConfig, keys: set[str]) -> RunConfig:
    options = {key: value for key, value in config.options.items() if key not in keys}
    lifted = {name: value for name, value in _CIRCUIT_SETTINGS.items() if name in keys}
    return config.model_copy(update={"options": options, **lifted})
