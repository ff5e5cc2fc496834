"""What a study did, in the words of a paper's methods section."""

from collections.abc import Iterable
from importlib import metadata

from qlego_core.analysis.studies.baselines import SVM_SAMPLES
from qlego_core.analysis.studies.cells import BASELINES, Cell
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.statistics import ALPHA, FEWEST_SEEDS, POWER
from qlego_core.analysis.studies.tables import TESTS
from qlego_core.training.metrics import METRICS
from qlego_core.training.objectives.classification import IMBALANCE
from qlego_core.training.settings import RATE_STEP

_CONTROLS = {
    "majority": "the majority class",
    "svm": f"an RBF SVM (fitted on at most {SVM_SAMPLES:,} samples a class)",
    "logistic": "logistic regression on the unprojected features",
    "unentangled": "the same circuit without its two-qubit gates",
    "linear": "a linear head",
    "mlp": "a one-hidden-layer network of matched size",
}


def methods_paragraph(findings: Findings) -> str:
    cells = [cell for cell in findings.plan.cells if findings.trials[cell.name]]
    sentences = [
        *(_data(cell, findings) for cell in cells),
        *(_features(cell, findings) for cell in cells if cell.variant not in BASELINES),
        *_heads(cells),
        *_tuning(cells),
        *(_execution(cell, findings) for cell in cells if cell.quantum),
        *_statistics(findings),
        f"All of it ran in qlego {metadata.version('qlego-learn')}.",
    ]
    return " ".join(dict.fromkeys(sentences))


def _data(cell: Cell, findings: Findings) -> str:
    assert cell.prepared is not None
    data, splits = cell.prepared.manifest.summary.data, cell.source.first
    seeds = findings.plan.study.seeds
    grouped = "" if splits.data.groups is None else ", keeping each group together"
    drawn = (
        "kept the test set and drew new initial weights and any split that wasn't given"
        if splits.fixed_test
        else "drew a new stratified split"
    )
    each = f"Each of {len(seeds)} seeds, from {seeds[0]}," if seeds[1:] else f"Seed {seeds[0]}"
    return (
        f"We classified {cell.source.described} into {data.classes} classes. {each} {drawn}"
        f"{grouped}. All models shared the splits, of which the first had {data.train:,} training, "
        f"{data.validation:,} validation and {data.test:,} test samples."
    )


def _features(cell: Cell, findings: Findings) -> str:
    assert cell.prepared is not None
    origin = findings.trials[cell.name][0].record.feature_origin
    projection = cell.prepared.feature.options["projection"]
    return (
        f"The feature block {cell.block('feature')} was frozen ({origin}), and its projection "
        f"({projection}) and standardisation were fitted on the training split."
    )


def _heads(cells: list[Cell]) -> Iterable[str]:
    circuits = (
        f"{c.block('encoder')} and {c.block('head')} on {c.config.qubits} qubits with "
        f"{c.config.layers} layers"
        for c in cells
        if c.quantum
    )
    if listed := _listed(circuits):
        yield f"The circuits were {listed}."
    kinds = (str(c.config.head) if c.variant == "head" else c.variant for c in cells if c.control)
    if listed := _listed(_CONTROLS[kind] for kind in kinds):
        yield f"The controls were {listed}."
    for config in (cell.config for cell in cells if cell.variant not in BASELINES):
        rate = "SGD at Theorem 3's rate" if config.lr == "theorem3" else f"Adam at {config.lr:g}"
        yield (
            f"Heads minimised the cross-entropy by {rate}, in batches of {config.batch_size}, for "
            f"at most {config.epochs} epochs, and the epoch of least validation loss was kept."
        )
    yield f"Classes were weighted where one was at least {IMBALANCE} times another."


def _tuning(cells: list[Cell]) -> Iterable[str]:
    if (tune := cells[0].tune) == 1:
        yield "Nothing was tuned."
        return
    baselines = " (values of C for the SVM and logistic regression)"
    yield (
        f"On each split, each model tried {tune} learning rates, a factor of {RATE_STEP:g} apart "
        f"around that one{baselines * any(c.variant in BASELINES for c in cells)}, and the best "
        "on the validation split was tested once."
    )


def _execution(cell: Cell, findings: Findings) -> str:
    assert cell.prepared is not None
    record, config = findings.trials[cell.name][0].record, cell.prepared.manifest.config
    shots = f", with {config.shots:,} shots" if config.shots else ""
    noise = f", under the noise {config.noise}" if config.noise else ""
    trained = (
        ""
        if record.trained_on == record.executed_on
        else f", after training on {record.trained_on}"
    )
    return f"Circuits were executed as follows: {record.executed_on}{shots}{noise}{trained}."


def _statistics(findings: Findings) -> Iterable[str]:
    tests = _listed(TESTS[evidence.test] for evidence in findings.evidence.values())
    yield (
        f"Intervals and paired differences of test {METRICS[findings.results.metric]} came from "
        f"{tests}. We called a difference at a two-sided p under {ALPHA} after Holm's adjustment, "
        f"and only with {FEWEST_SEEDS} seeds or more. The smallest detectable difference is the "
        f"one found with {POWER:.0%} power at Holm's strictest level."
    )


def _listed(items: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(items))
