"""A plugin brings file formats, data sets and kinds of data, with no change to the core."""

import csv

import numpy as np
import pytest

import qlego_core
from qlego_core import QlegoError, registry
from qlego_core.data import named
from qlego_core.data.kinds import kind_of
from qlego_core.data.reading import arrays_like, from_arrays
from qlego_core.data.splitting import split
from tests.data.support import Said, image_folder, labels, load, load_like, refusal, values, write
from tests.support import QUICK, qlego, qlego_json
from tests.support import refusal as refused

HEADER = """
import numpy as np
from qlego_core import *

def reader(name, endings, kind, **more):
    target = f"{__name__}:read_{name}"
    return ReaderInfo(name=name, target=target, api_version=1, endings=endings, kind=kind, **more)
"""
CLOUDS = f"""{HEADER}
def read_cloud(path, context):
    return np.loadtxt(path, ndmin=2)

def clouds(seed):
    random = np.random.default_rng(99 if seed is None else seed)
    y = np.arange(40) % 2
    x = [random.normal(size=(random.integers(20, 40), 3)) * [1, 1, 0.05 + kind] for kind in y]
    return Dataset(kind="cloud", x=x, y=y, labels=("flat", "round"))

class Spread(FeatureBlock):
    def transform(self, x):
        return np.array([cloud.std(axis=0) for cloud in x])

@hookimpl
def qlego_data():
    made = DatasetInfo(name="clouds", target="clouds:clouds", api_version=1, generated=True)
    return [reader("cloud", (".xyz",), "cloud", one_sample=True), made]

@hookimpl
def qlego_feature_blocks():
    record = dict(name="spread", summary="", target="clouds:Spread", api_version=1)
    return [BlockInfo(**record, inputs=("cloud",))]
"""
SCANS = f"""{HEADER}
def is_scan(path):
    return path.read_text().startswith("# scan")

def read_scan(path, context):
    scan = np.loadtxt(path, delimiter=",")
    if np.isnan(scan).any():
        raise QlegoError("the sweep is unfinished.")
    return scan

@hookimpl
def qlego_data():
    return [reader("scan", (".tab",), "image", one_sample=True, claims=f"{{__name__}}:is_scan")]
"""
LEDGER = f"""{HEADER}
def read_ledger(path, context):
    import pandas
    context.progress.note("Opened a ledger.")
    return pandas.read_csv(path, sep="~")

@hookimpl
def qlego_data():
    return [reader("ledger", ENDINGS, "table")]
"""


@pytest.fixture
def clouds(install_plugin, tmp_path):
    install_plugin("clouds", CLOUDS)
    data = named.make("clouds", 0)
    for row, (cloud, y) in enumerate(zip(data.x, data.y, strict=True)):
        np.savetxt(write(tmp_path / "clouds" / data.labels[y] / f"{row}.xyz", ""), cloud)
    return tmp_path / "clouds"


def test_a_folder_of_a_new_kind_is_read_and_a_damaged_file_is_named(clouds):
    write(clouds / "flat/torn.xyz", "1 2 3\n4 five")
    said = Said()
    found = load(clouds, said)
    assert (found.schema.kind, found.schema.shape, len(found.data)) == ("cloud", (), 40)
    assert said.warned("Skipped 1 cloud file", "torn.xyz")
    np.testing.assert_array_equal(values(found.data)[0], np.loadtxt(clouds / found.data.ids[0]))


def test_a_table_of_paths_gives_the_folders_samples(clouds):
    by_folder = load(clouds).data
    rows = [f"{name},{name.partition('/')[0]}\n" for name in by_folder.ids]
    table = write(clouds / "list.csv", "".join(["path,label\n", "flat/gone.xyz,flat\n", *rows]))
    said = Said()
    found = load(table, said).data
    assert (found.digest, labels(found)) == (by_folder.digest, labels(by_folder))
    assert said.warned("no file", "gone.xyz")


