import shutil
import sys
import tomllib

import pytest

from tests.release.programs import KINDS, RELEASE


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    shutil.copytree(RELEASE / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def released_plugins(install_plugin, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for kind in KINDS:
        folder = RELEASE / "plugins" / kind
        name = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["name"]
        install_plugin(name, folder=folder / "src", entry_point=f"my-{kind}")
