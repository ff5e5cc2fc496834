"""DNA as text: read from FASTA or from one-hot arrays, and checked."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import QlegoError
from qlego_dna.onehot import BASES

Array = NDArray[Any]

MAX_BASES = 100_000  # of one sequence

_AMBIGUOUS = "RYSWKMBDHV"
_NOT_DNA = re.compile(f"[^{BASES}UN{_AMBIGUOUS}]")
_SEQUENCE = re.compile(r"(?i)[ACGTUN\s]+|[A-Z*.-]{12,}|[ACGTUN]{4,}\S*")
_CANONICAL = str.maketrans("U" + _AMBIGUOUS, "T" + "N" * len(_AMBIGUOUS))


def checked_sequences(texts: list[str], where: Callable[[int], str]) -> list[str]:
    """Sequences of A, C, G, T and N. `where` says where the user will find one of them."""
    sequences = []
    for row, text in enumerate(texts):
        sequence = "".join(text.split()).upper()
        if not sequence:
            raise QlegoError(f"{where(row)}: the sequence is empty. Fill it in or remove it.")
        if len(sequence) > MAX_BASES:
            raise QlegoError(
                f"{where(row)}: the sequence has {len(sequence):,} bases, and the limit is "
                f"{MAX_BASES:,}. Cut it into windows."
            )
        if odd := _NOT_DNA.search(sequence):
            raise QlegoError(
                f"{where(row)}: {odd[0]!r} at position {odd.start() + 1} is not a base. Give DNA "
                "or RNA without gaps, with N for an unknown base."
            )
        sequences.append(sequence.translate(_CANONICAL))
    return sequences


def seem_sequences(texts: list[str]) -> bool:
    """Whether these are DNA, or a protein or damaged DNA, to be refused as such, and not prose."""
    top = texts[:200]
    if not any(_NOT_DNA.search("".join(text.split()).upper()) for text in top):
        return True
    return 2 * sum(bool(_SEQUENCE.fullmatch(text.strip())) for text in top) >= len(top)


def is_one_hot(x: Array) -> bool:
    """Whether (samples, length, 4) holds bases, N as 0.25 or as zeros, and zeros for padding."""
    if x.shape[2] != len(BASES) or x.shape[1] <= len(BASES):
        return False
    chunks = (x[start : start + 1024] for start in range(0, len(x), 1024))
    return all(
        np.isin(chunk, (0, 0.25, 1)).all() and np.isin(chunk.sum(axis=2), (0, 1)).all()
        for chunk in chunks
    )


def from_one_hot(x: Array) -> list[str]:
    letters = np.frombuffer(f"{BASES}N ".encode(), np.uint8)
    sequences = []
    for sample in x:
        top = sample.max(axis=1)
        codes = np.where(top == 1, sample.argmax(axis=1), np.where(top > 0, 4, 5))
        sequences.append(letters[codes].tobytes().decode().rstrip().replace(" ", "N") or "N")
    return sequences
