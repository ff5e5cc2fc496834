"""The frozen half of the model: any clipping, the feature block, then the projection."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.tensorfile import state_digest
from qlego_core._util.wording import count
from qlego_core.data.splitting import Splits
from qlego_core.features.caching import cached
from qlego_core.features.clipping import Clipping
from qlego_core.features.familiarity import Familiarity, Views, views_of
from qlego_core.features.projection import Projection
from qlego_core.features.weights import cache_identity, fit_feature
from qlego_core.protocols.dataset import Dataset
from qlego_core.protocols.feature import BlockState, FeatureBlock, FitContext
from qlego_core.registry.making import Block

_BATCH = 64


@dataclass(frozen=True, eq=False)
class Part:
    """One split, as a head sees it: projected features, targets, and ids as text.

    `times` are the samples' ranks in time, if they are split by it.
    """

    x: Floats
    y: Array
    ids: Array
    weights: Floats | None = None
    groups: Ints | None = None
    familiarity: Floats | None = None
    times: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> Part:
        return Part(**{name: array[rows] for name, array in self.arrays().items()})

    def joined(self, other: Part) -> Part:
        more = other.arrays()
        return Part(**{name: np.concatenate([a, more[name]]) for name, a in self.arrays().items()})

    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True, eq=False)
class Parts:
    train: Part
    validation: Part
    test: Part

    @classmethod
    def of(cls, splits: Splits, x: Floats, weights: Floats | None = None) -> Parts:
        """From the features of all the samples."""
        assert splits.data.y is not None
        # Groups may be named by text, and a run stores only numbers.
        groups = None if splits.groups is None else np.unique(splits.groups, return_inverse=True)[1]
        times = splits.time.ranks if splits.time else None
        whole = Part(x, splits.data.y, sample_ids(splits.data), weights, groups, times=times)
        return cls(*map(whole.take, (splits.train, splits.validation, splits.test)))

    @property
    def sizes(self) -> tuple[int, int, int]:
        return len(self.train), len(self.validation), len(self.test)

    def state(self) -> BlockState:
        splits = vars(self)
        arrays = {f"{s}/{k}": a for s, part in splits.items() for k, a in part.arrays().items()}
        ids = {split: arrays.pop(f"{split}/ids").tolist() for split in splits}
        return BlockState(arrays, ids)

    @classmethod
    def restore(cls, state: BlockState) -> Parts:
        splits = {s: {"ids": np.array(ids, str)} for s, ids in state.meta.items()}
        for key, array in state.arrays.items():
            split, _, name = key.partition("/")
            splits[split][name] = array
        return cls(**{split: Part(**arrays) for split, arrays in splits.items()})


@dataclass(frozen=True, eq=False)
class Extractor:
    """A fitted feature block with its projection. `origin` says where its weights came from.

    `clipping` comes before the block, and is there only for a table with outliers.
    """

    block: Block[FeatureBlock]
    projection: Projection
    origin: str
    familiarity: Familiarity | None
    clipping: Clipping | None

    def __call__(
        self, data: Dataset, progress: Progress = SILENT, *, cache: bool = True
    ) -> tuple[Floats, Floats | None]:
        """The projected features, and each sample's familiarity."""
        features = extract(self.block, self.clipped(data), progress, cache=cache)
        x = self.projection(features)
        if self.familiarity is None:
            return x, None
        return x, self.familiarity([x] if self.familiarity.projected else views_of(data, features))

    def clipped(self, data: Dataset) -> Dataset:
        """The samples as the block gets them."""
        return _clipped(data, self.clipping)

    def review(self, shares: Floats | None, progress: Progress, *, test: bool = False) -> None:
        if self.familiarity and shares is not None:
            self.familiarity.review(shares, progress, test=test)

    def parameter_count(self) -> int:
        return self.block.instance.parameter_count() + self.projection.matrix.size

    def states(self) -> dict[str, BlockState]:
        """What a run stores of it, by the name of the file."""
        states = {
            "feature": self.block.instance.state(),
            "projection": BlockState(vars(self.projection)),
        }
        states |= {"clipping": BlockState(vars(self.clipping))} if self.clipping else {}
        return states | ({"familiarity": self.familiarity.state()} if self.familiarity else {})

    @classmethod
    def restore(
        cls, block: Block[FeatureBlock], origin: str, states: Mapping[str, BlockState]
    ) -> Extractor:
        """Around a block that is restored already."""
        familiarity = Familiarity.restore(state) if (state := states.get("familiarity")) else None
        clipping = Clipping(**state.arrays) if (state := states.get("clipping")) else None
        return cls(block, Projection(**states["projection"].arrays), origin, familiarity, clipping)


