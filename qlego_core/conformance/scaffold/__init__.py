"""Writing a new plugin from the templates."""

import re
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.storage import write_atomic
from qlego_core.registry.records import API_VERSION, Kind

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Plugin:
    """A distribution with one block. The kind is in its name, so two kinds can share a name."""

    kind: Kind
    name: str

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or len(self.name) > _LONGEST_NAME:
            raise QlegoError(
                f"{self.name!r} can't name a block. Start with a letter, and use up to "
                f"{_LONGEST_NAME} letters, digits, hyphens and underscores, like my-{self.kind}."
            )
        installed = {(entry.kind, entry.name) for entry in registry.entries()}
        if (self.kind, self.name) in installed | registry.FIRST_PARTY_PLUGINS.keys():
            raise QlegoError(f"A {self.kind} called {self.name!r} exists. Choose another name.")

    @property
    def distribution(self) -> str:
        return f"qlego-{self.kind}-{self.name}".lower().replace("_", "-")

    @property
    def package(self) -> str:
        return self.distribution.replace("-", "_")

    @property
    def class_name(self) -> str:
        suffix = "Features" if self.kind == "feature" else self.kind.title()
        return re.sub("[-_]", "", self.name.title()) + suffix

    @property
    def block_file(self) -> Path:
        return Path("src", self.package, "block.py")

    @property
    def example(self) -> str:
        small = " --qubits 4 --layers 2 --epochs 5" if self.kind == "backend" else ""
        return f"qlego assemble --data digits --{self.kind} {self.name}{small}"

    def write(self, folder: Path) -> list[Path]:
        """Write the files, or none of them if any is there already."""
        templates = {
            folder / "pyproject.toml": "pyproject.toml",
            folder / "README.md": "README.md",
            folder / self.block_file.with_name("__init__.py"): "hooks.py",
            folder / self.block_file: f"{self.kind}.py",
            folder / "tests" / f"test_{self.package}.py": "tests.py",
        }
        for path in filter(Path.exists, templates):
            raise QlegoError(f"{path} exists, and would be lost. Choose another folder with --out.")
        environment = Environment(
            loader=PackageLoader(__name__),
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        values = {"plugin": self, "hook": registry.HOOKS[self.kind], "api_version": API_VERSION}
        for path, template in templates.items():
            write_atomic(path, environment.get_template(f"{template}.jinja").render(values))
        return list(templates)
