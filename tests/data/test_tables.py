import csv
import gzip
import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import QlegoError
from tests.data.support import Said, assert_same, labels, load, load_like, refusal, values, write

ROWS = 24
FRAME = pd.DataFrame(
    {
        "id": np.arange(101, 101 + ROWS),
        "city": ["Zürich", "New York", "Bern"] * 8,
        "length": np.linspace(-2000.25, 2599.75, ROWS),
        "mass": 900 + 507 * np.arange(ROWS),
        "label": ["café", "thé"] * 12,
    }
)
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def formatted(form, swap="", sep=","):
    """The table with its numbers written as `form`, and with points and commas then swapped."""
    table = str.maketrans(",.", swap or ",.")
    numbers = {n: [form(v).translate(table) for v in FRAME[n]] for n in ("length", "mass")}
    return FRAME.assign(**numbers).to_csv(index=False, sep=sep)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load(write(tmp_path_factory.mktemp("clean") / "t.csv", CLEAN))


def test_a_clean_table_gives_its_numbers_and_one_hot_text_but_not_its_id(clean):
    assert values(clean.data)[:2].tolist() == [[0, 0, 1, -2000.25, 900], [0, 1, 0, -1800.25, 1407]]
    assert labels(clean.data)[:2] == ["café", "thé"]
    assert clean.data.ids[:2].tolist() == ["101", "102"]


SAVINGS = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands commas": formatted("{:,}".format),
    "thousands points": formatted("{:,}".format, ".,", ";"),
    "thousands spaces": formatted("{:,}".format, "\u202f,", ";"),
    "exponents": formatted("{:.6E}".format),
    "typographic minus": CLEAN.replace("-", "−"),
    "accountants' minus": formatted(lambda v: f"({-v})" if v < 0 else str(v)),
    "currency": formatted("${}".format),
    "everything quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces around cells": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("thé\n", "thé\n\n  \n,,,,\n"),
    "a separator at each row's end": CLEAN.replace("\n", ",\n"),
    "a title": "Survey, spring\n\n" + CLEAN,
    "a title as Excel saves it": "Survey,,,,\nExported,2024-01-01,,,\n,,,,\n" + CLEAN,
    "names of groups of columns": "who,where,size,,what\n" + CLEAN,
    "Excel's separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "comments": "# run 4\n# " + CLEAN + "# the end\n",
    "header in capitals": HEADER.upper() + "\n" + BODY,
    "labels and text in other case": CLEAN.replace("thé", " THÉ", 2).replace("Bern", "bern.", 1),
    "separate accents": unicodedata.normalize("NFD", CLEAN[:200]) + CLEAN[200:],
    "pandas' index": FRAME.to_csv(),
    "dates": FRAME.assign(seen=pd.date_range("2024-01-30", periods=ROWS)).to_csv(index=False),
    "a row of units": f"{HEADER}\n,,mm,g,\n{BODY}",
    "two files end to end": CLEAN.replace("\n113,", f"\n{HEADER}\n113,"),
    "a footnote": CLEAN + "Source: our own survey\n",
    "a row of totals": CLEAN + "Total,,7194,161532,\n",
}


@pytest.mark.parametrize("text", SAVINGS.values(), ids=SAVINGS)
def test_a_table_saved_another_way_reads_the_same(tmp_path, clean, text):
    assert_same(load(write(tmp_path / "T.CSV", text)), clean)


