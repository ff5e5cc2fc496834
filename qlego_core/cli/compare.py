"""`qlego compare`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core.cli import flags, studying

if TYPE_CHECKING:
    from qlego_core.analysis.studies.results import Results
    from qlego_core.cli.terminal import Terminal


@click.command("compare")
@click.argument("study_file", metavar="[STUDY.toml]", type=flags.PATH, required=False)
@flags.block_flag("feature", "Feature blocks, as in resnet18,pca. [by the kind of data]")
@flags.block_flag("encoder", "Encoders. [tpe]")
@flags.block_flag("head", "Heads, as in vqc,reupload. [vqc]")
@flags.block_flag("backend", "Backends. [sim]")
@click.option("--qubits", metavar="U,...", help="Widths. [twice the classes, from 8 to 20]")
@click.option("--layers", metavar="L,...", help="Depths. [by the head]")
@click.option("--shots", metavar="M,...", help="Shots a circuit, auto or exact. [as assemble]")
@click.option(
    "--noise", metavar="SPEC", multiple=True, help="As in assemble, or none. Repeat it for a list."
)
@click.option(
    "--test-noise", metavar="SPEC", multiple=True, help="Train once, and test under each noise."
)
@click.option("--test-shots", metavar="M,...", help="Train once, and test with each.")
@click.option("--train-size", metavar="N,...", help="Training samples, a share, or all. [all]")
@click.option("--seeds", type=int, help="How many splits, from --seed on. A verdict takes 5. [10]")
@click.option("--tune", type=int, help="Values that each model tries of each tuned setting. [3]")
@click.option("--search", type=int, help="Tune each head on each split as assemble --tune N does.")
@click.option("--controls/--no-controls", default=None, help="Add the controls. [yes]")
@click.option(
    "--estimators",
    metavar="MODULE:NAME",
    multiple=True,
    help="A scikit-learn estimator to add as a control. May be repeated.",
)
@click.option("--reference", metavar="NAME", help="The cell that meets the others. [the first]")
@click.option(
    "--metric",
    type=click.Choice(
        ["accuracy", "balanced_accuracy", "roc_auc", "average_precision", "rmse", "mae", "r2"]
    ),
    metavar="NAME",
    help="accuracy, balanced_accuracy, roc_auc or average_precision; for regression rmse, mae or "
    "r2. [by the classes' balance; rmse]",
)
@flags.set_flag
@flags.data_flags
@flags.limit_flag
@flags.dry_run_flag
@flags.cap_flags
@flags.training_flags
@studying.worker_flags
@click.option(
    "--out", type=flags.PATH, help="The study's folder. [under runs/, named by its cells]"
)
@flags.terminal_flag
def command(
    *,
    study_file: Path | None,
    dry_run: bool,
    terminal: Terminal,
    **given: Any,
) -> None:
    """Test one model against others, and against classical controls, over many splits.

    Lists are separated by commas, in --set too, and each combination is a cell. The reference is
    tested against every other. Finished cells are kept, so the same command goes on after a stop.
    """
    from qlego_core.analysis.studies.study import Study

    workers = studying.take_workers(given)
    if study_file and given["config"]:
        raise QlegoError(f"Give one study file: {study_file} or --config {given['config']}.")
    file = study_file or given["config"]
    chosen = flags.settings(given | {"config": file, "title": None, "cell": None})
    out = chosen.pop("out", None)
    study = Study.from_settings(chosen, file)

    from qlego_core.analysis.studies.folder import StudyFolder
    from qlego_core.analysis.studies.identity import folder_name
    from qlego_core.analysis.studies.planning import plan_studies
    from qlego_core.analysis.studies.results import planned_results
    from qlego_core.analysis.studies.running import run_study

    name = folder_name((c.config for c in study.cells), (c.train_size for c in study.cells))
    folder = StudyFolder(Path(str(out)) if out else Path("runs", name))
    progress = terminal.recording()
    (plan,) = plan_studies([study], progress, defaults=folder.defaults(redo=workers.redo))
    if not out and (beside := folder.or_beside(plan)) != folder:
        if (defaults := beside.defaults(redo=workers.redo)) != folder.defaults(redo=workers.redo):
            (plan,) = plan_studies([study], progress, defaults=defaults)
        folder = beside
    if dry_run:
        price = studying.show_dry_run(terminal, [plan], folder, redo=workers.redo)
        terminal.json(**planned_results(plan).model_dump(mode="json"), **price)
        return
    with studying.stoppable():
        results = run_study(plan, folder, workers, progress, partial(_show, terminal)).results
    terminal.say(f"\nSaved in {folder.path}. Report: {results.report}")
    terminal.json(**results.model_dump(mode="json"))
    studying.refuse_failures([results])


def _show(terminal: Terminal, results: Results) -> None:
    from qlego_core.analysis.studies.tables import comparisons_table

    studying.show_results(terminal, results)
    if results.comparisons:
        table = comparisons_table(results)
        terminal.table(table.header, table.cells(), "Comparisons")
        terminal.say(table.caption, "dim")
    terminal.say(f"\n{results.verdict}", "bold")
