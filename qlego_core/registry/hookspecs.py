"""The whole plugin contract: six hooks, found through the entry-point group `qlego`."""

from collections.abc import Iterable

import pluggy

from qlego_core.registry.records import BlockInfo, CommandInfo, DatasetInfo, KindInfo, ReaderInfo

hookspec = pluggy.HookspecMarker("qlego")
hookimpl = pluggy.HookimplMarker("qlego")
"""Marks a function as a hook, in the module that a plugin names in the entry-point group `qlego`.

The function's name says which hook it is, and it returns that hook's records.

Examples
--------
>>> from qlego_core import BlockInfo, hookimpl
>>> @hookimpl
... def qlego_heads():
...     return [BlockInfo(name="star", summary="A star", target="star:Star", api_version=1)]
>>> qlego_heads()[0].name
'star'
"""


@hookspec
def qlego_feature_blocks() -> Iterable[BlockInfo] | None:
    """Declare frozen maps from samples to features: subclasses of `FeatureBlock`."""


@hookspec
def qlego_encoders() -> Iterable[BlockInfo] | None:
    """Declare maps from features to a quantum state: subclasses of `Encoder`."""


@hookspec
def qlego_heads() -> Iterable[BlockInfo] | None:
    """Declare trained blocks: subclasses of `QuantumHead`, `ClassicalHead` or `SolvedHead`."""


@hookspec
def qlego_backends() -> Iterable[BlockInfo] | None:
    """Declare ways to run a circuit: subclasses of `Backend`."""


@hookspec
def qlego_data() -> Iterable[ReaderInfo | DatasetInfo | KindInfo] | None:
    """Declare file formats, named data sets and kinds of data."""


@hookspec
def qlego_commands() -> Iterable[CommandInfo] | None:
    """Declare subcommands of `qlego`: click commands."""
