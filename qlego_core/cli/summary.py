"""Showing an assembly, its scores, and the plan of a dry run. Importing this loads torch."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich.filesize import decimal

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.wording import count, duration
from qlego_core.analysis.reports.scores import intervals_tables, score_table
from qlego_core.blocks.module import is_own_model
from qlego_core.circuit.drawing import draw_circuit
from qlego_core.cli.terminal import Terminal, print_json
from qlego_core.remote import Estimate
from qlego_core.remote.caps import would_refuse
from qlego_core.remote.pricing import min_cap
from qlego_core.runs.assembling import Finished, read_and_prepare
from qlego_core.runs.config import RunConfig
from qlego_core.runs.evaluation import PreparedEvaluation
from qlego_core.runs.manifest import Summary
from qlego_core.runs.tuning import starting_point, wants_search
from qlego_core.training.assembly import Assembly
from qlego_core.training.forecast import forecast, planned_requests, planned_seconds
from qlego_core.training.objectives import OBJECTIVES
from qlego_core.training.preview import preview
from qlego_core.training.spec import Objects
from qlego_core.training.usage import compilation_of

_LABELS_SHOWN = 12


def show_assembly(terminal: Terminal, summary: Summary) -> None:
    data, counts, noun = summary.data, summary.parameters, OBJECTIVES[summary.task].noun
    labels = [
        *map(str, data.labels[:_LABELS_SHOWN]),
        *(["…"] if data.labels[_LABELS_SHOWN:] else []),
    ]
    quantum = bool(counts.quantum or summary.solution)
    shots = summary.shots_words or "no shot noise"
    size = f"{count(summary.qubits, 'qubit')}, {count(summary.layers, 'layer')}"
    blocks = list(summary.blocks.values())[: 4 if quantum else 3]
    if is_own_model(summary.blocks["head"]):
        size, blocks = count(summary.qubits, "qubit"), [blocks[0], *blocks[2:]]
    trained = f"{counts.quantum:,} quantum and {counts.classical_trained:,} classical parameters"
    splits = f"{data.train:,} train, {data.validation:,} validation, {data.test:,} test"
    if summary.split_by_time:
        splits += f", in the order of {summary.split_by_time!r}"
    terminal.facts(
        [
            ("Blocks", " → ".join(blocks)),
            ("Circuit", f"{size}, {shots}" if quantum else None),
            ("Noise", summary.noise),
            ("Data", f"{splits}; {count(data.classes, noun)}: {', '.join(labels)}"),
            ("Trained", "by solving, with no gradient descent" if summary.solution else trained),
        ],
        title="Assembly",
    )


def show_finished(terminal: Terminal, finished: Finished) -> None:
    from qlego_core.analysis.reports.run import try_run_report  # matplotlib is slow to import

    run = finished.run
    _show_result(terminal, run.manifest.summary, run.path)
    if try_run_report(run, terminal, finished.test_samples):
        terminal.say(f"\nSaved in {run.path}. Report: {run.path / 'report.html'}")


def show_evaluation(terminal: Terminal, work: PreparedEvaluation) -> None:
    """Run it too."""
    from qlego_core.analysis.reports.run import try_report_of_evaluations

    show_assembly(terminal, work.summary())
    _show_result(terminal, work.evaluate(), path := work.run.path)
    if try_report_of_evaluations(work.run, terminal):
        terminal.say(f"\nSaved in {path}. Report: {path / 'report.html'}")


def _show_result(terminal: Terminal, summary: Summary, run: Path) -> None:
    training, frozen = summary.training, summary.parameters.classical_frozen
    feature = summary.blocks["feature"]
    facts: list[tuple[str, object]] = [
        ("Frozen", f"{count(frozen or 0, 'parameter')}; {feature}: {summary.feature_origin}")
    ]
    if training:
        epochs = f"{count(training.epochs, 'epoch')}, of which epoch {training.best_epoch} was kept"
        elsewhere = training.executed_on != summary.executed_on
        facts += [("Fitted", summary.solution) if summary.solution else ("Training", epochs)]
        facts += [("Tuning", summary.tuning and summary.tuning.verdict())]
        facts += [("Threshold", summary.threshold_words)]
        facts += [("Trained on", training.executed_on if elsewhere else None)]
    facts += [("Executed on", summary.executed_on), *summary.device_facts()]
    terminal.facts(facts, title="Result")
    if summary.test.loss is not None:
        _show_scores(terminal, summary)
    if summary.no_advantage:
        terminal.say(summary.no_advantage, "dim")
    if terminal.as_json:
        print_json(summary.model_dump(mode="json") | {"run": str(run)})


def show_plan(terminal: Terminal, config: RunConfig, objects: Objects) -> None:
    """The dry run of a run that would train."""
    prepared = read_and_prepare(starting_point(config), terminal, objects)
    if wants_search(config):
        terminal.note(
            "This is the search's first candidate. The search sends nothing to a device, and its "
            "winner is priced before it runs."
        )
    summary, assembly = prepared.manifest.summary, prepared.assembly
    work = assembly, summary.data.sizes
    _show_dry_run(terminal, summary, assembly, planned_requests(*work), planned_seconds(*work))


def show_preview(terminal: Terminal, work: PreparedEvaluation, y: Array | None) -> None:
    """The dry run of a trained model."""
    seconds = forecast(work.assembly, work.requests)
    _show_dry_run(
        terminal, work.summary(), work.assembly, work.requests, seconds, (work.samples.x, y)
    )


def _show_dry_run(
    terminal: Terminal,
    summary: Summary,
    assembly: Assembly,
    requests: Sequence[int],
    seconds: float | None,
    samples: tuple[Floats | None, Array | None] = (None, None),
) -> None:
    show_assembly(terminal, summary)
    executor, memory, estimate, refused = assembly.executor, None, None, None
    if executor:
        terminal.say("\nCircuit", "bold")
        terminal.say(draw_circuit(executor.circuit, terminal.out.width))
        memory = executor.for_training.plan(assembly.spec.batch_size).memory_bytes
        estimate = executor.billing.estimate(requests)
        refused = would_refuse(executor.backend, estimate)
    summary.compiled, told = compilation_of(executor, requests)[0], terminal.recording()
    twin = preview(assembly, *samples, told)
    summary.warnings = [*summary.warnings, *told.warnings]
    terminal.facts(
        [
            ("Executed on", summary.executed_on),
            *summary.device_facts(),
            ("Gradient", executor.gradient if executor and summary.training is None else None),
            ("Memory", None if memory is None else f"about {decimal(memory)} for the circuit"),
            ("Time", seconds and f"{duration(seconds)} of simulation at most"),
            *(estimate_facts(estimate, refused) if estimate else []),
        ],
        title="Plan (a dry run: nothing was trained or submitted)",
    )
    if twin:
        terminal.facts(
            twin.facts(), title="What to expect (a simulation, with no crosstalk or drift)"
        )
    if terminal.as_json:
        plan: dict[str, object] = {"dry_run": True, "memory_bytes": memory, "refused": refused}
        plan |= {"preview": twin and twin.model_dump(mode="json"), "seconds": seconds}
        print_json(
            summary.model_dump(mode="json") | plan | {"estimate": estimate and asdict(estimate)}
        )


def estimate_facts(estimate: Estimate, refused: str | None) -> list[tuple[str, object]]:
    margin = f"{min_cap(estimate)}, with a margin for jobs that overrun"
    work = {"circuit": estimate.circuits, "shot": estimate.shots, "job": estimate.jobs}
    return [
        ("At most", ", ".join(count(number, noun) for noun, number in work.items())),
        ("Price", f"{estimate.qpu_seconds:,.1f} QPU seconds, ${estimate.usd:,.2f}"),
        ("Least cap", margin if estimate.margin_seconds else None),
        ("Rates", estimate.rates),
        ("Would be refused", refused),
    ]


def _show_scores(terminal: Terminal, summary: Summary) -> None:
    table = score_table(summary)
    majority = summary.test.majority_rate
    rate = "" if majority is None else f", majority rate {majority:.3f}"
    terminal.table(table.header, table.cells(), f"Test: {count(summary.data.test, 'sample')}{rate}")
    probe = OBJECTIVES[summary.task].probe_name.capitalize()
    terminal.say(f"{probe} gets the same features. `qlego compare` tests the gap.", "dim")
    for table in intervals_tables(summary):
        ranges = (f"{name} {low} to {high}" for name, _, low, high in table.cells())
        terminal.say(f"95% intervals over the test samples: {'; '.join(ranges)}.")
