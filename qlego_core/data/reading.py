"""Reading what the data flags or a Python caller give: for training, or for a trained run."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data import flags, matching
from qlego_core.data.corpus import Corpus as Corpus
from qlego_core.data.corpus import build
from qlego_core.data.labels import labels_from_array
from qlego_core.data.part import Part, Wanted
from qlego_core.data.samples import array_part
from qlego_core.data.schema import Schema
from qlego_core.data.spec import DataSpec
from qlego_core.data.stacks import check_length
from qlego_core.protocols.dataset import Dataset


def read(spec: DataSpec, seed: int, progress: Progress = SILENT) -> Corpus:
    """Everything labelled that the flags name. `seed` seeds built-in sets and shuffles."""
    parts = flags.data_parts(spec, seed, Wanted(progress=progress))
    if parts[0].split not in (None, "train"):
        raise QlegoError(f"{spec.data} has splits, but none called train. Add or rename one.")
    if spec.test_data is None:
        parts = flags.with_test_split(parts, progress)
    elif any(part.split == "test" for part in parts):
        raise QlegoError(f"{spec.data} has its own test split. Leave out --test-data.")
    corpus = build(parts, spec.data, progress, partial(flags.test_parts, spec, seed))
    source = spec.data if spec.test_data is None else f"{spec.data} and {spec.test_data}"
    progress.note(f"Read {source}: {corpus.summary()}.")
    return corpus


def from_arrays(x: Any, y: Any, groups: Any = None) -> Corpus:
    """Samples from Python: an array, a DataFrame, a stack of images or a list of DNA strings."""
    part = _python_part(x, Wanted(label_names=()))
    labels = labels_from_array(_array(y, "y"), "y", as_given=True)
    check_length(labels, part, "y")
    if groups is not None:
        groups = _array(groups, "groups").ravel()
        check_length(groups, part, "groups")
        groups = groups.astype(str) if groups.dtype == object else groups
    return build([replace(part, labels=labels, groups=groups)], "y", SILENT)


def read_like(
    spec: DataSpec, schema: Schema, seed: int, progress: Progress = SILENT, *, labelled: bool
) -> Dataset:
    """Data for a trained run. With `labelled`, data that has a test split gives only that."""
    if spec.test_data is not None:
        raise QlegoError("--test-data is for training. Give the data to use as --data.")
    parts = flags.data_parts(spec, seed, replace(_like(schema, progress), labelled=labelled))
    if labelled:
        parts = flags.held_out(parts, progress)
    data = matching.dataset_like(parts, schema, progress)
    # A text column is one feature to the user, however many it becomes.
    shape = (len(data), len(schema.columns)) if schema.columns else data.x.shape
    progress.note(f"Read {spec.data}: {matching.describe(data.kind, shape)}.")
    if not labelled:
        return data
    y = matching.joined_classes(parts, schema.labels)
    return replace(data, y=y, groups=matching.joined_groups(parts))


def arrays_like(x: Any, schema: Schema) -> Dataset:
    """Unlabelled samples from Python, for a trained run."""
    wanted = replace(_like(schema, SILENT), labelled=False)
    part = _python_part([x] if isinstance(x, str) else x, wanted)
    return matching.dataset_like([part], schema, SILENT)


def _like(schema: Schema, progress: Progress) -> Wanted:
    features = tuple(column.name for column in schema.columns)
    return Wanted.like(schema.kind, schema.label_column, features, progress)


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
    from qlego_core.data.tabular import grid, tables

    return tables.table_part(grid.table_from_frame(x, "x"), wanted)
