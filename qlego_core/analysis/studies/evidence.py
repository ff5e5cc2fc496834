"""The scores of cells that were tested on the same samples, and the test that suits them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from qlego_core._util.arrays import Array, Floats
from qlego_core.analysis.reports.tables import fixed_format
from qlego_core.analysis.studies.statistics import (
    ALPHA,
    FEWEST_SEEDS,
    Mean,
    holm,
    over_bootstrap,
    over_resplits,
)
from qlego_core.analysis.studies.study import Metric
from qlego_core.analysis.studies.trial import Trial
from qlego_core.training.bootstrap import resampled_scores
from qlego_core.training.objectives.base import DECISION_METRICS

Verdict = Literal["better", "worse", "no detectable difference", "too few seeds", "inconclusive"]
Test = Literal["nadeau-bengio", "rolling", "bootstrap"]


@dataclass(frozen=True)
class Scale:
    """A `share` lies from 0 to 1, and its differences are in points."""

    share: bool = False
    sign: int = 1
    low: float = -math.inf
    high: float = 1.0
    form: str = "z.3f"
    unit: str = ""

    @property
    def factor(self) -> int:
        return 100 if self.share else 1

    def gap(self, difference: float, sign: str = "+") -> str:
        return format(self.factor * difference, sign + ("z.1f" if self.share else self.form))

    def amount(self, difference: float) -> str:
        size = self.gap(abs(difference), "")
        return f"{size} points" if self.share else size

    def within(self, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        return ends and (max(self.low, ends[0]), min(self.high, ends[1]))


def scale_of(metric: str, scores: Sequence[float] = ()) -> Scale:
    """Errors get the decimals that suit these scores."""
    if metric in ("rmse", "mae"):
        return Scale(False, -1, 0.0, math.inf, fixed_format(scores), ", in the target's units")
    return Scale() if metric == "r2" else Scale(share=True, low=0.0, unit=", in points")


class Comparison(BaseModel):
    """`a` minus `b`, over the seeds that both have. `interval` is not adjusted.

    A win over a control with a `handicap` is inconclusive.
    """

    a: str
    b: str
    difference: float
    interval: tuple[float, float] | None
    p: float
    p_adjusted: float
    significant: bool
    smallest_detectable: float | None
    seeds: int
    test: Test
    verdict: Verdict
    handicap: str | None = None


class Evidence:
    """The paired scores of cells. `trials` maps each cell's name to its trials.

    `groups` are the groups of a fixed test set's samples. `pool` is the number of training and
    validation samples before `train_size` cut them, which bounds how much the splits overlap.
    Seeds take turns over `periods` test sets, if the study rolls forward in time.
    """

    def __init__(
        self,
        metric: Metric,
        trials: Mapping[str, Sequence[Trial]],
        *,
        fixed_test: bool,
        groups: Array | None = None,
        pool: int | None = None,
        periods: int = 0,
    ) -> None:
        self.scale = scale_of(metric)
        self.test: Test = "bootstrap" if fixed_test else "rolling" if periods else "nadeau-bengio"
        self._periods = periods
        scored = {
            (name, trial.record.seed): trial
            for name, own in trials.items()
            for trial in own
            if getattr(trial.record.test, metric) is not None
        }
        self.values: dict[str, dict[int, float]] = {name: {} for name in trials}
        for (name, seed), trial in scored.items():
            self.values[name][seed] = getattr(trial.record.test, metric)
        self._sizes = {seed: (len(t.y), pool or t.record.fitted) for (_, seed), t in scored.items()}
        self._resampled: dict[tuple[str, int], Floats] = {}
        if fixed_test and scored:
            y = next(iter(scored.values())).y
            names = np.arange(len(y)) if groups is None else groups
            _, unit = np.unique(names, return_inverse=True)
            self._units = int(unit.max()) + 1
            decided = metric in DECISION_METRICS
            values = [
                t.logits if decided or t.values is None else t.values for t in scored.values()
            ]
            draws = resampled_scores(metric, values, y, unit)
            self._resampled = dict(zip(scored, draws.T, strict=True))

    def seeds(self, *names: str) -> list[int]:
        """The seeds on which all of these cells have a score, in the order of any periods."""
        shared = set.intersection(*(set(self.values[name]) for name in names))
        return sorted(shared, key=lambda seed: seed % self._periods if self._periods else seed)

    def by_seed(self, signs: Mapping[str, int]) -> Floats:
        """The sum of the cells' scores, each with its sign, on each seed that they share."""
        seeds = self.seeds(*signs)
        return np.array([sum(self.values[n][s] * by for n, by in signs.items()) for s in seeds])

    def mean(self, signs: Mapping[str, int]) -> Mean | None:
        """The mean of `by_seed`, or None without a seed."""
        if not (seeds := self.seeds(*signs)):
            return None
        values = self.by_seed(signs)
        if self.test != "bootstrap":
            tested, fitted = np.mean([self._sizes[s] for s in seeds], axis=0)
            return over_resplits(
                values, tested, fitted, share=self.scale.share, in_time=self.test == "rolling"
            )
        draws = [sum(self._resampled[n, s] * by for n, by in signs.items()) for s in seeds]
        return over_bootstrap(values, np.array(draws).T, self._units, share=self.scale.share)


@dataclass(frozen=True, eq=False)
class Pair:
    evidence: Evidence
    a: str
    b: str
    contrast: Mapping[str, int] | None = None

    @property
    def signs(self) -> Mapping[str, int]:
        """`a` minus `b`, unless they only name the sides of a longer `contrast`."""
        return self.contrast or {self.a: 1, self.b: -1}


def compare(
    pairs: Sequence[Pair], handicaps: Mapping[str, str | None] | None = None
) -> list[Comparison]:
    """Test each pair that shares a seed, with Holm's adjustment over all of them."""
    means = [(pair, mean) for pair in pairs if (mean := pair.evidence.mean(pair.signs))]
    comparisons = []
    for (pair, mean), adjusted in zip(means, holm([m.p_value() for _, m in means]), strict=True):
        seeds = len(pair.evidence.seeds(*pair.signs))
        verdict: Verdict = "better" if pair.evidence.scale.sign * mean.value > 0 else "worse"
        if seeds < FEWEST_SEEDS:
            verdict = "too few seeds"
        elif adjusted >= ALPHA:
            verdict = "no detectable difference"
        handicap = (handicaps or {}).get(pair.b) if verdict == "better" else None
        verdict = "inconclusive" if handicap else verdict
        comparison = Comparison(
            a=pair.a,
            b=pair.b,
            difference=mean.value,
            interval=mean.interval(),
            p=mean.p_value(),
            p_adjusted=adjusted,
            significant=verdict in ("better", "worse"),
            smallest_detectable=mean.detectable(len(means)),
            seeds=seeds,
            test=pair.evidence.test,
            verdict=verdict,
            handicap=handicap,
        )
        comparisons.append(comparison)
    return comparisons