def fit_extractor(
    block: Block[FeatureBlock],
    splits: Splits,
    context: FitContext,
    data_name: str | None = None,
    weights: Floats | None = None,
) -> tuple[Extractor, Parts]:
    """Fit on the training split and project every sample. `data_name` is the value of --data."""
    origin, features, clipping = fit_and_extract(block, splits, context, data_name)
    projection = fit_projection(block, splits.data.kind, context, features, splits.train)
    if not projection.matrix.any():
        context.progress.warn(
            f"The feature block {block.name} gives every training sample the same features, so the "
            "head has nothing to learn from. Check the data."
        )

    def views(rows: Ints) -> Views:
        return views_of(splits.data.take(rows), features[rows])

    familiarity = Familiarity.fit(views, splits.train, splits.validation, context.seed)
    parts = Parts.of(splits, projection(features), weights)
    shares = familiarity(views(splits.test))
    familiarity.review(shares, context.progress, test=True)
    parts = replace(parts, test=replace(parts.test, familiarity=shares))
    return Extractor(block, projection, origin, familiarity, clipping), parts


def fit_and_extract(
    block: Block[FeatureBlock], splits: Splits, context: FitContext, data_name: str | None
) -> tuple[str, Floats, Clipping | None]:
    """The origin of the block's weights, every sample's unprojected features, and any clipping."""
    clipping = _fit_clipping(splits, context.progress)
    data = _clipped(splits.data, clipping)
    rows = (
        splits.without_validation() if block.instance.learns_from == "samples" else splits
    ).train
    origin = fit_feature(block, data.take(rows), context, data_name)
    # All samples at once, so that every resplit of them finds the same cache entry.
    return origin, extract(block, data, context.progress), clipping


def _fit_clipping(splits: Splits, progress: Progress) -> Clipping | None:
    """The validation split counts too, since an outlier there would choose the best epoch."""
    if splits.data.kind != "table":
        return None
    values = np.concatenate([*splits.data.take(np.r_[splits.train, splits.validation]).batches()])
    if clipping := Clipping.fit(values):
        counts = (clipping(values) != values).sum(axis=0)
        progress.note(
            f"Clipped {count(int(counts.sum()), 'outlier')} in "
            f"{count(len(np.flatnonzero(counts)), 'column')}, whose scale they would have set."
        )
    return clipping


def _clipped(data: Dataset, clipping: Clipping | None) -> Dataset:
    if clipping is None or not len(data):
        return data
    return replace(data, x=np.concatenate([clipping(batch) for batch in data.batches()]))


def fit_projection(
    block: Block[FeatureBlock], kind: str, context: FitContext, features: Floats, rows: Ints
) -> Projection:
    method, rescale = str(block.options["projection"]), kind == "table"
    return Projection.fit(features, rows, method, context.width, seed=context.seed, rescale=rescale)


def sample_ids(data: Dataset) -> Array:
    return np.asarray(np.arange(len(data)) if data.ids is None else data.ids).astype(str)


def extract(
    block: Block[FeatureBlock], data: Dataset, progress: Progress = SILENT, *, cache: bool = True
) -> Floats:
    """The fitted block's unprojected features, from the cache if they are there."""
    block.instance.review(data, progress)
    if not (cache and block.packaged and block.instance.cached):
        return _transform(block, data, progress)

    def compute() -> BlockState:
        return BlockState({"features": _transform(block, data, progress)})

    key = [cache_identity(block), state_digest(block.instance.state()), data.digest]
    return cached("features", key, compute, progress).arrays["features"]


def _transform(block: Block[FeatureBlock], data: Dataset, progress: Progress) -> Floats:
    features = np.empty((0, 0), np.float32)
    done = 0
    total = -(-len(data) // data.batch_size(_BATCH))
    for batch in progress.track(data.batches(_BATCH), f"Extracting with {block.name}", total):
        output = np.asarray(block.instance.transform(batch))
        if output.ndim != 2 or len(output) != len(batch):
            raise QlegoError(
                f"The feature block {block.name} turned {len(batch)} samples into the shape "
                f"{output.shape}. It must give (samples, features)."
            )
        if not done:
            features = np.empty((len(data), output.shape[1]), np.float32)
        features[done : done + len(batch)] = output
        done += len(batch)
    if (broken := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise QlegoError(
            f"The feature block {block.name} gave NaN or infinity for "
            f"{count(broken.size, 'sample')}, first for {sample_ids(data)[broken[0]]}."
        )
    return features
