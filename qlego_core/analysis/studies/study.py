"""What a study is asked to be: `compare`'s flags or a TOML file, with every list multiplied out."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.importing import import_named
from qlego_core._util.wording import CAPS, setting
from qlego_core.blocks.module import as_head
from qlego_core.circuit.noise import Noise, noise_spec
from qlego_core.data.spec import DataSpec
from qlego_core.registry.records import KINDS
from qlego_core.runs.config import RunConfig, setting_error, settings_in
from qlego_core.training.spec import Objects

MAX_CELLS = 200
MAX_SEEDS = 1000
MAX_TUNE = 7

AXES = ("data", *KINDS, "qubits", "layers", "shots", "noise", "train_size")
_HOLD_COMMAS = ("data", "noise")
_CELL_KEYS = {*RunConfig.model_fields, *DataSpec.model_fields, *AXES, "search", "name", "set"}
_CELL_KEYS -= {"options", "seed", "tune"}

Metric = Literal[
    "accuracy", "balanced_accuracy", "roc_auc", "average_precision", "rmse", "mae", "r2"
]

_EXAMPLE = "sklearn.ensemble:RandomForestClassifier"
TestSettings = Mapping[str, Any]
"""The noise, the shots or both that a trained model is tested under, in place of its own."""


class Rules(BaseModel):
    """What holds for the whole study. Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    title: str | None = None
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 10
    tune: Annotated[int, Field(ge=1, le=MAX_TUNE)] = 3
    controls: bool = True
    metric: Metric | None = None
    reference: str | None = None
    estimators: Any = ()
    test_noise: Any = None
    test_shots: Any = None


KEYS = {*_CELL_KEYS, *Rules.model_fields, "seed", "preset", "cell", "out", *CAPS} - {"name", "set"}
"""What a study file or a Python caller may set, beside the blocks' options."""


@dataclass(frozen=True, eq=False)
class CellConfig:
    """A cell as it was asked for. `table` is its [[cell]] table, which it may share with others."""

    config: RunConfig
    objects: Objects
    train_size: float | None
    table: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Study:
    rules: Rules
    cells: list[CellConfig]

    @cached_property
    def estimators(self) -> list[tuple[str, Any]]:
        return named_estimators(self.rules.estimators)

    @cached_property
    def tests(self) -> Sequence[TestSettings]:
        """Each combination of noise and shots that a trained circuit is also tested under."""
        given = {"noise": self.rules.test_noise, "shots": self.rules.test_shots}
        axes = {k: _values(f"test_{k}", value) for k, value in given.items() if value is not None}
        tests = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        for test in (test for test in tests if test.get("shots")):
            checked = RunConfig.from_flags(test)
            test["shots"] = "auto" if checked.auto_shots else checked.shots
        return tests

    @property
    def seeds(self) -> range:
        """The first also seeds generated data, which all the others then split anew."""
        first = self.cells[0].config.seed
        return range(first, first + self.rules.seeds)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], file: Path | None = None) -> Study:
        """From flat settings: those of `RunConfig.from_flags` and `Rules`, and `cell`."""
        shared = dict(settings)
        given = {name: shared.pop(name) for name in Rules.model_fields if name in shared}
        tables = _cell_tables(shared.pop("cell", [{}]), file)
        for name in shared.keys() - {"options"}:
            if all(name in table for table in tables):
                raise QlegoError(
                    f"Every [[cell]] of {file} sets its own {name}, so {name} = {shared[name]!r} "
                    "would change nothing. Leave it out, or edit the cells."
                )
        grids = [_grid(shared, table) for table in tables]
        _check_size(sum(math.prod(map(len, grid.values())) for grid in grids))
        cells = [
            w for grid, table in zip(grids, tables, strict=True) for w in _cell_configs(grid, table)
        ]
        fixed_rate = any(cell.config.lr == "theorem3" for cell in cells)
        if fixed_rate and given.setdefault("tune", 1) != 1:
            raise QlegoError(
                f"{setting('lr', 'theorem3')} fixes the learning rate. Leave out {setting('tune')}."
            )
        if isinstance(tune := given.get("tune"), int) and tune > MAX_TUNE:
            raise QlegoError(
                f"{setting('tune')} counts the values of each setting here, at most {MAX_TUNE}. "
                f"For a search of {tune} candidates on each split, give {setting('search', tune)}."
            )
        if isinstance(given.get("controls"), Mapping | list | tuple):
            raise QlegoError(f"controls is true or false. Add your own as {setting('estimators')}.")
        try:
            study = cls(Rules(**given), cells)
        except ValidationError as error:
            raise setting_error(error) from None
        _check_size(len(cells) * len(study.tests))
        return study


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise QlegoError(
            f"These lists multiply to {cells:,} cells, and a study takes at most {MAX_CELLS}. "
            "Shorten a list, or split the study."
        )


def _cell_tables(tables: object, file: Path | None) -> list[dict[str, Any]]:
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        raise QlegoError(f"{file}: start each cell with the line [[cell]], in double brackets.")
    return [_cell_table(table, file) for table in tables]


