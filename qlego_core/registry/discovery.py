"""Finding the installed blocks. Plugins load one by one, so a broken one fails alone."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from itertools import chain
from pkgutil import resolve_name
from typing import Any, Self

import pluggy

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.wording import names_flags, setting
from qlego_core.registry import hookspecs, records
from qlego_core.registry.records import API_VERSION, KINDS, BlockInfo, CommandInfo, DataKind, Kind

CORE = "qlego-learn"

HOOKS: dict[Kind, str] = {
    "feature": "qlego_feature_blocks",
    "encoder": "qlego_encoders",
    "head": "qlego_heads",
    "backend": "qlego_backends",
}
# Each hook, with the records that it may return.
RECORD_HOOKS: dict[str, tuple[type[records.Record], ...]] = {
    **dict.fromkeys(HOOKS.values(), (BlockInfo,)),
    "qlego_data": (records.ReaderInfo, records.DatasetInfo, records.KindInfo),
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
    ("feature", "rocket"): "series",
    ("feature", "lags"): "series",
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
FIRST_PARTY_COMMANDS = {"reproduce": "paper"}
# The default feature block of each kind of data that a first-party plugin brings.
_FIRST_PARTY_KINDS: dict[DataKind, str] = {"text": "minilm", "audio": "whisper"}


@dataclass(frozen=True)
class Entry:
    """A record that a hook returned, or with no `info`, a broken plugin.

    Only a block has a `kind`. `reason` says why the entry can't be used.
    """

    kind: Kind | None
    name: str
    provider: str
    info: Any = None
    reason: str | None = None

    def __str__(self) -> str:
        return (
            f"The {self.kind} {self.name!r}" if self.kind else f"{self.name} (from {self.provider})"
        )

    @property
    def available(self) -> bool:
        return self.reason is None

    def checked(self) -> Self:
        if self.reason:
            raise QlegoError(f"{self} can't be used. {self.reason}")
        return self

    def load(self, target: str | None = None) -> Any:
        """Import the record's target, or another function that it names."""
        target = target or self.info.target
        self.checked()
        try:
            with redirect_stdout(sys.stderr):
                return resolve_name(target)
        except Exception as error:
            raise QlegoError(
                f"{self} failed to import from {target}: {type(error).__name__}: {error}"
            ) from error


class _Entries(tuple[Entry, ...]):
    """The blocks and the broken plugins, with every other record as `data`."""

    data: list[Entry]


@cache
def entries() -> _Entries:
    """Every block of every plugin, by kind and name, and then the broken plugins."""
    # A plugin's banner would spoil the JSON on standard output.
    with redirect_stdout(sys.stderr):
        loaded = [entry for point in metadata.entry_points(group="qlego") for entry in _load(point)]
    loaded.sort(key=lambda entry: (entry.provider != CORE, entry.provider))
    loaded = [_mark_conflict(entry, loaded) for entry in loaded]
    order, blocks = [*KINDS, None], [entry for entry in loaded if entry.kind or not entry.info]
    found = _Entries(sorted(blocks, key=lambda entry: (order.index(entry.kind), entry.name)))
    found.data = [entry for entry in loaded if entry.info and not entry.kind]
    return found


def data_entries(record: type) -> list[Entry]:
    """The records of this type: the core's first, and each plugin's in its own order."""
    return [entry for entry in entries().data if isinstance(entry.info, record)]


def commands() -> dict[str, Entry]:
    """The plugins' commands by name."""
    return {entry.name: entry for entry in data_entries(CommandInfo)}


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
    return [e.name for e in entries() if e.kind == "feature" and kind in e.info.inputs]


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
    info: BlockInfo = _block(kind, name).checked().info
    return info


def load_class(kind: Kind, name: str) -> Any:
    """Import the block's class."""
    return _block(kind, name).load()


def provider_of(kind: Kind, name: str) -> str:
    """The distribution that provides an installed block."""
    return _block(kind, name).provider


def _block(kind: Kind, name: str) -> Entry:
    for entry in entries():
        if (entry.kind, entry.name) == (kind, name):
            return entry
    if name.endswith("()"):
        flag = f"`evaluate`, `predict` and `resume` take it again as --head MODULE:{name[:-2]}."
        again = flag if names_flags() else 'Give it again, as load(run, blocks={"head": build}).'
        raise QlegoError(f"The head {name} is a function, and a run holds no code. {again}")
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
    for kind in (kind for kind in KINDS if (kind, name) in FIRST_PARTY_PLUGINS):
        find(kind, name)  # It says what to install.
    for plugin in (entry for entry in entries() if entry.name == name):
        raise QlegoError(f"The plugin {plugin.provider} is broken. {plugin.reason}")
    raise unknown("block", name, {entry.name for entry in entries() if entry.kind})


def is_first_party(kind: Kind, name: str) -> bool:
    """Whether one of qlego's own distributions provides the block."""
    folder = FIRST_PARTY_PLUGINS.get((kind, name))
    ours = (kind, name, f"qlego-learn-{folder.partition('[')[0]}" if folder else CORE)
    return any((entry.kind, entry.name, entry.provider) == ours for entry in entries())


def first_installed(kind: Kind, names: Iterable[str]) -> str:
    """The first of `names` that a first-party distribution provides."""
    for name in names:
        if is_first_party(kind, name):
            return name
    raise QlegoError(f"No built-in {kind} was found. Install the core again: pip install PATH")


def _load(point: metadata.EntryPoint) -> list[Entry]:
    provider = point.dist.name if point.dist else point.module
    try:
        manager = pluggy.PluginManager("qlego")
        manager.add_hookspecs(hookspecs)
        manager.register(plugin := point.load(), name=point.name)
        if not (hooks := manager.get_hookcallers(plugin)):
            raise QlegoError(f"{point.value} has no function marked with @hookimpl.")
        return [entry for hook in hooks for entry in _returned(hook, provider)]
    except QlegoError as error:
        reason = str(error)
    except (Exception, SystemExit) as error:
        reason = (
            f"It raised {type(error).__name__}: {error}. "
            f"Install it again from its folder or git URL, or remove it: pip uninstall {provider}"
        )
    return [Entry(None, point.name, provider, reason=reason)]


def _returned(hook: pluggy.HookCaller, provider: str) -> Iterator[Entry]:
    if (allowed := RECORD_HOOKS.get(hook.name)) is None:
        raise unknown("hook", hook.name, RECORD_HOOKS)
    kind = next((kind for kind, name in HOOKS.items() if name == hook.name), None)
    for info in chain.from_iterable(hook()):
        if not isinstance(info, allowed):
            names = " and ".join(record.__name__ for record in allowed)
            given = type(info).__name__
            raise QlegoError(f"Its {hook.name} must return {names} records, not a {given}.")
        yield Entry(kind, info.name, provider, info, _lacks(info, kind))


def _lacks(info: Any, kind: Kind | None) -> str | None:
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


def _mark_conflict(entry: Entry, loaded: list[Entry]) -> Entry:
    """A block or a command whose name has two providers can't be used."""
    named = (other for other in loaded if (other.kind, other.name) == (entry.kind, entry.name))
    providers = [other.provider for other in named if type(other.info) is type(entry.info)]
    if len(providers) == 1 or not isinstance(entry.info, BlockInfo | CommandInfo):
        return entry
    both = " and ".join(providers)
    return replace(entry, reason=f"It is provided by both {both}. Uninstall one of them.")


def install_hint(folder: str) -> str:
    return f'In a clone of qlego, run: pip install "./plugins/{folder}"'
