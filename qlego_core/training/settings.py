"""What the stages of training are told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from qlego_core.circuit.noise import Noise

RATE_STEP = 4.0


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """The trained half. A block is a name or an object, and `options` are keyed KIND.OPTION.

    A circuit that isn't `entangled` keeps only its one-qubit gates, which works for any head. With
    no `layers`, the head says how many.
    """

    encoder: object
    head: object
    backend: object
    options: Mapping[str, object]
    qubits: int
    layers: int | None
    batch_size: int
    seed: int
    noise: Noise = field(default_factory=Noise)
    shots: int | None = None
    auto_shots: bool = False
    gradient: str | None = None
    entangled: bool = True


@dataclass(frozen=True)
class Regimen:
    """How long and how fast to train. With several `tries`, validation picks a rate near `lr`.

    An `annealed` rate falls towards zero, so that the last weights serve with nothing held out.
    """

    epochs: int
    patience: int
    lr: float | Literal["theorem3"]
    tries: int = 1
    weight_decay: float = 0.0
    annealed: bool = False
    calibrated: bool = False

    def rates(self) -> list[float | Literal["theorem3"]]:
        return [self.lr] if self.lr == "theorem3" else [*around(self.lr, RATE_STEP, self.tries)]


def around(centre: float, step: float, count: int) -> list[float]:
    """`count` values to tune among: the centre, then a step down, a step up, and so on outwards."""
    return [centre * step ** ((n + 1) // 2 * (-1) ** n) for n in range(count)]
