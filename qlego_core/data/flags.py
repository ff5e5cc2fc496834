"""What each data flag adds to the parts that --data names. None is ever ignored."""

from collections.abc import Sequence
from dataclasses import replace

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core.data import sources
from qlego_core.data.dna import negatives
from qlego_core.data.part import Part, Wanted
from qlego_core.data.samples import Stack
from qlego_core.data.spec import DataSpec
from qlego_core.data.words import find_name, quoted


def data_parts(spec: DataSpec, seed: int, wanted: Wanted) -> list[Part]:
    """--data, with --labels, --label-column, --group-column and --negatives applied."""
    wanted = replace(wanted, group_name=spec.group_column)
    if spec.label_column is not None:
        wanted = replace(wanted, label_names=(spec.label_column,))
    if spec.labels is None:
        parts = sources.load(spec.data, seed, wanted)
    elif spec.label_column is not None and spec.labels.lower().endswith(".npy"):
        raise QlegoError(f"--label-column doesn't apply to {spec.labels}, which has no columns.")
    else:
        # The data's own label column is no feature, but beside a label file, y is a coordinate.
        names = tuple(name for name in wanted.label_names if name != "y")
        parts = sources.load(spec.data, seed, replace(wanted, label_names=names, labelled=False))
        if parts[0].labels is not None:
            raise QlegoError(f"{spec.data} is built in and has its labels. Leave out --labels.")
        parts = sources.with_label_file(parts, spec.labels, wanted, in_order=True)
    for part in parts:
        _check_columns(spec, part, wanted)
    if spec.negatives is not None:
        return _with_negatives(parts, spec.negatives, seed, wanted)
    if wanted.labelled:
        _check_labelled(parts)
    return parts


def test_parts(spec: DataSpec, seed: int, wanted: Wanted) -> list[Part]:
    """--test-data, if it is given. A label file can serve it too, where it lists its ids."""
    if spec.test_data is None:
        return []
    if spec.test_data == spec.data:
        raise QlegoError(f"--test-data is the same as --data, {spec.data}. Leave it out.")
    wanted = replace(wanted, group_name=spec.group_column)
    parts = held_out(sources.load(spec.test_data, seed, wanted), wanted.progress)
    if spec.labels is not None and all(p.labels is None and p.names is not None for p in parts):
        parts = sources.with_label_file(parts, spec.labels, wanted, in_order=False)
    _check_labelled(
        parts,
        "--test-data needs its own, in a label column, an array 'y', or a folder or a FASTA file "
        "for each class" + (" (--negatives never applies to it)" if spec.negatives else ""),
    )
    return [replace(part, split="test") for part in parts]


def with_test_split(parts: list[Part], progress: Progress) -> list[Part]:
    splits = {part.split for part in parts}
    if "test" in splits or "validation" not in splits:
        return parts
    progress.note("There is no split called test, so the validation data is the test split.")
    return [replace(part, split="test") if part.split == "validation" else part for part in parts]


def held_out(parts: list[Part], progress: Progress) -> list[Part]:
    """The test split, of data that has one."""
    test = [part for part in with_test_split(parts, progress) if part.split == "test"]
    if test and len(test) < len(parts):
        progress.note(f"Using only the test split, {test[0].source}.")
    return test or parts


def _check_columns(spec: DataSpec, part: Part, wanted: Wanted) -> None:
    # Where labels aren't needed, their column may be absent.
    lacks_label = part.label_field is None and (wanted.labelled or not part.fields)
    if spec.label_column is not None and lacks_label:
        raise _no_such_field("--label-column", spec.label_column, part)
    if spec.group_column is not None and (part.groups is None or not part.fields):
        raise _no_such_field("--group-column", spec.group_column, part)


def _no_such_field(flag: str, name: str, part: Part) -> QlegoError:
    if not part.fields:
        return QlegoError(f"{flag} doesn't apply to {part.source}, which has no named columns.")
    if find_name([name], part.fields):
        return QlegoError(f"{flag} can't be {name!r}, which is one of the model's features.")
    return QlegoError(f"{part.source}: {unknown(flag, name, part.fields[:200])}")


def _check_labelled(parts: Sequence[Part], advice: str | None = None) -> None:
    for part in parts:
        if part.labels is not None:
            continue
        ways = ["give them with --labels FILE"]
        if part.fields:
            ways.insert(0, f"name one of {quoted(part.fields, 12)} with --label-column")
        elif part.kind == "image" and not isinstance(part.content, Stack):
            ways.insert(0, "put each class's images in a folder of its own")
        if part.kind == "sequence":
            ways.append("if these are all positives, add --negatives shuffle or --negatives FILE")
        raise QlegoError(f"{part.source} has no labels: {advice or ', or '.join(ways)}.")


def _with_negatives(parts: list[Part], name: str, seed: int, wanted: Wanted) -> list[Part]:
    negatives.check_positives(parts)
    if name.lower() == "shuffle":
        wanted.progress.note("Each positive (1) gets a dinucleotide shuffle as a negative (0).")
        return negatives.with_shuffles(parts, seed)
    try:
        path = sources.existing(name)
    except QlegoError as error:
        raise QlegoError(f"--negatives takes 'shuffle' or a file of DNA. {error}") from None
    found = sources.read_path(path, replace(wanted, labelled=path.is_file()))
    if len(found) > 1:
        raise QlegoError(f"--negatives takes one set of sequences, but {name} has splits.")
    return negatives.with_negatives(parts, found[0], seed)
