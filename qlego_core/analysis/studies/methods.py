"""What a study did, in the words of a paper's methods section."""

from collections.abc import Iterable
from importlib import metadata

from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.statistics import ALPHA, FEWEST_SEEDS, POWER
from qlego_core.analysis.studies.tables import TESTS
from qlego_core.analysis.studies.verdict import listed as quoted_names
from qlego_core.data.words import count
from qlego_core.training.metrics import METRICS

_CONTROLS = {
    "unentangled": "the same circuit without its two-qubit gates",
    "linear": "a linear head",
    "mlp": "a one-hidden-layer network of matched size",
}


def methods_paragraph(findings: Findings) -> str:
    cells = [cell for cell in findings.plan.cells if findings.trials[cell.name]]
    sentences = [
        *map(_data, cells),
        *(_features(cell, findings) for cell in cells if not cell.baseline),
        *_heads(cells),
        *_tuning(cells),
        *(_execution(cell, findings) for cell in cells if cell.quantum),
        _statistics(findings),
        f"All of it ran in qlego {metadata.version('qlego-learn')}.",
    ]
    return " ".join(dict.fromkeys(sentences))


def _data(cell: Cell) -> str:
    source, splits, seeds = cell.source, cell.source.first, cell.seeds
    drawn = "drew a new stratified split"
    if splits.fixed_test:
        drawn = "kept the test set and drew new initial weights and any split that wasn't given"
    if len(source.folds):
        assert splits.groups is not None
        apart = {*splits.groups[splits.train]}.isdisjoint(splits.groups[splits.validation])
        held = "whole groups" if apart else "a fifth of the other groups' samples"
        drawn = f"left one group out for the test, and {held} for validation"
    elif splits.groups is not None:
        drawn += ", keeping each group together"
    each = f"Each of {len(seeds)} seeds, from {seeds[0]}," if seeds[1:] else f"Seed {seeds[0]}"
    return (
        f"{cell.objective.aim(source.described, source.corpus.labels)}. {each} {drawn}. All models "
        f"shared the splits, of which the first had {len(splits.train):,} training, "
        f"{len(splits.validation):,} validation and {len(cell.tested_rows(splits)):,} test samples."
    )


def _features(cell: Cell, findings: Findings) -> str:
    origin = findings.trials[cell.name][0].record.feature_origin
    return (
        f"The feature block {cell.block('feature')} was frozen ({origin}), and its projection "
        f"({cell.resolved.options['feature.projection']}) and standardisation were fitted on the "
        "training split."
    )


def _heads(cells: list[Cell]) -> Iterable[str]:
    if sizes := _listed((f"{cell.train_size:,}" for cell in cells if cell.train_size), ", "):
        yield f"Training splits were also cut to {sizes} samples, and validation in proportion."
    circuits = (
        f"{c.block('encoder')} and {c.block('head')} on {count(c.resolved.qubits or 0, 'qubit')} "
        f"with {count(c.resolved.layers, 'layer')}"
        for c in cells
        if c.quantum and not c.searches
    )
    if listed := _listed(circuits):
        yield f"The circuits were {listed}."
    if listed := _listed(filter(None, (_control(cell) for cell in cells if cell.control))):
        yield f"The controls were {listed}."
    for cell in (cell for cell in cells if cell.descends):
        config = cell.config
        rate = "SGD at Theorem 3's rate" if config.lr == "theorem3" else f"Adam at {config.lr:g}"
        yield (
            f"Heads minimised the {cell.objective.loss_name} by {rate}, in batches of "
            f"{config.batch_size}, for at most {count(config.epochs, 'epoch')}, and the epoch of "
            "least validation loss was kept."
        )
    for cell in (cell for cell in cells if cell.assembly.solution and not cell.searches):
        yield (
            f"The head {cell.block('head')} was fitted by solving, on the training and validation "
            "samples together, and chose its own settings by leaving samples out."
        )


def _control(cell: Cell) -> str | None:
    if cell.baseline:
        return cell.baseline.words or f"the estimator “{cell.name}”, as it was given"
    return _CONTROLS.get(cell.block("head") if cell.variant == "head" else cell.variant)


def _tuning(cells: list[Cell]) -> Iterable[str]:
    grids = (
        f"{name.replace('_', ' ')}{' × columns' * (name == 'gamma')} in "
        f"{{{', '.join(f'{value:g}' for value in sorted(values))}}} for "
        f"{cell.baseline.name if cell.baseline else 'heads'}"
        for cell in cells
        for name, axis in cell.axes.items()
        for values in [axis.values(cell.grid)]
        if len(values) > 1
    )
    if listed := _listed(grids):
        yield f"On each split, validation chose {listed}. The best was tested once."
    if refitted := [cell.name for cell in cells if cell.refit]:
        yield f"Before the test, {quoted_names(refitted)} learnt from the validation samples too."
    for cell in cells:
        if cell.among:
            yield f"For “{cell.name}”, the validation loss on each split chose the {cell.tuned}."
        if cell.searches:
            yield (
                f"For “{cell.name}”, a cross-validated search on each split's training and "
                "validation samples chose the settings, which were then fitted to them all."
            )


def _execution(cell: Cell, findings: Findings) -> str:
    record, config = findings.trials[cell.name][0].record, cell.resolved
    shots = f", with {count(config.shots, 'shot')}" if config.shots else ""
    shots = ", with automatic shots" if config.auto_shots else shots
    noise = f", under the noise {config.noise}" if config.noise else ""
    elsewhere = record.trained_on != record.executed_on
    trained = f", after training on {record.trained_on}" * elsewhere
    return f"Circuits were executed as follows: {record.executed_on}{shots}{noise}{trained}."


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
