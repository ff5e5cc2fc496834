"""The pairs of qubits that an entangling layer joins on a two-dimensional lattice.

Both lattices are bipartite. Each pair names the qubit of the same side first, so CNOTs on them all
commute, and a layer widens a light cone by one neighbour. The pairs come in rounds that share no
qubit, as a device would run them.
"""

import math
from collections import defaultdict
from functools import cache

_Site = tuple[int, int]  # a row and a column
_Pairs = tuple[tuple[int, int], ...]

_HERON_ROWS, _HERON_COLUMNS = 15, 16


@cache
def grid(qubits: int) -> _Pairs:
    """A square that is filled row by row."""
    columns = math.isqrt(qubits - 1) + 1
    return _pairs([divmod(qubit, columns) for qubit in range(qubits)])


@cache
def heavy_hex(qubits: int) -> _Pairs:
    """The sites nearest to the middle of Heron's lattice. All 156 are numbered as on the chip."""
    rows = _HERON_ROWS
    while len(sites := _heavy_hex_sites(rows)) < qubits:
        rows += 2
    patch = [(rows // 4 * 2, 7)]
    for site in patch:  # breadth first, so the patch is connected
        patch += (other for other in _around(site) if other in sites and other not in patch)
    return _pairs(sorted(patch[:qubits]))


def _heavy_hex_sites(rows: int) -> set[_Site]:
    """Full rows, and between them a qubit in every fourth column, staggered."""
    every = ((row, column) for row in range(rows) for column in range(_HERON_COLUMNS))
    return {(row, column) for row, column in every if row % 2 == 0 or (row + column) % 4 == 0}


def _around(site: _Site) -> list[_Site]:
    row, column = site
    return [(row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column)]


def _pairs(sites: list[_Site]) -> _Pairs:
    qubit_at, rounds = {site: qubit for qubit, site in enumerate(sites)}, defaultdict(list)
    for site, qubit in qubit_at.items():
        for direction, other in enumerate(_around(site)):
            if sum(site) % 2 and other in qubit_at:
                rounds[direction].append((qubit, qubit_at[other]))
    return tuple(pair for direction in sorted(rounds) for pair in rounds[direction])
