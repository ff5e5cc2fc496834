"""Reading what the data flags or a Python caller give: for training, or for a trained run."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import setting
from qlego_core.data import flags
from qlego_core.data.corpus import Corpus as Corpus
from qlego_core.data.corpus import build, joined_groups, joined_ids, joined_labels
from qlego_core.data.given import as_array, python_piece
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import labels_from_array
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.schema import Schema
from qlego_core.data.spec import DataSpec, Task
from qlego_core.data.stacks import check_length
from qlego_core.protocols.dataset import Dataset
from qlego_core.registry.records import DATA_KINDS


def read(spec: DataSpec, seed: int, progress: Progress = SILENT) -> Corpus:
    """Everything labelled that the flags name. `seed` seeds built-in sets and shuffles."""
    pieces = flags.data_pieces(spec, seed, Wanted(task=spec.task, progress=progress))
    if pieces[0].split not in (None, "train"):
        raise QlegoError(f"{spec.data} has splits, but none called train. Add or rename one.")
    if spec.test_data is None:
        pieces = flags.with_test_split(pieces, progress)
    elif any(piece.split == "test" for piece in pieces):
        raise QlegoError(f"{spec.data} has its own test split. Leave out {setting('test_data')}.")
    read_test = partial(flags.test_pieces, spec, seed, pieces[0])
    corpus = build(pieces, spec.data, spec.task, progress, read_test)
    source = spec.data if spec.test_data is None else f"{spec.data} and {spec.test_data}"
    progress.note(f"Read {source}: {corpus.summary()}.")
    return corpus


def from_arrays(
    x: Any,
    y: Any,
    groups: Any = None,
    *,
    task: Task = "classification",
    feature: object = None,
    progress: Progress = SILENT,
) -> Corpus:
    """Samples from Python: an array, a DataFrame, DNA or other strings, or the paths of files.

    Where `feature` names a block that takes one kind of data, and a plugin's, `x` is of that kind.
    """
    piece = python_piece(x, Wanted(label_names=(), kind=only_kind(feature), progress=progress))
    labels = labels_from_array(as_array(y, "y"), "y", task, as_given=True)
    check_length(labels, piece, "y")
    if groups is not None:
        groups = as_array(groups, "groups").ravel()
        check_length(groups, piece, "groups")
        groups = groups.astype(str) if groups.dtype == object else groups
    names = getattr(y, "columns", [getattr(y, "name", None)]) if task == "regression" else ()
    fields = tuple(name for name in names if isinstance(name, str))
    piece = replace(piece, labels=labels, groups=groups, label_fields=fields)
    return build([piece], "y", task, progress)


def read_like(
    spec: DataSpec, schema: Schema, seed: int, progress: Progress = SILENT, *, labelled: bool
) -> Dataset:
    """Data for a trained run. With `labelled`, data that has a test split gives only that."""
    if spec.test_data is not None:
        raise QlegoError(
            f"{setting('test_data')} is for training. Give the data to use as {setting('data')}."
        )
    pieces = flags.data_pieces(spec, seed, replace(_like(schema, progress), labelled=labelled))
    if labelled:
        pieces = flags.held_out(pieces, progress)
    data = _dataset_like(pieces, schema, progress)
    # A text column is one feature to the user, however many it becomes.
    shape = (len(data), len(schema.columns)) if schema.columns else data.x.shape
    progress.note(f"Read {spec.data}: {kind_of(data.kind).describe(shape)}.")
    if not labelled:
        return data
    y = joined_labels(pieces, schema.labels, schema.task)
    return replace(data, y=y, groups=joined_groups(pieces))


def arrays_like(x: Any, schema: Schema) -> Dataset:
    """Unlabelled samples from Python, for a trained run."""
    wanted = replace(_like(schema, SILENT), labelled=False)
    piece = python_piece([x] if isinstance(x, str | Path) else x, wanted)
    return _dataset_like([piece], schema, SILENT)


def _dataset_like(pieces: list[Piece], schema: Schema, progress: Progress) -> Dataset:
    x = kind_of(schema.kind).like(pieces, schema, progress)
    ids = joined_ids(pieces)
    ids = ids if len(ids) == x.shape[0] else np.arange(x.shape[0])  # an array was one image
    return Dataset(kind=schema.kind, x=x, labels=schema.labels, ids=ids)


def only_kind(feature: object) -> str | None:
    inputs = registry.find("feature", feature).inputs if isinstance(feature, str) else ()
    return inputs[0] if len(inputs) == 1 and inputs[0] not in DATA_KINDS else None


def _like(schema: Schema, progress: Progress) -> Wanted:
    features = tuple(column.name for column in schema.columns)
    return Wanted(task=schema.task, progress=progress).like(
        schema.kind, schema.label_column, schema.text_column, features
    )
