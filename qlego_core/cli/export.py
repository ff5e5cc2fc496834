"""`qlego export`."""

from pathlib import Path
from typing import Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core._util.storage import write_atomic
from qlego_core._util.wording import count
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("export")
@click.argument("run", type=flags.PATH)
@click.option("--qasm", is_flag=True, required=True, help="Write OpenQASM 3, the only format.")
@click.option("--out", type=flags.PATH, help="The file to write. [standard output]")
@click.option(
    "--inputs",
    type=flags.PATH,
    help="A CSV file to write too: the inputs and expectations of the test split, or of --data.",
)
@flags.source_flag
@flags.reading_flags
@flags.limit_flag
def command(run: Path, *, qasm: bool, out: Path | None, inputs: Path | None, **given: Any) -> None:
    """Write a run's circuit, with its trained weights, for other tools to load."""
    chosen = flags.settings(given)
    if not inputs and (unused := sorted(chosen.keys() - {"options"})):
        flag = unused[0].replace("_", "-")
        raise QlegoError(f"--{flag} chooses the samples for --inputs. Add --inputs FILE.")
    if out and inputs and out.resolve() == inputs.resolve():
        raise QlegoError(f"--out and --inputs both name {out}. Give each a file of its own.")
    for name, path in ("--out", out), ("--inputs", inputs):
        if path:
            flags.refuse_to_replace_input(path, chosen, run=run, flag=name)

    from qlego_core.runs.evaluation import Evaluation, prepare_evaluation
    from qlego_core.runs.exporting import inputs_csv, run_qasm
    from qlego_core.runs.folder import RunFolder
    from qlego_core.runs.restoring import restore_assembly

    terminal, folder = Terminal(output_is_data=True), RunFolder.open(run)
    assembly = restore_assembly(folder)
    program = run_qasm(folder, assembly)
    if inputs:
        work = prepare_evaluation(folder, Evaluation.from_flags(chosen), terminal, labelled=False)
        write_atomic(inputs, inputs_csv(assembly, work.samples))
        terminal.note(f"Wrote the inputs of {count(len(work.samples), 'sample')} to {inputs}")
    if out:
        write_atomic(out, program)
        terminal.note(f"Wrote the circuit to {out}")
    else:
        click.echo(program, nl=False)
