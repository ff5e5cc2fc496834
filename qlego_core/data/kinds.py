"""What differs between the kinds of data. The core has tables and images, and plugins add more."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from qlego_core import registry
from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core.data import images
from qlego_core.data.words import count, shortened, tidy
from qlego_core.protocols.dataset import Dataset, SampleArray
from qlego_core.registry.records import KindInfo

# A ResNet halves an image five times. On 8×8 digits it scores 7 points under `pca`.
_SMALLEST_SIDE_FOR_A_BACKBONE = 16


class SampleKind:
    """How one kind of data is recognised, checked, encoded and shown.

    A plugin declares a subclass with `KindInfo`. Every member has a default, which suits samples
    that are any Python objects, so a kind needs a subclass only to do better.

    Parameters
    ----------
    name : str
        The kind's name, as readers give it and feature blocks list it.

    Attributes
    ----------
    noun : str
        The data in a message, such as "DNA".
    column_names : tuple of str
        The usual names of a column or an array of these samples, in lower case.
    fixed_width : bool
        Whether a report should line up the letters of the samples that it shows.
    has_negatives : bool
        Whether `--negatives` applies, through `signs` and `with_negatives`.
    takes_numbers : bool
        Whether an array's entries and a table's rows become these samples, when the user names a
        feature block for this kind.
    many_directions : bool
        Whether its features spread a class over many directions, so a circuit is wide by default.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import SampleKind
    >>> class Barcodes(SampleKind):
    ...     def holds(self, x, column):
    ...         return x.ndim == 1 and all(set(code) == {"|", "."} for code in x)
    ...     def encoded(self, samples, shape):
    ...         return np.array([[bar == "|" for bar in code] for code in samples], np.float32)
    >>> Barcodes("barcode").encoded(["|..|"], ())
    array([[1., 0., 0., 1.]], dtype=float32)
    """

    noun = ""
    column_names: tuple[str, ...] = ()
    fixed_width = False
    has_negatives = False
    takes_numbers = False
    many_directions = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.noun = self.noun or f"{name} data"

    def holds(self, x: Array, column: str | None) -> bool:
        """Whether an array, or the first cells of the named column, are samples of this kind."""
        return False

    def checked(self, x: SampleArray, where: Callable[[int], str]) -> SampleArray:
        """One object a sample, in the form that `encoded` takes. `where` locates a bad row."""
        return x

    def encoded(self, samples: SampleArray, shape: tuple[int, ...]) -> SampleArray:
        """The samples as feature blocks get them. `shape` is a training sample's, or is empty."""
        return samples

    def describe(self, shape: tuple[int, ...]) -> str:
        """Encoded samples of this shape, in words."""
        return count(shape[0], f"{self.name} sample")

    def shown(self, sample: Any) -> dict[str, str] | bytes:
        """An encoded sample for a report: cells under their headings, or a PNG."""
        return {self.name: shortened(tidy(sample), 300)} if isinstance(sample, str) else {}

    def sketch(self, data: Dataset) -> Floats | None:
        """Some numbers for each sample, which differ where it is not data of the usual sort."""
        return None

    def preferred_features(self, shape: tuple[int, ...], qubits: int) -> Sequence[str]:
        """The feature blocks for a run that names none. The first that is installed is used."""
        return ()

    def default_settings(self, head: str, samples: int) -> dict[str, Any]:
        """Settings that suit this data better than that head's own defaults do."""
        return {}

    def signs(
        self, source: str, y: Any, label: str | None, spare: Mapping[str, list[str]], progress: Any
    ) -> Array | None:
        """1 or 0 for each sample, if its labels `y` or a spare column already mark negatives."""
        return None

    def with_negatives(
        self, splits: Sequence[Dataset], given: Dataset | None, seed: int, progress: Any
    ) -> Sequence[tuple[int, Dataset]]:
        """Positives (1) and negatives (0), given or made, in parts, each with its split's place."""
        raise NotImplementedError

    def windows(
        self, table: Any, window: int, horizon: int, progress: Any, *, labelled: bool
    ) -> tuple[Dataset, Array]:
        """For the kind "window": the samples of `--window`, and the time of each.

        `table` is a DataFrame of numbers, indexed by series and time, with the target first. The
        samples' targets are changes, so that zeros are persistence.
        """
        raise QlegoError(f"Forecasting takes a plugin. {registry.install_hint('series')}")

    def answers(self, data: Dataset, values: Floats) -> dict[str, list[Any]] | None:
        """The columns that `predict` writes, "prediction" among them, if not a row a sample."""
        return None

    def figures(self, data: Dataset, values: Floats) -> dict[str, Any]:
        """Matplotlib figures of a regression's test, by caption, in place of the usual ones."""
        return {}

    def default_feature(self, shape: tuple[int, ...], qubits: int) -> str:
        """The feature block of a run that names none, for samples of this shape."""
        for name in self.preferred_features(shape, qubits):
            is_ours = ("feature", name) in registry.FIRST_PARTY_PLUGINS
            # A third party's block that takes a first-party name never becomes a default.
            if name in registry.features_for(self.name) and (
                not is_ours or registry.is_first_party("feature", name)
            ):
                return name
        return registry.default_feature(self.name)


