"""Data sets as their publishers ship them: UCI, Weka, R, MATLAB, Kaggle and Roboflow."""

import gzip

import h5py
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray
from PIL import Image, ImageOps
from scipy import sparse
from scipy.io import savemat

from qlego_core import QlegoError, QlegoWarning
from qlego_core.data.images.pixels import read_picture
from qlego_core.data.reading import from_arrays
from tests.data.support import Said, image_folder, labels, load, load_like, refusal, values, write

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 400, (12, 3)) / 4 * (RANDOM.random((12, 3)) > 0.2)
Y = np.arange(12) % 2
WORDS = ["in", "far out"] * 6
IMAGES = RANDOM.integers(0, 256, (12, 5, 5, 3)).astype(np.uint8)


def lines(form, labels=Y):
    return "".join(form.format(*x, y=y, n=n) + "\n" for n, (x, y) in enumerate(zip(X, labels)))  # noqa: B905


def assert_table(found, y=Y):
    np.testing.assert_array_equal(values(found.data), X)
    assert labels(found.data) == list(y)


TEXTS = {
    "commas.data": (lines("{},{},{},{y}"), 4),
    "no-ending": (lines("{} {} {} {y}"), 4),
    "aligned.dat": (lines("  ITEM_{n:<4} {:7} {:7} {:7}  {y} "), 5),
    "uneven-tabs.txt": (lines("{}\t{}\t{}\t{y}").replace("\t", "\t\t", 1), 4),
    "spaces-then-a-tab.data": (lines('{}   {}   {}   {y}\t"car {n}"'), 4),
    "decimal-commas.txt": (lines("{}  {}  {}  {y}").replace(".", ","), 4),
    "savetxt.txt": (
        "# the fourth run of today\n# a b c kind\n" + lines("{:e} {:e} {:e} {y}"),
        "kind",
    ),
    "from-r.txt": ('"a" "b" "c" "kind"\n' + lines('"S{n}" {} {} {} {y}'), "kind"),
    "from-r.tsv": ("a\tb\tc\tkind\n" + lines("S{n}\t{}\t{}\t{}\t{y}"), "kind"),
    "weka.csv": (lines("{},'{}',{},'{y}'"), 4),
    "bytes.csv": ("a,b,c,kind\n" + lines("{},{},{},b'{y}'"), "kind"),
    "plain.gz": (gzip.compress(lines("{},{},{},{y}").encode()), 4),
}


@pytest.mark.parametrize("name", TEXTS)
def test_plain_text_tables(tmp_path, name):
    content, column = TEXTS[name]
    assert_table(load(write(tmp_path / name, content), label_column=column))


def test_single_quotes_may_hold_commas_and_an_apostrophe_is_no_quote(tmp_path):
    for written, meant in ((["'a, b'", r"'it\'s'"], ["a, b", "it's"]), (["'tis", "dogs'"],) * 2):
        path = write(tmp_path / "t.csv", lines("{},{},{},{y}", written * 6))
        assert_table(load(path, label_column=4), meant * 6)


def test_a_run_that_kept_single_quotes_still_reads_its_file(tmp_path):
    path = write(tmp_path / "t.csv", "'a','b','label'\n" + lines("{0},'c{y}','{y}'"))
    trained = load(path)
    a, b = trained.schema.columns
    old = b.model_copy(update={"name": "'b'", "categories": ("'c0'", "'c1'"), "fill": "'c0'"})
    kept = {"columns": (a, old), "labels": ("'0'", "'1'"), "label_column": "'label'"}
    released = type("Run", (), {"schema": trained.schema.model_copy(update=kept)})
    data = load_like(path, released, labelled=True)
    assert (values(data) == values(trained.data)).all()
    assert data.y.tolist() == Y.tolist()


