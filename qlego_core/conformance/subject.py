"""The block under test, and the assertions that the rules share."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from qlego_core.features.weights import adopt_feature
from qlego_core.protocols.dataset import Dataset
from qlego_core.registry.making import Block, make_block
from qlego_core.registry.records import Kind

# Loose enough for a block that computes in float32.
ROUNDING = 1e-4

Rule = Callable[[Any], None]


@dataclass(frozen=True, eq=False)
class Subject:
    """A name or an object, with its options (without their kind) and any data to try it on."""

    kind: Kind
    block: object
    given: Mapping[str, Any] = field(default_factory=dict)
    data: Dataset | None = None

    @property
    def name(self) -> str:
        return self.block if isinstance(self.block, str) else type(self.block).__name__

    def make(self) -> Block[Any]:
        """A new instance, made as a run would make it."""
        if self.kind == "feature":
            return adopt_feature(self.block, self.given)
        return make_block(self.kind, self.block, self.given)

    def rules(self) -> list[Rule]:
        """The rules for this kind of block with these capabilities."""
        raise NotImplementedError

    def behaviour(self) -> Iterator[str]:
        """Hashes of what the block does, in one setting after another."""
        raise NotImplementedError


def require(condition: object, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def require_close(
    found: ArrayLike, expected: ArrayLike, what: str, margin: ArrayLike | None = None
) -> None:
    """Fail with the worst entry, after the words `what`. The default margin is that of rounding."""
    found, expected = np.asarray(found), np.asarray(expected)
    require(found.shape == expected.shape, f"{what}: shape {found.shape}, not {expected.shape}.")
    margin = ROUNDING * np.abs(expected).max(initial=0) if margin is None else margin
    gaps, margins = np.broadcast_arrays(np.abs(found - expected), np.asarray(margin))
    if not (gaps <= margins).all():
        worst = np.unravel_index(np.argmax(gaps - margins), gaps.shape)
        raise AssertionError(
            f"{what}: {found[worst]:.5g} at {list(map(int, worst))}, where {expected[worst]:.5g} "
            f"± {margins[worst]:.2g} was expected."
        )


@contextmanager
def generators_untouched() -> Iterator[None]:
    def states() -> dict[str, object]:
        return {
            "Python": random.getstate(),
            "numpy": [np.asarray(part).tolist() for part in np.random.get_state()],
            "torch": torch.get_rng_state().tolist(),
        }

    before = states()
    yield
    for library, state in states().items():
        require(
            state == before[library],
            f"It used or seeded {library}'s global generator. Make one of its own from the seed.",
        )
