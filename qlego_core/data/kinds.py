"""What differs between the kinds of data. Each built-in kind has a subpackage of its own."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from qlego_core import registry
from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.piece import Piece
from qlego_core.data.samplefiles import SampleFiles, readable
from qlego_core.data.samples import end_to_end
from qlego_core.data.schema import Schema
from qlego_core.data.words import count, shortened, tidy
from qlego_core.protocols.dataset import Dataset, Samples

_BUILT_IN = {
    "table": "tabular.kind:Tables",
    "image": "images.kind:Images",
    "sequence": "dna.kind:Dna",
}


class Kind:
    """As it stands, a kind that a plugin brings, whose samples are any objects."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def noun(self) -> str:
        return f"{self.name} data"

    def default_feature(self, shape: tuple[int, ...], qubits: int) -> str:
        """The feature block of a run that names none, for samples of this shape."""
        return registry.default_feature(self.name)

    def shown(self, sample: Any, schema: Schema) -> dict[str, str] | bytes:
        """A sample for a report: cells under their headings, or a PNG."""
        return {self.name: shortened(tidy(sample), 300)} if isinstance(sample, str) else {}

    def gathered(
        self, found: SampleFiles, source: str, progress: Progress
    ) -> tuple[Samples | list[str], list[int]]:
        """The samples of the files that can be read, and which those are."""
        kept = [row for row, _ in readable(found, found.read, f"{self.name} file", progress)]
        return found.take(kept), kept

    def describe(self, shape: tuple[int, ...]) -> str:
        """Samples of this shape, in words."""
        return count(shape[0], f"{self.name} sample")

    def joined(
        self, pieces: Sequence[Piece], shape: tuple[int, ...], progress: Progress
    ) -> Samples:
        """The pieces end to end, each sample of `shape`."""
        for piece in pieces:
            self.check(piece)
        return end_to_end([piece.content for piece in pieces])  # type: ignore[misc]

    def like(self, pieces: Sequence[Piece], schema: Schema, progress: Progress) -> Samples:
        """The pieces as a trained run takes them."""
        return self.joined(pieces, schema.shape, progress)

    def magnitude(self, x: Samples, rows: Ints) -> float | None:
        """The samples' usual size, where later ones could be in other units unnoticed."""
        return None

    def sketch(self, data: Dataset) -> Floats | None:
        """Some numbers for each sample, which differ where it is not data of the usual sort."""
        return None

    def check(self, piece: Piece) -> None:
        if piece.kind != self.name:
            raise QlegoError(
                f"{piece.source} holds {kind_of(piece.kind).noun}, but the training data is "
                f"{self.noun}."
            )


def kind_of(name: str) -> Kind:
    if name not in _BUILT_IN:
        return Kind(name)
    kind: Kind = resolve_name(f"qlego_core.data.{_BUILT_IN[name]}")(name)
    return kind
