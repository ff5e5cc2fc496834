"""Finding the installed blocks. Plugins load one by one, so a broken one fails alone."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pkgutil import resolve_name
from typing import Any

import pluggy

from qlego_core._util.errors import QlegoError, unknown
from qlego_core.registry import hookspecs
from qlego_core.registry.records import API_VERSION, KINDS, BlockInfo, Kind

HOOKS: dict[Kind, str] = {
    "feature": "qlego_feature_blocks",
    "encoder": "qlego_encoders",
    "head": "qlego_heads",
    "backend": "qlego_backends",
}

# The folder under plugins/ of each first-party block that the core doesn't hold.
FIRST_PARTY_PLUGINS: dict[tuple[Kind, str], str] = {
    ("feature", "pca"): "pca",
    ("feature", "resnet18"): "timm",
    ("feature", "resnet50"): "timm",
    ("feature", "timm"): "timm",
    ("feature", "ttn"): "ttn",
    ("head", "vqc"): "pennylane",
    ("head", "template"): "pennylane",
    ("backend", "pennylane"): "pennylane",
    ("backend", "aer"): "pennylane[aer]",
    ("backend", "heron"): "heron",
    ("backend", "braket"): "braket",
}


@dataclass(frozen=True)
class Entry:
    """A block, or a broken plugin (no `kind`, no `info`). `reason` says why it can't be used."""

    kind: Kind | None
    name: str
    provider: str
    info: BlockInfo | None = None
    reason: str | None = None

    @property
    def available(self) -> bool:
        return self.reason is None


@cache
def entries() -> tuple[Entry, ...]:
    """Every block of every plugin, by kind and name, and then the broken plugins."""
    # A plugin's banner would spoil the JSON on standard output.
    with redirect_stdout(sys.stderr):
        found = [entry for point in metadata.entry_points(group="qlego") for entry in _load(point)]
    order = [*KINDS, None]
    found.sort(key=lambda entry: (order.index(entry.kind), entry.name, entry.provider))
    return tuple(_mark_conflict(entry, found) for entry in found)


def find(kind: Kind, name: str) -> BlockInfo:
    """The record of a block that can be used."""
    for entry in entries():
        if (entry.kind, entry.name) == (kind, name) and entry.info:
            if entry.reason:
                raise QlegoError(f"The {kind} {name!r} can't be used. {entry.reason}")
            return entry.info
    broken = "".join(
        f" The plugin {entry.provider} is broken. {entry.reason}"
        for entry in entries()
        if entry.kind is None
    )
    if (kind, name) in FIRST_PARTY_PLUGINS:
        raise QlegoError(
            f"The {kind} {name!r} comes from a plugin that is missing. "
            f"{_install_hint(FIRST_PARTY_PLUGINS[kind, name])}{broken}"
        )
    choices = {entry.name for entry in entries() if entry.kind == kind}
    raise QlegoError(f"{unknown(kind, name, choices)}{broken}")


def named(name: str) -> list[Entry]:
    """The blocks of any kind that have this name."""
    if found := [entry for entry in entries() if entry.kind and entry.name == name]:
        return found
    for kind, missing in FIRST_PARTY_PLUGINS:
        if missing == name:
            find(kind, name)
    for plugin in entries():
        if plugin.name == name:
            raise QlegoError(f"The plugin {plugin.provider} is broken. {plugin.reason}")
    raise unknown("block", name, {entry.name for entry in entries() if entry.kind})


def is_first_party(kind: Kind, name: str) -> bool:
    """Whether one of qlego's own distributions provides the block."""
    ours = (kind, name, _first_party_provider(kind, name))
    return any((entry.kind, entry.name, entry.provider) == ours for entry in entries())


def first_installed(kind: Kind, names: Iterable[str]) -> str:
    """The first of `names` that a first-party distribution provides."""
    for name in names:
        if is_first_party(kind, name):
            return name
    raise QlegoError(f"No built-in {kind} was found. Install the core again: pip install PATH")


def load_class(kind: Kind, name: str) -> Any:
    """Import the block's class."""
    target = find(kind, name).target
    try:
        with redirect_stdout(sys.stderr):
            return resolve_name(target)
    except Exception as error:
        raise QlegoError(
            f"The {kind} {name!r} failed to import from {target}: {type(error).__name__}: {error}"
        ) from error


def provider_of(kind: Kind, name: str) -> str:
    """The distribution that provides an installed block."""
    return next(entry.provider for entry in entries() if (entry.kind, entry.name) == (kind, name))


def _load(point: metadata.EntryPoint) -> list[Entry]:
    provider = point.dist.name if point.dist else point.module
    try:
        manager = pluggy.PluginManager("qlego")
        manager.add_hookspecs(hookspecs)
        plugin = point.load()
        manager.register(plugin, name=point.name)
        hooks = {hook.name for hook in manager.get_hookcallers(plugin) or ()}
        for hook in sorted(hooks - set(HOOKS.values())):
            raise unknown("hook", hook, HOOKS.values())
        if not hooks:
            raise QlegoError(f"{point.value} has no function marked with @hookimpl.")
        return [
            _entry(kind, info, provider)
            for kind, hook in HOOKS.items()
            for infos in getattr(manager.hook, hook)()
            for info in infos
        ]
    except QlegoError as error:
        reason = str(error)
    except (Exception, SystemExit) as error:
        reason = (
            f"It raised {type(error).__name__}: {error}. "
            f"Install it again from its folder or git URL, or remove it: pip uninstall {provider}"
        )
    return [Entry(None, point.name, provider, reason=reason)]


def _entry(kind: Kind, info: BlockInfo, provider: str) -> Entry:
    if info.api_version != API_VERSION:
        raise QlegoError(
            f"Its block {info.name!r} was written for plugin API version {info.api_version}, "
            f"and this qlego has version {API_VERSION}. Upgrade the older of the two."
        )
    missing = [name for name in info.requires if not any(metadata.distributions(name=name))]
    reason = None
    if missing:
        folder = FIRST_PARTY_PLUGINS.get((kind, info.name))
        hint = _install_hint(folder) if folder else f"Run: pip install {' '.join(missing)}"
        reason = f"It needs {', '.join(missing)}. {hint}"
    return Entry(kind, info.name, provider, info, reason)


def _mark_conflict(entry: Entry, found: list[Entry]) -> Entry:
    providers = [e.provider for e in found if (e.kind, e.name) == (entry.kind, entry.name)]
    if entry.kind is None or len(providers) == 1:
        return entry
    reason = f"It is provided by both {' and '.join(providers)}. Uninstall one of them."
    return Entry(entry.kind, entry.name, entry.provider, entry.info, reason)


def _first_party_provider(kind: Kind, name: str) -> str:
    folder = FIRST_PARTY_PLUGINS.get((kind, name))
    return f"qlego-learn-{folder.partition('[')[0]}" if folder else "qlego-learn"


def _install_hint(folder: str) -> str:
    return f'In a clone of qlego, run: pip install "./plugins/{folder}"'
