"""Weka's ARFF files, dense or sparse, and KEEL's, which add a few lines to the header.

The format is parsed here, since no library reads all that Weka does: SciPy refuses sparse rows and
strings, and liac-arff refuses dates, weights and values set apart by spaces.
"""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from qlego_core import QlegoError

# To Weka, commas and spaces are alike, and a per cent sign starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")
_CLASS_NAMES = ("@@class@@", "label", "labels", "class", "target", "targets")

Type = str | dict[str, None]  # A nominal attribute's type is its values, in order.


def read(path: Path, context: Any) -> pd.DataFrame:
    attributes: list[tuple[str, Type]] = []
    rows, in_data, has_weights = [], False, False
    with context.open_text() as file:
        for number, line in enumerate(file, 1):
            if not (tokens := [token for token in _TOKEN.findall(line) if token[0] != "%"]):
                continue
            try:
                if not in_data:
                    in_data = tokens[0].lower() == "@data"
                    if tokens[0].lower() == "@attribute":
                        attributes.append((_unquoted(tokens[1]), _type(tokens[2:])))
                    continue
                if len(tokens) > 3 and tokens[-3] == "{":
                    has_weights, tokens = True, tokens[:-3]
                rows.append(_row(tokens, attributes))
            except (ValueError, IndexError) as error:
                raise QlegoError(f"{path} can't be read as ARFF: line {number}: {error}.") from None
            context.check_size(8 * len(rows) * len(attributes))
    if not (attributes and rows):
        raise QlegoError(f"{path} can't be read as ARFF: it has no attributes, or no @data.")
    if has_weights:
        context.progress.warn(f"{path}: its rows' weights are not used, so each row counts alike.")
    columns = [
        _column(c, kind) for c, (_, kind) in zip(zip(*rows, strict=True), attributes, strict=True)
    ]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis([n for n, _ in attributes], axis=1)
    frame.attrs = {"label": _class_attribute(attributes)}
    return frame


def _unquoted(token: str) -> str:
    if token[0] not in "'\"" or len(token) < 2:
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _type(tokens: list[str]) -> Type:
    if tokens[0] == "{":
        return dict.fromkeys(map(_unquoted, tokens[1:-1]))
    kind = tokens[0].lower().partition("[")[0]  # KEEL adds a range
    if kind not in (*_NUMERIC, "string", "date"):
        raise ValueError(f"the type {kind!r} is not read. Flatten a relational attribute first")
    return kind


def _row(tokens: list[str], attributes: list[tuple[str, Type]]) -> list[Any]:
    if tokens[0] == "{":  # what a sparse row leaves out is 0, or the first nominal value
        row = [next(iter(kind)) if isinstance(kind, dict) else 0 for _, kind in attributes]
        given = list(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
    elif len(tokens) == len(attributes):
        row, given = [0] * len(tokens), list(enumerate(tokens))
    else:
        raise ValueError(f"it has {len(tokens)} values for {len(attributes)} attributes")
    values: list[Any] = row
    for place, token in given:
        (name, kind), value = attributes[place], _unquoted(token)
        if token != "?" and isinstance(kind, dict) and value not in kind:
            raise ValueError(f"{value!r} is not among the values of {name!r}")
        values[place] = None if token == "?" else float(value) if kind in _NUMERIC else value
    return values


def _column(cells: tuple[Any, ...], kind: Type) -> Any:
    if isinstance(kind, dict):
        return pd.Categorical(cells, categories=list(kind))
    if kind == "date":
        return pd.to_datetime(list(cells), format="mixed", errors="coerce", utc=True)
    return pd.Series(cells, dtype=object if kind == "string" else float)


def _class_attribute(attributes: list[tuple[str, Type]]) -> str:
    """By its name, or else the last. In a bag of words, "class" and "target" are only counts."""
    nominal = {name.lower(): name for name, kind in attributes if isinstance(kind, dict)}
    every = {name.lower(): name for name, _ in attributes}
    named = (names[usual] for names in (nominal, every) for usual in _CLASS_NAMES if usual in names)
    return next(named, attributes[-1][0])
