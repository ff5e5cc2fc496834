"""The data sets that are asked for by name."""

from collections.abc import Callable

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.protocols.dataset import Dataset
from qlego_core.registry.records import DatasetInfo

_FIRST_PARTY_SETS = {"dna-motifs": "dna", "quantum-dots-varied": "dots"}


def names() -> set[str]:
    return {entry.info.name for entry in registry.data_entries(DatasetInfo)}


def is_generated(name: str | None) -> bool:
    made = [e.info.name for e in registry.data_entries(DatasetInfo) if e.info.generated]
    return name in (*made, *_FIRST_PARTY_SETS)


def check_plugin(name: str) -> None:
    """Say what to install, for a first-party set that is missing."""
    if plugin := _FIRST_PARTY_SETS.get(name):
        raise QlegoError(
            f"The data set {name!r} comes from a plugin that is missing. "
            f"{registry.install_hint(plugin)}{registry.broken_plugins()}"
        )


def maker(name: str) -> Callable[[int | None], object]:
    found = [entry for entry in registry.data_entries(DatasetInfo) if entry.info.name == name]
    if len(found) > 1:
        providers = " and ".join(entry.provider for entry in found)
        raise QlegoError(f"The data set {name!r} is provided by both {providers}. Uninstall one.")
    if not found:
        check_plugin(name)
        raise unknown("data set", name, names())
    function: Callable[[int | None], object] = found[0].load()
    return function


def make(name: str, seed: int | None) -> Dataset:
    data = maker(name)(seed)
    if not isinstance(data, Dataset) or data.y is None:
        raise QlegoError(f"The data set {name!r} must give a Dataset with labels.")
    return data


def source_data(name: str) -> Dataset:
    """More of a generated set, to pre-train on, from a stream that no seed gives."""
    return make(name, None)


def digits(seed: int) -> Dataset:
    from sklearn.datasets import load_digits

    found = load_digits()
    x = found.images[:, None].astype(np.float32)
    return Dataset(kind="image", x=x, y=found.target, labels=tuple(range(10)))
