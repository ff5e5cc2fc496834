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
from qlego_core._util.wording import setting
from qlego_core.registry import hookspecs
from qlego_core.registry.records import (
    API_VERSION,
    KINDS,
    BlockInfo,
    CommandInfo,
    DataKind,
    DatasetInfo,
    Kind,
    KindInfo,
    ReaderInfo,
)

CORE = "qlego-learn"

HOOKS: dict[Kind, str] = {
    "feature": "qlego_feature_blocks",
    "encoder": "qlego_encoders",
    "head": "qlego_heads",
    "backend": "qlego_backends",
}
# The other hooks, with the records that each may return.
RECORD_HOOKS: dict[str, tuple[type, ...]] = {
    "qlego_data": (ReaderInfo, DatasetInfo, KindInfo),
    "qlego_commands": (CommandInfo,),
}

# The folder under plugins/ of each first-party block that the core doesn't hold.
FIRST_PARTY_PLUGINS: dict[tuple[Kind, str], str] = {
    ("feature", "pca"): "pca",
    ("feature", "resnet18"): "timm",
    ("feature", "resnet50"): "timm",
    ("feature", "timm"): "timm",
    ("feature", "ttn"): "ttn",
    ("feature", "dotnet"): "dots",
    ("feature", "minilm"): "transformers",
    ("feature", "whisper"): "transformers",
    ("feature", "transformers"): "transformers",
    ("head", "vqc"): "pennylane",
    ("head", "template"): "pennylane",
    ("head", "qasm"): "qiskit",
    ("backend", "pennylane"): "pennylane",
    ("backend", "aer"): "pennylane[aer]",
    ("backend", "heron"): "heron",
    ("backend", "braket"): "braket",
}
# The default feature block of each kind of data that a first-party plugin brings.
_FIRST_PARTY_KINDS: dict[DataKind, str] = {"text": "minilm", "audio": "whisper"}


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


@dataclass(frozen=True)
class DataEntry:
    """A reader, a named data set or a command. `reason` says why it can't be used."""

    info: Any
    provider: str
    reason: str | None = None

    def __str__(self) -> str:
        return f"{self.info.name} (from {self.provider})"

    def load(self, target: str | None = None) -> Any:
        """Import its target."""
        if self.reason:
            raise QlegoError(f"{self} can't be used. {self.reason}")
        return _imported(str(self), target or self.info.target)


class _Entries(tuple[Entry, ...]):
    data: list[DataEntry]


@cache
def entries() -> _Entries:
    """Every block of every plugin, by kind and name, and then the broken plugins."""
    # A plugin's banner would spoil the JSON on standard output.
    with redirect_stdout(sys.stderr):
        loaded = [entry for point in metadata.entry_points(group="qlego") for entry in _load(point)]
    found = [entry for entry in loaded if isinstance(entry, Entry)]
    order = [*KINDS, None]
    found.sort(key=lambda entry: (order.index(entry.kind), entry.name, entry.provider))
    blocks = _Entries(_mark_conflict(entry, found) for entry in found)
    blocks.data = [entry for entry in loaded if isinstance(entry, DataEntry)]
    blocks.data.sort(key=lambda entry: (entry.provider != CORE, entry.provider))
    return blocks


def data_entries(record: type) -> list[DataEntry]:
    """The records of this type: the core's first, and each plugin's in its own order."""
    return [entry for entry in entries().data if isinstance(entry.info, record)]


def broken_plugins() -> str:
    """A sentence on each, to end a message on something that wasn't found."""
    return "".join(
        f" The plugin {entry.provider} is broken. {entry.reason}"
        for entry in entries()
        if entry.kind is None
    )


def missing_kinds() -> str:
    """A sentence on the kinds of data that a first-party plugin would add, if any would."""
    present = {entry.name for entry in entries() if entry.kind == "feature"}
    missing = {kind: name for kind, name in _FIRST_PARTY_KINDS.items() if name not in present}
    if not missing:
        return ""
    folders = sorted({FIRST_PARTY_PLUGINS["feature", name] for name in missing.values()})
    return f" Reading {' or '.join(missing)} takes a plugin. {' '.join(map(install_hint, folders))}"


def features_for(kind: DataKind) -> list[str]:
    """The feature blocks that list this kind of data."""
    return [e.name for e in entries() if e.kind == "feature" and e.info and kind in e.info.inputs]


