"""Weka's ARFF files, and KEEL's, which add a few lines to the header.

liac-arff reads only the tidiest spelling of the format, so each line is respelt for it first.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.piece import Wanted
from qlego_core.data.tabular.table import Table, table_from_frame
from qlego_core.data.words import LABEL_NAMES, find_name, tidy

# To Weka, commas and spaces are alike, and a per cent sign starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_TYPES = {"integer": "numeric", "real": "numeric", "date": "string"}


def starts_as_arff(path: Path) -> bool:
    with files.open_text(path) as file:
        first = next((line for line in map(str.strip, file) if line and line[0] != "%"), "")
    return first.lower().split()[:1] == ["@relation"]


@dataclass
class _Respelling:
    """The attributes are numbered for liac-arff, and what it would refuse is kept here."""

    names: list[str] = field(default_factory=list)
    dates: set[str] = field(default_factory=set)
    has_weights: bool = False

    def lines(self, file: Iterable[str]) -> Iterator[str]:
        in_data = False
        for line in file:
            tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
            word = "".join(tokens[:1]).lower()
            if in_data:
                yield self._row(tokens)
            elif word == "@attribute" and len(tokens) > 2:
                yield self._attribute(*tokens[1:])
            else:
                in_data = word == "@data"
                yield "@relation r" if word == "@relation" else word

    def _attribute(self, name: str, kind: str, *rest: str) -> str:
        self.names.append(tidy(re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name))
        kind = kind.lower().partition("[")[0]
        if kind == "date":
            self.dates.add(self.names[-1])
        kind = "{" + ",".join(rest[:-1]) + "}" if kind == "{" else _TYPES.get(kind, kind)
        return f"@attribute {len(self.names)} {kind}"

    def _row(self, tokens: list[str]) -> str:
        if len(tokens) > 3 and tokens[-3] == "{":
            self.has_weights, tokens = True, tokens[:-3]
        if tokens[:1] != ["{"]:
            return ",".join(tokens)
        # A value with no index before it is left for liac-arff to refuse.
        inner = tokens[1:-1]
        pairs = (" ".join(inner[n : n + 2]) for n in range(0, len(inner), 2))
        return "{" + ",".join(pairs) + tokens[-1]


def read_arff(path: Path, wanted: Wanted) -> Table:
    import arff

    respelling = _Respelling()
    with files.opening(path), files.open_text(path) as file:
        try:
            found = arff.load(respelling.lines(file))
        except arff.ArffException as error:
            # Its own str() fails on a line that holds a per cent sign.
            cause = str(error.message).replace("%d", str(error.line))[:200]
            is_type = isinstance(error, arff.BadAttributeType)
            advice = " Flatten a relational attribute first." if is_type else ""
            raise QlegoError(f"{path} can't be read as ARFF: {cause}{advice}") from error
    if respelling.has_weights:
        wanted.progress.warn(f"{path}: its rows' weights are not used, so each row counts alike.")
    names = respelling.names
    kinds = zip(names, found["attributes"], strict=True)
    nominal = {name: kind for name, (_, kind) in kinds if isinstance(kind, list)}
    table = table_from_frame(pd.DataFrame(found["data"], columns=names), str(path), in_file=True)
    # In a bag of words, "class" and "target" are counts, and the class comes first.
    usual = LABEL_NAMES[:-1]
    label = find_name(("@@class@@", *usual), nominal) or find_name(usual, names)
    if label is None and (names[-1] in nominal or wanted.task == "regression"):
        label = names[-1]
    return replace(
        table,
        usual_label=label,
        dates=frozenset(respelling.dates),
        nominal=frozenset(name for name, values in nominal.items() if len(values) > 2),
    )
