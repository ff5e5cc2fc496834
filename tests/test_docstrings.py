"""Every public name says what it takes, and has an example that runs."""

import doctest
import inspect
import re
from importlib import import_module

import griffe
import pytest

from docs.public import PLUGINS, public_names

each_name = pytest.mark.parametrize(
    ("module", "name"),
    [(module, name) for module, names in public_names().items() for name in names],
)


def docstring(module, name):
    value = getattr(import_module(module), name)
    if inspect.isclass(value) or inspect.isroutine(value):
        return inspect.cleandoc(value.__doc__ or "")
    # The text under a plain value's assignment is only in the source.
    written = griffe.load(module)[name].docstring
    return written.value if written else ""


def section(text, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", text, re.DOTALL | re.MULTILINE)
    return found[1] if found else ""


def taken(value):
    """The parameters of a function, or of a constructor that qlego wrote."""
    if inspect.isclass(value):
        maker = next(b for b in value.__mro__ if vars(b).keys() & {"__init__", "__new__"})
        if not maker.__module__.startswith("qlego"):
            return set()
    elif not inspect.isroutine(value):
        return set()
    return {name for name in inspect.signature(value).parameters if not name.startswith("_")}


def described(text):
    heads = re.findall(r"^([^\s:][^:\n]*)", section(text, "Parameters"), re.MULTILINE)
    return {name.strip("\\* ") for head in heads for name in head.split(",")}


@each_name
def test_it_has_its_parameters_and_an_example(module, name):
    text = docstring(module, name)
    assert ">>> " in section(text, "Examples"), f"{name} needs an Examples section"
    missing = taken(getattr(import_module(module), name)) - described(text)
    assert not missing, f"The Parameters section of {name} lacks {sorted(missing)}"


@each_name
def test_its_examples_run(module, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, texts = getattr(import_module(module), name), [docstring(module, name)]
    if inspect.isclass(value):
        own = (base for base in value.__mro__ if base.__module__.startswith("qlego"))
        members = (m for base in own for key, m in vars(base).items() if not key.startswith("_"))
        texts += (member.__doc__ or "" for member in members)
    runner = doctest.DocTestRunner(
        False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    for text in texts:
        runner.run(
            doctest.DocTestParser().get_doctest(text, {"__name__": "example"}, name, None, 0)
        )
    assert runner.failures == 0


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugin_that_exports_names_lists_them(plugin):
    members = vars(import_module(plugin))
    assert "__getattr__" not in members or "__all__" in members
