"""More of what tools really write: Kaggle's folders, Weka's spellings, JSON, HDF5 and TIFF."""

import gzip
import json

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.io import savemat

from qlego_core.data.images.pixels import read_picture
from qlego_core.data.piece import Wanted
from tests.data.support import (
    Said,
    image_folder,
    labels,
    load,
    load_like,
    random_dna,
    refusal,
    values,
    write,
)
from tests.data.test_formats import DEEP, WORDS, X, Y, assert_table, lines

FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=Y)


@pytest.mark.parametrize(
    "names",
    [
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred"),
        ("training_set", "test_set"),
        ("TrainData", "TestData"),
        ("trainset", "testset"),
        ("train", "test1"),
        ("train2017", "val2017"),
    ],
)
def test_split_folders_may_have_longer_names(tmp_path, names):
    for seed, name in enumerate(names):
        image_folder(tmp_path / name, seed=seed)
    found = load(tmp_path)
    assert found.schema.labels == ("double", "single")
    assert found.test.tolist() == list(range(10, 20))


def test_classes_that_only_sound_like_splits_stay_classes(tmp_path):
    classes, said = ("bullet_train", "cat", "test_tube"), Said()
    assert load(image_folder(tmp_path / "a", classes), said).schema.labels == classes
    assert not said.warnings
    load(image_folder(tmp_path / "b", ("train", "test_stg1")), said)
    assert said.warned("If they are splits")


def test_a_table_of_names_takes_its_own_splits_files(tmp_path):
    for seed, name in enumerate(("Train", "Test")):
        image_folder(tmp_path / name, [""], each=12, seed=seed)
    path = write(tmp_path / "Training_set.csv", "filename,label\n" + lines("{n}.png,{y}"))
    found = load(path)
    own = load_like(tmp_path / "Train/0.png", found)
    np.testing.assert_array_equal(values(found.data)[0], values(own)[0])
    listed = write(tmp_path / "list.txt", lines("Train/{n}.png {y}"))
    np.testing.assert_array_equal(values(load(listed, label_column=2).data), values(found.data))
    (tmp_path / "Train").rename(tmp_path / "other")
    assert "each of 'Test', 'other'" in refusal(path)


HEADER = "@attribute a numeric % cm\n@attribute 'it\\'s' real[0,100]\n@attribute c integer\n"
CLASS = "@attribute kind{ 0 , 1 } % the class\n"
WEKA = {
    "spaces.arff": HEADER + CLASS + "@data\n" + lines("{} {}\t{}, {y},"),
    "comments.arff": HEADER + CLASS + "@data\n" + lines("{},{},{},{y} % row {n}"),
    "weights.arff": HEADER + CLASS + "@data\n" + lines("{{0 {}, 1 {},2 {},3 {y}}}, {{2}}"),
    "keel.dat": HEADER + CLASS + "@inputs a, c\n@outputs kind\n@data\n" + lines("{}, {}, {}, {y}"),
    "words.arff": "@attribute @@class@@ {0,1}\n"
    + HEADER.replace(" c ", " target ")
    + "@data\n"
    + lines("{{0 {y},1 {},2 {},3 {}}}"),
    "dates.arff": "@attribute d date yyyyMMdd\n"
    + HEADER
    + CLASS
    + "@data\n"
    + lines("2024010{y},{},{},{},{y}"),
}


@pytest.mark.parametrize("name", WEKA)
def test_arff_as_weka_takes_it(tmp_path, name):
    found = load(write(tmp_path / name, "@relation 'r' % it\n" + WEKA[name]), said := Said())
    assert_table(found)
    assert found.schema.columns[1].name == "it's"
    assert said.warned("weights are not used") == (name == "weights.arff")


def test_numbers_that_arff_declares_nominal_are_categories(tmp_path):
    rows = "".join(f"{n % 3 + 1},{y}\n" for n, y in enumerate(Y))
    path = write(
        tmp_path / "t.arff", f"@relation r\n@attribute zone {{1,2,3}}\n{CLASS}@data\n{rows}"
    )
    np.testing.assert_array_equal(values(load(path).data), np.tile(np.eye(3), (4, 1)))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_in_any_layout_of_pandas(tmp_path, orient, indent):
    frame = FRAME.set_axis(range(8, 20))  # as text, 10 comes before 8
    index = {"index": False} if orient == "table" else {}
    frame.to_json(tmp_path / "t.json", orient=orient, indent=indent, **index)
    assert_table(load(tmp_path / "t.json"))


