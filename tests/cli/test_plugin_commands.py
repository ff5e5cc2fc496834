"""A plugin adds a command, and harms no other."""

import sys

import pytest

from tests.support import qlego, refusal

GREETING = """
import click
from qlego_core import QlegoError

@click.command()
@click.argument("name")
def greet(name):
    if name == "nobody":
        raise QlegoError("Name somebody.")
    click.echo(f"Hello, {name}")
"""


def plugin(**record):
    usual = {"name": "greet", "summary": "Say hello", "target": "greeting:greet", "api_version": 1}
    return (
        "from qlego_core import CommandInfo, hookimpl\n"
        f"@hookimpl\ndef qlego_commands():\n    return [CommandInfo(**{usual | record!r})]\n"
    )


@pytest.fixture(autouse=True)
def greeting(tmp_path, monkeypatch):
    (tmp_path / "greeting.py").write_text(GREETING)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("greeting", None)


def test_it_is_listed_without_being_imported_and_then_runs(install_plugin):
    install_plugin("acme", plugin())
    assert "Say hello" in qlego("--help").stdout
    assert "greeting" not in sys.modules
    assert qlego("greet", "Ada").stdout == "Hello, Ada\n"
    assert qlego("greet", "--help").stdout.count("--debug") == 1
    assert refusal("greet", "nobody") == "Error: Name somebody.\n"
    assert "Did you mean 'greet'?" in qlego("gret", code=2).stderr


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"target": "absent_sdk:greet"}, "No module named 'absent_sdk'"),
        ({"target": "greeting:QlegoError"}, "is not a click command"),
        ({"requires": ("absent-sdk",)}, "pip install absent-sdk"),
    ],
)
def test_a_broken_command_fails_alone(record, cause, install_plugin):
    install_plugin("acme", plugin(**record))
    assert cause in refusal("greet", "Ada")
    assert "assemble" in qlego("--help").stdout


def test_an_unknown_command_names_the_broken_plugins(install_plugin):
    install_plugin("acme", plugin().replace("CommandInfo(", "dict("))
    assert "must return CommandInfo records" in qlego("greet", code=2).stderr


def test_a_clash_names_both_providers(install_plugin):
    install_plugin("acme", plugin())
    install_plugin("zenith", plugin())
    assert "both acme and zenith" in refusal("greet", "Ada")
    assert "Unavailable" in qlego("--help").stdout


def test_a_plugin_never_replaces_one_of_the_core_s_commands(install_plugin):
    install_plugin("acme", plugin(name="describe"))
    result = qlego("describe", "reupload")
    assert "head.entangler" in result.stdout
    assert "both qlego-learn and acme" in result.stderr


def test_without_its_plugin_reproduce_says_what_to_install(monkeypatch):
    monkeypatch.setattr("qlego_core.registry.commands", dict)
    assert 'pip install "./plugins/paper"' in refusal("reproduce", "fig2")
