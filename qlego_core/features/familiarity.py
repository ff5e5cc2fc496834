"""How much a sample is like those that a model was trained on.

A sample's distance to its nearest training samples is ranked among those of held-out samples. For
samples that come as the held-out ones did, that rank is uniform, whatever the features are.

The distance is taken in the frozen features, and in a sketch of the raw sample, for what a feature
block can't see: to many, noise or a blank looks like an average sample. The larger one counts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.progress import Progress
from qlego_core._util.tensorfile import BlockState
from qlego_core._util.wording import count
from qlego_core.data.kinds import kind_of
from qlego_core.protocols.dataset import Dataset

UNFAMILIAR = 0.01
"""A familiarity under this is flagged."""

_NEIGHBOURS = 3
_ROWS = (200, 4096)  # The fewest and the most that are kept, if there are so many.
_VALUES = 2_000_000
_FEWEST_RANKED = 100
_ROWS_AT_ONCE = 512
_TAIL = 3  # The largest distances, which say how fast the chance of a larger one falls.
_FALSE_ALARMS = 0.01  # For each of two tests: the number of unfamiliar samples, and the farthest.
# In standard deviations. A sketch's small differences, as between instruments, seldom matter.
_SKETCH_SLACK = 3.0

Views = Sequence[Floats]
"""The same samples' features and their sketches. A second that equals the first is dropped."""


@dataclass(frozen=True, eq=False)
class _Known:
    """Training samples as `(view - mean) / unit`. Few others lie past `limit` from them."""

    mean: Floats
    unit: Floats
    samples: Floats
    limit: Floats

    @classmethod
    def of(cls, view: Floats) -> _Known:
        mean = view.mean(axis=0)
        # Some of MiniLM's features are near 1e-32, whose square is 0 in float32.
        spread = view.std(axis=0, dtype=np.float64).astype(np.float32)
        unit = np.where((np.ptp(view, axis=0) > 0) & (spread > 0), spread, np.float32(1))
        return cls(mean, unit, (view - mean) / unit, np.array(1.0))

    def distances(self, view: Floats, skip: int = 0) -> Floats:
        neighbours = min(_NEIGHBOURS + skip, len(self.samples))
        # By hand, since importing scikit-learn would add a quarter to a short prediction.
        samples, distances = self.samples.astype(np.float64), np.empty(len(view))
        lengths = np.square(samples).sum(axis=1)
        for start in range(0, len(view), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scaled = np.clip((view[rows] - self.mean) / self.unit, -1e9, 1e9).astype(np.float64)
            squares = lengths - 2 * scaled @ samples.T
            nearest = np.sort(np.partition(squares, neighbours - 1)[:, :neighbours])[:, skip:]
            nearest += np.square(scaled).sum(axis=1, keepdims=True)
            distances[rows] = np.sqrt(nearest.clip(min=0)).mean(axis=1)
        # Equal samples must tie, whatever rounding their batches brought.
        return distances.round(3) / self.limit


@dataclass(frozen=True, eq=False)
class Familiarity:
    """`usual` are the held-out samples' distances, sorted.

    One that is `projected` compares the projected features, which is all that some runs kept.
    """

    known: tuple[_Known, ...]
    usual: Floats
    projected: bool = False

    @classmethod
    def fit(cls, views: Callable[[Ints], Views], train: Ints, held: Ints, seed: int) -> Familiarity:
        """`views` gives those of some rows."""
        random, width = np.random.RandomState(seed), sum(v.shape[1] for v in views(train[:1]))
        kept = views(random.permutation(train)[: np.clip(_VALUES // width, *_ROWS)])
        kept = kept[:1] if np.array_equal(kept[0], kept[-1]) else kept
        held = random.permutation(held)[: _ROWS[1]]
        # Training samples stand in only as needed: those of one group lie too near each other.
        lacking = max(0, _FEWEST_RANKED - len(held)) if len(held) else 10 * _FEWEST_RANKED
        lacking = lacking if len(train) > 1 else 0
        known, usual = [], []
        for view, other, least in zip(kept, views(held), (1e-3, _SKETCH_SLACK), strict=False):
            one = _Known.of(view)
            found = np.concatenate([one.distances(other), one.distances(view[:lacking], skip=1)])
            limit = np.maximum(least, np.quantile(found, 1 - UNFAMILIAR) if len(found) else 0)
            known.append(replace(one, limit=np.array(limit)))
            usual.append(found / limit)
        return cls(tuple(known), np.sort(np.max(usual, axis=0)))

    @classmethod
    def of_projected(cls, train: Floats, held: Floats) -> Familiarity:
        x = np.concatenate([train, held])
        rows = np.split(np.arange(len(x)), [len(train)])
        return replace(cls.fit(lambda some: [x[some]], rows[0], rows[1], seed=0), projected=True)

    def state(self) -> BlockState:
        arrays = {f"{n}/{k}": a for n, one in enumerate(self.known) for k, a in vars(one).items()}
        return BlockState(arrays | {"usual": self.usual}, {"views": len(self.known)})

    @classmethod
    def restore(cls, state: BlockState) -> Familiarity:
        known = (
            _Known(*(state.arrays[f"{n}/{field.name}"] for field in fields(_Known)))
            for n in range(state.meta["views"])
        )
        return cls(tuple(known), state.arrays["usual"], state.meta.get("projected", False))

    def __call__(self, views: Views) -> Floats:
        """The share of held-out samples that lie as far out."""
        distances = np.max(list(map(_Known.distances, self.known, views)), axis=0)
        farther = len(self.usual) - np.searchsorted(self.usual, distances)
        shares: Floats = (farther + self._tail(distances)) / (len(self.usual) + 1)
        return shares

    def _tail(self, distances: Floats) -> Floats:
        """Of the ordinary samples beyond the farthest held-out one, the share that lie as far.

        The largest distances are taken to have a Pareto tail. This is its predictive distribution,
        which allows for the exponent being estimated from so few.
        """
        logs = np.log(np.r_[self.usual[-_TAIL - 1 :], 1].clip(min=0.1))
        spread = max(0.3, _TAIL * np.mean(logs - logs.min()) + np.ptp(logs))
        beyond = np.log(np.maximum(distances / self.usual.max(initial=1), 1))
        tail: Floats = (1 + beyond / spread) ** -_TAIL
        return tail

    def review(self, shares: Floats, progress: Progress, *, test: bool = False) -> None:
        """Count the unfamiliar samples: in a warning, unless chance would explain them."""
        if not (flagged := int((shares < UNFAMILIAR).sum())):
            return
        from scipy.stats import betabinom

        samples = count(len(shares), "test sample" if test else "sample")
        found = f"{flagged:,} of {samples} {'are' if flagged > 1 else 'is'} unfamiliar"
        ranks = len(self.usual) + 1
        outer = UNFAMILIAR * ranks
        as_many = betabinom.sf(flagged - 1, len(shares), outer, ranks - outer)
        as_far = len(shares) * shares.min()
        if min(as_many, as_far) <= _FALSE_ALARMS:
            progress.warn(
                f"{found}. The training data holds nothing like that, so don't trust the model's "
                "answer there, however confident."
            )
        elif not test:
            progress.note(f"{found}, which is no more than chance would flag.")


def views_of(data: Dataset, features: Floats) -> Views:
    sketch = kind_of(data.kind).sketch(data) if len(data) else None
    return [features, features if sketch is None else sketch]
