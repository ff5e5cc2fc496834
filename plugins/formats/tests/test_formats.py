"""Each format gives the values that were saved in it."""

import gzip
import struct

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

from qlego_core.data.raw import ReadOptions
from qlego_core.data.readers.calling import ReaderContext
from qlego_core.data.readers.pictures import read_picture
from tests.data.support import Said, labels, load, load_like, refusal, values, write

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 400, (12, 3)) / 4 * (RANDOM.random((12, 3)) > 0.2)
Y = np.arange(12) % 2
WORDS = ["in", "far out"] * 6
IMAGES = RANDOM.integers(0, 256, (12, 5, 5, 3)).astype(np.uint8)
SCANS = IMAGES[..., 0, None].repeat(6, 3)[:, :, 0].astype(np.float32)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=Y)


def lines(form, labels=Y):
    return "".join(form.format(*x, y=y, n=n) + "\n" for n, (x, y) in enumerate(zip(X, labels)))  # noqa: B905


def assert_table(found, y=Y):
    np.testing.assert_array_equal(values(found.data), X)
    assert labels(found.data) == list(y)


def picture(path):
    return read_picture(path, ReaderContext(path, ReadOptions()))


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
        return np.moveaxis(picture(tmp_path / name), 0, 2)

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


def test_tiffs_of_imagej_and_gdal_keep_their_channels(tmp_path):
    planes, path = np.moveaxis(DEEP, 2, 0), tmp_path / "t.tif"
    for pixels, how in (
        (planes, {"imagej": True}),
        (DEEP, {"photometric": "minisblack", "planarconfig": "contig"}),
    ):
        tifffile.imwrite(path, pixels, **how)
        np.testing.assert_allclose(picture(path) * 257, planes, rtol=1e-6)
    tifffile.imwrite(path, wide := planes[0].astype(np.uint32) << 16)
    tifffile.imwrite(path, wide[::2, ::2], append=True, subfiletype=1)  # an overview
    np.testing.assert_allclose(picture(path)[0] * 257, wide, rtol=1e-6)


def test_hdf5_finds_the_stack_and_its_text_labels(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["run/current"], file["run/state"] = SCANS, ["dé", "sé"] * 6
        file["run/gate"] = np.arange(5.0)
    data = load(tmp_path / "d.h5", label_column="state").data
    np.testing.assert_array_equal(values(data)[:, 0], SCANS)
    assert data.labels == ("dé", "sé")


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_samples_run_along_the_labels_axis(tmp_path, engine):
    xarray.Dataset(
        {"current": (("y", "x", "scan"), np.moveaxis(SCANS, 0, 2)), "label": ("scan", Y)},
        coords={"y": np.arange(5.0), "x": np.arange(6.0)},
    ).to_netcdf(tmp_path / "d.nc", engine=engine)
    data = load(tmp_path / "d.nc").data
    np.testing.assert_array_equal(values(data)[:, 0], SCANS)
    assert labels(data) == Y.tolist()


def test_16_bit_colour_and_big_endian_tiffs_keep_every_bit(tmp_path):
    colour = np.arange(6 * 8 * 3, dtype=np.uint16).reshape(6, 8, 3)
    tifffile.imwrite(tmp_path / "colour.tif", colour, photometric="rgb")
    tifffile.imwrite(tmp_path / "big.tif", colour[..., 0], byteorder=">")
    np.testing.assert_allclose(
        picture(tmp_path / "colour.tif") * 257, colour.transpose(2, 0, 1), 1e-6
    )
    np.testing.assert_allclose(picture(tmp_path / "big.tif")[0] * 257, colour[..., 0], 1e-6)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8"])
def test_float_scans_never_pass_through_8_bits(tmp_path, dtype):
    scan = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32) * 1e-9
    tifffile.imwrite(tmp_path / "scan.TIFF", scan.astype(dtype))
    np.testing.assert_array_equal(picture(tmp_path / "scan.TIFF")[0], scan)


def test_the_sheet_with_a_label_column_is_read_from_below_its_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["Read me"] * 500}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
        book.sheets["Data"]["A1"] = "Survey"
    assert_table(load(tmp_path / "t.xlsx", said := Said()))
    assert "read the sheet 'Data' and skipped 'Notes'" in said.notes


