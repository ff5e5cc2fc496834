"""MkDocs hooks. The site has the repository's layout, so that a link works in both."""

import re
from inspect import isclass, isfunction
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from public import ROOT, public_names

_PAGES = ("README.md", "CHANGELOG.md", "docs/*.md", "plugins/*/README.md")


def on_config(config: MkDocsConfig) -> None:
    plugins = sorted(ROOT.glob("plugins/*/README.md"))
    config.nav = [
        {"Home": "README.md"},
        {"Manual": _manual()},
        {"Plugins": [{path.parent.name: path.relative_to(ROOT).as_posix()} for path in plugins]},
        {"Examples": "examples/README.md"},
        {"Changelog": "CHANGELOG.md"},
        {"API reference": [{module: f"api/{module}.md"} for module in public_names()]},
    ]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    kept = [file for file in files if file.src_dir != config.docs_dir]
    pages = {path for pattern in _PAGES for path in ROOT.glob(pattern)}
    for path in sorted(pages.union(*map(_attachments, pages))):
        name = path.relative_to(ROOT).as_posix()
        kept.append(File.generated(config, name, abs_src_path=str(path)))
    kept.append(File.generated(config, "examples/README.md", content=_examples()))
    for module, names in public_names().items():
        entries = (_entry(module, name, value) for name, value in names.items())
        page = "\n".join([f"# `{module}`\n", *entries])
        kept.append(File.generated(config, f"api/{module}.md", content=page))
    return Files(kept)


def _attachments(page: Path) -> set[Path]:
    """The figures, scripts and other files that it links to."""
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    return {path for target in targets if (path := (page.parent / target).resolve()).is_file()}


def _manual() -> list[dict[str, str]]:
    """The pages, in the order of the README's table."""
    rows = re.findall(r"^\| \[(.+?)\]\((docs/[^)#]+\.md)\)", (ROOT / "README.md").read_text(), re.M)
    listed = {path: title for title, path in rows}
    for page in ROOT.glob("docs/*.md"):
        if f"docs/{page.name}" not in listed:
            raise PluginError(f"Add docs/{page.name} to the table of pages in README.md.")
    return [{title: path} for path, title in listed.items()]


def _examples() -> str:
    scripts = sorted(ROOT.glob("examples/*.py"))
    parts = (f"## `{path.name}`\n\n```python\n{path.read_text()}```\n" for path in scripts)
    return "\n".join(["# Examples\n", *parts])


def _entry(module: str, name: str, value: object) -> str:
    # Names are exported lazily, and the reference is read from the source without running it.
    defined = isclass(value) or isfunction(value)
    path = f"{value.__module__}.{value.__qualname__}" if defined else f"{module}.{name}"
    return f"::: {path}\n    options:\n      heading: {name}\n      toc_label: {name}\n"
