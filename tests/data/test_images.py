import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from qlego_core import QlegoError
from qlego_core._util import limits
from qlego_core.data import images
from qlego_core.data.raw import ReadOptions
from qlego_core.data.roles import samplefiles
from qlego_core.data.sources import read_path
from tests.data.support import (
    Said,
    assert_same,
    image_folder,
    labels,
    load,
    load_like,
    refusal,
    values,
    write,
)

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


def decode(path):
    return read_path(path, ReadOptions())[0].content[np.array([0])][0]


@given(
    pixels=arrays(np.uint8, (5, 7)),
    form=st.sampled_from(["L.png", "P.png", "RGB.bmp", "RGBA.png", "LA.png", "CMYK.tif", "P.gif"]),
)
def test_a_grey_picture_reads_the_same_in_every_mode(tmp_path_factory, pixels, form):
    path = tmp_path_factory.getbasetemp() / form
    Image.fromarray(pixels).convert(path.stem).save(path)
    np.testing.assert_array_equal(decode(path), pixels[None])


@pytest.mark.parametrize("name", ["ramp.png", "ramp.tif", "ramp.pgm"])
def test_a_16_bit_ramp_stays_a_ramp_on_the_8_bit_scale(tmp_path, name):
    ramp = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    Image.fromarray(ramp).save(tmp_path / name)
    pixels = decode(tmp_path / name).ravel()
    assert (np.diff(pixels) > 0).all()
    assert pixels[::257].tolist() == list(range(256))


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(decode(tmp_path / name)[0], GREY)


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (8, 6), (10, 20, 30, 0)).save(tmp_path / "clear.png")
    assert (decode(tmp_path / "clear.png") == 255).all()


def test_hidden_and_stray_entries_are_skipped_and_counted(tmp_path):
    clean = load(image_folder(tmp_path))
    shutil.copytree(tmp_path / "single", tmp_path / ".ipynb_checkpoints")
    shutil.copytree(tmp_path / "single", tmp_path / "__MACOSX")
    shutil.copy(tmp_path / "single/single0.png", tmp_path / "overview.png")
    for stray in ("single/._single0.png", "single/Thumbs.db", "train.csv", "test.csv"):
        write(tmp_path / stray, "stray")
    (tmp_path / "single/loop").symlink_to(tmp_path)
    (tmp_path / "single/single1.png").rename(tmp_path / "single/single1.PNG")
    said = Said()
    assert_same(load(tmp_path, said), clean)
    assert "skipped 8 hidden or stray items" in said.notes


def test_a_truncated_image_is_named_and_left_out(tmp_path):
    path = image_folder(tmp_path, shape=(40, 40)) / "single/single2.png"
    trained = load(tmp_path)
    write(path, path.read_bytes()[:600])
    said = Said()
    assert labels(load(tmp_path, said).data).count("single") == 4
    assert said.warned("Skipped 1 image", "single2.png", "cut short")
    with pytest.raises(QlegoError, match="cut short"):
        load_like(path, trained)


def test_unfit_images_stop_the_run_by_name(tmp_path, monkeypatch):
    path = image_folder(tmp_path) / "single/odd.tif"
    Image.fromarray(np.full((6, 8), np.nan, np.float32)).save(path)
    assert "odd.tif has NaN" in refusal(tmp_path)
    Image.new("L", (100, 100)).save(path)
    monkeypatch.setattr(limits, "MAX_PIXELS", 9_999)
    assert "odd.tif has 100×100 pixels" in refusal(tmp_path)


def test_mixed_sizes_and_colours_come_to_the_usual_size_in_colour(tmp_path):
    Image.new("RGB", (31, 50), (10, 20, 30)).save(image_folder(tmp_path) / "single/z.png")
    x = values(load(tmp_path).data)
    assert x.shape == (11, 3, 6, 8)
    np.testing.assert_allclose(x[-1].mean(axis=(1, 2)), [10, 20, 30], 1e-6)
    assert (x[0, 0] == x[0, 2]).all()


def test_large_pictures_are_scaled_down(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_SIDE", 20)
    assert load(image_folder(tmp_path, shape=(30, 40))).schema.shape == (1, 15, 20)


def test_a_folder_too_large_to_hold_streams_the_same_pixels(tmp_path, monkeypatch):
    held = load(image_folder(tmp_path))
    monkeypatch.setattr(samplefiles, "HELD_BYTES", 400)
    streamed = load(tmp_path)
    assert len(streamed.data.x.originals.held) == 2
    assert_same(streamed, held)


def test_class_folders_may_hold_one_array_a_sample(tmp_path):
    clean = load(image_folder(tmp_path))
    for path in list(tmp_path.rglob("*.png")):
        np.save(path.with_suffix(".npy"), decode(path)[0].astype(np.int64))
        path.unlink()
    assert_same(load(tmp_path), clean)


@pytest.mark.parametrize(
    ("names", "homes"),
    [
        (("train", "val", "test"), ("train", "val", "test")),
        (("train", "val"), ("train", "train", "val")),
        (("Train", "Test"), ("Train", "Train", "Test")),
        (("train",), ("train", "train", "train")),
    ],
)
def test_train_val_and_test_folders_are_splits_not_classes(tmp_path, names, homes):
    for seed, name in enumerate(names):
        image_folder(tmp_path / name, seed=seed)
    found = load(tmp_path)
    assert found.schema.labels == ("double", "single")
    assert found.fixed_test == (len(names) > 1)
    for rows, home in zip((found.train, found.validation, found.test), homes, strict=True):
        assert {id_.split("/")[0] for id_ in found.data.ids[rows]} == {home}
    assert all(id_.startswith(homes[2]) for id_ in load_like(tmp_path, found, labelled=True).ids)


def test_a_train_among_other_vehicles_is_a_class(tmp_path):
    assert load(image_folder(tmp_path, ("car", "train"))).schema.labels == ("car", "train")


def test_a_class_that_training_lacks_is_refused(tmp_path):
    image_folder(tmp_path / "train")
    image_folder(tmp_path / "test", ("single", "triple"))
    assert "training data lacks: 'triple'" in refusal(tmp_path)


def test_new_images_take_the_trained_size_whether_one_or_a_flat_folder(tmp_path):
    trained = load(image_folder(tmp_path / "a"))
    flat = image_folder(tmp_path / "b", shape=(20, 9, 3)) / "single"
    assert values(load_like(flat, trained)).shape == (5, 1, 6, 8)
    one = load_like(tmp_path / "a/double/double1.png", trained)
    assert one.ids.tolist() == ["double1.png"]
    np.testing.assert_array_equal(values(one)[0], values(trained.data)[1])
    assert "a folder of its own" in refusal(flat)


@pytest.mark.parametrize("form", ["scan{}.png", "scan{}", "C:\\scans\\SCAN{}.PNG"])
def test_a_label_file_names_a_flat_folders_images(tmp_path, form):
    flat = image_folder(tmp_path, ["scan"], each=12) / "scan"
    rows = "".join(f"{form.format(n)},{n // 6}\n" for n in range(12))
    data = load(flat, labels=write(flat / "labels.csv", "file,state\n" + rows)).data
    assert labels(data) == [int(id_[4:-4]) // 6 for id_ in data.ids]
    assert "column of ids" in refusal(flat, labels=write(tmp_path / "l.txt", "0\n1\n" * 6))