def test_a_cell_may_hold_a_vector_or_a_list_of_one_label(tmp_path):
    rows = [{"embedding": x.tolist(), "label": [word]} for x, word in zip(X, WORDS, strict=True)]
    pd.DataFrame(rows).to_parquet(tmp_path / "t.parquet")
    for path in (write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows))), "t.parquet"):
        assert_table(load(tmp_path / path), WORDS)


def test_sentences_in_the_first_column_are_no_ids(tmp_path):
    rows = lines("this is what number {n} wrote,{0},{y}")
    load(write(tmp_path / "t.csv", "review,stars,label\n" + rows), said := Said())
    assert said.warned("skipped the column 'review'", "text_column")


def test_uci_files_with_odd_endings_and_padding(tmp_path):
    packed = gzip.compress(lines("{},{},{},{y}").encode())
    assert_table(load(write(tmp_path / "cup.data_10_percent.gz", packed), label_column=4))
    rows = "".join(f"{'+-'[n % 2]},S{n},\t\t{text}\n" for n, text in enumerate(random_dna(12)))
    found = load(write(tmp_path / "promoters.data", rows), label_column=1)
    assert (found.data.kind, labels(found.data)) == ("sequence", ["+", "-"] * 6)


def test_a_dat_file_given_alone_is_a_table_though_a_plugin_reads_scans_of_that_ending(tmp_path):
    assert_table(load(write(tmp_path / "heart.dat", lines("{} {} {} {y}")), label_column=4))
    x, y = write(tmp_path / "x.dat", lines("{} {} {}")), write(tmp_path / "y.dat", lines("{y}"))
    assert_table(load(x, labels=y))


def test_tables_as_records_and_labels_in_a_file_of_their_own(tmp_path):
    records = FRAME.assign(label=WORDS).to_records(index=False, column_dtypes={"label": "S9"})
    contents = {"records": {"t": records}, "x": {"x": X}, "y": {"y": Y.reshape(12, 1, 1, 1)}}
    for name, arrays in contents.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.update(arrays)
    savemat(tmp_path / "struct.mat", {"s": FRAME.astype(object).to_records(index=False)})
    savemat(tmp_path / "y.mat", {"gnd": Y})
    assert_table(load(tmp_path / "records.h5"), WORDS)
    assert_table(found := load(tmp_path / "struct.mat"))
    np.testing.assert_array_equal(values(load_like(tmp_path / "struct.mat", found)), X)
    for name in ("y.h5", "y.mat"):
        assert_table(load(tmp_path / "x.h5", labels=tmp_path / name))


def test_matlab_may_have_one_feature_and_its_text_files_are_not_called_damaged(tmp_path):
    savemat(tmp_path / "d.mat", {"X": X[:, :1], "y": Y})
    np.testing.assert_array_equal(values(load(tmp_path / "d.mat").data), X[:, :1])
    assert "-v7" in refusal(write(tmp_path / "d.mat", lines("   {:e}   {:e}   {y}")))


def test_a_class_at_the_end_of_a_fasta_id_or_in_brackets(tmp_path):
    signs, kinds = ["neg", "pos"] * 6, ["Mus spretus", "Mus musculus"] * 6
    records = enumerate(zip(signs, kinds, random_dna(12), strict=True))
    path = write(
        tmp_path / "s.fa", "".join(f">s{n}_{s} [organism={k}]\n{t}\n" for n, (s, k, t) in records)
    )
    assert labels(load(path, label_column="suffix").data) == signs
    assert labels(load(path, label_column="organism").data) == kinds
    found = load(path, said := Said(), negatives="shuffle")
    assert labels(found.data) == [0, 1] * 6 + [0] * 6
    assert said.warned("labels already")


def test_tiffs_of_imagej_and_gdal_keep_their_channels(tmp_path):
    planes, path = np.moveaxis(DEEP, 2, 0), tmp_path / "t.tif"
    for pixels, how in (
        (planes, {"imagej": True}),
        (DEEP, {"photometric": "minisblack", "planarconfig": "contig"}),
    ):
        tifffile.imwrite(path, pixels, **how)
        np.testing.assert_allclose(read_picture(path, Wanted()) * 257, planes, rtol=1e-6)
    tifffile.imwrite(path, wide := planes[0].astype(np.uint32) << 16)
    tifffile.imwrite(path, wide[::2, ::2], append=True, subfiletype=1)  # an overview
    np.testing.assert_allclose(read_picture(path, Wanted())[0] * 257, wide, rtol=1e-6)