def test_gzip_and_parquet_read_the_same(tmp_path, clean):
    write(tmp_path / "t.csv.gz", gzip.compress(CLEAN.encode()))
    FRAME.set_index("id").astype({"city": "category"}).to_parquet(tmp_path / "t.parquet")
    for name in ("t.csv.gz", "t.parquet"):
        assert_same(load(tmp_path / name), clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1407", "about 1407"), r"row 3, column 'mass': 'about 1407' is not a num"),
        (CLEAN.replace("1407", "inf"), r"row 3, column 'mass': 'inf' is infinite"),
        (CLEAN.replace("1407", "1e39"), r"row 3, column 'mass'.* too large"),
        (CLEAN.replace("1407", "1,407"), r"row 3 has 6 fields, but row 1 has 5"),
        (CLEAN.replace("1407,", ""), r"row 3 has 4 fields"),
        (CLEAN.replace(".25", "").replace(".75", "").replace("1407", '"1,407"'), "row 3.*decimal"),
        (SAVINGS["semicolons and decimal commas"].replace("-1800,25", "1.800"), "row 3.*decimal"),
        (CLEAN.replace("Bern", '"Bern', 1), "row 4.*quotation mark"),
        (CLEAN.replace("mass", "length"), "more than one column called 'length'"),
        (CLEAN + "0,Bern,1,2,the\n", r"'the' has only 1 sample \(row 26\)"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("label", "kind"), "no labels: name one of .*'kind' with --label-column"),
        ("id,label\n1,a\n2,b\n", "no column of features"),
        (HEADER, "no rows of data"),
        ("\n\n", "no cells"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:30] if len(value) < 70 else "",
)
def test_a_table_that_cant_be_read_safely_names_the_file_and_the_cause(tmp_path, content, message):
    said = refusal(write(tmp_path / "t.csv", content))
    assert "t.csv" in said
    assert re.search(message, said)


def test_blanks_are_filled_from_the_training_rows_alone_and_reported(tmp_path):
    frame = FRAME.astype({"mass": object})
    frame.loc[[1, 2], "mass"], frame.loc[3, "city"] = ["#DIV/0!", "n/a"], ""
    said = Said()
    found = load(write(tmp_path / "t.csv", frame.to_csv(index=False)), said)
    median = FRAME.mass[np.setdiff1d(found.train, [1, 2])].median()
    assert median != FRAME.mass.drop([1, 2]).median()
    assert values(found.data)[1:3, 4].tolist() == [median, median]
    assert values(found.data)[3, :3].sum() == 1
    assert re.search(r"city +feature +3 categories +1\n.*\n +mass +feature +numbers +2", said.notes)


def test_a_category_seen_only_in_the_test_data_gets_no_column(tmp_path):
    test = FRAME.assign(city="Oslo", mass=1)[["label", "mass", "length", "city"]]
    test.rename(columns=str.title).to_csv(tmp_path / "test.csv", index=False, sep=";")
    said = Said()
    found = load(write(tmp_path / "t.csv", CLEAN), said, test_data=tmp_path / "test.csv")
    assert values(found.data)[found.test[0]].tolist() == [0, 0, 0, -2000.25, 1]
    assert said.warned("'Oslo'", "24 rows")


def test_rows_without_a_label_are_skipped_with_a_warning(tmp_path):
    said = Said()
    assert len(load(write(tmp_path / "t.csv", CLEAN.replace("thé", "", 1)), said).data) == ROWS - 1
    assert said.warned("no label", "row 3")


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("PassengerId", np.arange(ROWS) * 7, False),
        ("PASSENGERID", np.arange(ROWS) * 7, False),
        ("patient_id", np.arange(ROWS) // 2, False),
        ("Nr", np.arange(ROWS) + 1, False),
        ("specimen", [f"S{i}" for i in range(ROWS)], False),
        ("Id", np.linspace(0.1, 0.9, ROWS), True),
        ("index", np.linspace(1.3, 1.6, ROWS), True),
        ("lipid", np.arange(ROWS) // 2, True),
    ],
)
def test_ids_never_become_features_and_measurements_do(tmp_path, name, cells, is_feature):
    FRAME.assign(id=cells).rename(columns={"id": name}).to_csv(tmp_path / "t.csv", index=False)
    names = [column.name for column in load(tmp_path / "t.csv").schema.columns]
    assert names == [name] * is_feature + ["city", "length", "mass"]


def test_codes_that_are_mostly_numbers_are_categories(tmp_path):
    FRAME.assign(city=["1", "2", "X"] * 8).to_csv(tmp_path / "t.csv", index=False)
    said = Said()
    assert load(tmp_path / "t.csv", said).schema.columns[0].categories == ("1", "2", "x")
    assert said.warned("row 4", "'X' is not a number")


