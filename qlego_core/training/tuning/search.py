"""The search: candidates race over the folds, and the first stays unless clearly beaten."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.data.words import count
from qlego_core.protocols.tunable import Settings, Value
from qlego_core.training.metrics import METRICS

# In standard errors of the paired difference from the other's losses.
_HOPELESS = 1.0
_CLEARLY = 1.0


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


class Tuning(BaseModel):
    """What a search tried. `winner` indexes `candidates`."""

    samples: int
    folds: int
    loss_name: str
    score_name: str
    candidates: list[Candidate] = []
    winner: int = 0

    @property
    def best(self) -> Candidate:
        return self.candidates[self.winner]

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


class Race(BaseModel):
    """A search so far. `losses` has each sample's, for the first candidate and for the leader.

    `key` is a hash of what was asked, and of the data.
    """

    key: str
    tuning: Tuning
    losses: dict[int, list[float]] = {}

    @classmethod
    def read(cls, path: Path) -> "Race | None":
        """None if the file is missing or damaged: the search then starts again."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def enter(self, settings: Settings, folds: Iterable[tuple[Floats, float]]) -> None:
        """Run a candidate, given each fold's losses and score, until it is hopeless or done."""
        candidate = Candidate(settings=dict(settings))
        try:
            self._run(candidate, folds)
        except QlegoError as error:
            candidate = Candidate(settings=dict(settings), error=str(error))
        self.tuning.candidates.append(candidate)

    def _run(self, candidate: Candidate, folds: Iterable[tuple[Floats, float]]) -> None:
        leader = np.array(self.losses[max(self.losses)]) if self.losses else None
        losses = np.empty(0)
        scores: list[float] = []
        sizes: list[int] = []
        for more, score in folds:
            if not np.isfinite(more).all():
                raise QlegoError("Its outputs were NaN or infinite.")
            losses, scores, sizes = np.append(losses, more), [*scores, score], [*sizes, len(more)]
            if leader is not None and _lead(leader[: len(losses)], losses) > _HOPELESS:
                break
        candidate.folds, candidate.loss = len(scores), float(losses.mean())
        candidate.score = float(np.average(scores, weights=sizes))
        # Folds differ in difficulty, so a part of them is judged by the leader's losses there.
        shift = 0.0 if leader is None else leader.mean() - leader[: len(losses)].mean()
        candidate.estimate = float(candidate.loss + shift)
        if leader is None or (len(losses) == len(leader) and losses.mean() < leader.mean()):
            self._crown(losses)

    def _crown(self, losses: Floats) -> None:
        number = len(self.tuning.candidates)
        first = min(self.losses, default=number)
        self.losses = {first: self.losses.get(first, []), number: losses.tolist()}
        clear = _lead(losses, np.array(self.losses[first])) > _CLEARLY
        if clear or number == first:
            self.tuning.winner = number


def _lead(ours: Floats, theirs: Floats) -> float:
    """By how many standard errors our losses are lower on the same samples."""
    gaps = theirs - ours
    return float(gaps.mean() / (gaps.std() / math.sqrt(len(gaps)) + 1e-12))
