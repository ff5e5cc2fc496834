"""What each data flag adds to the pieces that --data names. None is ever ignored."""

from collections.abc import Sequence
from dataclasses import replace

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data import sources
from qlego_core.data.dna import negatives
from qlego_core.data.labels import meaning
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samples import Stack
from qlego_core.data.spec import DataSpec
from qlego_core.data.words import find_name, listed_names, quoted, some


def data_pieces(spec: DataSpec, seed: int, wanted: Wanted) -> list[Piece]:
    """--data, with --labels, --label-column, --group-column and --negatives applied."""
    wanted = _with_columns(wanted, spec)
    if spec.label_column is not None:
        wanted = replace(wanted, label_names=(spec.label_column,))
    if spec.labels is None:
        pieces = sources.load(spec.data, seed, wanted)
    elif spec.label_column is not None and spec.labels.lower().endswith(".npy"):
        raise QlegoError(
            f"{setting('label_column')} doesn't apply to {spec.labels}, which has no columns."
        )
    else:
        # The data's own label column is no feature, but beside a label file, y is a coordinate.
        names = tuple(name for name in wanted.label_names if name != "y")
        pieces = sources.load(spec.data, seed, replace(wanted, label_names=names, labelled=False))
        if pieces[0].labels is not None:
            raise QlegoError(
                f"{spec.data} is built in and has its labels. Leave out {setting('labels')}."
            )
        pieces = sources.with_label_file(pieces, spec.labels, wanted)
    pieces = _without_unlabelled_test(pieces, wanted)
    for piece in pieces:
        _check_columns(spec, piece, wanted)
    if spec.negatives is not None and wanted.task == "regression":
        raise QlegoError(f"{setting('negatives')} makes two classes, so is not for regression.")
    if spec.negatives is not None:
        return _with_negatives(pieces, spec.negatives, seed, wanted)
    if wanted.labelled:
        _check_labelled(pieces)
    return pieces


def test_pieces(spec: DataSpec, seed: int, train: Piece, wanted: Wanted) -> list[Piece]:
    """--test-data, if it is given. A label file can serve it too, where it lists its ids."""
    if spec.test_data is None:
        return []
    if spec.test_data == spec.data:
        raise QlegoError(
            f"{setting('test_data')} is the same as {setting('data')}, {spec.data}. Leave it out."
        )
    wanted = _with_columns(wanted, spec)
    pieces = held_out(sources.load(spec.test_data, seed, wanted), wanted.progress)
    pieces = [replace(piece, split="test") for piece in pieces]
    if spec.labels is not None and all(p.labels is None and p.names is not None for p in pieces):
        pieces = sources.with_label_file(pieces, spec.labels, wanted, train=train)
    _check_labelled(
        pieces,
        f"{setting('test_data')} needs its own, in a label column, an array 'y', or a folder or a "
        "FASTA file for each class"
        + (f" ({setting('negatives')} never applies to it)" if spec.negatives else ""),
    )
    return pieces


def _without_unlabelled_test(pieces: list[Piece], wanted: Wanted) -> list[Piece]:
    """A competition's test split has no labels. Its files may all lie in unknown/, say."""
    train, test = pieces[0], pieces[-1]
    if train.labels is None or (train.split, test.split) != ("train", "test"):
        return pieces
    found = set() if test.labels is None else set(map(meaning, test.labels.ravel()))
    is_stray = len(found) == 1 and found.isdisjoint(map(meaning, set(train.labels.ravel())))
    # A trained run is never scored on the training split instead.
    if (found and not (test.of_files and is_stray)) or (wanted.kind and len(pieces) == 2):
        return pieces
    wanted.progress.warn(
        f"{test.source} has no labels, so is left out, and the scores come from the labelled data. "
        "The trained run can predict its labels."
    )
    return pieces[:-1]


def _with_columns(wanted: Wanted, spec: DataSpec) -> Wanted:
    text = spec.text_column or wanted.text_column
    return replace(
        wanted,
        group_name=spec.group_column,
        text_column=text,
        use=spec.use_columns,
        drop=spec.drop_columns,
    )


