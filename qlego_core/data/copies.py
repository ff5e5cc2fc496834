"""Finding identical samples, which must share a split, a fold and a leave-one-out.

A model that has seen one copy knows the other's label, so its score there is of memory alone.
The exception is data with few possible samples, such as a truth table. Its repeats are separate
observations, and new samples will repeat them too.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import coo_array, csgraph

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.progress import QUIET
from qlego_core.data.corpus import Corpus
from qlego_core.data.timing import time_order
from qlego_core.protocols.dataset import Dataset, fingerprint

TOO_FEW_TO_SPLIT = 10  # distinct samples
_FEW = 100  # distinct samples, past which a model can be asked about those that it hasn't seen
_MANY_REPEATS = 5
_FULL_GRID = 0.75  # of the combinations of the columns' values
_COMMON = 0.1  # of the data, which no accident of copying gives to one sample
_LARGEST_GROUP = 0.2  # of the data, that copies may join into one group


@dataclass(frozen=True, eq=False)
class Copies:
    """`original` is each sample's first copy: itself if it has none, or if it repeats naturally."""

    original: Ints
    distinct: int

    @property
    def count(self) -> int:
        """How many samples are copies of an earlier one."""
        return int(np.count_nonzero(self.original != np.arange(len(self.original))))

    def joined(self, groups: Array | None) -> Array | None:
        """The groups, joined where they hold copies of one sample.

        One blank image in every group would join them all, so such groups are left as they are.
        """
        if not self.count:
            return groups
        if groups is None:
            return self.original
        names, group = np.unique(groups, return_inverse=True)
        links = coo_array((np.ones(len(group)), (group, group[self.original])), (len(names),) * 2)
        joined: Ints = csgraph.connected_components(links, directed=False)[1][group]
        largest = max(np.bincount(group).max(), _LARGEST_GROUP * len(group))
        is_new = joined.max() < group.max()
        return joined if is_new and np.bincount(joined).max() <= largest else groups


_found: WeakKeyDictionary[Corpus, Copies] = WeakKeyDictionary()


def find_copies(corpus: Corpus) -> Copies:
    """Samples are identical if a model sees no difference: ids, dates and labels don't count."""
    if corpus not in _found:
        rows = np.arange(len(corpus))
        data, _ = corpus.prepared(rows, QUIET)
        first = _first_copies(data)
        natural = _repeats_naturally(data, corpus.y, first)
        if time_order(corpus) and _get_new_labels(corpus.y, first):
            natural = True  # The same conditions came again, as they will in use.
        _found[corpus] = Copies(np.where(natural, rows, first), len(np.unique(first)))
    return _found[corpus]


def _first_copies(data: Dataset) -> Ints:
    # Adding zero makes -0.0 and 0.0 one value.
    batches = (batch + 0.0 if batch.ndim > 1 else batch for batch in data.batches())
    samples = (sample for batch in batches for sample in batch)
    seen: dict[bytes, int] = {}
    firsts = (seen.setdefault(fingerprint(sample), row) for row, sample in enumerate(samples))
    return np.fromiter(firsts, np.int64, len(data))


def _repeats_naturally(data: Dataset, y: Array, first: Ints) -> Array | bool:
    """Whether each sample's repeats are separate observations of one case."""
    originals, sample, repeats = np.unique(first, return_inverse=True, return_counts=True)
    if not TOO_FEW_TO_SPLIT < len(originals) < len(first):
        return True
    labelled = np.column_stack([sample, y.reshape(len(y), -1)])
    pairs, pair_repeats = np.unique(labelled, axis=0, return_counts=True)
    # A copy has its original's label, and a new observation may not.
    varies = np.bincount(pairs[:, 0].astype(int)) > 1
    if varies.any() and np.gcd.reduce(pair_repeats) > 1:
        return False  # The whole data set was repeated.
    few = len(originals) <= min(_FEW, len(first) / _MANY_REPEATS)
    if few and (varies.mean() > 0.5 or _fills_its_grid(data, originals)):
        return True
    common = repeats > max(_COMMON * len(first), _MANY_REPEATS)
    return np.asarray((varies & common)[sample])


def _get_new_labels(y: Array, first: Ints) -> bool:
    """Whether over a tenth of the repeats differ from their original in the label."""
    differ = (y != y[first]).reshape(len(y), -1).any(axis=1)
    return bool(differ.sum() > 0.1 * np.count_nonzero(first != np.arange(len(y))))


def _fills_its_grid(data: Dataset, originals: Ints) -> bool:
    """Whether a table's distinct rows are about all that its columns' values can combine to."""
    if data.kind != "table":
        return False
    # The chance that two rows drawn column by column are equal is one over the grid's size.
    shares = (np.unique(cells, return_counts=True)[1] / len(cells) for cells in data.x[originals].T)
    return bool(len(originals) * np.prod([share @ share for share in shares]) >= _FULL_GRID)
