"""Every script in examples/ runs, and says something."""

import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A script that the manual shows in full is run from there.
MANUAL = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
SCRIPTS = sorted(path for path in ROOT.glob("examples/*.py") if path.read_text() not in MANUAL)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_it_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    namespace = runpy.run_path(str(script), run_name="__main__")
    assert namespace["__doc__"], "An example begins by saying what it shows."
    assert capsys.readouterr().out
