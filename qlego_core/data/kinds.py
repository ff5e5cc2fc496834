"""What differs between the kinds of data. Each built-in kind has a subpackage of its own."""

from collections.abc import Sequence
from pkgutil import resolve_name

from qlego_core._util.arrays import Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.piece import Piece
from qlego_core.data.schema import Schema
from qlego_core.protocols.dataset import Samples

_BUILT_IN = {
    "table": "tabular.kind:Tables",
    "image": "images.kind:Images",
    "sequence": "dna.kind:Dna",
}


class Kind:
    noun: str

    def __init__(self, name: str) -> None:
        self.name = name

    def describe(self, shape: tuple[int, ...]) -> str:
        """Samples of this shape, in words."""
        raise NotImplementedError

    def joined(
        self, pieces: Sequence[Piece], shape: tuple[int, ...], progress: Progress
    ) -> Samples:
        """The pieces end to end, each sample of `shape`."""
        raise NotImplementedError

    def like(self, pieces: Sequence[Piece], schema: Schema, progress: Progress) -> Samples:
        """The pieces as a trained run takes them."""
        return self.joined(pieces, schema.shape, progress)

    def magnitude(self, x: Samples, rows: Ints) -> float | None:
        """The samples' usual size, where later ones could be in other units unnoticed."""
        return None

    def check(self, piece: Piece) -> None:
        if piece.kind != self.name:
            raise QlegoError(
                f"{piece.source} holds {kind_of(piece.kind).noun}, but the training data is "
                f"{self.noun}."
            )


def kind_of(name: str) -> Kind:
    kind: Kind = resolve_name(f"qlego_core.data.{_BUILT_IN[name]}")(name)
    return kind
