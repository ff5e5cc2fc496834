"""Showing an assembly, its scores, and the plan of a dry run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from qlego_core._util.wording import duration
from qlego_core.cli.terminal import Terminal, print_json, size_text
from qlego_core.data.words import count

if TYPE_CHECKING:
    from qlego_core._util.arrays import Array, Floats
    from qlego_core.remote import Estimate
    from qlego_core.runs.manifest import Summary
    from qlego_core.training.assembly import Assembly

_LABELS_SHOWN = 12


def show_assembly(terminal: Terminal, summary: Summary) -> None:
    from qlego_core.training.objectives import OBJECTIVES

    data, counts, noun = summary.data, summary.parameters, OBJECTIVES[summary.task].noun
    labels = [
        *map(str, data.labels[:_LABELS_SHOWN]),
    ]
    if data.classes > _LABELS_SHOWN:
        labels.append("…")
    quantum = bool(counts.quantum or summary.solution)
    shots = summary.shots_words or "no shot noise"
    size = f"{count(summary.qubits, 'qubit')}, {count(summary.layers, 'layer')}"
    trained = f"{counts.quantum:,} quantum and {counts.classical_trained:,} classical parameters"
    splits = f"{data.train:,} train, {data.validation:,} validation, {data.test:,} test"
    if summary.split_by_time:
        splits += f", in the order of {summary.split_by_time!r}"
    terminal.facts(
        [
            ("Blocks", " → ".join(list(summary.blocks.values())[: 4 if quantum else 3])),
            ("Circuit", f"{size}, {shots}" if quantum else None),
            ("Noise", summary.noise),
            ("Data", f"{splits}; {count(data.classes, noun)}: {', '.join(labels)}"),
            ("Trained", "by solving, with no gradient descent" if summary.solution else trained),
        ],
        title="Assembly",
    )


def show_result(terminal: Terminal, summary: Summary, run: Path, *, as_json: bool) -> None:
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
    if as_json:
        print_json(summary.model_dump(mode="json") | {"run": str(run)})


def show_dry_run(
    terminal: Terminal,
    summary: Summary,
    assembly: Assembly,
    requests: Sequence[int],
    *,
    as_json: bool,
    seconds: float | None = None,
    samples: tuple[Floats, Array | None] | tuple[None, None] = (None, None),
) -> None:
    """`seconds` is the forecast for a run that trains, and `samples` are a trained one's."""
    from qlego_core.circuit.drawing import draw_circuit
    from qlego_core.remote.caps import would_refuse
    from qlego_core.training.forecast import forecast
    from qlego_core.training.preview import preview
    from qlego_core.training.usage import compilation_of

    show_assembly(terminal, summary)
    executor, memory, estimate, refused = assembly.executor, None, None, None
    if executor:
        terminal.say("\nCircuit", "bold")
        terminal.say(draw_circuit(executor.circuit, terminal.out.width))
        memory = executor.for_training.plan(assembly.spec.batch_size).memory_bytes
        seconds = seconds or forecast(assembly, requests)
        estimate = executor.billing.estimate(requests)
        refused = would_refuse(executor.backend, estimate)
    summary.compiled, told = compilation_of(executor, requests)[0], terminal.recording()
    twin = preview(assembly, samples[0], samples[1], told)
    summary.warnings = [*summary.warnings, *told.warnings]
    terminal.facts(
        [
            ("Executed on", summary.executed_on),
            *summary.device_facts(),
            ("Gradient", executor.gradient if executor and summary.training is None else None),
            ("Memory", None if memory is None else f"about {size_text(memory)} for the circuit"),
            ("Time", seconds and f"{duration(seconds)} of simulation at most"),
            *(estimate_facts(estimate, refused) if estimate else []),
        ],
        title="Plan (a dry run: nothing was trained or submitted)",
    )
    if twin:
        terminal.facts(
            twin.facts(), title="What to expect (a simulation, with no crosstalk or drift)"
        )
    if as_json:
        plan: dict[str, object] = {
            "dry_run": True,
            "memory_bytes": memory,
            "estimate": estimate and asdict(estimate),
        }
        plan["preview"] = twin and twin.model_dump(mode="json")
        print_json(
            summary.model_dump(mode="json") | plan | {"seconds": seconds, "refused": refused}
        )


def estimate_facts(estimate: Estimate, refused: str | None) -> list[tuple[str, object]]:
    from qlego_core.remote.pricing import min_cap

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
    from qlego_core.analysis.reports.scores import intervals_tables, score_table
    from qlego_core.training.objectives import OBJECTIVES

    table = score_table(summary)
    majority = summary.test.majority_rate
    rate = "" if majority is None else f", majority rate {majority:.3f}"
    terminal.table(table.header, table.cells(), f"Test: {count(summary.data.test, 'sample')}{rate}")
    probe = OBJECTIVES[summary.task].probe_name.capitalize()
    terminal.say(f"{probe} gets the same features. `qlego compare` tests the gap.", "dim")
    for table in intervals_tables(summary):
        ranges = (f"{name} {low} to {high}" for name, _, low, high in table.cells())
        terminal.say(f"95% intervals over the test samples: {'; '.join(ranges)}.")