class _Tables(SampleKind):
    noun = "a table"

    def describe(self, shape: tuple[int, ...]) -> str:
        return f"{count(shape[0], 'row')} of {count(shape[1], 'feature')}"

    def sketch(self, data: Dataset) -> Floats:
        return np.concatenate([*data.batches()])

    def preferred_features(self, shape: tuple[int, ...], qubits: int) -> Sequence[str]:
        # Columns that already fit have nothing to gain from being mixed.
        return ["raw"] if shape[0] <= qubits else ["pca", "raw"]


class _Images(SampleKind):
    noun = "images"

    def describe(self, shape: tuple[int, ...]) -> str:
        noun = "grey image" if shape[1] == 1 else "colour image"
        return f"{count(shape[0], noun)} of {shape[2]}×{shape[3]}"

    def shown(self, sample: Floats) -> bytes:
        return images.thumbnail(sample)

    def sketch(self, data: Dataset) -> Floats:
        return np.concatenate([images.sketch(batch.mean(axis=1)) for batch in data.batches()])

    def preferred_features(self, shape: tuple[int, ...], qubits: int) -> Sequence[str]:
        backbone = ["resnet18"] if max(shape[1:]) >= _SMALLEST_SIDE_FOR_A_BACKBONE else []
        return [*backbone, "pca", "raw"]


class _WithoutDna(SampleKind):
    """Stands in for the plugin, since DNA would otherwise pass for text or narrow images."""

    def holds(self, x: Array, column: str | None) -> bool:
        if x.ndim == 3:
            top = x[:200]
            is_binary = np.isin(top, (0, 0.25, 1)).all()
            axes = (axis for axis in (1, 2) if x.shape[axis] == 4 < x.shape[3 - axis])
            return bool(is_binary) and any(np.isin(top.sum(axis), (0, 1)).all() for axis in axes)
        found = [re.fullmatch(r"(?i)[ACGTUN]{8,}", str(cell)) for cell in x[:200]]
        return x.ndim == 1 and 2 * sum(map(bool, found)) > len(found)

    def checked(self, x: SampleArray, where: Callable[[int], str]) -> SampleArray:
        raise QlegoError(f"{where(0)} is DNA, which takes a plugin. {registry.install_hint('dna')}")


def plugin_kinds() -> dict[str, SampleKind]:
    """The kinds that plugins declare, by name."""
    kinds: dict[str, SampleKind] = {}
    for entry in registry.data_entries(KindInfo):
        if entry.info.name in (*kinds, "table", "image"):
            raise QlegoError(f"The kind of data {entry} has another provider too. Uninstall one.")
        if not entry.reason:
            kinds[entry.info.name] = entry.load()(entry.info.name)
    kinds.setdefault("sequence", _WithoutDna("sequence"))
    return kinds


def kind_of(name: str) -> SampleKind:
    if built_in := {"table": _Tables, "image": _Images}.get(name):
        return built_in(name)
    return plugin_kinds().get(name) or SampleKind(name)


def usual_column_names() -> list[str]:
    return [name for kind in plugin_kinds().values() for name in kind.column_names]
