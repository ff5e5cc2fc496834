"""DNA as a kind of data."""

from __future__ import annotations

from collections.abc import Sequence

from qlego_core._util.progress import Progress
from qlego_core.data.dna.onehot import OneHotSequences
from qlego_core.data.kinds import Kind
from qlego_core.data.piece import Piece
from qlego_core.data.words import count
from qlego_core.protocols.dataset import Samples


class Dna(Kind):
    noun = "DNA"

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
