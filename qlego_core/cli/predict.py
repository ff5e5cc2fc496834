"""`qlego predict`."""

from pathlib import Path
from typing import Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core._util.spreadsheet import csv_text
from qlego_core._util.storage import write_atomic
from qlego_core._util.wording import count
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("predict")
@click.argument("run", type=flags.PATH)
@click.argument("data", type=click.Path())
@flags.reading_flags
@flags.circuit_flags
@click.option("--familiarity", is_flag=True, help="Add how like the training data each sample is.")
@click.option("--out", type=flags.PATH, help="The CSV file to write. [standard output]")
@flags.own_head_flag
@flags.terminal_flag
def command(
    run: Path,
    *,
    familiarity: bool,
    out: Path | None,
    dry_run: bool,
    objects: dict[str, Any],
    terminal: Terminal,
    **given: Any,
) -> None:
    """Write each sample's id and its predicted label and probabilities or its value, as CSV."""
    chosen = flags.run_settings(given)
    if terminal.as_json and not (out or dry_run):
        raise QlegoError("The CSV and --json can't share standard output. Add --out FILE.")
    if out:
        flags.refuse_to_replace_input(out, chosen, run=run)

    from qlego_core.runs.evaluation import Evaluation, prepare_evaluation
    from qlego_core.runs.folder import RunFolder

    folder, asked = RunFolder.open(run), Evaluation.from_flags(chosen)
    work = prepare_evaluation(folder, asked, terminal, objects, labelled=False)
    if dry_run:
        from qlego_core.cli.summary import show_preview

        show_preview(terminal, work, None)
        return
    summary, (header, rows) = work.summary(), work.predict(familiarity=familiarity)
    table = csv_text(header, rows)
    terminal.note(f"Executed on {summary.executed_on}.")
    if rule := summary.threshold_words:
        terminal.note(f"Some classes are rare, so {rule}.")
    if out is None:
        click.echo(table.replace("\r\n", "\n"), nl=False)
        return
    write_atomic(out, table)
    samples = len(work.samples)
    terminal.say(f"Wrote {count(len(rows), 'prediction')} to {out}")
    terminal.json(run=str(run), out=str(out), samples=samples, executed_on=summary.executed_on)
