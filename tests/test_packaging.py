"""The lists of plugins that can't be patterns leave none out."""

import tomllib

import pytest

import qlego_core
from docs.public import PLUGINS, ROOT
from qlego_core import registry

LINTER = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]


@pytest.mark.parametrize("plugin", PLUGINS)
def test_the_import_rules_cover_the_plugin(plugin):
    values = [*LINTER.values(), *(value for rule in LINTER["contracts"] for value in rule.values())]
    lists = [value for value in values if isinstance(value, list) and "qlego_pca" in value]
    assert lists
    assert all(plugin in names for names in lists), (
        f"Add {plugin} beside qlego_pca in pyproject.toml"
    )


def test_the_core_knows_which_plugin_has_each_first_party_block():
    ours = (e for e in registry.entries() if e.kind and e.provider.startswith("qlego-learn"))
    unknown = [e.name for e in ours if not registry.is_first_party(e.kind, e.name)]
    assert unknown == [], "Add these to FIRST_PARTY_PLUGINS"


def test_the_package_gives_its_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert qlego_core.__version__ == project["version"]
