"""A setting that cells share goes to those that can honour it. One that none can is an error.

So with the heads `vqc` and `mlp`, shots are sampled for the circuit and the other is left alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qlego_core import registry
from qlego_core.analysis.studies.cells import Cell
from qlego_core.protocols.solved import SolvedHead
from qlego_core.protocols.trained import ClassicalHead
from qlego_core.registry.making import core_options
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind
from qlego_core.runs.config import RunConfig

_CIRCUIT_SETTINGS: dict[str, Any] = {"backend": "sim", "auto_shots": False} | dict.fromkeys(
    ["shots", "noise", "gradient"]
)
_OF_DESCENT = ("epochs", "patience", "lr", "weight_decay")

_Table = Mapping[str, Any]


def distribute_settings(asked: Sequence[tuple[Cell, _Table]]) -> list[Cell]:
    """Each cell, given with its [[cell]] table, without the settings that are meant for others.

    A setting that suits no cell stays in, so that assembling refuses it in its own words.
    """
    unsuited = [(cell, table, _unsuited(cell)) for cell, table in asked]
    used = {_scope(table, key) for cell, table, keys in unsuited for key in _given(cell) - keys}
    return [
        _without(cell, {key for key in keys if _scope(table, key) in used})
        for cell, table, keys in unsuited
    ]


def with_classical_head(config: RunConfig, head: str) -> RunConfig:
    """The same features and training, for a classical head with its default options."""
    options = {key: value for key, value in config.options.items() if key.startswith("feature.")}
    return config.model_copy(update={"head": head, "options": options, **_CIRCUIT_SETTINGS})


def _scope(table: _Table, key: str) -> tuple[int | None, str]:
    """The setting, with the [[cell]] table that gave it if it isn't the whole study's."""
    return id(table) if key in table or key in table["options"] else None, key


def _given(cell: Cell) -> set[str]:
    changed = (k for k, plain in _CIRCUIT_SETTINGS.items() if getattr(cell.asked, k) != plain)
    return {*changed, *cell.asked.options, *cell.asked.given.intersection(_OF_DESCENT)}


def _unsuited(cell: Cell) -> set[str]:
    config, objects = cell.config, cell.objects

    def class_of(kind: Kind) -> type:
        given = objects.get(kind)
        return registry.load_class(kind, getattr(config, kind)) if given is None else type(given)

    classical = issubclass(class_of("head"), ClassicalHead)
    keys = _given(cell) & set(_CIRCUIT_SETTINGS) if classical else set()
    if issubclass(class_of("head"), SolvedHead) and cell.asked.head != "auto":
        keys = _given(cell) & set(_OF_DESCENT)
    for kind, names in by_kind(cell.asked.options).items():
        declared = set()
        if names and not (classical and kind in ("encoder", "backend")):
            own = () if kind in objects else registry.find(kind, getattr(config, kind)).options
            declared = {option.name for option in (*own, *core_options(class_of(kind)))}
        keys |= {f"{kind}.{name}" for name in names.keys() - declared}
    return keys


def _without(cell: Cell, keys: set[str]) -> Cell:
    options = {key: value for key, value in cell.asked.options.items() if key not in keys}
    lifted = {name: value for name, value in _CIRCUIT_SETTINGS.items() if name in keys}
    asked = cell.asked.model_copy(update={"options": options, **lifted})
    return replace(cell, asked=asked, unused=tuple(name for name in _OF_DESCENT if name in keys))