def test_a_stray_quotation_mark_in_tab_separated_text_swallows_no_rows(tmp_path):
    texts = [f'"Message number {n}' if n % 4 == 0 else f'it is "{n}" now' for n in range(12)]
    rows = "".join(f"{y}\t{text}\n" for y, text in zip(Y, texts, strict=True))
    found = load(write(tmp_path / "t.tsv", "label\ttext\n" + rows), text_column="text")
    assert values(found.data).tolist() == texts


ARFF = """% A comment
@RELATION 'the survey'
@ATTRIBUTE 'first one' REAL
@attribute\tb\tinteger [0,100]
@Attribute y numeric
@attribute "where to" {in, 'far out'}

@data
"""


def test_arff_dense_and_sparse_has_its_class_last(tmp_path):
    quoted = ["in", "'far out'"] * 6
    cells = ([*x, word * int(y)] for x, word, y in zip(X, quoted, Y, strict=True))
    thin = "".join(
        f"{{{', '.join(f'{n} {v}' for n, v in enumerate(row) if v)}}}\n" for row in cells
    )
    for data in (lines("{}, {},{},{y}", quoted) + "% the end\n", thin):
        assert_table(load(write(tmp_path / "t.arff", ARFF + data)), WORDS)
    dated = ARFF.replace("@Attribute y", '@attribute seen date "yyyy-MM-dd"\n@attribute y')
    text = dated + lines("{},{},2024-01-1{y},{},in").replace(",in", ",'far out'", 6) + "?,1,?,1,in"
    found = load(write(tmp_path / "t.arff.gz", gzip.compress(text.encode())))
    assert [column.name for column in found.schema.columns] == ["first one", "b", "y"]
    assert "line 9" in refusal(write(tmp_path / "t.arff", ARFF + "1,2,3,elsewhere\n"))


