"""`qlego predict`."""

from pathlib import Path
from typing import Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import count
from qlego_core.cli import flags


@click.command("predict")
@click.argument("run", type=flags.PATH)
@click.argument("data", type=click.Path())
@flags.reading_flags
@flags.circuit_flags
@click.option("--familiarity", is_flag=True, help="Add how like the training data each sample is.")
@click.option("--out", type=flags.PATH, help="The CSV file to write. [standard output]")
@flags.json_flag
def command(
    run: Path, *, familiarity: bool, out: Path | None, dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Write each sample's id and its predicted label and probabilities or its value, as CSV."""
    from qlego_core.cli.summary import show_dry_run
    from qlego_core.cli.terminal import Terminal, print_json

    chosen = flags.settings(given)
    flags.check_names(chosen)
    if as_json and not (out or dry_run):
        raise QlegoError("The CSV and --json can't share standard output. Add --out FILE.")
    if out:
        flags.refuse_to_replace_input(out, chosen, run=run)

    from qlego_core._util.storage import write_atomic
    from qlego_core.runs.evaluation import Evaluation, prepare_evaluation
    from qlego_core.runs.folder import RunFolder

    terminal = Terminal(output_is_data=as_json)
    work = prepare_evaluation(
        RunFolder.open(run), Evaluation.from_flags(chosen), terminal, labelled=False
    )
    summary = work.summary()
    if dry_run:
        samples = work.samples.x, None
        show_dry_run(
            terminal, summary, work.assembly, work.requests, as_json=as_json, samples=samples
        )
        return
    table = work.predict(familiarity=familiarity)
    terminal.note(f"Executed on {summary.executed_on}.")
    if rule := summary.threshold_words:
        terminal.note(f"Some classes are rare, so {rule}.")
    if out is None:
        click.echo(table.replace("\r\n", "\n"), nl=False)
        return
    write_atomic(out, table)
    terminal.say(f"Wrote {count(len(work.samples), 'prediction')} to {out}")
    if as_json:
        facts = {"out": str(out), "samples": len(work.samples), "executed_on": summary.executed_on}
        print_json({"schema_version": 1, "run": str(run), **facts})
