"""The light records that hooks return. Nothing here imports a block."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

API_VERSION = 1

Kind = Literal["feature", "encoder", "head", "backend"]
KINDS: tuple[Kind, ...] = ("feature", "encoder", "head", "backend")

DataKind = str
DATA_KINDS: tuple[DataKind, ...] = ("table", "image", "sequence")

OptionValue = bool | int | float | str | None


@dataclass(frozen=True)
class Option:
    """One `--set KIND.NAME=VALUE`, passed to the block's constructor as a keyword.

    A default of None leaves the choice to the block. A `local` option describes this machine
    (a GPU, say) and not the model: it is no part of a cache key, and `load` leaves it at its
    default.
    """

    name: str
    type: type[bool] | type[int] | type[float] | type[str]
    default: OptionValue
    help: str
    _: KW_ONLY
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    local: bool = False


@dataclass(frozen=True, kw_only=True)
class BlockInfo:
    """What listing needs to know of a block.

    `target` is `module:Class`, imported only when the block is used. `api_version` is the number
    that the plugin was written for, given as a literal. `inputs` are the kinds of data that a
    feature block takes. `requires` names the distributions that must be installed.
    """

    name: str
    summary: str
    target: str
    api_version: int
    options: tuple[Option, ...] = ()
    inputs: tuple[DataKind, ...] = DATA_KINDS
    requires: tuple[str, ...] = ()
