"""The one search: candidates race over the folds, and the first stays unless clearly beaten.

A loss that is known only as a mean has no standard error, so among such the least simply wins.
"""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from pydantic import BaseModel

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.data.words import count
from qlego_core.protocols.tunable import Settings, Value
from qlego_core.training.metrics import METRICS

# In standard errors of the paired difference from the other's losses.
_STOP_AT = 1.0
_WIN_AT = 1.0

S = TypeVar("S", bound=Settings)
FoldResult = tuple[Floats, float]
"""The losses of a fold's held-out samples, and their score."""


class CandidateError(QlegoError):
    """These settings can't be fitted. In a search they lose, and the others go on."""


class Candidate(BaseModel):
    """`loss` and `score` are means over its `folds`. `error` says why it could not be fitted.

    `estimate` is the loss that all the folds would be expected to give.
    """

    settings: dict[str, Value]
    folds: int = 0
    loss: float | None = None
    score: float | None = None
    estimate: float | None = None
    error: str | None = None


class Ranking(BaseModel):
    """What a search tried. `winner` indexes `candidates`."""

    candidates: list[Candidate] = []
    winner: int = 0

    @property
    def best(self) -> Candidate:
        return self.candidates[self.winner]


class Tuning(Ranking):
    """A run's search, with how its candidates were scored."""

    samples: int
    folds: int
    loss_name: str
    score_name: str

    @staticmethod
    def described(settings: Settings) -> str:
        others = ", ".join(f"{key}={value}" for key, value in settings.items() if key != "head")
        return f"{settings['head']} ({others or 'its defaults'})"

    @property
    def method(self) -> str:
        how = f"{self.folds}-fold cross-validation" if self.folds > 1 else "one validation split"
        return f"{how} on {count(self.samples, 'training sample')}"

    def verdict(self) -> str:
        return (
            f"Of {count(len(self.candidates), 'candidate')}, {self.described(self.best.settings)} "
            f"won, with {METRICS[self.score_name]} {self.best.score:.4g} in {self.method}."
        )


class Search(BaseModel):
    """A search so far. `losses` has each sample's, for the first candidate and for the leader."""

    tuning: Ranking = Ranking()
    losses: dict[int, list[float]] = {}

    def run(self, proposals: Iterable[S], evaluate: Callable[[S], Iterable[FoldResult]]) -> None:
        """Score each proposal, fold by fold, until it is hopeless or done.

        A proposal is asked for only once the last is scored, so it may follow from the results.
        """
        for settings in proposals:
            candidate = Candidate(settings=dict(settings))
            try:
                self._score(candidate, evaluate(settings))
            except CandidateError as error:
                candidate.error = str(error)
            self.tuning.candidates.append(candidate)
        if not self.losses:
            raise QlegoError(self.tuning.candidates[0].error)

    def _score(self, candidate: Candidate, folds: Iterable[FoldResult]) -> None:
        leader = np.array(self.losses[max(self.losses)]) if self.losses else None
        losses = np.empty(0)
        scores: list[float] = []
        sizes: list[int] = []
        for more, score in folds:
            if not np.isfinite(more).all():
                raise CandidateError("Its outputs were NaN or infinite.")
            losses, scores, sizes = np.append(losses, more), [*scores, score], [*sizes, len(more)]
            if leader is not None and _z_score(leader[: len(losses)], losses) > _STOP_AT:
                break
        candidate.folds, candidate.loss = len(scores), float(losses.mean())
        candidate.score = float(np.average(scores, weights=sizes))
        # Folds differ in difficulty, so a part of them is judged by the leader's losses there.
        shift = 0.0 if leader is None else leader.mean() - leader[: len(losses)].mean()
        candidate.estimate = float(candidate.loss + shift)
        if leader is None or (len(losses) == len(leader) and losses.mean() < leader.mean()):
            number = len(self.tuning.candidates)
            first = min(self.losses, default=number)
            self.losses = {first: self.losses.get(first, []), number: losses.tolist()}
            if number == first or _z_score(losses, np.array(self.losses[first])) > _WIN_AT:
                self.tuning.winner = number


def _z_score(ours: Floats, theirs: Floats) -> float:
    """By how many standard errors our losses are lower on the same samples."""
    gaps = theirs - ours
    return float(gaps.mean() / (gaps.std() / math.sqrt(len(gaps)) + 1e-12))
