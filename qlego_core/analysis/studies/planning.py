"""From studies as they were asked for to checked cells, with their controls. Nothing is trained."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress, Recorder
from qlego_core.analysis.studies.cells import Cell, Source, Variant
from qlego_core.analysis.studies.naming import named
from qlego_core.analysis.studies.sharing import honoured_configs, with_classical_head
from qlego_core.analysis.studies.study import Metric, Study
from qlego_core.blocks.classical import matching_hidden
from qlego_core.data.corpus import Corpus
from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import split
from qlego_core.runs.config import IN_PYTHON
from qlego_core.runs.defaults import with_defaults
from qlego_core.runs.preparation import prepare
from qlego_core.training.objectives.classification import IMBALANCE

# Past this ratio of class sizes, a rare class's few test samples make its recall too coarse.
_RARE = 10


@dataclass(frozen=True, eq=False)
class StudyPlan:
    study: Study
    cells: list[Cell]
    metric: Metric

    def families(self) -> list[list[Cell]]:
        """The cells by the samples that they are tested on. The first of each meets the others."""
        return _families(self.cells)


class Once(Recorder):
    """Every seed and cell would repeat what the first one said."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            super().note(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            super().warn(text)


def plan_studies(
    studies: Sequence[Study], progress: Progress, corpus: Corpus | None = None
) -> list[StudyPlan]:
    """Studies that run together read their data once, and share their settings' fate.

    `corpus` has the samples that were passed in Python.
    """
    sources: dict[DataSpec, Source] = {}
    wanted = []
    for study in studies:
        for cell in study.wanted:
            spec, seed = cell.config.data, study.seeds[0]
            if spec not in sources:
                sources[spec] = read_source(
                    spec, seed, progress, corpus if spec.data == IN_PYTHON else None
                )
            config = with_defaults(cell.config, sources[spec].first)
            wanted.append(replace(cell, config=config))
    configs = iter(honoured_configs(wanted))
    plans = []
    for study in studies:
        asked = [
            Cell(
                str(cell.table.get("name", "")),
                config,
                sources[config.data],
                study.rules.tune,
                cell.objects,
            )
            for cell, config in zip(study.wanted, configs, strict=False)
        ]
        plans.append(_plan(study, asked, progress))
    return plans


def read_source(
    spec: DataSpec, seed: int, progress: Progress, given: Corpus | None = None
) -> Source:
    corpus = given or read(spec, seed, progress)
    return Source(spec, corpus, split(corpus, seed, progress))


def _plan(study: Study, asked: list[Cell], progress: Progress) -> StudyPlan:
    asked = [_prepared(cell, progress) for cell in asked]
    if all(cell.error for cell in asked):
        raise QlegoError(str(asked[0].error))
    cells: list[Cell] = []
    for family in _families(asked):
        controls = _controls(family, progress) if study.rules.controls else []
        sized = (_size_matched(cell, family, progress) for cell in (*family, *controls))
        distinct: dict[str, Cell] = {}
        for cell in sized:
            distinct.setdefault(cell.identity, cell)
        cells += distinct.values()
    return StudyPlan(study, named(cells), study.rules.metric or _default_metric(asked[0].source))


def _families(cells: Iterable[Cell]) -> list[list[Cell]]:
    families: dict[object, list[Cell]] = {}
    for cell in cells:
        families.setdefault(cell.samples, []).append(cell)
    return list(families.values())


def _prepared(cell: Cell, progress: Progress) -> Cell:
    try:
        return replace(
            cell,
            prepared=prepare(cell.config, cell.source.first, progress, cell.objects),
            error=None,
        )
    except QlegoError as error:
        return replace(cell, prepared=None, error=str(error))


def _controls(family: Sequence[Cell], progress: Progress) -> Iterator[Cell]:
    """The first cell's features under other heads, and the first circuit without entanglement."""
    first = next((cell for cell in family if cell.prepared), None)
    if first is None:
        return

    def classical(head: str) -> Cell:
        config = with_classical_head(first.config, head)
        objects = {key: value for key, value in first.objects.items() if key.startswith("feature")}
        return _prepared(
            replace(first, name="", config=config, objects=objects, control=True), progress
        )

    linear = classical("linear")

    def baseline(variant: Variant) -> Cell:
        return replace(linear, variant=variant)

    yield from (baseline("majority"), linear, classical("mlp"), baseline("svm"))
    for cell in family:
        circuit = cell.prepared.manifest.circuit if cell.prepared else None
        if circuit and any(len(gate.qubits) > 1 for gate in circuit.gates):
            yield replace(cell, name="", variant="unentangled", control=True)
            break
    yield baseline("logistic")


def _size_matched(cell: Cell, family: Sequence[Cell], progress: Progress) -> Cell:
    """An `mlp` of no given size gets as many parameters as the first quantum cell of its shape.

    On its own it would assume `vqc`'s count, and other heads and a trained readout have more.
    """
    config = cell.config
    if config.head != "mlp" or "head.hidden" in config.options or cell.prepared is None:
        return cell
    shape = (config.encoder, config.qubits, config.layers)
    for peer in family:
        theirs = (peer.config.encoder, peer.config.qubits, peer.config.layers)
        if peer.prepared and peer.quantum and theirs == shape:
            assembly = peer.prepared.assembly
            budget = sum(assembly.model.parameter_counts())
            hidden = matching_hidden(assembly.width, assembly.objective.width, budget)
            sized = config.model_copy(update={"options": config.options | {"head.hidden": hidden}})
            return _prepared(replace(cell, config=sized), progress)
    return cell


def _default_metric(source: Source) -> Metric:
    counts = np.bincount(source.corpus.y)
    if counts.max() >= _RARE * counts.min():
        return "roc_auc"
    return "balanced_accuracy" if counts.max() >= IMBALANCE * counts.min() else "accuracy"
