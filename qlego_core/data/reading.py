"""Reading what the data flags name: for training, or alike a trained run's data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qlego_core.arrays import Array
from qlego_core.data import corpus, negatives, sources
from qlego_core.data.corpus import FREE, TEST, TRAIN, VALIDATION
from qlego_core.data.corpus import Corpus as Corpus
from qlego_core.data.labels import class_numbers, classes_of, labels_from_array
from qlego_core.data.part import Part, Wanted
from qlego_core.data.samples import Stack, array_part
from qlego_core.data.schema import Schema
from qlego_core.data.spec import DataSpec
from qlego_core.data.stacks import check_length
from qlego_core.data.words import LABEL_NAMES, find_name, quoted, some
from qlego_core.dataset import Dataset, Label
from qlego_core.errors import QlegoError, unknown
from qlego_core.progress import SILENT, Progress

_OTHER_UNITS = 30  # times the training images' magnitude, or as many times less


def read(spec: DataSpec, seed: int, progress: Progress = SILENT) -> Corpus:
    """Everything labelled that the flags name. `seed` seeds built-in sets and shuffles."""
    wanted = Wanted(group_name=spec.group_column, progress=progress)
    parts = _named_parts(spec, seed, wanted, labelled=True)
    splits = {part.split for part in parts}
    if spec.test_data is not None and "test" in splits:
        raise QlegoError(f"{spec.data} has its own test split. Leave out --test-data.")
    if splits - {None} and "train" not in splits:
        raise QlegoError(f"{spec.data} has splits, but none called train. Add or rename one.")
    if spec.test_data is None:
        parts = _with_test_split(parts, progress)
    result = _corpus(parts, spec.data, progress, spec, seed)
    sizes = np.bincount(result.y, minlength=len(result.labels))
    shape = (result.frame if result.x is None else result.x).shape  # type: ignore[union-attr]
    source = spec.data if spec.test_data is None else f"{spec.data} and {spec.test_data}"
    progress.note(
        f"Read {corpus.describe(result.kind, shape)} from {source}: "
        f"{some([f'{n:,} of {label!r}' for label, n in zip(result.labels, sizes, strict=True)], 10)}."
    )
    return result


def from_arrays(x: Any, y: Any, groups: Any = None) -> Corpus:
    """Samples from Python: an array, a DataFrame, a stack of images or a list of DNA strings."""
    part = _python_part(x, Wanted(label_names=()))
    labels = labels_from_array(_array(y, "y"), "y", as_given=True)
    check_length(labels, part, "y")
    if groups is not None:
        groups = _array(groups, "groups").ravel()
        check_length(groups, part, "groups")
        groups = groups.astype(str) if groups.dtype == object else groups
    return _corpus([replace(part, labels=labels, groups=groups)], "y", SILENT)


def read_like(
    spec: DataSpec, schema: Schema, seed: int, progress: Progress = SILENT, *, labelled: bool
) -> Dataset:
    """Data for a trained run. With `labelled`, data that has a test split gives only that."""
    if spec.test_data is not None:
        raise QlegoError("--test-data is for training. Give the data to use as --data.")
    wanted = replace(_like(schema, progress), group_name=spec.group_column)
    parts = _named_parts(spec, seed, wanted, labelled=labelled)
    if labelled:
        parts = _held_out(parts, progress)
    data = _dataset_like(parts, schema, progress)
    progress.note(f"Read {corpus.describe(data.kind, data.x.shape)} from {spec.data}.")
    if not labelled:
        return data
    return replace(data, y=_classes(parts, schema.labels), groups=corpus.joined_groups(parts))


def arrays_like(x: Any, schema: Schema) -> Dataset:
    """Unlabelled samples from Python, for a trained run."""
    wanted = replace(_like(schema, SILENT), label_names=())
    return _dataset_like([_python_part([x] if isinstance(x, str) else x, wanted)], schema, SILENT)


def _like(schema: Schema, progress: Progress) -> Wanted:
    return Wanted(
        label_names=(*filter(None, [schema.label_column]), *LABEL_NAMES),
        features=tuple(column.name for column in schema.columns),
        kind=schema.kind,
        progress=progress,
    )


def _named_parts(spec: DataSpec, seed: int, wanted: Wanted, *, labelled: bool) -> list[Part]:
    """--data, with what --labels, --label-column, --group-column and --negatives add to it."""
    if spec.label_column is not None:
        wanted = replace(wanted, label_names=(spec.label_column,))
    own_labels = labelled and spec.labels is None
    parts = sources.load(spec.data, seed, wanted if own_labels else replace(wanted, label_names=()))
    if spec.labels is not None:
        if parts[0].labels is not None:
            raise QlegoError(f"{spec.data} is built in and has its labels. Leave out --labels.")
        parts = sources.with_label_file(parts, spec.labels, wanted, in_order=True)
    for part in parts:
        if spec.label_column is not None and (labelled or spec.labels is not None):
            found = (
                [part.label_field, part.label_field.rpartition("/")[2]] if part.label_field else []
            )
            if find_name([spec.label_column], found) is None:
                raise _no_such_field("--label-column", spec.label_column, part)
        if spec.group_column is not None and (part.groups is None or not part.fields):
            raise _no_such_field("--group-column", spec.group_column, part)
    if spec.negatives is not None:
        negatives.check_positives(parts)
        if spec.negatives.lower() == "shuffle":
            wanted.progress.note(
                "Adding a dinucleotide shuffle of each positive (1) as a negative (0)."
            )
            return negatives.with_shuffles(parts, seed)
        return negatives.with_negatives(parts, _negatives(spec.negatives, seed, wanted), seed)
    if labelled:
        _check_labelled(parts)
    return parts


def _negatives(name: str, seed: int, wanted: Wanted) -> Part:
    try:
        path = sources.existing(name)
    except QlegoError as error:
        raise QlegoError(f"--negatives takes 'shuffle' or a file of DNA. {error}") from None
    if path.is_dir():
        wanted = replace(wanted, label_names=())
    found = sources.load(str(path.absolute()) if "." not in name else name, seed, wanted)
    if len(found) > 1:
        raise QlegoError(f"--negatives takes one set of sequences, but {name} has splits.")
    return found[0]


def _no_such_field(flag: str, name: str, part: Part) -> QlegoError:
    if not part.fields:
        return QlegoError(f"{flag} doesn't apply to {part.source}, which has no named columns.")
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


def _with_test_split(parts: list[Part], progress: Progress) -> list[Part]:
    splits = {part.split for part in parts}
    if "test" in splits or "validation" not in splits:
        return parts
    progress.note("There is no split called test, so the validation data is the test split.")
    return [replace(part, split="test") if part.split == "validation" else part for part in parts]


def _held_out(parts: list[Part], progress: Progress) -> list[Part]:
    """The test split, of data that has one."""
    test = [part for part in _with_test_split(parts, progress) if part.split == "test"]
    if test and len(test) < len(parts):
        progress.note(f"Using only the test split, {test[0].source}.")
    return test or parts


def _test_parts(spec: DataSpec, seed: int, wanted: Wanted) -> list[Part]:
    assert spec.test_data is not None
    if spec.test_data == spec.data:
        raise QlegoError(f"--test-data is the same as --data, {spec.data}. Leave it out.")
    parts = _held_out(sources.load(spec.test_data, seed, wanted), wanted.progress)
    if spec.labels is not None and all(p.labels is None and p.names is not None for p in parts):
        parts = sources.with_label_file(parts, spec.labels, wanted, in_order=False)
    _check_labelled(
        parts,
        "--test-data needs its own, in a label column, an array 'y', or a folder or a FASTA file "
        "for each class" + (" (--negatives never applies to it)" if spec.negatives else ""),
    )
    return [replace(part, split="test") for part in parts]


def _corpus(
    parts: list[Part], source: str, progress: Progress, spec: DataSpec | None = None, seed: int = 0
) -> Corpus:
    """The first part sets the columns or the image size, and --test-data is read to match it."""
    first = parts[0]
    training = [p.labels for p in parts if p.split == first.split and p.labels is not None]
    labels = classes_of(np.concatenate(training), source)
    if len(labels) < 2:
        advice = ", or add --negatives shuffle" if first.kind == "sequence" and spec else ""
        raise QlegoError(
            f"{source} has only one class, {labels[0]!r}. Give samples of two or more{advice}."
        )
    frame = x = None
    if first.kind == "table" and not isinstance(first.content, Stack):
        from qlego_core.data import columns

        frame = columns.choose_features(first.content, progress)  # type: ignore[arg-type]
    if spec is not None and spec.test_data is not None:
        wanted = Wanted(
            label_names=(*filter(None, [first.label_field]), *LABEL_NAMES),
            group_name=spec.group_column,
            features=() if frame is None else tuple(frame.columns),
            kind=first.kind,
            progress=progress,
        )
        parts = parts + _test_parts(spec, seed, wanted)
    if frame is None:
        shape = (0,) if isinstance(first.content, list) else first.content.shape[1:]
        x = corpus.joined_samples(parts, first.kind, shape, progress)
    else:
        is_text = columns.text_columns(frame)
        frame = columns.join(
            [frame, *(corpus.matched_columns(p, is_text, progress) for p in parts[1:])]
        )
    has_validation = any(part.split == "validation" for part in parts)
    codes = {"train": TRAIN if has_validation else FREE, "validation": VALIDATION, "test": TEST}
    return Corpus(
        source=source,
        kind=first.kind,
        x=x,
        frame=frame,
        y=_classes(parts, labels),
        labels=labels,
        ids=corpus.joined_ids(parts),
        groups=corpus.joined_groups(parts),
        fixed=np.repeat(
            [codes.get(p.split or "train", FREE) for p in parts], list(map(len, parts))
        ),
        label_column=first.label_field,
    )


def _classes(parts: Sequence[Part], labels: tuple[Label, ...]) -> Array:
    return np.concatenate(
        [class_numbers(p.labels, labels, p.source) for p in parts if p.labels is not None]
    )


def _dataset_like(parts: list[Part], schema: Schema, progress: Progress) -> Dataset:
    if schema.columns:
        from qlego_core.data import columns

        is_text = {column.name: column.categories is not None for column in schema.columns}
        frame = columns.join([corpus.matched_columns(part, is_text, progress) for part in parts])
        x: Any = columns.encode(frame, schema.columns, progress)
    else:
        parts = [_one_image(part, schema) for part in parts]
        x = corpus.joined_samples(parts, schema.kind, schema.shape, progress)
    if schema.magnitude and (found := corpus.magnitude(x, np.arange(x.shape[0]))):
        ratio = found / schema.magnitude
        if max(ratio, 1 / ratio) > _OTHER_UNITS:
            progress.warn(
                f"The pixels of {parts[0].source} reach about {found:.3g}, and the training data's "
                f"reached {schema.magnitude:.3g}. If their units differ, rescale them."
            )
    return Dataset(kind=schema.kind, x=x, labels=schema.labels, ids=corpus.joined_ids(parts))


def _one_image(part: Part, schema: Schema) -> Part:
    """An array of the shape of one of the model's images, as a stack of one."""
    if schema.kind != "image" or part.labels is not None or not isinstance(part.content, Stack):
        return part
    x = part.content.array
    if x.shape == schema.shape[1:]:
        return replace(part, kind="image", content=Stack(x[None, None]), names=None)
    if x.ndim == 4 and x.shape[1] == 1 and x.shape[3] == 3:  # (height, width, 3), read as a stack
        return replace(part, content=Stack(np.moveaxis(x[:, 0], 2, 0)[None]), names=None)
    return part


def _array(given: Any, name: str) -> Array:
    if hasattr(given, "toarray"):
        raise QlegoError(f"{name} is sparse, which is not supported. Give {name}.toarray().")
    try:
        values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except ValueError as error:
        raise QlegoError(f"The rows of {name} differ in shape. Give them all one shape.") from error
    # numpy would turn the numbers and blanks in a list of text into text.
    is_text = values.dtype.kind == "U" and isinstance(given, list | tuple)
    return np.array(given, dtype=object) if is_text else values


def _python_part(x: Any, wanted: Wanted) -> Part:
    if not hasattr(x, "columns"):
        return array_part(_array(x, "x"), "x", wanted)
    from qlego_core.data import grid, tables

    return tables.table_part(grid.table_from_frame(x, "x"), wanted)
