"""Negatives for DNA that comes as positives alone."""

import random
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from qlego_core import setting

_NEGATIVE = re.compile(r"(?i)(0|[-−]1)(\.0*)?|no|false|unbound|neg(atives?)?")
_POSITIVE = re.compile(r"(?i)\+?1(\.0*)?|yes|true|bound|pos(itives?)?")
_PLACE = re.compile(r"(?i)(strand=)?[+-]|chr\w+|\d{2,}")  # a strand, a chromosome or a length


def dinucleotide_shuffle(sequence: str, rng: random.Random) -> str:
    """A sequence drawn uniformly from those with the same ends and the same counts of pairs.

    Such sequences are the Eulerian paths of the graph with an edge for each adjacent pair
    (Altschul and Erickson, 1985). A path exists when the edges by which each letter is last left
    form a tree towards the final letter, and Wilson's random walk draws that tree uniformly.
    """
    exits: dict[str, list[str]] = {}
    for letter, following in pairwise(sequence):
        exits.setdefault(letter, []).append(following)
    last_exit: dict[str, str] = {}
    in_tree = set(sequence[-1:])
    for start in exits:
        letter = start
        while letter not in in_tree:
            last_exit[letter] = rng.choice(exits[letter])
            letter = last_exit[letter]
        letter = start
        while letter not in in_tree:
            in_tree.add(letter)
            letter = last_exit[letter]
    for letter, stack in exits.items():
        last = [stack.pop(stack.index(last_exit[letter]))] if letter in last_exit else []
        rng.shuffle(stack)
        stack[:0] = last
    path = list(sequence[:1])
    for _ in sequence[1:]:
        path.append(exits[path[-1]].pop())
    return "".join(path)


def own_signs(
    source: str, columns: Mapping[str, list[str]], label: str | None, progress: Any
) -> list[int] | None:
    """Each sequence's sign, if a column marks the negatives. A column that might gets a warning."""
    suspects = []
    for name, cells in columns.items():
        signs = {cell: _sign(cell) for cell in sorted(set(cells))}
        is_signed = set(signs.values()) == {0, 1}
        is_pair = len(signs) == 2 and not any(map(_PLACE.fullmatch, signs))
        if is_signed or is_pair or name == label:
            suspects.append((name != label, not is_signed, name, signs))
    if not suspects:
        return None
    _, is_unsigned, name, signs = min(suspects)
    found = None if is_unsigned else [int(signs[cell] == 1) for cell in columns[name]]
    kept = f"It keeps its own {found.count(0):,} negatives" if found else "All count as positives"
    progress.warn(
        f"{source} seems to have labels already: {name!r} holds {', '.join(map(repr, signs))}. "
        f"{kept}. To learn those labels, give {setting('label_column', name)} in place of "
        f"{setting('negatives')}. If they are something else, add {setting('drop_columns', name)}."
    )
    return found


def _sign(cell: str) -> int | None:
    return 0 if _NEGATIVE.fullmatch(cell) else 1 if _POSITIVE.fullmatch(cell) else None
