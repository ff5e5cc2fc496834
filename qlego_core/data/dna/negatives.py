"""Negatives for DNA that comes as positives alone."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.piece import Piece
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


def check_positives(pieces: list[Piece]) -> None:
    source = pieces[0].source
    if any(piece.kind != "sequence" for piece in pieces):
        raise QlegoError(
            f"{setting('negatives')} is for DNA, which {source} doesn't hold. Leave it out."
        )
    found = {
        label for piece in pieces if piece.labels is not None for label in piece.labels.tolist()
    }
    if len(found) > 1 or found & {0, -1}:
        raise QlegoError(
            f"{setting('negatives')} is for positives alone, but {source} has the labels "
            f"{quoted(sorted(found, key=str))}. Leave it out, or give only the positives."
        )


def with_shuffles(pieces: list[Piece], seed: int) -> list[Piece]:
    """Each piece and its shuffles. A shuffle shares its source's group, and so its split."""
    rng = random.Random(seed)
    joined, start = [], 0
    for piece in pieces:
        assert isinstance(piece.content, list)
        groups = start + np.arange(len(piece)) if piece.groups is None else piece.groups
        start += len(piece)
        joined.append(
            replace(
                piece,
                content=piece.content + [dinucleotide_shuffle(text, rng) for text in piece.content],
                labels=np.repeat(np.array([1, 0], dtype=object), len(piece)),
                names=np.concatenate([piece.ids, np.char.add(piece.ids.astype(str), "_shuffled")]),
                groups=np.tile(groups, 2),
                rows=None,
            )
        )
    return joined


def with_negatives(pieces: list[Piece], negatives: Piece, seed: int) -> list[Piece]:
    """The pieces, and the negatives shared among their splits in proportion."""
    if not isinstance(negatives.content, list):
        raise QlegoError(
            f"{setting('negatives')} takes DNA or 'shuffle', and {negatives.source} isn't DNA."
        )
    if negatives.labels is not None and len(set(negatives.labels.tolist())) > 1:
        raise QlegoError(
            f"{setting('negatives')} takes negatives alone, but {negatives.source} has classes."
        )
    sizes = np.cumsum([len(piece) for piece in pieces])
    order = np.random.default_rng(seed).permutation(len(negatives))
    shares = map(np.sort, np.split(order, sizes[:-1] * len(negatives) // sizes[-1]))
    return [replace(piece, labels=np.full(len(piece), 1, dtype=object)) for piece in pieces] + [
        replace(
            negatives,
            content=[negatives.content[row] for row in rows],
            labels=np.full(len(rows), 0, dtype=object),
            names=None if negatives.names is None else negatives.names[rows],
            groups=None if negatives.groups is None else negatives.groups[rows],
            rows=None,
            split=piece.split,
        )
        for piece, rows in zip(pieces, shares, strict=True)
    ]
