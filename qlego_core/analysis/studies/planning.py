"""From studies as they were asked for to checked cells, with their controls. Nothing is trained."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import CIRCUIT_SETTINGS, Cell
from qlego_core.analysis.studies.controls import (
    as_rival,
    controls,
    estimator_cell,
    size_matched,
    sizes,
)
from qlego_core.analysis.studies.naming import called, named
from qlego_core.analysis.studies.sources import Source
from qlego_core.analysis.studies.study import CellConfig, Metric, Study, TestSettings
from qlego_core.blocks.module import ModuleHead
from qlego_core.data.corpus import Corpus
from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec
from qlego_core.protocols.solved import SolvedHead
from qlego_core.protocols.trained import ClassicalHead
from qlego_core.registry.making import core_options
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.config import IN_PYTHON
from qlego_core.training.model import seeded_torch
from qlego_core.training.module import ModuleModel

_OF_DESCENT = ("epochs", "patience", "lr", "weight_decay")

_Table = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class StudyPlan:
    """`references` names one cell of each family, which meets the others.

    `untouched` are the circuits of a sweep of noise, trained without it and tested under each
    level. They are drawn beside the retrained ones, and are in no comparison.
    """

    study: Study
    cells: list[Cell]
    metric: Metric
    references: list[str]
    untouched: list[Cell]

    @property
    def seeds(self) -> range:
        return max((cell.seeds for cell in self.cells), key=len)

    def families(self) -> list[list[Cell]]:
        """The cells by the samples that they are trained and tested on."""
        return _families(self.cells)


def plan_studies(
    studies: Sequence[Study],
    progress: Progress,
    corpus: Corpus | None = None,
    defaults: Mapping[str, OptionValue] | None = None,
) -> list[StudyPlan]:
    """Studies that run together read their data once, and share their settings' fate.

    `corpus` has the samples that were passed in Python. `defaults` go to the cells that they suit.
    """
    sources: dict[DataSpec, Source] = {}

    def cell_for(request: CellConfig, study: Study) -> Cell:
        if (spec := request.config.data) not in sources:
            given, seed = corpus if spec.data == IN_PYTHON else None, study.seeds[0]
            found = given or read(spec, seed, progress, request.config.feature)
            sources[spec] = Source.of(spec, found, seed, progress)
        source = sources[spec]
        return Cell(
            name=str(request.table.get("name", "")),
            asked=request.config,
            objects=request.objects,
            source=source,
            seeds=study.seeds[: len(source.test_sets) or None],
            train_size=source.train_size(request.train_size),
            tune=study.rules.tune,
        )

    asked = [(cell_for(request, s), request.table) for s in studies for request in s.cells]
    cells = (_with_defaults(cell, defaults or {}, progress) for cell in distribute_settings(asked))
    return [_plan(s, [next(cells).checked(progress) for _ in s.cells], progress) for s in studies]


def _with_defaults(cell: Cell, defaults: Mapping[str, OptionValue], progress: Progress) -> Cell:
    unset = defaults.keys() - cell.asked.options.keys()
    if not (taken := {key: defaults[key] for key in unset & cell.config.options.keys()}):
        return cell
    typed = ", ".join(setting(*option) for option in taken.items())
    progress.note(f"An earlier release began this study, so it goes on with {typed}.")
    return replace(cell, asked=cell.asked.with_options(taken))


def _plan(study: Study, asked: list[Cell], progress: Progress) -> StudyPlan:
    if all(cell.error for cell in asked):
        raise QlegoError(str(asked[0].error))
    if any(study.tests) and not any(cell.quantum or cell.error for cell in asked):
        name = setting(f"test_{next(iter(study.tests[0]))}")
        raise QlegoError(f"No cell runs a circuit, so none can honour {name}. Add a quantum head.")
    rules, metric = study.rules, _metric(study, asked)
    tests: list[TestSettings] = [{}, *study.tests]
    asked = [
        c.tested_with(test, progress) for c in asked for test in tests if c.quantum or not test
    ]
    if refused := next((cell.error for cell in asked if cell.test and cell.error), None):
        raise QlegoError(refused)
    sized = (size_matched(cell, family, progress) for family in _families(asked) for cell in family)
    asked, cells = _distinct(sized), []
    # Controls follow the reference, so it is looked for before there are any.
    early = named([*asked, *(size for family in _families(asked) for size in sizes(family))])
    for family, names in zip(_families(asked), _families(early), strict=True):
        tuned = [*sizes(family)]
        picked = called(rules.reference, names)
        chosen = [
            cell for cell, name in zip([*family, *tuned], names, strict=True) if name in picked
        ]
        first = next((cell for cell in (*chosen, *family) if cell.prepared), None)
        if first and first.quantum and rules.controls:
            # A classical head that was asked for stands in for the control of its name.
            members = [member for cell in tuned for member in cell.among]
            family = [cell if cell in members else as_rival(cell, first) for cell in family]
        cells += [*family, *(cell for cell in tuned if rules.controls or cell in chosen)]
        if first:
            cells += controls(first, family, progress) if rules.controls else ()
            cells += (estimator_cell(first, *each, progress) for each in study.estimators)
    cells = _distinct(cells)
    untouched = named(_distinct([*cells, *_untouched(cells, progress)]))[len(cells) :]
    cells = named(cells)
    references = [_reference(rules.reference, family) for family in _families(cells)]
    return StudyPlan(study, cells, metric, references, untouched)


def _untouched(cells: Sequence[Cell], progress: Progress) -> Iterator[Cell]:
    circuits = [c for c in cells if c.quantum and not (c.control or c.billed or "noise" in c.test)]
    if len({cell.asked.noise for cell in circuits}) < 2:
        return
    for cell in circuits:
        clean = replace(cell, asked=cell.asked.with_settings({"noise": None})).checked(progress)
        if clean.prepared:
            yield clean
            yield clean.tested_with({**cell.test, "noise": cell.asked.noise}, progress)


def _families(cells: Iterable[Cell]) -> list[list[Cell]]:
    families: dict[object, list[Cell]] = {}
    for cell in cells:
        families.setdefault(cell.samples, []).append(cell)
    return list(families.values())


def _distinct(cells: Iterable[Cell]) -> list[Cell]:
    distinct: dict[object, Cell] = {}
    for cell in cells:
        distinct.setdefault((cell.samples, cell.identity), cell)
    return list(distinct.values())


def _reference(words: str | None, family: Sequence[Cell]) -> str:
    names = [cell.name for cell in (called(words, family) if words else family[:1])]
    if not names:
        raise unknown("reference", str(words), (f"“{cell.name}”" for cell in family))
    if len(names) > 1:
        raise QlegoError(
            f"{setting('reference', words)} fits several cells. Give more of a name, as in "
            f"{setting('reference', names[0])}."
        )
    return names[0]


def _metric(study: Study, asked: Sequence[Cell]) -> Metric:
    source, objective = asked[0].source, asked[0].objective
    metric = study.rules.metric or objective.compared_by(source.corpus.y, source.test_sets)
    for objective in (cell.objective for cell in asked if metric not in cell.objective.metrics):
        choices = ", ".join(name for name in objective.metrics if name != "loss")
        raise QlegoError(
            f"{setting('metric', metric)} is no score of {objective.task}. Choose from: {choices}."
        )
    return cast(Metric, metric)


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


def _scope(table: _Table, key: str) -> tuple[int | None, str]:
    """The setting, with the [[cell]] table that gave it if it isn't the whole study's."""
    return id(table) if key in table or key in table["options"] else None, key


def _given(cell: Cell) -> set[str]:
    changed = (k for k, plain in CIRCUIT_SETTINGS.items() if getattr(cell.asked, k) != plain)
    return {*changed, *cell.asked.options, *cell.asked.given.intersection(_OF_DESCENT)}


def _unsuited(cell: Cell) -> set[str]:
    config, objects = cell.config, cell.objects

    def class_of(kind: Kind) -> type:
        given = objects.get(kind)
        return registry.load_class(kind, getattr(config, kind)) if given is None else type(given)

    classical = issubclass(class_of("head"), ClassicalHead)
    if isinstance(own := objects.get("head"), ModuleHead):
        with suppress(QlegoError), seeded_torch(0):  # Assembling will report it.
            classical = not ModuleModel(own, config.qubits or 1, cell.objective.width).circuit
    keys = _given(cell) & set(CIRCUIT_SETTINGS) if classical else set()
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
    lifted = {name: value for name, value in CIRCUIT_SETTINGS.items() if name in keys}
    asked = cell.asked.model_copy(update={"options": options, **lifted})
    return replace(cell, asked=asked, unused=tuple(name for name in _OF_DESCENT if name in keys))