def default_feature(kind: DataKind) -> str:
    """For a kind that a plugin brings: the first-party default, or the only block that lists it."""
    names = features_for(kind)
    if (ours := _FIRST_PARTY_KINDS.get(kind)) and (ours in names or not names):
        return find("feature", ours).name
    if len(names) == 1:
        return names[0]
    advice = f"Choose one with {setting('feature')}." if names else "Install one that does."
    takers = " and ".join(names) or "no feature block"
    raise QlegoError(f"This is {kind} data, which {takers} can take. {advice}{broken_plugins()}")


def find(kind: Kind, name: str) -> BlockInfo:
    """The record of a block that can be used."""
    for entry in entries():
        if (entry.kind, entry.name) == (kind, name) and entry.info:
            if entry.reason:
                raise QlegoError(f"The {kind} {name!r} can't be used. {entry.reason}")
            return entry.info
    broken = broken_plugins()
    if (kind, name) in FIRST_PARTY_PLUGINS:
        raise QlegoError(
            f"The {kind} {name!r} comes from a plugin that is missing. "
            f"{install_hint(FIRST_PARTY_PLUGINS[kind, name])}{broken}"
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
    return _imported(f"The {kind} {name!r}", find(kind, name).target)


def _imported(what: str, target: str) -> Any:
    try:
        with redirect_stdout(sys.stderr):
            return resolve_name(target)
    except Exception as error:
        raise QlegoError(
            f"{what} failed to import from {target}: {type(error).__name__}: {error}"
        ) from error


def provider_of(kind: Kind, name: str) -> str:
    """The distribution that provides an installed block."""
    return next(entry.provider for entry in entries() if (entry.kind, entry.name) == (kind, name))


def _load(point: metadata.EntryPoint) -> list[Entry | DataEntry]:
    provider = point.dist.name if point.dist else point.module
    try:
        manager = pluggy.PluginManager("qlego")
        manager.add_hookspecs(hookspecs)
        plugin = point.load()
        manager.register(plugin, name=point.name)
        hooks = {hook.name for hook in manager.get_hookcallers(plugin) or ()}
        known = {*HOOKS.values(), *RECORD_HOOKS}
        for hook in sorted(hooks - known):
            raise unknown("hook", hook, known)
        if not hooks:
            raise QlegoError(f"{point.value} has no function marked with @hookimpl.")
        blocks = [
            Entry(kind, info.name, provider, info, _lacks(info, kind))
            for kind, hook in HOOKS.items()
            for infos in getattr(manager.hook, hook)()
            for info in infos
        ]
        others = []
        for hook, records in RECORD_HOOKS.items():
            infos = [info for returned in getattr(manager.hook, hook)() for info in returned]
            if not all(isinstance(info, records) for info in infos):
                names = " and ".join(record.__name__ for record in records)
                raise QlegoError(f"Its {hook} must return {names} records.")
            others += [DataEntry(info, provider, _lacks(info)) for info in infos]
        return [*blocks, *others]
    except QlegoError as error:
        reason = str(error)
    except (Exception, SystemExit) as error:
        reason = (
            f"It raised {type(error).__name__}: {error}. "
            f"Install it again from its folder or git URL, or remove it: pip uninstall {provider}"
        )
    return [Entry(None, point.name, provider, reason=reason)]


def _lacks(
    info: BlockInfo | ReaderInfo | DatasetInfo | CommandInfo, kind: Kind | None = None
) -> str | None:
    """What must be installed before it can be used."""
    if info.api_version != API_VERSION:
        raise QlegoError(
            f"Its {'block' if kind else 'record'} {info.name!r} was written for plugin API version "
            f"{info.api_version}, and this qlego has version {API_VERSION}. Upgrade the older of "
            "the two."
        )
    missing = [name for name in info.requires if not any(metadata.distributions(name=name))]
    if not missing:
        return None
    folder = kind and FIRST_PARTY_PLUGINS.get((kind, info.name))
    hint = install_hint(folder) if folder else f"Run: pip install {' '.join(missing)}"
    return f"It needs {', '.join(missing)}. {hint}"


def _mark_conflict(entry: Entry, found: list[Entry]) -> Entry:
    providers = [e.provider for e in found if (e.kind, e.name) == (entry.kind, entry.name)]
    if entry.kind is None or len(providers) == 1:
        return entry
    reason = f"It is provided by both {' and '.join(providers)}. Uninstall one of them."
    return Entry(entry.kind, entry.name, entry.provider, entry.info, reason)


def _first_party_provider(kind: Kind, name: str) -> str:
    folder = FIRST_PARTY_PLUGINS.get((kind, name))
    return f"qlego-learn-{folder.partition('[')[0]}" if folder else CORE


def install_hint(folder: str) -> str:
    return f'In a clone of qlego, run: pip install "./plugins/{folder}"'