def test_a_table_without_a_header_loses_no_row(tmp_path):
    frame = FRAME[["label", "city", "length", "mass"]]
    frame.to_csv(tmp_path / "t.csv", index=False, header=False)
    frame.iloc[:, 1:].to_csv(tmp_path / "new.csv", index=False, header=False)
    found = load(tmp_path / "t.csv", label_column=1)
    assert len(found.data) == ROWS
    np.testing.assert_array_equal(
        values(load_like(tmp_path / "new.csv", found)), values(found.data)
    )


def test_wavelengths_can_be_column_names(tmp_path):
    frame = FRAME[["length", "mass", "label"]].set_axis([400, 410.5, "kind"], axis=1)
    frame.to_csv(tmp_path / "t.csv", index=False)
    found = load(tmp_path / "t.csv", label_column="kind")
    assert [column.name for column in found.schema.columns] == ["400", "410.5"]


def test_new_data_matches_columns_by_name_and_needs_no_label(tmp_path, clean):
    text = "Note;MASS ;Length;city;id\nnew;1407;-1800,25;new york;007\n"
    data = load_like(write(tmp_path / "new.csv", text), clean)
    assert values(data).tolist() == values(clean.data)[1:2].tolist()
    assert data.ids.tolist() == ["007"]
    assert data.y is None


def test_prediction_keeps_rows_whose_label_is_blank_or_unknown(tmp_path, clean):
    path = write(tmp_path / "new.csv", CLEAN.replace("thé", "", 1).replace("café", "maté", 1))
    assert len(load_like(path, clean)) == ROWS
    with pytest.raises(QlegoError, match="labels that the training data lacks: 'maté'"):
        load_like(path, clean, labelled=True)


def test_evaluation_finds_the_label_column_that_training_used(tmp_path):
    path = write(tmp_path / "t.csv", CLEAN.replace("label", "drink").replace("mass", "class"))
    trained = load(path, label_column="Drink")
    assert labels(load_like(path, trained, labelled=True)) == FRAME.label.tolist()


def test_a_missing_column_is_named_with_its_nearest_match(tmp_path, clean):
    with pytest.raises(QlegoError, match=r"lacks 1 column.*If 'lenght' is 'length', rename"):
        load_like(write(tmp_path / "new.csv", CLEAN.replace("length", "lenght")), clean)


def test_a_group_column_keeps_its_rows_together_and_is_no_feature(tmp_path):
    found = load(write(tmp_path / "t.csv", CLEAN), group_column="City")
    assert found.schema.shape == (2,)
    assert [FRAME.city[rows].nunique() for rows in (found.train, found.test)] == [1, 1]


@given(
    numbers=st.lists(st.floats(-1e9, 1e9, width=32), min_size=12, max_size=12),
    names=st.lists(
        st.text("abé=<>[]%,;\"' 日", min_size=1, max_size=6).map(lambda text: f"k{text}z"),
        min_size=2,
        max_size=2,
        unique_by=lambda text: "".join(text.split()),
    ),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "Results\n", "\ufeff", "Results\n\n"]),
)
def test_any_table_comes_back_as_written(
    tmp_path_factory, numbers, names, separator, decimal, line_end, title
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end)
    writer.writerow(["a", "label", "b"])
    for row, number in enumerate(numbers):
        writer.writerow([repr(number).replace(".", decimal), names[row % 2], f"{row}{decimal}5"])
    path = write(tmp_path_factory.getbasetemp() / "any.csv", title + text.getvalue())
    data = load(path).data
    assert values(data).tolist() == [[number, row + 0.5] for row, number in enumerate(numbers)]
    assert labels(data) == [" ".join(name.split()) for name in names] * 6


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(CLEAN)), st.integers(0, 40), st.text('",;\n\r\0 #.-e1', max_size=4)
        ),
        min_size=1,
        max_size=4,
    )
)
def test_a_mangled_table_gives_finite_numbers_or_a_message(tmp_path_factory, edits):
    text = CLEAN
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    try:
        found = load(write(tmp_path_factory.getbasetemp() / "mangled.csv", text))
    except QlegoError as error:
        assert "mangled.csv" in str(error)
    else:
        assert np.isfinite(values(found.data)).all()
