"""Whatever a table's file holds, it gives finite numbers or a message."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_core import QlegoError
from tests.data.support import Said, load, load_like, values, write

ODD = [
    *("", " ", "NA", "nan", "?", "-", "inf", "1e400", "1e-400", "1_0", "٣", "²", "9" * 400, "-0"),
    *("1,5", "1.234", "1,234", "(3)", "$4", "5%", "'6'", '"7"', '"', "'", "''", "\\", "\0", "#"),
    *("ACGTACGTACGT", "a.png", "2024-01-02", "45001", "two words", "TRUE", "label", "id", "\n"),
    *(",", ";", "\t", "{0 1}", "%", "@data", "```", "\ufeff", "\u2028", "=1+1"),
]
FILLS = [
    "{n}",
    "{n}.5",
    "{k}",
    "c{k}",
    "S{n}",
    "{n},5",
    "ACGTACGTACGTAC",
    "word {n} here",
    "4500{k}",
]
NAMES = ["a", "b", "id", "name", "seq", "date", "text", "y", "1", "", "label"]
FLAGS = [
    {},
    {"task": "regression"},
    {"group_column": "a"},
    {"text_column": "b"},
    {"use_columns": "a"},
]


@st.composite
def files(draw):
    columns = draw(st.lists(st.tuples(*map(st.sampled_from, (NAMES, FILLS))), max_size=4))
    names, fills = zip(*columns, ("class", "{k}"), strict=True)
    rows = [[f.format(n=n, k=n % 2) for f in fills] for n in range(draw(st.sampled_from([1, 12])))]
    ending = draw(st.sampled_from([".csv", ".csv", ".data", ".arff"]))
    has_header = ending == ".csv"
    rows = [list(names)] * has_header + rows
    for _ in range(draw(st.integers(0, 3))):
        row = draw(st.sampled_from(rows))
        row[draw(st.integers(0, len(row) - 1))] = draw(st.sampled_from(ODD) | st.text(max_size=3))
    separator = "," if ending == ".arff" else draw(st.sampled_from([",", ";", "\t", " ", "  "]))
    top = "".join(f"@attribute {n} {'real' if f[-1] in '}5' else 'string'}\n" for n, f in columns)
    top = f"@relation r\n{top}@attribute class {{0,1}}\n@data\n" * (ending == ".arff")
    flags = draw(st.sampled_from(FLAGS)) | (
        {"label_column": len(names)} if ending == ".data" else {}
    )
    return f"any{ending}", top + "\n".join(map(separator.join, rows)), flags


@settings(max_examples=80)
@given(files())
def test_any_table_gives_a_result_or_a_message(tmp_path_factory, file):
    name, text, flags = file
    path = write(tmp_path_factory.getbasetemp() / name, text)
    try:
        found = load(path, **flags)
        again = load_like(path, found, Said(), labelled=True)
    except QlegoError as error:
        assert "is damaged" not in str(error) or not text  # which would hide a crash
    else:
        assert found.data.kind == "text" or np.isfinite(values(found.data)).all()
        np.testing.assert_array_equal(values(again), values(found.data))
