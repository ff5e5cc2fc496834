import json
from importlib.util import find_spec

import numpy as np
import pytest

from qlego_paper.command import FIGURES, STUDIES
from tests.support import qlego, qlego_json, refusal

BLOCKS = ("timm", "ttn", "pca", "pennylane", "heron")
needs_blocks = pytest.mark.skipif(
    not all(find_spec(f"qlego_{name}") for name in BLOCKS), reason="the figures use other plugins"
)


@pytest.fixture(scope="module")
def authors_files(tmp_path_factory):
    """Laid out as the authors' are, with stripes for one class."""
    folder, y = tmp_path_factory.mktemp("authors"), np.arange(60) % 2
    x = np.random.default_rng(0).random((60, 50, 50))
    x[y == 1, ::4] += 2
    np.save(folder / "csds.npy", x)
    np.save(folder / "labels.npy", y)
    return ["--data", folder / "csds.npy", "--labels", folder / "labels.npy"]


@needs_blocks
def test_all_figures_plan_at_the_papers_sizes_and_shared_cells_count_once(tmp_path):
    plan = qlego_json("reproduce", "all", "--dry-run", "--out", tmp_path / "out")
    cells = {figure["figure"]: figure["cells"] for figure in plan["figures"]}
    assert tuple(cells) == FIGURES
    assert [cell["qubits"] for cell in cells["fig3c"]] == [20, 18, 16]
    assert {(cell["qubits"], cell["layers"]) for cell in cells["fig3a"]} == {(20, 6)}
    assert not any(cell["error"] or cell["control"] for own in cells.values() for cell in own)
    assert all("simulation" in cell["executed_on"] for cell in cells["fig3f"])
    # Of the 37 cells, 3b repeats two of 3a's, 3c one, 3d three and 3e one.
    assert (sum(map(len, cells.values())), plan["trials"]) == (37, 3 * 30)
    assert plan["estimate"]["usd"] == 0
    assert not (tmp_path / "out").exists()


@needs_blocks
def test_a_figure_runs_on_the_authors_files_and_its_copied_study_finds_the_trials(
    authors_files, tmp_path
):
    result = qlego_json(
        "reproduce", "fig3c", "--quick", *authors_files, "--jobs", 1, "--out", tmp_path
    )
    assert result == json.loads((tmp_path / "fig3c.json").read_text())
    (claim,) = result["claims"]
    assert claim["ours"] == ", ".join(f"{cell['mean']:.1%}" for cell in result["cells"])
    assert claim["holds"] == (np.ptp([cell["mean"] for cell in result["cells"]]) <= 0.02)
    differs = " ".join(result["differs"])
    assert all(words in differs for words in ("csds.npy", "a ring", "0.001", "short version"))
    page = (tmp_path / "fig3c.html").read_text()
    assert claim["paper"] in page
    saved = {path.name for path in (tmp_path / "fig3c").iterdir()}
    assert saved >= {"fig3c.png", "fig3c.pdf", "claims.csv", "claims.tex", "roc.png"}

    quick = ["--layers", 2, "--epochs", 4, "--seeds", 1, "--limit", 100, "--dry-run"]
    assert (tmp_path / "fig3c.toml").read_bytes() == (STUDIES / "fig3c.toml").read_bytes()
    again = qlego_json(
        "compare", tmp_path / "fig3c.toml", *authors_files, *quick, "--out", tmp_path
    )
    assert again["trials"] == 0


def test_figure_2_draws_the_data(authors_files, tmp_path):
    qlego("reproduce", "fig2", *authors_files, "--out", tmp_path)
    assert (tmp_path / "fig2/fig2.pdf").read_bytes().startswith(b"%PDF")


@needs_blocks
def test_a_named_device_needs_a_cap_for_all_the_cells(authors_files, tmp_path):
    flags = [
        "fig3f",
        "--quick",
        *authors_files,
        "--set",
        "backend.device=ibm_fez",
        "--out",
        tmp_path,
    ]
    price = qlego_json("reproduce", *flags, "--dry-run")["estimate"]
    assert (price["jobs"], price["circuits"]) == (4, 4 * 12)
    assert "Nothing was sent" in refusal("reproduce", *flags, "--max-usd", price["usd"] / 2)
    assert not list(tmp_path.glob("trials/*"))


def test_flags_that_a_figure_cannot_honour_are_refused(authors_files):
    assert "one figure at a time" in refusal("reproduce", "all", *authors_files)
    assert "nothing to change" in refusal("reproduce", "fig2", "--shots", 10)
