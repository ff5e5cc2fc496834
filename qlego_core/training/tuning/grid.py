"""Searching a grid on one validation split, and widening it while its edge wins."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import numpy as np

from qlego_core.training.tuning.search import FoldResult, Search

T = TypeVar("T")
Point = Mapping[str, float]

_PLATEAU = 1e-3  # Widening stops at a step that gains less than this share of the loss.


@dataclass(frozen=True)
class GridConfig:
    """How many `values` of each setting to try, and whether to `widen` the grid.

    With `refit`, the winner is fitted again to the training and validation samples together.
    """

    values: int = 1
    widen: bool = False
    refit: bool = False


UNTUNED = GridConfig()


@dataclass(frozen=True)
class Axis:
    """The values `centre` × `step`ⁿ of one setting. Widening takes n as far as ±`reach`.

    A grid that will be widened starts from the n in `start`, if that is given.
    """

    centre: float
    step: float
    reach: int = 4
    start: tuple[int, ...] = ()

    def value(self, n: int) -> float:
        return self.centre * self.step**n

    def exponents(self, grid: GridConfig) -> list[int]:
        """The centre, then a step down, a step up, and so on outwards."""
        if grid.widen and self.start:
            return list(self.start)
        return [(n + 1) // 2 * (-1) ** n for n in range(grid.values)]

    def values(self, grid: GridConfig) -> list[float]:
        return [self.value(n) for n in self.exponents(grid)]

    def edge(self, value: float, grid: GridConfig) -> str | None:
        """Which edge it is, lowest or highest, if the grid could not go past `value`."""
        ends = [-self.reach, self.reach] if grid.widen else self.exponents(grid)
        n = round(math.log(value / self.centre, self.step))
        return "highest" if n >= max(ends) else "lowest" if n <= min(ends) else None


def search_grid(
    axes: Mapping[str, Axis], grid: GridConfig, fit: Callable[[Point], tuple[T, float]]
) -> tuple[Point, T]:
    """The point of least loss, and its model. `fit` gives a model and its validation loss."""
    search, tried = Search(), list[tuple[int, ...]]()
    models: dict[int, T] = {}

    def point(exponents: tuple[int, ...]) -> Point:
        return {name: axes[name].value(n) for name, n in zip(axes, exponents, strict=True)}

    def evaluate(settings: Point) -> list[FoldResult]:
        for loser in models.keys() - {search.tuning.winner}:
            del models[loser]
        models[len(tried) - 1], loss = fit(settings)
        return [(np.array([loss]), math.nan)]

    def proposals() -> Iterator[Point]:
        batch = list(product(*(axis.exponents(grid) for axis in axes.values())))
        before = math.inf
        while batch:
            for exponents in batch:
                tried.append(exponents)
                yield point(exponents)
            loss = search.tuning.best.loss
            if not grid.widen or loss is None or before - loss <= _PLATEAU * (abs(loss) + 0.1):
                return
            around = _neighbours(tried[search.tuning.winner], [a.reach for a in axes.values()])
            batch, before = [exponents for exponents in around if exponents not in tried], loss

    search.run(proposals(), evaluate)
    return point(tried[search.tuning.winner]), models[search.tuning.winner]


def _neighbours(exponents: tuple[int, ...], reaches: list[int]) -> Iterator[tuple[int, ...]]:
    for axis, move in product(range(len(exponents)), (-1, 1)):
        if abs(n := exponents[axis] + move) <= reaches[axis]:
            yield (*exponents[:axis], n, *exponents[axis + 1 :])
