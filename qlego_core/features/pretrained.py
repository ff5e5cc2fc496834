"""Pre-trained feature blocks, and the file that holds one."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import read_state, write_state
from qlego_core.protocols.dataset import Label
from qlego_core.protocols.feature import BlockState, FeatureBlock
from qlego_core.registry.making import Block
from qlego_core.registry.records import DataKind, OptionValue

BLOCK_FORMAT = 1


class Provenance(BaseModel):
    format: int = BLOCK_FORMAT
    feature: str
    options: dict[str, OptionValue]
    source: str
    source_sha256: str
    kind: DataKind
    samples: int
    labels: list[Label]
    seed: int
    qlego: str


@dataclass(frozen=True)
class Pretrained:
    provenance: Provenance
    state: BlockState

    def write(self, path: Path) -> None:
        meta = self.provenance.model_dump() | {"state": self.state.meta}
        write_state(path, BlockState(self.state.arrays, meta))

    @classmethod
    def read(cls, path: Path) -> Pretrained:
        stored = read_state(path)
        version = stored.meta.get("format")
        if isinstance(version, int) and version > BLOCK_FORMAT:
            raise QlegoError(
                f"{path} has block format {version}, and this qlego reads up to {BLOCK_FORMAT}. "
                "Upgrade qlego."
            )
        try:
            provenance = Provenance.model_validate(stored.meta)
            return cls(provenance, BlockState(stored.arrays, stored.meta["state"]))
        except (ValidationError, KeyError) as error:
            raise QlegoError(f"{path} is not a file that `qlego pretrain` wrote.") from error


def own_options(block: Block[FeatureBlock]) -> dict[str, OptionValue]:
    """The options that shape the block itself: not the core's, nor this machine's."""
    options = block.stored_options.items()
    return {name: value for name, value in options if name not in ("projection", "weights")}
