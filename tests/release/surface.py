"""The public surface as plain facts, so that "it only grows" is a comparison of sets."""

import dataclasses
import inspect
import pkgutil
from importlib import import_module

import click

from qlego_core import FitContext, Noise, load, registry
from qlego_core.cli.main import main
from qlego_core.conformance import checks_for
from tests.support import FIXTURES, qlego_json

MODULES = ("qlego_core", "qlego_core.remote", "qlego_core.conformance")
_PLAIN = (bool, int, float, str, tuple, type(None))


def public_names():
    """The core's exports, and the class behind each block."""
    exported = [f"{home}:{name}" for home in MODULES for name in import_module(home).__all__]
    return [*exported, *sorted(entry.info.target for entry in registry.entries())]


def named_facts(name):
    value = pkgutil.resolve_name(name)
    # Of a block's class, only the constructor is the plugin's own promise.
    return facts(value) if name.partition(":")[0] in MODULES else _call_facts("", value)


def returned_facts():
    """Objects that have no public name, and reach users as results."""
    objects = {
        "load": type(load(FIXTURES / "run-format-1/run")),
        "checks_for": type(checks_for("raw")[0]),
        "FitContext.progress": type(FitContext(width=1, seed=0).progress),
        "Noise.on_qubit": type(Noise().on_qubit(0)),
    }
    return {
        name: {fact for fact in facts(value) if fact.startswith("has ") or " in " in fact}
        for name, value in objects.items()
    }


def facts(value):
    """What a caller may rely on, and what it must supply, which begins with "needs"."""
    if not inspect.isclass(value):
        return _call_facts("", value) if inspect.isfunction(value) else {"exists"}
    own = [base for base in value.__mro__ if base.__module__.startswith("qlego")]
    found = {f"is a {base.__name__}" for base in value.__mro__ if base.__name__[0] != "_"}
    found |= {f"needs the method {name}" for name in getattr(value, "__abstractmethods__", ())}
    if any("__init__" in vars(base) for base in own):
        found |= _call_facts("", value)
    if dataclasses.is_dataclass(value):
        found |= {
            f"has {field.name}" for field in dataclasses.fields(value) if field.name[0] != "_"
        }
    for name in {name for base in own for name in vars(base) if name[0] != "_"}:
        found.add(f"has {name}")
        if inspect.isroutine(member := getattr(value, name, None)):
            found |= _call_facts(f" in {name}", member)
    return found


def _call_facts(where, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return set()
    found = set()
    for position, parameter in enumerate(parameters):
        name, kind, default = parameter.name, parameter.kind, parameter.default
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        found.add(f"takes {name}{where}")
        if kind != parameter.KEYWORD_ONLY:
            found.add(f"takes {name} at {position}{where}")
        if default is parameter.empty:
            found.add(f"needs {name}{where}")
        elif isinstance(default, _PLAIN):
            found.add(f"defaults to {name}={default!r}{where}")
    return found


def command_facts(name):
    found = set()
    parameters = main.get_command(click.Context(main), name).params
    arguments = [parameter for parameter in parameters if isinstance(parameter, click.Argument)]
    for parameter in parameters:
        called = f"argument {arguments.index(parameter)}" if parameter in arguments else None
        for flag in [called] if called else [*parameter.opts, *parameter.secondary_opts]:
            found.add(f"{'switches' if getattr(parameter, 'is_flag', False) else 'takes'} {flag}")
            found |= {f"needs {flag}"} if parameter.required else set()
            found |= {f"repeats {flag}"} if parameter.multiple else set()
    return found


def block_facts(name):
    (description,) = qlego_json("describe", name)["blocks"]
    found = {f"is a {description['kind']}"}
    if description["kind"] == "feature":
        found |= {f"takes {kind} data" for kind in description["inputs"]}
    for option in description["options"]:
        key = option["name"]
        found |= {f"takes {key}", f"defaults to {key}={option['default']!r}"}
        found |= {f"takes {key}={choice}" for choice in option["choices"]}
    return found


def key_paths(value, path=""):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    nested = (key_paths(item, f"{path}.{key}") for key, item in value.items())
    return {f"{path}.{key}" for key in value}.union(*nested)


def breaks(released, current):
    """What was offered and is gone, and what is needed now and was not then."""
    gone = (fact for fact in released if fact not in current and not fact.startswith("needs "))
    needs = (fact for fact in current if fact not in released and fact.startswith("needs "))
    # A method that the release did not have may need what it likes.
    new = (f for f in needs if " in " not in f or f"has {f.rpartition(' in ')[2]}" in released)
    return sorted([*(f"no longer {fact}" for fact in gone), *(f"now {fact}" for fact in new)])
