"""Texts as people keep them, and files that no installed reader takes."""

import csv

import numpy as np
import pytest

from qlego_core import QlegoError, registry
from qlego_core.data.reading import from_arrays
from qlego_core.registry import discovery
from tests.data.support import Said, image_folder, labels, load, refusal, values, write

THINGS = ["This lamp", "My new desk", "The kettle", "The blue chair"]
VERDICTS = ["is far too noisy.", "works very well.", "came late, and broken.", "is fine."]
TEXTS = [f"{thing} {verdict}" for thing in THINGS for verdict in VERDICTS] + ["The kettle is fine."]
Y = [n % 2 for n in range(len(TEXTS))]


def lines(form, texts=TEXTS):
    return "".join(form.format(text=text, y=y) + "\n" for text, y in zip(texts, Y, strict=True))


def assert_texts(found, texts=TEXTS):
    assert (values(found.data).tolist(), labels(found.data)) == (texts, Y)


def test_a_repeated_text_doesnt_make_the_first_row_a_header(tmp_path):
    path = write(tmp_path / "t.txt", lines("{text}\t{y}"))
    assert_texts(load(path, label_column=2, text_column=1))
    assert_texts(load(write(tmp_path / "t.txt", lines("{y}\t{text}")), label_column=1))
    assert_texts(load(write(path, lines("{text}")), labels=write(tmp_path / "y.txt", lines("{y}"))))


def test_a_header_above_texts_is_one_whatever_it_says(tmp_path):
    path = write(tmp_path / "t.txt", "customer review\n" + lines("{text}"))
    assert_texts(load(path, labels=write(tmp_path / "y.txt", lines("{y}"))))


@pytest.mark.parametrize("form", ["{y}\t{text}", "{text}\t{y}", "{y};{text}"])
def test_two_stray_quotation_marks_merge_no_rows(tmp_path, form):
    texts = [*TEXTS[:3], '"Never again', *TEXTS[4:9], 'It measures 12"', *TEXTS[10:]]
    path = write(
        tmp_path / "t.tsv", form.format(y="label", text="text") + "\n" + lines(form, texts)
    )
    assert_texts(load(path), texts)


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_quoted_text_may_have_several_lines(tmp_path, delimiter):
    texts = [f"{text.replace(',', '')}\nThanks, Bob" for text in TEXTS]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [("label", "text"), *zip(Y, texts, strict=True)]
        )
    assert_texts(load(tmp_path / "t.csv"), texts)


@pytest.mark.parametrize("form", ["{y},{text}", "{text},{y}"])
def test_texts_need_no_spaces_between_their_words(tmp_path, form):
    texts = [f"这个水壶非常好用{chr(0x4E00 + n)}" for n in range(len(Y))]
    header = form.format(y="label", text="review") + "\n"
    assert_texts(load(write(tmp_path / "t.csv", header + lines(form, texts))), texts)


def test_media_that_cant_be_read_is_never_called_stray(tmp_path):
    write(image_folder(tmp_path) / "single/IMG_1.HEIC", b"\0\0\0\x18ftypheic")
    load(tmp_path, said := Said())
    assert said.warned("left out 1 file", "IMG_1.HEIC", "Convert it") and "stray" not in said.notes


def test_a_table_finds_its_files_in_a_sibling_folder_or_stops(tmp_path):
    image_folder(tmp_path / "set", ["pictures"], each=12)
    rows = "".join(f"pictures{n}.png,{n % 5},{n % 2},{400 + 3 * n}\n" for n in range(12))
    path = write(tmp_path / "set/meta/list.csv", "filename,fold,class,source\n" + rows)
    assert load(path).data.x.shape == (12, 1, 6, 8)
    (tmp_path / "set/pictures").rename(tmp_path / "elsewhere")
    assert "were not found" in refusal(path) and "--drop-columns filename" in refusal(path)
    assert load(path, drop_columns="filename").schema.kind == "table"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("d.sav", "SPSS"),
        ("d.tar.gz", "archive"),
        ("d.pkl", "pickle"),
        ("d.m4a", "ffmpeg"),
        ("values", "binary file"),
        ("d.csv", "binary file"),
    ],
)
def test_a_format_that_isnt_read_is_named_and_never_sent_to_excel(tmp_path, name, message):
    said = refusal(write(tmp_path / name, b"\0\0\x08\xff\xfe\x80" * 9))
    assert message in said and "Excel" not in said


@pytest.fixture
def core_alone(monkeypatch):
    points = [p for p in discovery.metadata.entry_points(group="qlego") if p.name == "core"]
    monkeypatch.setattr(discovery.metadata, "entry_points", lambda group: points)
    registry.entries.cache_clear()
    yield
    registry.entries.cache_clear()


@pytest.mark.usefixtures("core_alone")
@pytest.mark.parametrize(
    ("name", "content", "plugin"),
    [
        ("p.fa.gz", "", "dna"),
        ("d/bound/p.fasta", "", "dna"),
        ("p.txt", ">peak1\nACGTACGTAC\n" * 9, "dna"),
        ("t.csv", "seq,label\n" + "ACGTACGTAC,1\nTTGTACGTAC,0\n" * 9, "dna"),
        ("t.xlsx", "", "formats"),
        ("d.h5", "", "formats"),
        ("d.dat", "% a comment\n@relation r\n", "formats"),
        ("heart_scale", "+1 1:0.5 2:1\n", "formats"),
        ("d.ppm", b"P6 2 2 65535\n" + bytes(24), "formats"),
    ],
)
def test_without_its_plugin_a_file_says_what_to_install(tmp_path, name, content, plugin):
    write(tmp_path / name, content)
    assert f'pip install "./plugins/{plugin}"' in refusal(tmp_path / name.partition("/")[0])


@pytest.mark.usefixtures("core_alone")
def test_without_its_plugin_dna_is_never_taken_for_text_or_images():
    assert "./plugins/dna" in refusal("dna-motifs")
    for x in (["ACGTACGTAC"] * 6, np.eye(4)[np.arange(60).reshape(6, 10) % 4]):
        with pytest.raises(QlegoError, match="plugins/dna"):
            from_arrays(x, [0, 1] * 3)


def test_texts_with_unquoted_commas_name_the_row_and_the_cause(tmp_path):
    texts = [f"well{', yes' * (n % 3)} it came" for n in range(len(Y))]
    path = write(tmp_path / "t.csv", "text,label\n" + lines("{text},{y}", texts))
    assert "row 3 has 3 fields" in refusal(path)


def test_a_text_on_each_line_may_open_a_quotation(tmp_path):
    texts = [*TEXTS[:3], '"Never again', *TEXTS[4:9], 'It measures 12"', *TEXTS[10:]]
    path, y = write(tmp_path / "t.txt", lines("{text}", texts)), lines("{y}")
    assert_texts(load(path, labels=write(tmp_path / "y.txt", y)), texts)


def test_an_empty_column_beside_texts_changes_nothing(tmp_path):
    assert_texts(load(write(tmp_path / "t.tsv", "text\tlabel\tnote\n" + lines("{text}\t{y}\t"))))


def test_a_header_is_one_though_a_column_holds_its_own_name(tmp_path):
    rows = "".join(f"{'yn'[n % 2]},{'ab'[n % 3 % 2]},{'cd'[n // 6]}\n" for n in range(12))
    path = write(tmp_path / "t.csv", "y,first,second\n" + rows)
    assert [column.name for column in load(path).schema.columns] == ["first", "second"]
