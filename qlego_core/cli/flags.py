"""Flags that several commands share, and how they merge with a --config file."""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.blocks.module import as_head
from qlego_core.cli.terminal import Terminal
from qlego_core.registry.records import KINDS, Kind

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def group(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator, shown in the order given."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def block_names(*kinds: Kind) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion of the installed blocks of these kinds."""

    def complete(_: click.Context, __: click.Parameter, start: str) -> list[str]:
        names = {entry.name for entry in registry.entries() if entry.kind in kinds}
        return sorted(name for name in names if name.startswith(start))

    return complete


def block_flag(kind: Kind, summary: str) -> Callable[[F], F]:
    return click.option(f"--{kind}", metavar="NAME", shell_complete=block_names(kind), help=summary)


def _own_head(name: str) -> object:
    if ":" not in name:
        raise click.BadParameter("A run keeps its head. This names only your own, as mine:build.")
    return as_head(name)


def _shots(text: object) -> int | str:
    if str(text).strip().lower() == "auto":
        return "auto"
    try:
        return int(str(text))
    except ValueError:
        raise ValueError(f"{text!r} is neither a whole number nor auto.") from None


_JSON = "Print JSON on standard output."
json_flag = click.option("--json", "as_json", is_flag=True, help=_JSON)
terminal_flag = click.option(
    "--json", "terminal", is_flag=True, callback=lambda _, __, on: Terminal(as_json=on), help=_JSON
)
own_head_flag = click.option(
    "--head",
    "objects",
    metavar="MODULE:FUNCTION",
    callback=lambda _, __, name: {"head": _own_head(name)} if name else {},
    help="The function again, for a run whose head is your own torch model.",
)
seed_flag = click.option("--seed", type=int, help="Fixes data, split, weights and shots. [0]")
set_flag = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KIND.OPTION=VALUE",
    help="A block's option, as `qlego describe` lists them. May be repeated.",
)
source_flag = click.option(
    "--data", type=click.Path(), help="A file, a folder, or a name such as quantum-dots or digits."
)
reading_flags = group(
    click.option("--labels", type=click.Path(), help="The labels of an array or a FASTA file."),
    click.option(
        "--label-column",
        metavar="NAME",
        help="The column of the labels, or for regression several, as A,B.",
    ),
    click.option("--group-column", metavar="NAME", help="Rows of one group share a split."),
    click.option("--text-column", metavar="NAME", help="The column whose texts are the samples."),
    click.option("--use-columns", metavar="A,B", help="Only these columns are features."),
    click.option("--drop-columns", metavar="A,B", help="These columns are not features."),
    click.option(
        "--missing",
        metavar="CODE,COLUMN=CODE|none",
        help="A table's codes for a missing value, such as -999.",
    ),
    click.option(
        "--negatives",
        type=click.Path(),
        metavar="shuffle|FILE",
        help="Negatives for DNA positives: dinucleotide shuffles, or a file.",
    ),
    seed_flag,
)
test_data_flag = click.option(
    "--test-data", type=click.Path(), help="A fixed test set, in place of a split."
)
time_flag = click.option(
    "--time-column",
    metavar="NAME|none",
    help="Test on the latest rows by this column, or shuffle. [a date, if the target drifts]",
)
forecast_flags = group(
    click.option("--window", type=int, metavar="N", help="Forecast the label from N earlier rows."),
    click.option("--horizon", type=int, metavar="H", help="How many values to forecast. [1]"),
)
data_flags = group(source_flag, reading_flags, time_flag, forecast_flags, test_data_flag)
cap_flags = group(
    click.option("--max-usd", type=float, help="The most that a real device may cost."),
    click.option("--max-qpu-seconds", type=float, help="The most time that a real device may use."),
)
limit_flag = click.option("--limit", type=int, help="Score or predict at most this many samples.")
dry_run_flag = click.option(
    "--dry-run", is_flag=True, help="Show the plan and its price, and run nothing."
)
circuit_flags = group(
    block_flag("backend", "Where circuits run. [sim]"),
    set_flag,
    click.option(
        "--shots",
        type=_shots,
        metavar="N|auto",
        help="Shots a circuit, or more only where a class is in doubt. [exact; 1,024 on devices]",
    ),
    click.option(
        "--noise",
        metavar="SPEC",
        help="Any of depolarizing=P,dephasing=P,damping=P,two_qubit=P,readout=P, or none.",
    ),
    limit_flag,
    dry_run_flag,
    cap_flags,
)
task_flag = click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="Whether the labels are classes, or numbers to predict. [classification]",
)
training_flags = group(
    task_flag,
    click.option("--epochs", type=int, help="The most epochs. [30]"),
    click.option("--patience", type=int, help="Stop after this many epochs with no gain. [6]"),
    click.option("--batch-size", type=int, help="Samples a step. [32, or more for a rare class]"),
    click.option("--lr", metavar="X|theorem3", help="Adam's learning rate. [0.02]"),
    click.option("--weight-decay", type=float, help="The L2 penalty on trained weights. [0]"),
    click.option(
        "--gradient",
        metavar="METHOD",
        help="exact, parameter-shift, spsa, twin or offline. [exact; offline on remote backends]",
    ),
    click.option("--preset", metavar="paper", help="20 qubits, 6 layers, learning rate 0.001."),
    click.option("--config", type=PATH, help="A TOML file of these flags. Typed flags win."),
)


def settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, over --config's, with --set and the caps gathered in `options`."""
    from qlego_core.runs.config import merge_settings, parse_assignments, read_config
    from qlego_core.training.spec import PATH_FLAGS

    given = {name: value for name, value in flags.items() if value not in (None, ())}
    for name in (name for name in PATH_FLAGS if given.get(name) == ""):
        raise QlegoError(f"--{name.replace('_', '-')} is empty. Give it a value, or leave it out.")
    stored: dict[str, Any] = {}
    if path := given.pop("config", None):
        stored = read_config(path, flags.keys() - {"config", "assignments"})
    given["options"] = parse_assignments(given.pop("assignments", ()))
    return merge_settings(stored, given)


def refuse_repeats(command: click.Command, context: click.Context, words: Sequence[str]) -> None:
    """Refuse a flag that takes one value and is given several. Click would keep only the last."""
    collecting = copy.copy(command)
    collecting.params = [copy.copy(parameter) for parameter in command.params]
    single = [p for p in collecting.params if isinstance(p, click.Option) and not p.multiple]
    for option in single:
        option.multiple = True
    lenient = click.Context(collecting, context, resilient_parsing=True)
    given, _, _ = collecting.make_parser(lenient).parse_args(list(words))
    for option in single:
        values = list(dict.fromkeys(given.get(str(option.name), ())))
        if len(values) < 2 or option.count:
            continue
        if option.is_flag:
            raise QlegoError(f"Give {' or '.join(option.opts + option.secondary_opts)}, not both.")
        flag, takes_lists = option.opts[0], option.name == "noise" or ",..." in str(option.metavar)
        joined = f", as {flag} {','.join(values)} if you mean all" if takes_lists else ""
        raise QlegoError(
            f"{flag} is given as {values[0]!r} and as {values[1]!r}. Give it once{joined}."
        )


def run_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` for one run. An unknown block is refused at once, before torch is imported."""
    chosen = settings(flags)
    for kind in (kind for kind in KINDS if kind in chosen):
        if kind == "head" and ":" in str(chosen[kind]):
            continue
        registry.find(kind, str(chosen[kind]))
    return chosen


def refuse_to_replace_input(
    out: Path, chosen: Mapping[str, Any], *, run: Path | None = None, flag: str = "--out"
) -> None:
    from qlego_core.training.spec import PATH_FLAGS

    if out.is_dir():
        raise QlegoError(f"{flag} {out} is a folder. Give the name of a file.")
    inputs = [Path(chosen[name]) for name in PATH_FLAGS if name in chosen]
    if run:
        from qlego_core.runs.destination import own_files

        inputs += own_files(run)
    if out.resolve() in map(Path.resolve, inputs):
        raise QlegoError(
            f"{flag} {out} is also an input, which would be lost. Choose another name."
        )
