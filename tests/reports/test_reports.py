import csv
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core.analysis.reports.page import warnings_section
from qlego_core.analysis.reports.tables import Table, latex_text
from tests.support import QUICK, qlego, qlego_json

LABELS = ["<script>alert(1)</script>", "=1+1", "[red]", "a_b% $x^2$"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Noise under awkward labels and ids, so that many samples are misclassified."""
    path = tmp_path_factory.mktemp("data") / "awkward.csv"
    table = pd.DataFrame(np.random.default_rng(0).random((80, 3)), columns=["<b>", "@b", "c&d"])
    ids = [f"=cmd|<i>{row}" for row in range(80)]
    table.assign(id=ids, label=LABELS * 20).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "command",
    [["assemble"], ["compare", "--seeds", 2, "--tune", 1, "--jobs", 1]],
    ids=lambda c: c[0],
)
def test_a_report_stands_alone_and_keeps_users_text_as_text(command, awkward, tmp_path):
    qlego(*command, *QUICK, "--epochs", 2, "--data", awkward, "--out", tmp_path)
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "link", "b", "i"}
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert all(words in page.text for words in (*LABELS, "=cmd|<i>", "Methods", "simulation"))

    saved = {path.name for path in (tmp_path / "report").iterdir()}
    for figure in ("curves", "confusion", "roc", "circuit"):
        assert {f"{figure}.png", f"{figure}.pdf"} <= saved
    assert {"blocks.csv", "blocks.tex", "misclassified.csv", "misclassified.tex"} <= saved
    for path in tmp_path.glob("report/*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    assert r"a\_b\% \$x\textasciicircum{}2\$" in (tmp_path / "report/misclassified.tex").read_text()


def test_misclassified_images_are_shown_and_counted(tmp_path):
    data = ["--data", "digits", "--limit", 40, "--epochs", 1]
    summary = qlego_json("assemble", *QUICK, *data, "--out", tmp_path)
    wrong = round(40 * (1 - summary["test"]["accuracy"]))
    page = Page(tmp_path / "report.html")
    assert f"{wrong} of the 40 test samples were misclassified" in page.text
    assert page.text.count("predicted: ") == min(wrong, 18)


@given(st.text())
def test_latex_gets_no_command_or_special_character_from_a_label(label):
    ours = r"\\text[a-z]+\{\}|\\[#$%&_{}]|\$(\\[A-Za-z]+|[-<>|])\$|\{[\[*]?\}"
    assert not re.search(r"[\\#$%&_{}^~\[\n]", re.sub(ours, "", latex_text(label)))


def test_numbers_stay_numbers_and_are_saved_in_full():
    table = Table("t", "", ["class", "score"], [["-1", -1 / 3], ["-x", None]])
    assert table.csv().splitlines()[1:] == [f"-1,{-1 / 3!r}", "'-x,"]
    assert "$-$1 & $-$0.333" in table.latex()


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_a_column_has_one_number_of_decimals(values):
    table = Table("t", "", ["cell", "score"], [["a", v] for v in values], float_format="z.4g")
    shown = [text for _, text in table.cells()]
    assert len({len(text.partition(".")[2].partition("e")[0]) for text in shown}) == 1
    largest = max(map(abs, values))
    assert [*map(float, shown)] == pytest.approx(values, abs=largest / 1000)


def test_both_ends_of_intervals_line_up():
    table = Table("t", "", ["cell", "interval"], [["a", "-1.0 to +2.0"], ["b", "-9.0 to +12.0"]])
    assert r"$-$1.0 to \phantom{0}+2.0" in table.latex()


def test_warnings_that_differ_only_in_figures_are_said_once():
    said = ["'x1' has 3 copies.", "'x1' has 1,204 copies.", "'x2' has 3 copies."]
    assert warnings_section(said).elements == [[f"{said[0]} (1 more like it.)", said[2]]]
