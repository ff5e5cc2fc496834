"""What a study did, in the words of a paper's methods section."""

from collections.abc import Iterable
from importlib import metadata

from qlego_core.analysis.reports.methods import (
    DescribedModel,
    Statement,
    methods_paragraph,
    model_statements,
    noise_words,
    shots_words,
)
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.statistics import ALPHA, FEWEST_SEEDS, POWER
from qlego_core.analysis.studies.tables import TESTS
from qlego_core.analysis.studies.verdict import listed as quoted_names
from qlego_core.training.metrics import METRICS

_CONTROLS = {
    "unentangled": "the same circuit without its two-qubit gates",
    "classical": "the same model with a dense layer of as many parameters for each circuit",
    "linear": "a linear head",
    "mlp": "a one-hidden-layer network of matched size",
}
_SYMBOLS = {"C": "C", "gamma": "γ × columns", "epsilon": "ε", "alpha": "α"}


def study_methods(findings: Findings) -> list[str]:
    """A paragraph each for the data, the models, the controls with the tuning, and the tests."""
    cells = [cell for cell in findings.plan.cells if findings.trials[cell.name]]
    models = [_model(cell, findings) for cell in cells if not (cell.control or cell.test)]
    paragraphs = [
        methods_paragraph([*_data(cells)]),
        methods_paragraph([*model_statements(models), *_retests(cells + findings.plan.untouched)]),
        " ".join([*_controls(cells), *_tuning(cells)]),
        f"{_statistics(findings)} All of it ran in qlego {metadata.version('qlego-learn')}.",
    ]
    return [*filter(None, paragraphs)]


def _data(cells: list[Cell]) -> Iterable[Statement]:
    for cell in cells:
        source, first = cell.source, cell.source.first
        yield f"{cell.objective.aim(source.described, source.corpus.labels)}."
        yield _drawing(cell)
        yield (
            "All models shared the splits, of which the first had {}.",
            f"{len(first.train):,} training, {len(first.validation):,} validation and "
            f"{len(cell.tested_rows(first)):,} test samples",
        )
    if sizes := _listed((f"{cell.train_size:,}" for cell in cells if cell.train_size), ", "):
        yield f"Training splits were also cut to {sizes} samples, and validation in proportion."


def _drawing(cell: Cell) -> str:
    """How its splits were drawn."""
    source, splits, seeds = cell.source, cell.source.first, cell.seeds
    drawn = "drew a new stratified split"
    if splits.fixed_test:
        drawn = "kept the test set and drew new initial weights and any split that wasn't given"
    if source.periods:
        drawn = (
            "tested on one period, validated on the samples before it and trained on the earliest"
        )
    elif len(source.folds):
        assert splits.groups is not None
        apart = {*splits.groups[splits.train]}.isdisjoint(splits.groups[splits.validation])
        held = "whole groups" if apart else "a fifth of the other groups' samples"
        drawn = f"left one group out for the test, and {held} for validation"
    elif splits.groups is not None:
        kept = "identical samples" if splits.data.groups is None else "each group"
        drawn += f", keeping {kept} together"
    each = f"Each of {len(seeds)} seeds, from {seeds[0]}," if seeds[1:] else f"Seed {seeds[0]}"
    return f"{each} {drawn}."


def _model(cell: Cell, findings: Findings) -> DescribedModel:
    assert cell.prepared is not None
    manifest, record = cell.prepared.manifest, findings.trials[cell.name][0].record
    found = {"feature_origin": record.feature_origin, "executed_on": record.executed_on}
    manifest = manifest.model_copy(update={"summary": manifest.summary.model_copy(update=found)})
    return DescribedModel(
        manifest, cell.objective.loss_name, record.trained_on, tuned=cell.tune > 1
    )


def _retests(cells: list[Cell]) -> Iterable[Statement]:
    for name, value in (setting for cell in cells for setting in cell.test.items()):
        words = noise_words(value) if name == "noise" else shots_words(value)
        yield "Trained circuits were also tested, with no further training, with {}.", words


def _controls(cells: list[Cell]) -> Iterable[str]:
    if listed := _listed(filter(None, (_control(cell) for cell in cells if cell.control))):
        yield f"The controls were {listed}."


def _control(cell: Cell) -> str | None:
    if cell.baseline:
        return cell.baseline.words or f"the estimator “{cell.name}”, as it was given"
    return _CONTROLS.get(cell.block("head") if cell.variant == "head" else cell.variant)


def _tuning(cells: list[Cell]) -> Iterable[str]:
    grids = []
    for cell in cells:
        values = {name: sorted(axis.values(cell.grid)) for name, axis in cell.axes.items()}
        tried = " and ".join(
            f"{_SYMBOLS.get(name, 'learning rate')} in {{{', '.join(f'{v:g}' for v in each)}}}"
            for name, each in values.items()
            if len(each) > 1
        )
        grids += [f"{tried} for {f'“{cell.name}”' if cell.baseline else 'heads'}"] if tried else []
    if grids:
        yield f"On each split, validation chose {_listed(grids)}. The best was tested once."
    if widened := [cell.name for cell in cells if cell.grid.widen]:
        yield f"The grids of {quoted_names(widened)} were widened while an edge won."
    if refitted := [cell.name for cell in cells if cell.refit]:
        yield f"Before the test, {quoted_names(refitted)} learnt from the validation samples too."
    for tuned in dict.fromkeys(cell.tuned for cell in cells if cell.among):
        names = quoted_names([cell.name for cell in cells if cell.among and cell.tuned == tuned])
        yield f"For {names}, the validation loss on each split chose the {tuned}."
    if searched := [cell.name for cell in cells if cell.searches]:
        yield (
            f"For {quoted_names(searched)}, a cross-validated search on each split's training and "
            "validation samples chose the settings, which were then fitted to them all."
        )


def _statistics(findings: Findings) -> str:
    tests = _listed(TESTS[evidence.test] for evidence in findings.evidence.values())
    return (
        f"Intervals and paired differences of test {METRICS[findings.results.metric]} came from "
        f"{tests}. We called a difference at a two-sided p under {ALPHA} after Holm's adjustment, "
        f"and only with {FEWEST_SEEDS} seeds or more. The smallest detectable difference is the "
        f"one found with {POWER:.0%} power at Holm's strictest level."
    )


def _listed(items: Iterable[str], separator: str = "; ") -> str:
    return separator.join(dict.fromkeys(items))
