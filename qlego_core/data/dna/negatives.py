"""Negatives for DNA that comes as positives alone."""

import random
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.labels import SIGNS, meaning
from qlego_core.data.piece import Piece
from qlego_core.data.words import count, quoted

_SIGNS = {0: 0, -1: 0, "no": 0, "unbound": 0, 1: 1, "yes": 1, "bound": 1} | SIGNS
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


def signed(piece: Piece, progress: Progress) -> Piece:
    """With 1 as each sequence's label, but 0 for those that the file itself marks as negatives."""
    flag = setting("negatives")
    if piece.kind != "sequence":
        raise QlegoError(f"{flag} is for DNA, which {piece.source} doesn't hold. Leave it out.")
    found = set() if piece.labels is None else set(piece.labels.tolist())
    if (len(found) > 1 or found & {0, -1}) and piece.label_field not in piece.marks:
        raise QlegoError(
            f"{flag} is for positives alone, but {piece.source} has the labels "
            f"{quoted(sorted(found, key=str))}. Leave it out, or give only the positives."
        )
    labels = np.full(len(piece), 1, dtype=object)
    suspects = []
    for name, cells in piece.marks.items():
        signs = {cell: _SIGNS.get(meaning(cell)) for cell in sorted(set(cells))}
        is_signed = set(signs.values()) == {0, 1}
        is_pair = len(signs) == 2 and not any(map(_PLACE.fullmatch, signs))
        if is_signed or is_pair or name == piece.label_field:
            suspects.append((name != piece.label_field, not is_signed, name, signs))
    if suspects:
        _, is_unsigned, name, signs = min(suspects)
        if not is_unsigned:
            labels = np.array([signs[cell] for cell in piece.marks[name]], dtype=object)
        kept = count(int((labels == 0).sum()), "negative")
        progress.warn(
            f"{piece.source} seems to have labels already: {name!r} holds {quoted(signs)}. "
            + ("All count as positives. " if is_unsigned else f"It keeps its own {kept}. ")
            + f"To learn those labels, give {setting('label_column', name)} in place of {flag}. "
            f"If they are something else, add {setting('drop_columns', name)}."
        )
    return replace(piece, labels=labels)


def with_shuffles(pieces: list[Piece], seed: int) -> list[Piece]:
    """Each piece and its positives' shuffles, which share their source's group and split."""
    rng = random.Random(seed)
    joined, start = [], 0
    for piece in pieces:
        assert isinstance(piece.content, list) and piece.labels is not None
        groups = start + np.arange(len(piece)) if piece.groups is None else piece.groups
        start += len(piece)
        rows = np.flatnonzero(piece.labels == 1)
        shuffles = [dinucleotide_shuffle(piece.content[row], rng) for row in rows]
        names = np.char.add(piece.ids[rows].astype(str), "_shuffled")
        joined.append(
            replace(
                piece,
                content=piece.content + shuffles,
                labels=np.concatenate([piece.labels, np.full(len(rows), 0, dtype=object)]),
                names=np.concatenate([piece.ids, names]),
                groups=np.concatenate([groups, groups[rows]]),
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
    return pieces + [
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