def test_an_old_workbook_is_read(tmp_path):
    """As Excel 2 wrote them: a record for each cell, between a first record and a last."""
    cells = [struct.pack("<4H3xB", 4, 9, 0, n, 1) + b"abcy"[n : n + 1] for n in range(4)]
    for (row, column), value in np.ndenumerate(FRAME.to_numpy()):
        cells.append(struct.pack("<4H3xd", 3, 15, row + 1, column, value))
    content = struct.pack("<4H", 9, 4, 2, 16) + b"".join(cells) + struct.pack("<2H", 10, 0)
    assert_table(load(write(tmp_path / "t.xls", content)))


def test_stata_and_feather_tables(tmp_path):
    FRAME.to_stata(tmp_path / "t.dta", write_index=False)
    FRAME.to_feather(tmp_path / "t.feather")
    assert_table(load(tmp_path / "t.dta"))
    assert_table(load(tmp_path / "t.feather"))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", ["heart_scale", "t.libsvm", "t.txt"])
def test_libsvm_rows_keep_their_columns_in_every_file(tmp_path, name, first):
    pairs = (" ".join(f"{n}:{v}" for n, v in enumerate(row, first) if v) for row in X)
    text = "".join(f"{2 * y - 1:+} {row}\n" for y, row in zip(Y, pairs, strict=True))
    found = load(write(tmp_path / name, text))
    assert_table(found, 2 * Y - 1)
    later = load_like(write(tmp_path / "later.t", f"+1 {first + 1}:7.5\n"), found)
    assert values(later).tolist() == [[0, 7.5, 0]]


def test_idx_images_and_their_labels(tmp_path):
    images = struct.pack(">4B3I", 0, 0, 8, 3, 12, 5, 5) + IMAGES[..., 0].tobytes()
    classes = struct.pack(">4BI", 0, 0, 8, 1, 12) + Y.astype(np.uint8).tobytes()
    found = load(
        write(tmp_path / "train-images-idx3-ubyte.gz", gzip.compress(images)),
        labels=write(tmp_path / "train-labels.idx1-ubyte", classes),
    )
    np.testing.assert_array_equal(values(found.data)[:, 0], IMAGES[..., 0])
    assert labels(found.data) == Y.tolist()


def test_fasttext_lines_are_labelled_texts(tmp_path):
    texts = [f"lamp {n}, as it came" for n in range(12)]
    text = "".join(f"__label__{'ab'[y]} {line}\n" for y, line in zip(Y, texts, strict=True))
    data = load(write(tmp_path / "reviews.valid", text)).data
    assert (values(data).tolist(), labels(data)) == (texts, ["a", "b"] * 6)
    assert "line 13 has 2 labels" in refusal(
        write(tmp_path / "t.txt", text + "__label__a __label__b c")
    )


@pytest.mark.parametrize("name", ["d.h5", "d.nc", "d.xlsx", "d.xls", "d.dta"])
def test_a_damaged_file_gets_a_message(tmp_path, name):
    assert f"{name} is damaged" in refusal(write(tmp_path / name, b"not what it says" * 9))


def test_an_array_past_the_size_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("x", (10**6, 1000, 1000), "f4", chunks=True)
    assert "4 GiB" in refusal(tmp_path / "d.h5")


def test_a_folder_may_mix_deep_pictures_with_plain_ones_but_not_with_stacks(tmp_path):
    for n, y in enumerate(Y):
        pixels = IMAGES[n].astype(np.uint16) * 257 if n % 3 else IMAGES[n]
        write(tmp_path / f"{y}/{n:02}.png", imagecodecs.png_encode(pixels))
    expected = np.moveaxis(IMAGES[np.argsort(Y, kind="stable")], 3, 1)
    np.testing.assert_array_equal(values(load(tmp_path).data), expected)
    tifffile.imwrite(tmp_path / "0/odd.tif", IMAGES[:5, :, :, 0])
    assert "odd.tif has 5 pages" in refusal(tmp_path)
