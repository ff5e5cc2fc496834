"""What a device would give, from a rehearsal on its twin. Nothing is sent."""

import math
from dataclasses import replace

import numpy as np
import torch
from pydantic import BaseModel

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.words import count
from qlego_core.execution.executor import Executor
from qlego_core.features.extraction import Part
from qlego_core.training.adaptive import outputs_of
from qlego_core.training.assembly import Assembly
from qlego_core.training.intervals import score_intervals
from qlego_core.training.metrics import METRICS, Scores
from qlego_core.training.model import CircuitModel
from qlego_core.training.objectives import Objective
from qlego_core.training.testing import Outputs, run_model
from qlego_core.training.usage import Facts, Usage, usage_of

_MOST_SECONDS = 30.0  # of `Plan.seconds`, which also counts a gradient
_FEWEST_SAMPLES, _MOST_SAMPLES, _SAMPLES_FOR_SIGNAL = 8, 2000, 64
_REPEATS = 32


class Score(BaseModel):
    """With a 95% interval, which holds both the choice of samples and the shots."""

    metric: str
    value: float
    low: float
    high: float


class Preview(BaseModel):
    """From so many `samples`, on the `twin` described. `forecast` is for all of them.

    `signal` is how far the outputs differ between samples, and `shot_noise` how far they differ
    between evaluations of one: both as root mean squares.
    """

    twin: str
    samples: int
    score: Score | None = None
    test: Scores | None = None
    forecast: Usage | None = None
    signal: float | None = None
    shot_noise: float | None = None

    def facts(self) -> Facts:
        facts: Facts = [("Twin", self.twin)]
        if score := self.score:
            interval = f"95% interval {score.low:.3f} to {score.high:.3f}"
            words = f"{score.value:.3f} ({interval}) on {count(self.samples, 'sample')}"
            facts.append((f"Its {METRICS[score.metric]}", words))
        if self.signal is not None and self.shot_noise:
            facts.append(("Signal", f"{self.signal / self.shot_noise:.3g} times the shot noise"))
        return facts + (self.forecast.facts("Expected") if self.forecast else [])


def preview(
    assembly: Assembly, x: Floats | None, y: Array | None, progress: Progress
) -> Preview | None:
    """For a remote backend. A model that isn't trained has no `x`, and gets random features."""
    model, real = assembly.model.eval(), assembly.executor
    if not (real and real.remote and isinstance(model, CircuitModel)):
        return None
    if x is None and assembly.solution:
        return None
    twins, executor = real.remote.twins_for(real.sent, real.noise), real.on_twin()
    random = np.random.default_rng(0).standard_normal((_SAMPLES_FOR_SIGNAL, assembly.width))
    features: Floats = random.astype(np.float32) if x is None else x
    seconds = twins.seconds(_SAMPLES_FOR_SIGNAL) / _SAMPLES_FOR_SIGNAL * model.circuits_a_sample
    size = min(len(features), _MOST_SAMPLES, int(_MOST_SECONDS / max(seconds, 1e-9)))
    if size < min(len(features), _FEWEST_SAMPLES):
        return Preview(twin="too slow to simulate in a dry run", samples=0)
    rows = np.sort(np.random.default_rng(0).permutation(len(features))[:size])
    found = Preview(twin=twins.description, samples=size)
    if x is not None:
        outputs = run_model(replace(assembly, executor=executor), x[rows])
        found.forecast = _for_all(assembly, outputs, size, len(x)) if real.auto_shots else None
        if y is not None:
            found.test = assembly.objective.score(outputs.values, y[rows])
            found.score = _score(
                assembly.objective, outputs.values, Part(x, y, y).take(rows), found.test
            )
    if size >= _FEWEST_SAMPLES:
        some = features[rows[np.linspace(0, size - 1, min(size, _SAMPLES_FOR_SIGNAL), dtype=int)]]
        found.signal, found.shot_noise = _signal(model, executor, some, assembly.objective)
        if found.signal < found.shot_noise:
            progress.warn(_drowned(found.signal / found.shot_noise, real, trained=x is not None))
    return found


def _for_all(assembly: Assembly, outputs: Outputs, size: int, samples: int) -> Usage | None:
    """The rehearsal's purchases, in proportion."""
    usage, executor, model = outputs.usage, assembly.executor, assembly.model
    if size == samples or not (usage and executor and isinstance(model, CircuitModel)):
        return usage
    bought = [
        (each.shots, rows)
        for each in usage.rounds
        for rows in assembly.requests(math.ceil(each.samples * samples / size))
    ]
    doubtful = round((usage.doubtful or 0) * samples / size)
    return usage_of(executor, bought, model.circuits_a_sample, doubtful)


def _score(objective: Objective, outputs: Floats, samples: Part, scores: Scores) -> Score:
    value = getattr(scores, objective.tracked)
    intervals = score_intervals(objective, outputs, samples, scores)
    low, high = intervals.get(objective.tracked, (value, value))
    return Score(metric=objective.tracked, value=value, low=low, high=high)


@torch.no_grad()
def _signal(
    model: CircuitModel, executor: Executor, x: Floats, objective: Objective
) -> tuple[float, float]:
    assert executor.shots is not None
    measured = executor.sample(*model.slots(torch.tensor(x)), _REPEATS * executor.shots, _REPEATS)
    values = measured.raw if measured.mitigated is None else measured.mitigated
    repeats = np.moveaxis(values.reshape(-1, _REPEATS, values.shape[-1]), 1, 0)
    outputs = np.array([outputs_of(model, executor, each) for each in repeats], np.float64)
    if objective.decides:
        outputs -= outputs.mean(axis=2, keepdims=True)
    noise = outputs.var(axis=0, ddof=1).mean()
    signal = outputs.mean(axis=0).var(axis=0, ddof=1).mean() - noise / _REPEATS
    return math.sqrt(max(0.0, signal)), math.sqrt(noise)


def _drowned(ratio: float, executor: Executor, *, trained: bool) -> str:
    weights = "" if trained else ", at its initial weights,"
    return (
        f"On the twin{weights} the signal lies under the shot noise: the outputs differ between "
        f"samples by {ratio:.2f} of what {count(executor.shots or 0, 'shot')} add, so the result "
        f"would be mostly noise. Raise {setting('shots')}, or use a circuit with fewer "
        "two-qubit gates."
    )
