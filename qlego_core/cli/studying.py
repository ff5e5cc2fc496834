"""What `compare` and plugins' study commands share: flags, and showing plans and results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core.analysis.studies.workers import WorkerConfig
from qlego_core.cli import flags

if TYPE_CHECKING:
    from qlego_core.analysis.studies.folder import StudyFolder
    from qlego_core.analysis.studies.planning import StudyPlan
    from qlego_core.analysis.studies.results import Results
    from qlego_core.cli.terminal import Terminal

worker_flags = flags.group(
    click.option(
        "--jobs", type=click.IntRange(1, 256), help="Local processes. [one a core, up to 8]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster."),
    click.option("--overwrite", is_flag=True, help="Run finished cells again."),
)


def take_workers(given: dict[str, Any]) -> WorkerConfig:
    """From the values of `worker_flags`, which are removed from `given`."""
    return WorkerConfig(given.pop("jobs"), given.pop("scheduler"), given.pop("overwrite"))


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        click.echo("\nStopped. Finished trials are kept: the same command resumes.", err=True)
        raise click.exceptions.Exit(130) from None


def show_dry_run(
    terminal: Terminal, plans: Sequence[StudyPlan], folder: StudyFolder, *, redo: bool
) -> dict[str, Any]:
    """Show the cells and their price, and return what a dry run adds to the JSON."""
    from qlego_core.analysis.studies.pricing import dry_run, estimate
    from qlego_core.analysis.studies.results import planned_results
    from qlego_core.analysis.studies.tables import trained_text
    from qlego_core.cli.summary import estimate_facts

    for results in map(planned_results, plans):
        rows = (
            [cell.name, trained_text(cell) or "", cell.error or cell.executed_on or "scikit-learn"]
            for cell in results.cells
        )
        terminal.table(["cell", "trained parameters", "runs on"], rows, results.title or "Cells")
    known, pending = folder.survey(plans, redo=redo)
    kept = sum(not isinstance(outcome, str) for outcome in known.values())
    added = dry_run(pending)
    facts = [
        *(("Seeds", len(plan.seeds)) for plan in plans[:1]),
        *(("Values tried a setting", plan.study.rules.tune) for plan in plans[:1]),
        ("Trials", f"{len(pending):,} to run, and {kept:,} finished in {folder.path}"),
        *estimate_facts(estimate(pending), added["refused"]),
    ]
    terminal.facts(facts, title="Plan (a dry run: nothing was trained or submitted)")
    return added


def show_results(terminal: Terminal, results: Results) -> None:
    from qlego_core.analysis.studies.tables import cells_table

    table = cells_table(results)
    terminal.table(table.header, table.cells(), results.title or "Cells")
    circuits = (cell.executed_on for cell in results.cells if cell.qubits and cell.executed_on)
    terminal.say()
    terminal.facts(("Executed on", words) for words in dict.fromkeys(circuits))


def refuse_failures(results: Sequence[Results]) -> None:
    """End with an error if a cell failed, once all else has been shown and saved."""
    cells = (cell for one in results for cell in one.cells + one.untouched)
    failed = (f"\n  {cell.name}: {cell.error}" for cell in cells if cell.error)
    if lines := "".join(dict.fromkeys(failed)):
        raise QlegoError(
            f"These cells failed. The others are kept, and a rerun tries again.{lines}"
        )
