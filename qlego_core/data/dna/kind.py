"""DNA as a kind of data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from qlego_core import registry
from qlego_core._util.arrays import Floats
from qlego_core._util.progress import Progress
from qlego_core.data.dna.onehot import BASES, OneHotSequences
from qlego_core.data.dna.sequences import checked_sequences
from qlego_core.data.kinds import Kind
from qlego_core.data.piece import Piece
from qlego_core.data.samplefiles import SampleFiles, readable
from qlego_core.data.schema import Schema
from qlego_core.data.words import count, shortened
from qlego_core.protocols.dataset import Dataset, Samples


class Dna(Kind):
    noun = "DNA"

    def default_feature(self, shape: tuple[int, ...], qubits: int) -> str:
        return registry.first_installed("feature", ("ttn", "pca", "raw"))

    def shown(self, sample: Floats, schema: Schema) -> dict[str, str]:
        bases = "".join(BASES[p.argmax()] if p.max() == 1 else "N" for p in sample if p.any())
        return {"sequence": shortened(bases, 120)}

    def sketch(self, data: Dataset) -> Floats:
        """The share of each pair of neighbouring bases, leaving out N."""
        known = map(np.floor, data.batches())
        pairs = np.concatenate([b[:, :-1].transpose(0, 2, 1) @ b[:, 1:] for b in known])
        shares: Floats = pairs / pairs.sum(axis=(1, 2), keepdims=True).clip(1)
        return shares.reshape(len(data), -1)

    def gathered(
        self, found: SampleFiles, source: str, progress: Progress
    ) -> tuple[list[str], list[int]]:
        texts = dict(readable(found, found.read, "sequence", progress))
        kept = list(texts)
        return checked_sequences(list(texts.values()), lambda n: str(found.paths[kept[n]])), kept

    def describe(self, shape: tuple[int, ...]) -> str:
        return f"{count(shape[0], 'sequence')} of up to {count(shape[1], 'base')}"

    def joined(
        self, pieces: Sequence[Piece], shape: tuple[int, ...], progress: Progress
    ) -> Samples:
        sequences: list[str] = []
        for piece in pieces:
            self.check(piece)
            assert isinstance(piece.content, list)
            sequences += piece.content
        return OneHotSequences(sequences, shape[0] if shape else 0)
