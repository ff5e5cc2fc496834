"""The report of one run."""

from pathlib import Path

from qlego_core._util.progress import Progress
from qlego_core.analysis.reports.circuit import circuit_plot
from qlego_core.analysis.reports.methods import data_name, methods_paragraph
from qlego_core.analysis.reports.mistakes import mistake_elements
from qlego_core.analysis.reports.page import (
    Bullets,
    Callout,
    Element,
    Facts,
    Page,
    Section,
    write_page,
)
from qlego_core.analysis.reports.plots import (
    confusion_counts,
    confusion_plot,
    curves_plot,
    roc_plot,
)
from qlego_core.analysis.reports.scores import accuracy_flatters, class_table, score_table
from qlego_core.analysis.reports.tables import Table
from qlego_core.features.extraction import Parts
from qlego_core.protocols.dataset import Dataset
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.manifest import Manifest, Summary

_Z_95 = 1.959964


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


def write_run_report(run: RunFolder, test_samples: Dataset | None = None) -> Path:
    """Write RUN/report.html, with its figures and tables in RUN/report/.

    `test_samples` are the raw test split, in the order of `Parts.test`. Without them,
    misclassified samples are listed by id alone.
    """
    manifest, parts, trained = run.manifest, run.parts(), run.trained()
    summary = manifest.summary
    results, mistakes = _test_elements(run, parts, test_samples)
    drawing = [circuit_plot(manifest.circuit, summary.layers)] if manifest.circuit else []
    methods = methods_paragraph(manifest, run.projection(), loss=run.objective().loss_name)
    blocks = list(summary.blocks.values())
    page = Page(
        title=f"qlego run: {run.path.resolve().name}",
        subtitle=f"{' → '.join(blocks if manifest.circuit else blocks[:3:2])}, "
        f"on {data_name(manifest)}",
        warnings=summary.warnings,
        sections=[
            Section("Results", results),
            Section(
                "Training",
                [curves_plot(trained.history, trained.best_epoch, run.objective().tracked)],
            ),
            Section("Trained and frozen", [_block_table(manifest), *drawing]),
            Section("Misclassified samples", mistakes),
            Section("Methods", [methods]),
            Section("How the data was read", [Bullets(manifest.notes)] if manifest.notes else []),
            Section("Record", [_record(manifest)]),
        ],
    )
    return write_page(run.path / "report.html", page)


def _test_elements(
    run: RunFolder, parts: Parts, samples: Dataset | None
) -> tuple[list[Element], list[Element]]:
    """The results, and the mistakes."""
    summary, schema = run.manifest.summary, run.manifest.data_schema
    tested, logits = run.tested()
    executed = _execution(summary)
    if not len(tested):
        return ["The run has no test samples. `qlego evaluate --data` scores it.", executed], []
    counts = confusion_counts(logits, tested.y)
    roc = roc_plot(logits, tested.y, schema.labels)
    results: list[Element] = [
        Callout(_headline(summary)),
        executed,
        score_table(summary),
        confusion_plot(counts, schema.labels),
        *([roc] if roc else []),
        class_table(counts, schema.labels),
    ]
    if samples:
        samples = samples.take(
            run.objective().limited_rows(parts.test.y, run.manifest.config.limit)
        )
    return results, mistake_elements(tested, logits, schema, samples)


def _headline(summary: Summary) -> str:
    test, probe = summary.test, summary.linear_probe
    assert test.accuracy is not None and probe is not None
    if accuracy_flatters(summary) and test.roc_auc is not None:
        scores = (
            f"Test ROC-AUC is {test.roc_auc:.3f} and average precision "
            f"{test.average_precision:.3f}, against {probe.roc_auc:.3f} and "
            f"{probe.average_precision:.3f} for logistic regression. Accuracy says little here: "
            f"always naming the largest class scores {test.majority_rate:.3f}."
        )
    else:
        low, high = wilson_interval(test.accuracy, summary.data.test)
        scores = (
            f"Test accuracy is {test.accuracy:.3f} (95% Wilson interval {low:.3f} to {high:.3f}), "
            f"against {probe.accuracy:.3f} for logistic regression and {test.majority_rate:.3f} "
            "for always naming the largest class."
        )
    return f"{scores} This is one run: qlego compare tests whether a gap is real."


def wilson_interval(share: float, samples: int) -> tuple[float, float]:
    """The 95% interval of a proportion of independent samples."""
    pull = _Z_95**2 / samples
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max(0.0, share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def _execution(summary: Summary) -> Facts:
    assert summary.training is not None
    trained_on = summary.training.executed_on
    return Facts(
        [
            ("Executed on", summary.executed_on),
            ("Trained on", trained_on if trained_on != summary.executed_on else None),
            ("Shots", summary.shots and f"{summary.shots:,}"),
            ("Noise", summary.noise),
        ]
    )


def _block_table(manifest: Manifest) -> Table:
    summary, options = manifest.summary, manifest.config.options
    blocks, counts = summary.blocks, summary.parameters
    features = f"{blocks['feature']} ({summary.feature_origin})"
    frozen = f"{features}; projection: {options['feature.projection']}"
    rows = [["feature block and projection", frozen, "frozen", f"{counts.classical_frozen:,}"]]
    classical = f"{counts.classical_trained:,}"
    if manifest.circuit is None:
        rows.append(["head", blocks["head"], "trained, classical", classical])
    else:
        size = f"qubits: {summary.qubits}; layers: {summary.layers}"
        circuit = f"{blocks['encoder']} → {blocks['head']}; {size}"
        state = "trained, classical" if counts.classical_trained else "fixed"
        rows.append(["encoder and head", circuit, "trained, quantum", f"{counts.quantum:,}"])
        rows.append(["readout", str(options["head.readout"]), state, classical])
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
