"""DNA as a kind of data. It is held as text, and feature blocks get it one-hot."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qlego_core import Dataset, SampleKind
from qlego_dna import negatives
from qlego_dna.onehot import BASES, OneHotSequences
from qlego_dna.sequences import Array, checked_sequences, from_one_hot, is_one_hot, seem_sequences

_DNA = re.compile(r"(?i)[ACGTUN\s]{8,}")
# Letters of any kind, so that a protein is refused rather than taken for a category.
_ANY_SEQUENCE = re.compile(r"(?i)[ACGTUN]+|[A-Z*.\s-]{12,}")
_BATCH = 1024
_SHOWN = 120  # bases


class Dna(SampleKind):
    noun = "DNA"
    column_names = ("sequence", "sequences", "seq", "dna")
    fixed_width = True
    has_negatives = True

    def holds(self, x: Array, column: str | None) -> bool:
        if x.ndim > 1:
            return x.ndim == 3 and (is_one_hot(x) or is_one_hot(x.swapaxes(1, 2)))
        if column is None:
            return seem_sequences(x.tolist())
        if column.strip().lower() in self.column_names:
            return 2 * sum(bool(_ANY_SEQUENCE.fullmatch(cell)) for cell in x) >= len(x)
        return 2 * sum(bool(_DNA.fullmatch(cell)) for cell in x) > len(x)

    def checked(self, x: Any, where: Callable[[int], str]) -> Array:
        rows = np.arange(x.shape[0])
        if len(x.shape) == 1:
            return np.array(checked_sequences(x[rows].tolist(), where), dtype=object)
        if isinstance(x, np.ndarray) and not is_one_hot(x):
            x = x.swapaxes(1, 2)
        batches = (x[rows[start : start + _BATCH]] for start in range(0, len(rows), _BATCH))
        return np.array([text for batch in batches for text in from_one_hot(batch)], dtype=object)

    def encoded(self, samples: Any, shape: tuple[int, ...]) -> OneHotSequences:
        texts = samples[np.arange(samples.shape[0])].tolist()
        return OneHotSequences(texts, shape[0] if shape else 0)

    def describe(self, shape: tuple[int, ...]) -> str:
        return f"{shape[0]:,} sequence{'' if shape[0] == 1 else 's'} of up to {shape[1]:,} bases"

    def shown(self, sample: Array) -> dict[str, str]:
        bases = "".join(BASES[p.argmax()] if p.max() == 1 else "N" for p in sample if p.any())
        return {"sequence": bases if len(bases) <= _SHOWN else bases[:_SHOWN] + "…"}

    def sketch(self, data: Dataset) -> Array:
        """The share of each pair of neighbouring bases, leaving out N."""
        known = map(np.floor, data.batches())
        pairs = np.concatenate([b[:, :-1].transpose(0, 2, 1) @ b[:, 1:] for b in known])
        shares: Array = pairs / pairs.sum(axis=(1, 2), keepdims=True).clip(1)
        return shares.reshape(len(data), -1)

    def preferred_features(self, shape: tuple[int, ...], qubits: int) -> Sequence[str]:
        return ("ttn", "pca", "raw")

    signs = staticmethod(negatives.signs)
    with_negatives = staticmethod(negatives.with_negatives)
