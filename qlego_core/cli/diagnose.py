"""`qlego diagnose`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core.cli import flags

if TYPE_CHECKING:
    from qlego_core.analysis.diagnosis.examination import Step
    from qlego_core.analysis.diagnosis.results import Diagnosis, Shots
    from qlego_core.cli.terminal import Terminal

_MOST_SECONDS = 1_000_000


@click.command("diagnose")
@click.argument("run", type=flags.PATH)
@click.option(
    "--seconds",
    type=click.IntRange(1, _MOST_SECONDS),
    default=30,
    help="The processor time to plan for. More gives more samples. [30]",
)
@flags.seed_flag
@flags.circuit_flags
@flags.terminal_flag
def command(run: Path, *, seconds: int, dry_run: bool, terminal: Terminal, **given: Any) -> None:
    """Measure the paper's theory on a saved run, and say why it may be stuck.

    Nothing is sent to a device: --backend with a device's name uses its twin on sim.
    """
    chosen = flags.run_settings(given)

    from qlego_core.analysis.diagnosis.examination import Examination
    from qlego_core.runs.evaluation import Evaluation
    from qlego_core.runs.folder import RunFolder

    asked = Evaluation.from_flags(chosen)
    examination = Examination(
        RunFolder.open(run), asked.target, seconds=seconds, seed=asked.seed or 0, limit=asked.limit
    )
    diagnosis, plan = examination.diagnosis, {}
    terminal.facts([("Run", run), ("Executed on", diagnosis.executed_on)])
    if dry_run:
        plan = {"dry_run": True, "plan": _show_plan(terminal, examination.steps)}
    else:
        _show_diagnosis(terminal, examination.run(terminal))
    _show_list(terminal, "Not measured", diagnosis.not_measured)
    _show_list(terminal, "Notes", diagnosis.notes)
    terminal.json(**diagnosis.model_dump(mode="json"), **plan)


def _show_plan(terminal: Terminal, steps: Sequence[Step]) -> list[dict[str, object]]:
    header = ("measurement", "samples", "seconds")
    rows = [(step.name, step.samples, round(step.samples * step.seconds_each, 1)) for step in steps]
    terminal.table(header, rows, "Plan (a dry run: nothing was measured; it would cost $0)")
    return [dict(zip(header, row, strict=True)) for row in rows]


def _show_diagnosis(terminal: Terminal, diagnosis: Diagnosis) -> None:
    checks = sorted(diagnosis.findings, key=lambda finding: not finding.problem)
    problems = [finding.check for finding in checks if finding.problem]
    terminal.facts(
        ((f"{'PROBLEM' if f.problem else 'ok':8}{f.check}", f.text) for f in checks),
        f"Look at: {', '.join(problems)}" if problems else "No check found a problem",
    )
    if trend := diagnosis.gradient_variance:
        terminal.table(
            ["qubits", *(str(width.qubits) for width in trend.widths)],
            [["variance", *(_figure(width.variance) for width in trend.widths)]],
            f"Gradient variance against width ({trend.draws} draws of random weights, no noise)",
        )
    _show_optimisation(terminal, diagnosis)
    _show_estimation(terminal, diagnosis)
    if diagnosis.shots:
        _show_shots(terminal, diagnosis.shots)


def _show_optimisation(terminal: Terminal, diagnosis: Diagnosis) -> None:
    rows = []
    if theory := diagnosis.theory:
        samples = f"RMS over {theory.samples} samples"
        rows += [
            ("L", theory.L, f"Eq. 8: the length of the loss's gradient, {samples}"),
            ("β", theory.beta, f"Eq. 7: the spectral norm of its Hessian, {samples}"),
            ("τ", theory.tau, "Eq. 11: the distance of measured from clean expectations"),
            ("R", theory.R, "the largest distance from the initial weights"),
            ("T", theory.T, "steps"),
            ("η", theory.learning_rate, "Eq. 9: R / (T √(L² + β²R²))"),
            ("Theorem 3", theory.theorem3_bound, "Eq. 10: βR² + R √((L² + β²R²) / T)"),
            ("Theorem 4", theory.theorem4_bound, "Eq. 14: βR² + R √(L² + β²R²) / T + ηRτ√T"),
        ]
    if seen := diagnosis.optimisation:
        losses = f"training loss {seen.loss:.3f}, less {seen.least_loss:.3f} after more steps"
        rows.append(("Observed", seen.error, f"{losses}, on {seen.samples:,} samples"))
    _show_figures(terminal, "Optimisation error (estimates, not guarantees)", rows)
    if theory:
        terminal.say("Eq. 10 falls as 1/√T and Eq. 14 as 1/T. Each is shown as printed.", "dim")


def _show_estimation(terminal: Terminal, diagnosis: Diagnosis) -> None:
    rows = []
    if fit := diagnosis.complexity:
        error = f"standard error {fit.standard_error:.2g}"
        rows = [("Rademacher complexity", fit.rademacher, f"on {fit.samples:,} samples, {error}")]
        if fit.at_training_size != fit.rademacher:
            rows += [("At the training size", fit.at_training_size, "scaled as in Eq. 6")]
    if gap := diagnosis.gap:
        samples = f"on {gap.train_samples:,} and {gap.test_samples:,} samples"
        rows += [
            ("Train-test gap", gap.probability, "in the true class's mean probability"),
            ("Train-test gap", gap.accuracy, f"in accuracy, {samples}"),
        ]
    _show_figures(terminal, "Estimation error (Theorem 2)", rows)


def _show_shots(terminal: Terminal, shots: Shots) -> None:
    terminal.table(
        ["shots M", "1/√M", "RMS error of an expectation", "predictions changed"],
        (
            [f"{e.shots:,}", _figure(e.one_over_sqrt_m), _figure(e.measured), _share(e.changed)]
            for e in shots.errors
        ),
        f"Shot error (Theorem 1's second term, on {shots.samples:,} samples)",
    )
    if shots.bias:
        terminal.say(
            f"Noise alone moves the expectations by {shots.bias:.3g}. Unlike the ξ of Eq. 11, that "
            "part of τ has no zero mean.",
            "dim",
        )


def _show_figures(
    terminal: Terminal, title: str, rows: Sequence[tuple[str, float | None, str]]
) -> None:
    if rows:
        terminal.facts(((name, f"{_figure(v):11}{what}") for name, v, what in rows), title)


def _show_list(terminal: Terminal, title: str, items: Sequence[str]) -> None:
    if items:
        terminal.facts((("-", item) for item in items), title)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if value >= 1000 else f"{value:z.3g}"
