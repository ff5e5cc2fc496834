import re
import subprocess
import sys

import numpy as np
import pytest

from qlego_core.data.schema import Schema
from tests.data.support import (
    Said,
    image_folder,
    load,
    load_like,
    refusal,
    values,
    write,
)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) % 2
    np.savez("both.npz", x=x, y=y)
    np.save("x.npy", x)
    np.save("y.npy", y)
    write(
        tmp_path / "t.csv",
        "size,kind\n" + "".join(f"{a},{b}\n" for a, b in zip(x[:, 0], y, strict=True)),
    )
    write(tmp_path / "d.xyzzy", "MATLAB")
    image_folder(tmp_path / "scans")
    return tmp_path


def test_digits_are_8_by_8_images_of_ten_classes():
    found = load("digits")
    assert (found.data.x.shape, found.schema.labels) == ((1797, 1, 8, 8), tuple(range(10)))


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ("digit", {}, "Did you mean 'digits'? Choices: digits, "),
        ("scan", {}, "Did you mean 'scans'?"),
        ("bot.npz", {}, "no file or folder 'bot.npz'. Did you mean 'both.npz'?"),
        ("d.xyzzy", {}, "not a kind of file that qlego reads"),
        ("x.npy", {}, "--labels FILE"),
        ("x.npy", {"labels": "z.npy"}, "no file or folder 'z.npy'"),
        ("t.csv", {"label_column": "kin"}, "Unknown --label-column 'kin'. Did you mean 'kind'?"),
        ("t.csv", {"label_column": "kind", "group_column": "lab"}, "Unknown --group-column 'lab'"),
        ("t.csv", {"label_column": "kind", "group_column": "kind"}, "both the label and the group"),
        ("both.npz", {"group_column": "lab"}, "Unknown --group-column 'lab'"),
        ("x.npy", {"labels": "t.csv", "label_column": "kin"}, "Did you mean 'kind'?"),
        ("x.npy", {"labels": "y.npy", "label_column": "y"}, "--label-column doesn't apply"),
        ("both.npz", {"labels": "y.npy", "label_column": "y"}, "--label-column doesn't apply"),
        ("digits", {"labels": "y.npy"}, "Leave out --labels"),
        ("digits", {"label_column": "y"}, "--label-column doesn't apply"),
        ("scans", {"group_column": "lab"}, "--group-column doesn't apply"),
        ("both.npz", {"negatives": "shuffle"}, "--negatives doesn't apply to a table"),
        ("both.npz", {"test_data": "scans"}, "holds images, but the training data is a table"),
        ("both.npz", {"test_data": "x.npy"}, "--test-data needs its own"),
        ("both.npz", {"test_data": "both.npz"}, "the same as --data"),
    ],
)
def test_a_wrong_name_or_a_flag_that_doesnt_apply_is_an_error(here, data, flags, message):
    assert message in refusal(data, **flags)


def test_a_model_trained_on_an_array_takes_a_table_of_as_many_columns(here):
    trained = load("both.npz")
    for text in ("1,2,3\n", "id,a,b,c,label\n7,1,2,3,\n", "x,y,z\n1,2,3\n"):
        assert values(load_like(write(here / "new.csv", text), trained)).tolist() == [[1, 2, 3]]


def test_a_stored_schema_still_reads_data_alike(here):
    class Trained:
        schema = Schema.model_validate_json(
            '{"kind": "table", "shape": [3], "labels": [false, true], "label_column": "ok",'
            ' "columns": [{"name": "Size", "fill": 2.5, "categories": null},'
            ' {"name": "town", "fill": "zürich", "categories": ["1", "zürich"]}],'
            ' "magnitude": null}'
        )

    path = write(here / "new.csv", "town,size,ok\n1.0,,TRUE\nZÜRICH,4,false\n")
    data = load_like(path, Trained, labelled=True)
    assert (values(data).tolist(), data.y.tolist()) == ([[2.5, 1, 0], [4, 0, 1]], [1, 0])


def test_reading_arrays_imports_no_other_formats_library(here):
    script = (
        "import sys; from qlego_core.data import spec; assert 'numpy' not in sys.modules;"
        "from qlego_core.data import reading, splitting;"
        "splitting.split(reading.read(spec.DataSpec(data='both.npz'), 0), 0);"
        "print(*{'pandas', 'xarray', 'Bio', 'PIL', 'h5py', 'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_penguins_need_only_their_label_column(shared_data):
    said = Said()
    found = load(shared_data / "tables/penguins.csv", said, label_column="species")
    assert found.data.x.shape == (344, 3 + 4 + 2)
    assert re.search(r"sex +feature +2 categories +11", said.notes)
    assert not said.warnings


def test_nist_patches_are_split_by_device(shared_data):
    found = load(shared_data / "dots-nist/patches50.npz")
    devices = [set(found.data.groups[rows]) for rows in (found.train, found.validation, found.test)]
    assert list(map(len, devices)) == [2, 1, 1]
