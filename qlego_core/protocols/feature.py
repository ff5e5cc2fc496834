"""The feature block: fitted or loaded once, and a pure function from then on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.tensorfile import BlockState as BlockState
from qlego_core.protocols.dataset import Dataset
from qlego_core.protocols.tunable import Tunable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """What a feature block is told when it is fitted.

    Parameters
    ----------
    width : int
        How many features the encoder takes.
    seed : int
        The block's only source of randomness.
    progress : object, optional
        ``track(items, description)`` shows a loop's progress, ``note(text)`` says what was done,
        and ``warn(text)`` that the result may mislead. By default only warnings are shown.

    Examples
    --------
    >>> from qlego_core import FitContext
    >>> context = FitContext(width=8, seed=0)
    >>> list(context.progress.track(range(3), "Fitting"))
    [0, 1, 2]
    """

    width: int
    seed: int
    progress: Progress = SILENT


class FeatureBlock(Tunable, ABC):
    """Maps samples to features. Only `transform` is required.

    The constructor takes the declared options as keywords, and reads no file. The core then calls
    either `fit` or `restore`, once.

    Examples
    --------
    A block that learns something also writes `state` and `restore`:

    >>> import numpy as np
    >>> from qlego_core import BlockState, Dataset, FeatureBlock, FitContext
    >>> class Peaks(FeatureBlock):
    ...     def fit(self, data, context):
    ...         self.peak = np.max([batch.max(axis=0) for batch in data.batches()], axis=0)
    ...     def transform(self, x):
    ...         return x / self.peak
    ...     def state(self):
    ...         return BlockState({"peak": self.peak})
    ...     def restore(self, state):
    ...         self.peak = state.arrays["peak"]
    >>> block, x = Peaks(), np.array([[1.0, 8.0], [2.0, 2.0]])
    >>> block.fit(Dataset(kind="table", x=x), FitContext(width=2, seed=0))
    >>> block.transform(x).tolist()
    [[0.5, 1.0], [1.0, 0.25]]
    """

    projection: str = "pca"
    """The default of `feature.projection`: "pca", "random", or "none" if the width already fits."""

    pretrainable: bool = False
    """Whether `fit` learns from labels. The core then offers `qlego pretrain` and the option
    `feature.weights`, and the output's width must not depend on `FitContext.width`."""

    pretrained_on: str | None = None
    """The generated data set that a pretrainable block learns from, once, whatever a run's data."""

    learns_from: Literal["classes", "targets", "samples"] = "classes"
    """What `fit` gets. "classes": the training split, with a regression's targets cut at their
    quantiles. "targets": with those as they are. "samples": the validation split too, with no y."""

    unit_free: bool = False
    """Whether it rescales each image itself, so that later ones in other units need no warning."""

    cached: bool = True
    """Whether its features are worth keeping on disk."""

    def fit(self, data: Dataset, context: FitContext) -> None:
        """Fit on `data` (see `learns_from`; never test samples), or load pre-trained weights."""

    @abstractmethod
    def transform(self, x: Array) -> Floats:
        """Features (batch, width) of a batch laid out as `Dataset` describes, row by row."""

    def review(self, data: Dataset, progress: Progress) -> None:
        """Say what `transform` will cut from these samples. Called even if they are cached."""

    def figures(self) -> dict[str, "Figure"]:
        """What the block learnt, as matplotlib figures under their captions, for a run's report."""
        return {}

    def state(self) -> BlockState:
        """The live state. Its hash keys the feature cache, so it covers all that shapes the output.

        Weights that a model hub holds can be given as a name and a hash in `meta`.
        """
        return BlockState()

    def restore(self, state: BlockState) -> None:
        """Take up a state, which may be a stranger's: import nothing and open no path it names.

        `state` must then give the same again, unless it upgrades it and raises `meta["version"]`.
        """

    def parameter_count(self) -> int:
        """How many frozen weights the block holds."""
        return sum(array.size for array in self.state().arrays.values())

    def provenance(self) -> str:
        """Where the weights came from, in a few words, if not from `fit`'s data."""
        return ""
