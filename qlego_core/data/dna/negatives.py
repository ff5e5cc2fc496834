"""Negatives for DNA that comes as positives alone."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core.data.part import Part
from qlego_core.data.words import quoted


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


def check_positives(parts: list[Part]) -> None:
    source = parts[0].source
    if any(part.kind != "sequence" for part in parts):
        raise QlegoError(f"--negatives is for DNA, which {source} doesn't hold. Leave it out.")
    found = {label for part in parts if part.labels is not None for label in part.labels.tolist()}
    if len(found) > 1 or found & {0, -1}:
        raise QlegoError(
            f"--negatives is for data of positives alone, but {source} has the labels "
            f"{quoted(sorted(found, key=str))}. Leave it out, or give only the positives."
        )


def with_shuffles(parts: list[Part], seed: int) -> list[Part]:
    """Each part and its shuffles. A shuffle shares its source's group, and so its split."""
    rng = random.Random(seed)
    joined, start = [], 0
    for part in parts:
        assert isinstance(part.content, list)
        groups = start + np.arange(len(part)) if part.groups is None else part.groups
        start += len(part)
        joined.append(
            replace(
                part,
                content=part.content + [dinucleotide_shuffle(text, rng) for text in part.content],
                labels=np.repeat(np.array([1, 0], dtype=object), len(part)),
                names=np.concatenate([part.ids, np.char.add(part.ids.astype(str), "_shuffled")]),
                groups=np.tile(groups, 2),
                rows=None,
            )
        )
    return joined


def with_negatives(parts: list[Part], negatives: Part, seed: int) -> list[Part]:
    """The parts, and the negatives shared among their splits in proportion."""
    if not isinstance(negatives.content, list):
        raise QlegoError(f"--negatives takes DNA or 'shuffle', and {negatives.source} isn't DNA.")
    if negatives.labels is not None and len(set(negatives.labels.tolist())) > 1:
        raise QlegoError(f"--negatives takes negatives alone, but {negatives.source} has classes.")
    sizes = np.cumsum([len(part) for part in parts])
    order = np.random.default_rng(seed).permutation(len(negatives))
    shares = map(np.sort, np.split(order, sizes[:-1] * len(negatives) // sizes[-1]))
    return [replace(part, labels=np.full(len(part), 1, dtype=object)) for part in parts] + [
        replace(
            negatives,
            content=[negatives.content[row] for row in rows],
            labels=np.full(len(rows), 0, dtype=object),
            names=None if negatives.names is None else negatives.names[rows],
            groups=None if negatives.groups is None else negatives.groups[rows],
            rows=None,
            split=part.split,
        )
        for part, rows in zip(parts, shares, strict=True)
    ]
