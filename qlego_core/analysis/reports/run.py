"""The report of one run, and of its later evaluations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlego_core import registry
from qlego_core._util.progress import SILENT, Progress
from qlego_core.analysis.reports.circuit import circuit_plot
from qlego_core.analysis.reports.device import device_plots
from qlego_core.analysis.reports.figures import COLOURS, LEGEND, Plot, house_style, new_figure
from qlego_core.analysis.reports.methods import data_name, noise_words, run_methods
from qlego_core.analysis.reports.page import (
    Callout,
    Code,
    Element,
    Facts,
    Page,
    Section,
    add_section,
    warnings_section,
    write_page,
)
from qlego_core.analysis.reports.predictions import mistake_elements, result_elements
from qlego_core.analysis.reports.scores import intervals_tables, score_table
from qlego_core.analysis.reports.tables import Table
from qlego_core.blocks.module import is_own_model
from qlego_core.features.extraction import Parts
from qlego_core.protocols.dataset import Dataset
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.runs.evaluations import SavedEvaluation, saved_evaluations
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.manifest import Manifest, Summary
from qlego_core.runs.restoring import restore_extractor
from qlego_core.training.checkpoint import Checkpoint, Epoch
from qlego_core.training.metrics import METRICS
from qlego_core.training.objectives import Objective
from qlego_core.training.tuning.search import Candidate, Tuning

_MARKED_EPOCHS = 40


def try_run_report(run: RunFolder, progress: Progress, test_samples: Dataset | None = None) -> bool:
    """Whether the run now has its report. Without one it is still whole, so that only warns."""
    try:
        if not (run.path / "report.html").exists():
            write_run_report(run, test_samples)
    except Exception as error:
        progress.warn(
            f"The run is saved in {run.path}, but its report could not be written ({error}). "
            "`qlego resume` tries again."
        )
        return False
    return True


def try_report_of_evaluations(run: RunFolder, progress: Progress) -> bool:
    """Bring that section up to date. The rest stays, since it may show samples that are gone."""
    try:
        if not (run.path / "report.html").exists():
            write_run_report(run)
        elif (section := _evaluations(run, progress)).elements:
            add_section(run.path / "report.html", section)
    except Exception as error:
        progress.warn(f"The report of {run.path} could not be brought up to date ({error}).")
        return False
    return (run.path / "report.html").exists()


def write_run_report(run: RunFolder, test_samples: Dataset | None = None) -> Path:
    """Write RUN/report.html, with its figures and tables in RUN/report/.

    `test_samples` are the raw test split, in the order of `Parts.test`. Without them,
    misclassified samples are listed by id alone.
    """
    manifest, parts, trained = run.manifest, run.parts(), run.trained()
    summary, objective = manifest.summary, run.objective()
    results, mistakes = _test_elements(run, objective, parts, test_samples)
    drawing = (
        [circuit_plot(manifest.circuit, summary.layers, manifest.written)]
        if manifest.circuit
        else []
    )
    methods = run_methods(manifest, run.projection(), loss=objective.loss_name)
    unused = ["encoder"] if is_own_model(manifest.config.head) else []
    unused += [] if manifest.circuit else ["encoder", "backend"]
    blocks = [name for kind, name in summary.called.items() if kind not in unused]
    page = Page(
        title=f"qlego run: {run.path.resolve().name}",
        subtitle=f"{' → '.join(blocks)}, on {data_name(manifest)}",
        sections=[
            Section("Results", [*results[:1], *filter(None, [summary.no_advantage]), *results[1:]]),
            warnings_section(summary.warnings),
            Section("On the chip", device_plots(summary, manifest.chip)),
            Section("Tuning", _tuning(summary.tuning) if summary.tuning else []),
            Section("Training", [_training(summary, trained, objective)]),
            Section("Trained and frozen", [_block_table(manifest), *drawing]),
            Section("What the feature block learnt", _learnt_plots(run)),
            Section(objective.mistakes_title, mistakes),
            Section("Methods", [methods]),
            Section("How the data was read", _note_elements(manifest.notes)),
            Section("Record", [_record(manifest)]),
        ],
    )
    path = write_page(run.path / "report.html", page)
    if (section := _evaluations(run, SILENT)).elements:
        add_section(path, section)
    return path


def _test_elements(
    run: RunFolder, objective: Objective, parts: Parts, samples: Dataset | None
) -> tuple[list[Element], list[Element]]:
    """The results, and the mistakes."""
    summary, schema = run.manifest.summary, run.manifest.data_schema
    tested, logits = run.tested()
    executed = _execution(summary)
    if not len(tested):
        return [
            "The run has no test samples. `qlego evaluate` scores it on other data.",
            executed,
        ], []
    assert summary.linear_probe is not None
    if samples:
        samples = samples.take(objective.limited_rows(parts.test.y, run.manifest.config.limit))
    headline = objective.headline(summary.test, summary.linear_probe, len(tested))
    results: list[Element] = [
        Callout(f"{headline} This is one run: qlego compare tests whether a gap is real."),
        executed,
        score_table(summary),
        *intervals_tables(summary),
        *result_elements(objective, logits, tested.y, samples),
    ]
    return results, mistake_elements(objective, tested, logits, schema, samples)


def _training(summary: Summary, trained: Checkpoint, objective: Objective) -> Element:
    if summary.solution:
        return f"The head was fitted by solving, in one step. It is {summary.solution}."
    caption = (
        "Training figures are averages over each epoch's steps, and validation figures come from "
        "its end. On imbalanced data the loss is weighted by class."
    )
    figure = curves_figure(trained.history, trained.best_epoch, objective.tracked)
    return Plot.of("curves", caption, figure)


def _execution(summary: Summary) -> Facts:
    assert summary.training is not None
    trained_on = summary.training.executed_on
    return Facts(
        [
            ("Executed on", summary.executed_on),
            ("Trained on", trained_on if trained_on != summary.executed_on else None),
            ("Shots", summary.shots_words),
            *summary.device_facts(),
            ("Noise", summary.noise and noise_words(summary.noise)),
        ]
    )


def _block_table(manifest: Manifest) -> Table:
    summary, options = manifest.summary, manifest.config.options
    blocks, counts = summary.called, summary.parameters
    features = f"{blocks['feature']} ({summary.feature_origin})"
    frozen = f"{features}; projection: {options['feature.projection']}"
    rows = [["feature block and projection", frozen, "frozen", f"{counts.classical_frozen:,}"]]
    classical = f"{counts.classical_trained:,}"
    if manifest.circuit is None:
        rows.append(["head", blocks["head"], "trained, classical", classical])
    elif is_own_model(head := blocks["head"]):
        circuits = f"the circuits of {head}; qubits: {summary.qubits}"
        rows.append(["head", circuits, "trained, quantum", f"{counts.quantum:,}"])
        rows.append(["head", f"the rest of {head}", "trained, classical", classical])
    else:
        size = f"qubits: {summary.qubits}; layers: {summary.layers}"
        circuit = f"{blocks['encoder']} → {blocks['head']}; {size}"
        state = "trained, classical" if counts.classical_trained else "fixed"
        quantum = "trained, quantum" if counts.quantum else "fixed"
        part = "layer before the encoder, and readout" if counts.before_encoder else "readout"
        rows.append(["encoder and head", circuit, quantum, f"{counts.quantum:,}"])
        rows.append([part, summary.solution or str(options["head.readout"]), state, classical])
    caption = "What training changed, and what it left as it was."
    return Table("blocks", caption, ["part", "made of", "state", "parameters"], rows)


def _record(manifest: Manifest) -> Facts:
    options = (f"{k}={v}" for k, v in manifest.config.options.items() if v is not None)
    return Facts(
        [
            ("Started", manifest.created),
            ("Options", ", ".join(options)),
            ("Versions", ", ".join(map(" ".join, manifest.versions.items()))),
            ("Data SHA-256", manifest.data_sha256),
        ]
    )


def _note_elements(notes: list[str]) -> list[Element]:
    """A note of several lines is a table, whose columns must stay lined up."""
    tables: list[Element] = [Code(note) for note in notes if "\n" in note]
    sentences = [note for note in notes if "\n" not in note]
    return [*tables, sentences] if sentences else tables


def _evaluations(run: RunFolder, progress: Progress) -> Section:
    """The section that lists the saved evaluations, newest first."""
    saved = reversed(saved_evaluations(run, progress))
    return Section("Evaluations", [element for each in saved for element in _evaluation(each)])


def _evaluation(saved: SavedEvaluation) -> list[Element]:
    summary = saved.summary
    given = ", ".join(f"{name}={value}" for name, value in saved.settings.items())
    facts = [
        ("Settings", given or None),
        ("Shots", summary.shots_words),
        ("Noise", summary.noise and noise_words(summary.noise)),
        *summary.device_facts(),
        *(("Warning", warning) for warning in summary.warnings),
    ]
    return [
        Callout(f"{saved.created:%Y-%m-%d %H:%M} UTC. Executed on {summary.executed_on}."),
        Facts(facts),
        replace(score_table(summary), name=f"{saved.name}-scores"),
        *intervals_tables(summary, f"{saved.name}-intervals"),
        *device_plots(summary, saved.chip, f"{saved.name}-"),
    ]


def _tuning(tuning: Tuning) -> list[Element]:
    def outcome(candidate: Candidate) -> str:
        stopped = "stopped early" if candidate.folds < tuning.folds else ""
        return "won" if candidate is tuning.best else candidate.error or stopped

    rows = [
        [str(number), Tuning.described(c.settings), c.folds, c.loss, c.score, outcome(c)]
        for number, c in enumerate(tuning.candidates, 1)
    ]
    caption = (
        "The candidates in the order tried, with means over the folds that each one ran. One is "
        "stopped when its loss is a standard error behind the leader's, and the first is kept "
        "unless another is a standard error ahead of it."
    )
    header = ["candidate", "settings", "folds", "loss", METRICS[tuning.score_name], "outcome"]
    return [
        f"{tuning.verdict()} Having been chosen, that score flatters it. The test samples played "
        "no part in the choice.",
        Table("tuning", caption, header, rows, float_format="z.4g"),
    ]


@house_style()
def _learnt_plots(run: RunFolder) -> list[Plot]:
    """The block's figures. One that draws none is not restored, since loading may be slow."""
    name = run.manifest.config.feature
    if name is None or "feature" in run.manifest.unpackaged:
        return []
    draws = getattr(registry.load_class("feature", name), "figures", FeatureBlock.figures)
    if draws is FeatureBlock.figures:
        return []
    figures = restore_extractor(run).block.instance.figures().items()
    return [Plot.of(f"learnt-{n}", *captioned) for n, captioned in enumerate(figures, start=1)]


@house_style()
def curves_figure(history: Sequence[Epoch], best_epoch: int, tracked: str) -> Figure:
    figure, panels = new_figure(8.4, 2.9, panels=2)
    epochs = [epoch.epoch for epoch in history]
    marker = "o" if len(history) <= _MARKED_EPOCHS else None
    for axes, quantity in zip(panels, ("loss", tracked), strict=True):
        for split in ("train", "validation"):
            values = [getattr(epoch, f"{split}_{quantity}") for epoch in history]
            if None not in values:
                axes.plot(epochs, values, marker=marker, markersize=3, label=split)
        axes.axvline(best_epoch, color=COLOURS[-1], linestyle=":", label="epoch kept", zorder=0)
        axes.set(xlabel="Epoch", ylabel=METRICS[quantity][0].upper() + METRICS[quantity][1:])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panels[0].legend(**LEGEND)
    return figure