def test_python_gives_a_new_kind_as_samples_or_as_paths(clouds):
    paths = sorted(clouds.glob("*/*.xyz"))
    y = [path.parent.name for path in paths]
    by_path = split(from_arrays(paths, y), 0)
    samples = [np.loadtxt(path) for path in paths]
    assert split(from_arrays(samples, y, feature="spread"), 0).data.digest == by_path.data.digest
    assert arrays_like(samples, by_path.schema).digest == by_path.data.digest
    with pytest.raises(QlegoError, match=r"gone\.xyz"), pytest.warns(match="Skipped"):
        arrays_like([paths[0], clouds / "gone.xyz"], by_path.schema)


def test_a_named_set_follows_the_seed_and_counts_as_generated(clouds):
    assert len({load("clouds", seed=seed).data.digest for seed in (0, 0, 1)}) == 2
    assert named.is_generated("clouds") and not named.is_generated("digits")
    assert "Did you mean 'clouds'?" in refusal("cloud")


def test_a_block_that_lists_no_inputs_is_not_offered_a_new_kind(clouds):
    assert registry.features_for("cloud") == ["spread"]
    assert kind_of("cloud").default_feature((), 8) == "spread"
    with pytest.raises(QlegoError, match="no feature block can take"):
        kind_of("fog").default_feature((), 8)


def test_a_new_format_of_table_gets_all_that_tables_do(install_plugin, tmp_path):
    install_plugin("ledger", LEDGER.replace("ENDINGS", "('.ledger',)"))
    text = "id~mass~town~class\n" + "".join(
        f"{n}~{n / 4}~{'ab'[n % 2]}~{n % 3}\n" for n in range(30)
    )
    said = Said()
    found = load(write(tmp_path / "t.ledger", text), said)
    clean = load(write(tmp_path / "t.csv", text.replace("~", ",")))
    assert (found.schema, found.data.digest) == (clean.schema, clean.data.digest)
    assert "Opened a ledger." in said.notes


def test_two_readers_of_one_file_are_both_named(install_plugin, tmp_path):
    install_plugin("ledger", LEDGER.replace("ENDINGS", "('.csv',)"))
    message = refusal(write(tmp_path / "t.csv", "a,label\n1,2\n"))
    assert "csv (from qlego-learn) and ledger (from ledger) both claim" in message


def test_a_reader_shares_an_ending_by_looking_into_the_file(install_plugin, tmp_path):
    install_plugin("scans", SCANS)
    random = np.random.default_rng(0)
    for n in range(13):
        scan = random.normal(size=(6 + n % 3, 9)) * (np.nan if n == 12 else 1)
        path = write(tmp_path / "scans" / "ab"[n % 2] / f"{n}.tab", "")
        np.savetxt(path, scan, delimiter=",", header="scan")
    table = write(tmp_path / "scans/a/log.tab", "v,label\n" + "1,a\n2,b\n3,b\n2,a\n" * 3)
    said = Said()
    found = load(tmp_path / "scans", said)
    assert found.data.x.shape == (12, 1, 7, 9)
    assert said.warned("12.tab: the sweep is unfinished") and "log.tab" in said.notes
    assert load_like(tmp_path / "scans/b/1.tab", found).x.shape == (1, 1, 7, 9)
    assert load(table).schema.kind == "table"


def test_a_plugin_leaves_a_folder_of_images_and_their_captions_as_it_was(clouds, tmp_path):
    folder = image_folder(tmp_path / "images")
    for path in [*folder.glob("*/*.png"), folder / "single/one-more"]:
        write(path.with_suffix(".xyz"), "1 2 3")
    assert load(folder).schema.kind == "image"


TEXTS = [f'Order {n}, "urgent": is it {"late" if n % 2 else "lost"}?\nThanks' for n in range(12)]