def save_v73(path, arrays):
    """As MATLAB's -v7.3 does: HDF5 behind a header, with every array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def put(name, array, kind):
            file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for name, value in arrays.items():
            if sparse.issparse(value):
                group, value = file.create_group(name), value.tocsc()
                group.update(data=value.data, ir=value.indices, jc=value.indptr)
                group.attrs["MATLAB_sparse"] = value.shape[0]
            elif value.dtype == object:
                codes = (np.array([*map(ord, text)], np.uint16) for text in value)
                cells = [put(f"#refs#/{n}", code, "char") for n, code in enumerate(codes)]
                put(name, np.array(cells, h5py.ref_dtype), "cell")
            else:
                put(name, value, "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("save", [savemat, save_v73])
@pytest.mark.parametrize(
    ("arrays", "column", "y"),
    [
        ({"X": X, "Y": Y[:, None] * 1.0}, None, Y),
        ({"data": X.T, "label": Y}, None, Y),
        ({"inputs": X.T, "targets": np.eye(2)[Y].T}, None, Y),
        ({"fea": sparse.csc_array(X), "gnd": Y}, "gnd", Y),
        ({"meas": X, "species": np.array(WORDS, object)}, "species", WORDS),
        ({"all": np.column_stack([X, Y])}, 4, Y),
        ({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "label": Y}, None, Y),
    ],
    ids=["rows", "columns", "one-hot", "sparse", "cells", "one matrix", "vectors"],
)
def test_matlab_tables(tmp_path, save, arrays, column, y):
    save(tmp_path / "d.mat", arrays)
    found = load(tmp_path / "d.mat", **{"label_column": column} if column else {})
    assert_table(found, y)
    np.testing.assert_array_equal(values(load_like(tmp_path / "d.mat", found)), X)


def test_matlab_images_structs_and_splits(tmp_path):
    last = np.moveaxis(IMAGES, 0, -1)
    train, test = (
        {"images": last[..., :8], "labels": Y[:8]},
        {"images": last[..., 8:], "labels": Y[8:]},
    )
    flat = {"XTrain": last[..., :8], "YTrain": Y[:8], "Xtest": last[..., 8:], "ytest": Y[8:]}
    for arrays in ({"dataset": {"train": train, "test": test}}, flat):
        savemat(tmp_path / "d.mat", arrays, do_compression=True)
        found = load(tmp_path / "d.mat")
        np.testing.assert_array_equal(values(found.data), np.moveaxis(IMAGES, 3, 1))
        assert found.test.tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize("flags", [{}, {"label_column": "train_set_y"}, {"label_column": "set_y"}])
def test_training_and_test_files_may_name_their_arrays_by_split(tmp_path, flags):
    for name, rows in (("train", slice(8)), ("test", slice(8, 12))):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.update({f"{name}_set_x": X[rows], f"{name}_set_y": Y[rows]})
            file["list_classes"] = [b"cat", b"non-cat"]
    found = load(tmp_path / "train.h5", test_data=tmp_path / "test.h5", **flags)
    assert_table(found)
    assert load_like(tmp_path / "test.h5", found, labelled=True).y.tolist() == Y[8:].tolist()


def test_netcdf_3_is_read_under_any_name(tmp_path):
    dataset = xarray.Dataset({"data": (("row", "column"), X), "label": ("row", Y)})
    dataset.to_netcdf(tmp_path / "d.hdf5", engine="scipy")
    assert_table(load(tmp_path / "d.hdf5"))


def test_sparse_samples_are_their_dense_values_within_the_limit(tmp_path):
    for x in (sparse.csr_matrix(X), sparse.coo_array(X)):
        np.testing.assert_array_equal(from_arrays(x, Y).x[np.arange(12)], X)
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(X))
    np.save(tmp_path / "y.npy", Y)
    assert_table(load(tmp_path / "x.npz", labels=tmp_path / "y.npy"))
    with pytest.raises(QlegoError, match="TruncatedSVD"):
        from_arrays(sparse.coo_array((12, 10**9)), Y)


def test_a_column_of_mixed_codes_is_skipped_and_a_slip_names_the_way_out(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "ticket": RANDOM.integers(10**6, size=12), "label": Y})
    frame, said = frame.astype(str), Said()
    frame.loc[3, "ticket"] = "PC 17599"
    assert "--drop-columns ticket" in refusal(write(tmp_path / "t.csv", frame.to_csv(index=False)))
    frame.loc[[4, 5], "ticket"] = ["A/5 21171", "LINE"]
    assert load(write(tmp_path / "t.csv", frame.to_csv(index=False)), said).schema.shape == (1,)
    assert said.warned("skipped the column 'ticket'")


def test_day_numbers_are_skipped_by_name_or_else_noted(tmp_path):
    days, said = 45_000 + 7 * np.arange(12), Said()
    frame = pd.DataFrame({"a": X[:, 0], "OrderDate": days, "pay when hired": days, "label": Y})
    path = write(tmp_path / "t.csv", frame.to_csv(index=False))
    assert [column.name for column in load(path, said).schema.columns] == ["a", "pay when hired"]
    assert "'pay when hired' could be a spreadsheet's dates" in said.notes
    assert load(path, use_columns="a,OrderDate").schema.shape == (2,)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Id", np.arange(12) * 3),
        ("date", 45_000 + np.arange(12)),
        ("seen", pd.date_range("2024-01-01", periods=12)),
        ("empty", np.nan),
    ],
)
def test_python_warns_of_every_column_that_it_leaves_out(name, cells):
    with pytest.warns(QlegoWarning, match=name):
        from_arrays(pd.DataFrame({"a": X[:, 0], name: cells}), Y)


@pytest.mark.parametrize("inner", ["", "test", "unknown"])
def test_a_competitions_unlabelled_test_folder_is_left_out(tmp_path, inner):
    image_folder(tmp_path / "train")
    image_folder(tmp_path / "test", [inner], seed=1)
    found = load(tmp_path, said := Said())
    assert (len(found.data), len(found.test)) == (10, 2)
    assert said.warned("test", "has no labels")
    assert len(load_like(tmp_path / "test", found)) == 5
    with pytest.raises(QlegoError):
        load_like(tmp_path, found, labelled=True)


def test_test_images_never_take_the_labels_of_training_images_of_the_same_name(tmp_path):
    for seed, name in enumerate(("train", "test")):
        image_folder(tmp_path / name, [""], each=12, seed=seed)
    path = write(tmp_path / "trainLabels.csv", "id,label\n" + lines("{n},{y}"))
    assert len(load(tmp_path, labels=path).data) == 12
    assert "has no labels" in refusal(tmp_path / "train", labels=path, test_data=tmp_path / "test")


def test_a_roboflow_export_needs_no_flag(tmp_path):
    for seed, name in enumerate(("train", "valid", "test")):
        image_folder(tmp_path / name, [""], each=4, seed=seed)
        rows = "".join(f"{n}.png, {n % 2}, {1 - n % 2}\n" for n in range(4))
        write(tmp_path / name / "_classes.csv", "filename, chipped, plain\n" + rows)
    assert labels(load(tmp_path).data) == ["plain", "chipped"] * 6


DEEP = RANDOM.integers(0, 2**16, (4, 6, 3)).astype(np.uint16)
OPAQUE = np.dstack([DEEP, np.full((4, 6), 65535, np.uint16)])
DEEP_FILES = {
    "rgb.png": (lambda: imagecodecs.png_encode(DEEP), DEEP),
    "rgba.png": (lambda: imagecodecs.png_encode(OPAQUE), DEEP),
    "clear.png": (lambda: imagecodecs.png_encode(0 * OPAQUE), OPAQUE[..., [3] * 3]),
    "grey-alpha.png": (lambda: imagecodecs.png_encode(OPAQUE[..., 2:].copy()), DEEP[..., 2:]),
    "rgb.ppm": (lambda: b"P6 6 4 65535\n" + DEEP.astype(">u2").tobytes(), DEEP),
}


@pytest.fixture
def pixels_of(tmp_path):
    def read(name, content=None):
        if content is not None:
            write(tmp_path / name, content)
        return np.moveaxis(read_picture(tmp_path / name, None), 0, 2)

    return read


@pytest.mark.parametrize("name", DEEP_FILES)
def test_16_bit_colour_keeps_every_bit(pixels_of, name):
    make, expected = DEEP_FILES[name]
    np.testing.assert_allclose(pixels_of(name, make()) * 257, expected, atol=0.01)


@pytest.mark.parametrize("compression", ["lzw", "packbits", "zstd"])
def test_a_compressed_tiff_of_any_depth_is_read(tmp_path, pixels_of, compression):
    for pixels, unit in ((DEEP, 257), (OPAQUE, 257), (DEEP / 7, 1), (IMAGES[0], 1)):
        tifffile.imwrite(tmp_path / "a.tif", pixels, compression=compression, photometric="rgb")
        np.testing.assert_allclose(pixels_of("a.tif") * unit, pixels[..., :3], atol=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_image_is_turned_as_pillow_turns_a_shallow_one(tmp_path, pixels_of, orientation):
    shallow = Image.fromarray((DEEP >> 8).astype(np.uint8))
    shallow.getexif()[274] = orientation
    tag = [(274, "H", 1, orientation, True)]
    tifffile.imwrite(tmp_path / "a.tif", (DEEP >> 8) * 257, photometric="rgb", extratags=tag)
    np.testing.assert_allclose(pixels_of("a.tif"), ImageOps.exif_transpose(shallow), atol=1e-4)


def test_json_is_an_object_a_line_or_one_array(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "date"]).assign(label=Y)
    text = frame.to_json(orient="records", lines=True)
    for content in (text, frame.to_json(orient="records", indent=1)):
        assert_table(load(write(tmp_path / "t.json", content)))
    assert "line 13 is not JSON" in refusal(write(tmp_path / "t.jsonl", text + "// the end"))
