"""Negatives for DNA that comes as positives alone."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from qlego_core import Dataset, QlegoError, setting
from qlego_dna.sequences import Array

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


def with_negatives(
    splits: Sequence[Dataset], given: Dataset | None, seed: int, progress: Any
) -> list[tuple[int, Dataset]]:
    """Each split with its positives' shuffles, or with its share of the `given` negatives."""
    signed = [replace(s, y=np.ones(len(s), object)) if s.y is None else s for s in splits]
    ends = np.cumsum([len(split) for split in splits])
    if given is None:
        progress.note("Each positive (1) gets a shuffle of itself as a negative (0).")
        rng = random.Random(seed)
        return [(n, _with_shuffles(s, ends[n] - len(s), rng)) for n, s in enumerate(signed)]
    order = np.random.default_rng(seed).permutation(len(given))
    shares = np.split(order, ends[:-1] * len(given) // ends[-1])
    negatives = replace(given, y=np.zeros(len(given), object))
    return [*enumerate(signed), *enumerate(negatives.take(np.sort(rows)) for rows in shares)]


def _with_shuffles(split: Dataset, first_group: int, rng: random.Random) -> Dataset:
    """A shuffle is in the group of its source, so that no split divides the two."""
    assert split.y is not None and split.ids is not None
    every, rows = np.arange(len(split)), np.flatnonzero(split.y == 1)
    groups = first_group + every if split.groups is None else split.groups
    shuffles = [dinucleotide_shuffle(sequence, rng) for sequence in split.x[rows]]
    return Dataset(
        kind=split.kind,
        x=np.array([*split.x[every], *shuffles], dtype=object),
        y=np.concatenate([split.y, np.zeros(len(rows), object)]),
        ids=np.concatenate([split.ids, np.char.add(split.ids[rows].astype(str), "_shuffled")]),
        groups=np.concatenate([groups, groups[rows]]),
    )


def signs(
    source: str, y: Any, label: str | None, spare: Mapping[str, list[str]], progress: Any
) -> Array | None:
    """Each sequence's sign, if a column marks the negatives. A column that might gets a warning."""
    classes = set() if y is None else set(y.tolist())
    if (len(classes) > 1 or classes & {0, -1}) and label not in spare:
        raise QlegoError(
            f"{setting('negatives')} is for positives alone, but {source} has the labels "
            f"{', '.join(sorted(map(repr, classes))[:5])}. Leave it out, or give the positives."
        )
    suspects = []
    for name, cells in spare.items():
        marks = {cell: _sign(cell) for cell in sorted(set(cells))}
        is_signed = set(marks.values()) == {0, 1}
        is_pair = len(marks) == 2 and not any(map(_PLACE.fullmatch, marks))
        if is_signed or is_pair or name == label:
            suspects.append((name != label, not is_signed, name, marks))
    if not suspects:
        return None
    _, is_unsigned, name, marks = min(suspects)
    found = None if is_unsigned else [int(marks[cell] == 1) for cell in spare[name]]
    kept = f"It keeps its own {found.count(0):,} negatives" if found else "All count as positives"
    progress.warn(
        f"{source} seems to have labels already: {name!r} holds {', '.join(map(repr, marks))}. "
        f"{kept}. To learn those labels, give {setting('label_column', name)} in place of "
        f"{setting('negatives')}. If they are something else, add {setting('drop_columns', name)}."
    )
    return None if found is None else np.array(found, object)


def _sign(cell: str) -> int | None:
    return 0 if _NEGATIVE.fullmatch(cell) else 1 if _POSITIVE.fullmatch(cell) else None