def write_texts(path, **columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def test_text_is_a_tables_only_column_or_the_one_named(tmp_path):
    y = [n % 2 for n in range(12)]
    alone = load(write_texts(tmp_path / "a.csv", id=range(12), body=TEXTS, label=y))
    assert (values(alone.data).tolist(), alone.schema.text_column) == (TEXTS, "body")
    path = write_texts(tmp_path / "b.csv", stars=np.arange(12) / 2, body=TEXTS, label=y)
    said = Said()
    assert load(path, said).schema.kind == "table"
    assert said.warned('text_column="body"')
    assert load(path, text_column="Body").data.digest == alone.data.digest
    assert load_like(path, alone).digest == alone.data.digest
    assert "Did you mean 'body'?" in refusal(path, text_column="bod")
    assert split(from_arrays(TEXTS, y), 0).data.digest == alone.data.digest


@pytest.mark.usefixtures("no_report")
def test_a_new_kind_goes_through_assemble_predict_and_load(clouds, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out.csv"
    summary = qlego_json("assemble", "--data", clouds, "--out", run, *QUICK[2:], "--lr", 0.1)
    assert (summary["blocks"]["feature"], summary["test"]["accuracy"]) == ("spread", 1)
    qlego("predict", run, clouds / "round", "--out", out)
    assert {row["prediction"] for row in csv.DictReader(out.read_text().splitlines())} == {"round"}
    fresh = named.source_data("clouds")
    assert qlego_core.load(run).predict(fresh.x[:4]).tolist() == ["flat", "round"] * 2
    assert "takes table or image or sequence" in refused("assemble", "--data", clouds, *QUICK)
    assert qlego("check-block", "spread", "--data", clouds)


BARCODES = f"""{HEADER}
class Barcodes(SampleKind):
    noun = "barcodes"

    def holds(self, x, column):
        return x.ndim == 1 and all(set(code) <= set("Il") for code in x)

    def checked(self, x, where):
        for row in (row for row, code in enumerate(x) if len(code) != 8):
            raise QlegoError(f"{{where(row)}}: a barcode has 8 bars.")
        return x

    def encoded(self, samples, shape):
        return np.array([[bar == "I" for bar in code] for code in samples], np.float32)

    def describe(self, shape):
        return f"{{shape[0]}} barcodes"

    def preferred_features(self, shape, qubits):
        return ["bars"]

class Bars(FeatureBlock):
    def transform(self, x):
        return x

@hookimpl
def qlego_data():
    return [KindInfo(name="barcode", target="barcodes:Barcodes", api_version=1)]

@hookimpl
def qlego_feature_blocks():
    record = dict(summary="", target="barcodes:Bars", api_version=1, inputs=("barcode",))
    return [BlockInfo(name=name, **record) for name in ("bars", "other-bars")]
"""


@pytest.mark.usefixtures("no_report")
def test_a_plugin_owns_a_kind_of_data_whole(install_plugin, tmp_path):
    install_plugin("barcodes", BARCODES)
    codes = [f"{n:08b}".replace("1", "I").replace("0", "l") for n in range(3, 250, 7)]
    y = [int(code[0] == "I") for code in codes]
    path, run = write_texts(tmp_path / "t.csv", bars=codes, label=y), tmp_path / "run"
    found = load(path, said := Said())
    assert values(found.data)[0].tolist() == [0] * 6 + [1] * 2 and "36 barcodes" in said.notes
    assert split(from_arrays(codes, y), 0).data.digest == found.data.digest
    summary = qlego_json("assemble", "--data", path, "--out", run, "--head", "linear", "--lr", 0.1)
    assert summary["blocks"]["feature"] == "bars"
    assert qlego_core.load(run).predict(["IIllllll", "llllllII"]).tolist() == [1, 0]
    short = write_texts(path, bars=["Il", *codes[1:]], label=y)
    assert "row 2, column 'bars': a barcode has 8 bars" in refusal(short)