def with_test_split(pieces: list[Piece], progress: Progress) -> list[Piece]:
    splits = {piece.split for piece in pieces}
    if "test" in splits or "validation" not in splits:
        return pieces
    progress.note("There is no split called test, so the validation data is the test split.")
    return [
        replace(piece, split="test") if piece.split == "validation" else piece for piece in pieces
    ]


def held_out(pieces: list[Piece], progress: Progress) -> list[Piece]:
    """The test split, of data that has one."""
    test = [piece for piece in with_test_split(pieces, progress) if piece.split == "test"]
    if test and len(test) < len(pieces):
        progress.note(f"Using only the test split, {test[0].source}.")
    return test or pieces


def _check_columns(spec: DataSpec, piece: Piece, wanted: Wanted) -> None:
    for flag in ("use_columns", "drop_columns"):
        if (given := getattr(spec, flag)) is not None:
            for name, match in listed_names(given, piece.columns).items():
                if match is None:
                    raise _no_such_field(setting(flag), name, replace(piece, fields=piece.columns))
    # Where labels aren't needed, their column may be absent.
    lacks_label = piece.label_field is None and (wanted.labelled or not piece.fields)
    if spec.label_column is not None and lacks_label:
        listed = listed_names(spec.label_column, piece.fields)
        name = next((name for name, match in listed.items() if not match), spec.label_column)
        raise _no_such_field(setting("label_column"), name, piece)
    if spec.group_column is not None and (piece.groups is None or not piece.fields):
        raise _no_such_field(setting("group_column"), spec.group_column, piece)
    if spec.text_column is not None and piece.text_field is None:
        raise _no_such_field(setting("text_column"), spec.text_column, piece)


def _no_such_field(flag: str, name: str, piece: Piece) -> QlegoError:
    if not piece.fields:
        return QlegoError(f"{flag} doesn't apply to {piece.source}, which has no named columns.")
    if find_name([name], piece.fields):
        return QlegoError(f"{flag} can't be {name!r}, which is in use as another column.")
    return QlegoError(f"{piece.source}: {unknown(flag, name, piece.fields[:200])}")


def _check_labelled(pieces: Sequence[Piece], advice: str | None = None) -> None:
    for piece in pieces:
        if piece.labels is not None:
            continue
        ways = [f"give them with {setting('labels', 'FILE')}"]
        if piece.fields:
            held = [f"{n!r} (with {quoted(sorted(set(c)), 3)})" for n, c in piece.marks.items()]
            choices = some(held) or quoted(piece.fields, 12)
            ways.insert(0, f"name one of {choices} with {setting('label_column')}")
            if isinstance(piece.content, Stack) and piece.kind == "table":
                ways[0] += " (or give it the number of a column of the matrix, from 1)"
        elif piece.of_files:
            ways.insert(0, "put each class's files in a folder of its own")
        if piece.kind == "sequence":
            either = " or ".join(setting("negatives", how) for how in ("shuffle", "FILE"))
            ways.append(f"if these are all positives, add {either}")
        raise QlegoError(f"{piece.source} has no labels: {advice or ', or '.join(ways)}.")


def _with_negatives(pieces: list[Piece], name: str, seed: int, wanted: Wanted) -> list[Piece]:
    pieces = [negatives.signed(piece, wanted.progress) for piece in pieces]
    if name.lower() == "shuffle":
        wanted.progress.note("Each positive (1) gets a dinucleotide shuffle as a negative (0).")
        return negatives.with_shuffles(pieces, seed)
    try:
        path = sources.existing(name)
    except QlegoError as error:
        raise QlegoError(
            f"{setting('negatives')} takes 'shuffle' or a file of DNA. {error}"
        ) from None
    found = sources.read_path(path, replace(wanted, labelled=path.is_file()))
    if len(found) > 1:
        raise QlegoError(
            f"{setting('negatives')} takes one set of sequences, but {name} has splits."
        )
    return negatives.with_negatives(pieces, found[0], seed)
