"""The whole plugin contract: five hooks, found through the entry-point group `qlego`."""

from collections.abc import Iterable

import pluggy

from qlego_core.registry.records import BlockInfo, DatasetInfo, ReaderInfo

hookspec = pluggy.HookspecMarker("qlego")
hookimpl = pluggy.HookimplMarker("qlego")


@hookspec
def qlego_feature_blocks() -> Iterable[BlockInfo] | None:
    """Declare frozen maps from samples to features: subclasses of `FeatureBlock`."""


@hookspec
def qlego_encoders() -> Iterable[BlockInfo] | None:
    """Declare maps from features to a quantum state: subclasses of `Encoder`."""


@hookspec
def qlego_heads() -> Iterable[BlockInfo] | None:
    """Declare trained blocks: subclasses of `QuantumHead` or `ClassicalHead`."""


@hookspec
def qlego_backends() -> Iterable[BlockInfo] | None:
    """Declare ways to run a circuit: subclasses of `Backend`."""


@hookspec
def qlego_data() -> Iterable[ReaderInfo | DatasetInfo] | None:
    """Declare file formats and named data sets, of any kind that a feature block lists."""
