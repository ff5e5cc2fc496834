"""The manual runs, and leaves nothing public out."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import click
import pytest

from qlego_core import registry
from qlego_core.cli.main import main
from tests.support import qlego

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("plugins/*/README.md")),
]
MANUAL = "\n".join(page.read_text() for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE
    )


def commands_in(example):
    lines = example.replace("\\\n", " ").splitlines()
    split = (shlex.split(line, comments=True) for line in lines if line.startswith("qlego "))
    return [words[1 : words.index(">") if ">" in words else None] for words in split]


def subcommand(name):
    return main.get_command(click.Context(main), name)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python")], ids=lambda p: p.stem)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in examples(page, "python"):
        exec(compile(example, str(page), "exec"), namespace)


@each_page
def test_every_command_shown_parses(page, monkeypatch):
    monkeypatch.setattr("qlego_core.cli.flags.as_head", str)  # The reader's module isn't here.
    for example in examples(page, "bash"):
        for name, *words in commands_in(example):
            if not name.startswith("-") and "--help" not in words:
                assert subcommand(name).make_context(name, words).params is not None


def test_getting_started_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/getting-started.md"
    exec(examples(page, "python")[0], {})
    Path("wine.toml").write_text(examples(page, "toml")[0])
    for example in examples(page, "bash"):
        for words in commands_in(example):
            if words[0] != "compare":
                qlego(*words)
    assert Path("predictions.csv").read_text().startswith("id,prediction,p_")


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_every_command_and_flag_is_documented(name):
    assert f"qlego {name}" in (ROOT / "docs/commands.md").read_text()
    flags = {
        flag for param in subcommand(name).params for flag in param.opts if flag.startswith("--")
    }
    assert {flag for flag in flags if not re.search(rf"{flag}\b", MANUAL)} == set()


@pytest.mark.parametrize("hook", registry.RECORD_HOOKS)
def test_every_hook_is_documented(hook):
    assert hook in (ROOT / "docs/plugins.md").read_text()


@pytest.mark.parametrize("entry", registry.entries(), ids=lambda entry: entry.name)
def test_every_block_and_option_is_documented(entry):
    assert f"`{entry.name}`" in (ROOT / "docs/blocks.md").read_text()
    for option in entry.info.options:
        assert re.search(rf"(`|{entry.kind}\.){option.name}\b", MANUAL), option.name


@pytest.mark.parametrize("module", ["qlego_core", "qlego_core.remote", "qlego_core.conformance"])
def test_every_public_name_exists_and_is_documented(module):
    public = import_module(module)
    for name in public.__all__:
        assert getattr(public, name) is not None
        assert re.search(rf"`@?{name}\b", MANUAL), name
