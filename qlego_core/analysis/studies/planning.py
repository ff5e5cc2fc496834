"""From studies as they were asked for to checked cells, with their controls. Nothing is trained."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.controls import (
    as_rival,
    controls,
    estimator_cell,
    size_matched,
    sizes,
)
from qlego_core.analysis.studies.naming import called, named
from qlego_core.analysis.studies.sharing import distribute_settings
from qlego_core.analysis.studies.sources import Source
from qlego_core.analysis.studies.study import CellConfig, Metric, Study
from qlego_core.data.corpus import Corpus
from qlego_core.data.spec import DataSpec
from qlego_core.runs.config import IN_PYTHON


@dataclass(frozen=True, eq=False)
class StudyPlan:
    """`references` names one cell of each family, which meets the others."""

    study: Study
    cells: list[Cell]
    metric: Metric
    references: list[str]

    @property
    def seeds(self) -> range:
        return max((cell.seeds for cell in self.cells), key=len)

    def families(self) -> list[list[Cell]]:
        """The cells by the samples that they are trained and tested on."""
        return _families(self.cells)


def plan_studies(
    studies: Sequence[Study], progress: Progress, corpus: Corpus | None = None
) -> list[StudyPlan]:
    """Studies that run together read their data once, and share their settings' fate.

    `corpus` has the samples that were passed in Python.
    """
    sources: dict[DataSpec, Source] = {}

    def cell_for(request: CellConfig, study: Study) -> Cell:
        if (spec := request.config.data) not in sources:
            given = corpus if spec.data == IN_PYTHON else None
            sources[spec] = Source.read(spec, study.seeds[0], progress, given)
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
    cells = iter(distribute_settings(asked))
    return [_plan(s, [next(cells).checked(progress) for _ in s.cells], progress) for s in studies]


def _plan(study: Study, asked: list[Cell], progress: Progress) -> StudyPlan:
    if all(cell.error for cell in asked):
        raise QlegoError(str(asked[0].error))
    rules, metric = study.rules, _metric(study, asked)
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
    cells = named(_distinct(cells))
    references = [_reference(rules.reference, family) for family in _families(cells)]
    return StudyPlan(study, cells, metric, references)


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