def _cell_table(table: Mapping[str, Any], file: Path | None) -> dict[str, Any]:
    for key in table:
        if (name := key.lower()) in (*Rules.model_fields, "seed", "preset", "out"):
            hint = " A cell's own search is written search = N." if name == "tune" else ""
            raise QlegoError(
                f"{file}: {key} holds for the whole study. Move it above the first [[cell]].{hint}"
            )
    return settings_in(table, _CELL_KEYS, file, f"{file}'s [[cell]]")


def _grid(shared: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values that each setting takes, the axes first. An option's name starts with a dot."""
    options = {**shared.get("options", {}), **table["options"]}
    merged = {**shared, **table}
    for name in ("name", "options"):
        merged.pop(name, None)
    axes = {name: _values(name, merged.pop(name)) for name in AXES if name in merged}
    axes |= {f".{key}": _option_values(key, value) for key, value in options.items()}
    for name, value in merged.items():
        if isinstance(value, list) and not name.endswith(("column", "columns")):
            raise QlegoError(
                f"{name} can't be a list: only {', '.join(AXES)} and blocks' options can. Write a "
                "[[cell]] for each value."
            )
    return axes | {name: [value] for name, value in merged.items()}


def _values(name: str, given: Any) -> list[Any]:
    axis, values = name.removeprefix("test_"), list[Any]()
    for value in _listed(given):
        if axis in KINDS and not isinstance(value, str):
            values.append(value)
        elif isinstance(value, Noise):
            values.append(noise_spec(value))
        else:
            words = [str(value)] if axis in _HOLD_COMMAS else str(value).split(",")
            values += filter(None, words if axis == "data" else map(str.strip, words))
    if not values:
        raise QlegoError(f"{name} = {given!r} names nothing. Give a value, or leave it out.")
    # Read as a list, "1,024" would be a cell with one shot and a cell with 24.
    if axis in ("shots", "train_size") and any(re.match(r"0\d", value) for value in values):
        raise QlegoError(
            f"{setting(name, given)}: commas separate cells here. Write numbers without them, as "
            f"in {setting(name, '100,1000')}."
        )
    if axis == "shots":
        return [None if value.lower() in ("exact", "none") else value for value in values]
    if axis == "head":
        return [*map(as_head, values)]
    if axis == "train_size":
        return [*map(_train_size, values)]
    if axis == "noise":
        return [value if Noise.parse(str(value)) else None for value in values]
    return values


def _listed(given: Any) -> list[Any]:
    is_list = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
    return [*getattr(given, "tolist", lambda: given)()] if is_list else [given]


def _train_size(text: str) -> float | None:
    if text.lower() in ("all", "none"):
        return None
    if not (re.fullmatch(r"\d*\.?\d+", text) and 0 < float(text) < math.inf):
        raise QlegoError(
            f"{setting('train_size', text)}: give a number, a share such as 0.25, or all."
        )
    return float(text)


def _option_values(key: str, given: Any) -> list[Any]:
    """Commas separate values, unless the option is free text, which may hold them."""
    kind, _, name = key.partition(".")
    blocks = (entry.info for entry in registry.entries() if entry.kind == kind and entry.info)
    options = (option for block in blocks for option in block.options)
    free = name == "weights" or any((o.name, o.type, o.choices) == (name, str, ()) for o in options)
    split = isinstance(given, str) and "," in given and not free
    if not (
        values := [*filter(None, map(str.strip, given.split(",")))] if split else _listed(given)
    ):
        raise QlegoError(f"{key} = {given!r} names nothing. Give a value, or leave it out.")
    if len(values) > 1 and key.removeprefix("backend.") in CAPS:
        raise QlegoError(f"{key} = {given!r}: one cap covers the study. Write one plain number.")
    return values


def _cell_configs(grid: Mapping[str, list[Any]], table: Mapping[str, Any]) -> Iterator[CellConfig]:
    for kind in KINDS:
        for name in (name for name in grid.get(kind, ()) if isinstance(name, str)):
            registry.find(kind, name)
    for values in product(*grid.values()):
        given = dict(zip(grid, values, strict=True))
        given["options"] = {key[1:]: given.pop(key) for key in grid if key.startswith(".")}
        size, given["tune"] = given.pop("train_size", None), given.pop("search", None)
        yield CellConfig(*RunConfig.from_python(given), size, table)


def named_estimators(given: Any) -> list[tuple[str, Any]]:
    """From one, a list or a mapping by name. Each is an object, a class, or an import name."""
    if isinstance(given, Mapping):
        return [(str(name), _estimator(each)) for name, each in given.items()]
    listed = given if isinstance(given, list | tuple) else [given]
    return [(_name(estimator), estimator) for estimator in map(_estimator, listed)]


def _estimator(given: Any) -> Any:
    example = f"{_EXAMPLE}, or as mine:model for the object model in mine.py"
    found = import_named(given, "estimator", example) if isinstance(given, str) else given
    if not all(hasattr(found, method) for method in ("fit", "get_params", "__sklearn_tags__")):
        raise QlegoError(
            f"{given!r} is not a scikit-learn estimator. Give one as in "
            f"{setting('estimators', _EXAMPLE)}."
        )
    try:
        return found() if isinstance(found, type) else found
    except TypeError as error:
        raise QlegoError(
            f"{error}. Make the estimator in a module, and name that object."
        ) from None


def _name(estimator: Any) -> str:
    """A pipeline is named by its last step."""
    return _name(estimator[-1]) if hasattr(estimator, "steps") else type(estimator).__name__
