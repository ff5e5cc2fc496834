"""Finding many good places on a chip for one pattern of qubits and couplers.

A beam search from every qubit lists the pattern's images. Many greedy passes then pack them, each
with its own trade of an image's error against the qubits that it takes from the others.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints

_Pairs = Mapping[tuple[int, int], float]

# A region is worth using up to this many times the best one's error, and a little for each qubit.
_POOR_FACTOR, _POOR_PER_QUBIT = 1.75, 0.01
_IMAGES_A_START, _PASSES = 200, 48


def disjoint_regions(
    on_qubits: Floats, uses: _Pairs, couplers: _Pairs, copies: int | None = None
) -> tuple[list[tuple[int, ...]], int]:
    """Place copies of a circuit on a chip, with an idle qubit between any two.

    Parameters
    ----------
    on_qubits : numpy.ndarray
        (the circuit's qubits, the chip's): the error that each would gather there, or infinity.
    uses : mapping of (int, int) to float
        How many gates act on each pair of the circuit's qubits that must be neighbours.
    couplers : mapping of (int, int) to float
        The error of one gate on each of the chip's couplers, or infinity for a dead one.
    copies : int, optional
        How many to place, however poor. By default, as many as are worth using.

    Returns
    -------
    regions : list of tuple of int
        The chip's qubit for each of the circuit's, with the least total error first.
    worth : int
        How many of them to use. It is under `copies` if they don't all fit.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core.remote import disjoint_regions
    >>> line = {(qubit, qubit + 1): 0.01 for qubit in range(7)} | {(0, 1): 0.5, (6, 7): 0.02}
    >>> regions, worth = disjoint_regions(np.zeros((2, 8)), {(0, 1): 1}, line)
    >>> sorted(qubit for region in regions[:worth] for qubit in region)
    [1, 2, 4, 5]
    """
    size, qubits = on_qubits.shape
    errors, touching = np.full((qubits, qubits), np.inf), np.eye(qubits, dtype=np.float32)
    for (first, second), error in couplers.items():
        errors[first, second] = errors[second, first] = error
        touching[first, second] = touching[second, first] = 1
    found: list[tuple[float, tuple[int, ...]]] = []
    free, poor = np.ones(qubits, bool), np.inf
    # The beam keeps only each start's best images, so what is left over is searched again.
    while len(found) < (copies or qubits):
        images, totals = _images(np.where(free, on_qubits, np.inf), uses, errors)
        if not len(images):
            break
        if not (found or copies):
            poor = _POOR_FACTOR * totals.min() + _POOR_PER_QUBIT * size
        wanted = totals <= max(poor, totals.min())
        images, totals = images[wanted], totals[wanted]
        held = np.zeros((len(images), qubits), np.float32)
        np.put_along_axis(held, images, 1, axis=1)
        reach = (held @ touching > 0) & free
        for chosen in _packed(held > 0, reach, totals, (copies or qubits) - len(found)):
            found.append((float(totals[chosen]), tuple(images[chosen].tolist())))
            free &= ~reach[chosen]
    worth = sum(1 for error, _ in found if error <= poor)
    return [region for _, region in sorted(found)], worth


def _images(on_qubits: Floats, uses: _Pairs, errors: Floats) -> tuple[Ints, Floats]:
    """Places for the pattern, as (images, its qubits), and the total error of each."""
    size = len(on_qubits)
    links: list[dict[int, float]] = [{} for _ in range(size)]
    for (first, second), gates in uses.items():
        links[first][second] = links[second][first] = links[first].get(second, 0.0) + gates
    order, works = _connected_order(links), np.isfinite(errors)
    nearest = np.argsort(~works, axis=1, kind="stable")[:, : max(1, works.sum(axis=1).max())]
    images, totals = np.empty((1, 0), np.intp), np.zeros(1)
    for step, node in enumerate(order):
        placed = [
            (at, links[node][old]) for at, old in enumerate(order[:step]) if old in links[node]
        ]
        anywhere = np.broadcast_to(np.arange(len(errors)), (len(images), len(errors)))
        choices = nearest[images[:, placed[0][0]]] if placed else anywhere
        longer = totals[:, None] + on_qubits[node][choices]
        for at, gates in placed:
            coupler = errors[images[:, at, None], choices]
            longer += np.where(np.isfinite(coupler), gates * np.minimum(coupler, 1), np.inf)
        for column in images.T:
            longer[choices == column[:, None]] = np.inf
        rows, columns = np.nonzero(np.isfinite(longer))
        images = np.column_stack([images[rows], choices[rows, columns]])
        ranked = np.lexsort((longer[rows, columns], images[:, 0]))
        starts = images[ranked, 0]
        kept = ranked[np.arange(len(starts)) - np.searchsorted(starts, starts) < _IMAGES_A_START]
        images, totals = images[kept], longer[rows, columns][kept]
    return images[:, np.argsort(order)], totals


def _connected_order(links: Sequence[Mapping[int, float]]) -> list[int]:
    """Next comes the qubit with the most neighbours placed, which closes loops early."""
    order, placed = [], dict.fromkeys(range(len(links)), 0)
    while placed:
        order.append(node := max(placed, key=placed.__getitem__))
        del placed[node]
        placed |= {other: placed[other] + 1 for other in links[node] if other in placed}
    return order


def _packed(held: Array, reach: Array, totals: Floats, most: int) -> list[int]:
    """The most images, up to `most`, of which none reaches another; then the least error."""
    random, passes = np.random.default_rng(0), []
    held, reach = (_as_words(mask) for mask in (held, reach))
    relative = totals / max(totals.min(), 1e-9)
    for thrift in (0, *np.geomspace(0.01, 2, _PASSES)):
        alive, blocked, chosen = np.arange(len(totals)), np.zeros_like(held[0]), list[int]()
        jittered = relative + 2 * thrift * random.random(len(totals))
        while len(alive) and len(chosen) < most:
            takes = np.bitwise_count(reach[alive] & ~blocked).sum(axis=1)
            chosen.append(int(alive[np.argmin(jittered[alive] + thrift * takes)]))
            blocked |= reach[chosen[-1]]
            alive = alive[~(held[alive] & blocked).any(axis=1)]
        passes.append(chosen)
    return min(passes, key=lambda chosen: (-len(chosen), totals[chosen].sum()))


def _as_words(mask: Array) -> Array:
    whole = np.pad(mask, ((0, 0), (0, -mask.shape[1] % 64)))
    return np.packbits(whole, axis=1).view(np.uint64)
