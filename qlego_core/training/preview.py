"""Rehearsals on a device's twin: before a run for what to expect, and after it to compare."""

import math
from dataclasses import replace

import numpy as np
import torch
from pydantic import BaseModel

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.circuit.noise import Noise
from qlego_core.data.words import count
from qlego_core.execution.executor import Executor
from qlego_core.features.extraction import Part
from qlego_core.remote import Layout
from qlego_core.remote.twins import Twins
from qlego_core.training.adaptive import outputs_of
from qlego_core.training.assembly import Assembly
from qlego_core.training.intervals import score_intervals
from qlego_core.training.metrics import METRICS, Scores
from qlego_core.training.model import CircuitModel
from qlego_core.training.objectives import Objective
from qlego_core.training.testing import run_circuit, run_model
from qlego_core.training.usage import Facts, Usage, usage_of

_MOST_SECONDS = 30.0  # of `Plan.seconds`, which also counts a gradient
_FEWEST_SAMPLES, _MOST_SAMPLES, _SAMPLES_FOR_SIGNAL = 8, 2000, 64
_REPEATS, _MOST_POINTS = 32, 400


class Score(BaseModel):
    """With a 95% interval, which holds both the choice of samples and the shots."""

    metric: str
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} (95% interval {self.low:.3f} to {self.high:.3f})"


class Preview(BaseModel):
    """From so many `samples`, on the `twin` described. `forecast` is for all of them.

    `noisier_score` is that under as much more noise as real chips have shown. `signal` is how far
    the outputs differ between samples, and `shot_noise` how far they differ between evaluations of
    one: both as root mean squares.
    """

    twin: str
    samples: int
    score: Score | None = None
    noisier_score: Score | None = None
    test: Scores | None = None
    forecast: Usage | None = None
    signal: float | None = None
    shot_noise: float | None = None

    def facts(self) -> Facts:
        facts: Facts = [("Twin", self.twin)]
        if score := self.score:
            facts += [
                (f"Its {METRICS[score.metric]}", f"{score} on {count(self.samples, 'sample')}")
            ]
        if score := self.noisier_score:
            facts += [("Noisier twin", f"{score}, with the excess noise that real chips showed")]
        if self.signal is not None and self.shot_noise:
            facts += [("Signal", f"{self.signal / self.shot_noise:.3g} times the shot noise")]
        return facts + (self.forecast.facts("Expected") if self.forecast else [])


class TwinComparison(BaseModel):
    """A device's expectations against those of the `twin` described, both before mitigation.

    `signal` has the share of the noiseless values that the "device", the "twin" and any "noisier
    twin" kept, as the slope of a line through 0. `gap` is the root mean square of measured less
    rehearsed, and `shot_noise` what shots alone would make it. `points` are some of those pairs.
    """

    twin: str
    samples: int
    signal: dict[str, float]
    gap: float
    shot_noise: float
    points: list[tuple[float, float]]

    def facts(self) -> Facts:
        kept = ", ".join(f"{share:.0%} on the {name}" for name, share in self.signal.items())
        gap = (
            f"the expectations of {count(self.samples, 'sample')} differ by {self.gap:.3f} (RMS), "
            f"where shots alone would give {self.shot_noise:.3f}"
        )
        return [("Against the twin", gap), ("Signal kept", kept or None)]


def preview(
    assembly: Assembly, x: Floats | None, y: Array | None, progress: Progress
) -> Preview | None:
    """For a remote backend. A model that isn't trained has no `x`, and gets random features."""
    model, real = assembly.model.eval(), assembly.executor
    if not (real and real.remote and isinstance(model, CircuitModel)):
        return None
    if x is None and assembly.solution:
        return None
    twins = real.remote.twins_for(real.sent, real.noise)
    random = np.random.default_rng(0).standard_normal((_SAMPLES_FOR_SIGNAL, assembly.width))
    features: Floats = random.astype(np.float32) if x is None else x
    rows = _affordable_rows(twins, real, model, len(features))
    if len(rows) < min(len(features), _FEWEST_SAMPLES):
        return Preview(twin="too slow to simulate in a dry run", samples=0)
    found, objective = Preview(twin=twins.description, samples=len(rows)), assembly.objective
    if x is not None:
        outputs = run_model(_on(twins, assembly), x[rows])
        if real.auto_shots and outputs.usage:
            found.forecast = _scaled_up(assembly, outputs.usage, len(rows), len(x))
        if y is not None:
            part = Part(x, y, y).take(rows)
            found.test = objective.score(outputs.values, part.y)
            found.score = _score(objective, outputs.values, part)
            if noisier := twins.noisier():
                values = run_model(_on(noisier, assembly), part.x).values
                found.noisier_score = _score(objective, values, part)
    if len(rows) >= _FEWEST_SAMPLES:
        some = features[np.random.default_rng(0).permutation(rows)[:_SAMPLES_FOR_SIGNAL]]
        found.signal, found.shot_noise = _signal(model, real.on_twin(twins), some, objective)
        if found.signal < found.shot_noise:
            progress.warn(_drowned(found.signal / found.shot_noise, real, trained=x is not None))
    return found


def compare_with_twin(
    assembly: Assembly, x: Floats, measured: Floats | None
) -> TwinComparison | None:
    """For what a billed device `measured`, on as many samples as its twin can afford."""
    model, real = assembly.model, assembly.executor
    if measured is None or not (real and real.remote and real.billing.billed):
        return None
    assert isinstance(model, CircuitModel)
    twins = real.remote.twins_for(real.sent, real.noise)
    if not len(rows := _affordable_rows(twins, real, model, len(x))):
        return None

    def exact(on: Twins) -> Floats:
        found = run_circuit(_on(on, assembly, exact=True), x[rows])
        return (found.values if found.unmitigated is None else found.unmitigated).ravel()

    values = {"device": measured[rows].ravel(), "twin": exact(twins)}
    if noisier := twins.noisier():
        values["noisier twin"] = exact(noisier)
    ideal = exact(Twins(real.sent, Layout(noises=[Noise()]), False))
    sampled = run_model(_on(twins, assembly), x[rows]).expectations
    assert sampled is not None
    points = np.column_stack([values["device"], values["twin"]]).astype(float).round(4)
    scale = float(ideal @ ideal)
    return TwinComparison(
        twin=twins.description,
        samples=len(rows),
        signal={name: float(own @ ideal) / scale for name, own in values.items() if scale},
        gap=np.sqrt(np.mean((values["device"] - values["twin"]) ** 2)),
        shot_noise=np.sqrt(np.mean((sampled.ravel() - values["twin"]) ** 2)),
        points=np.random.default_rng(0).permutation(points)[:_MOST_POINTS].tolist(),
    )


def _on(twins: Twins, assembly: Assembly, *, exact: bool = False) -> Assembly:
    assert assembly.executor is not None
    executor = assembly.executor.on_twin(twins)
    executor.shots = None if exact else executor.shots
    return replace(assembly, executor=executor)


def _affordable_rows(twins: Twins, executor: Executor, model: CircuitModel, samples: int) -> Ints:
    """All of the samples, or on a slow twin a random few."""
    seconds = twins.seconds(_SAMPLES_FOR_SIGNAL, executor.shots) / _SAMPLES_FOR_SIGNAL
    size = min(_MOST_SAMPLES, int(_MOST_SECONDS / max(seconds * model.circuits_a_sample, 1e-9)))
    return np.sort(np.random.default_rng(0).permutation(samples)[:size])


def _scaled_up(assembly: Assembly, usage: Usage, rehearsed: int, samples: int) -> Usage:
    """What automatic shots bought for the samples that were rehearsed, in proportion for all."""
    if rehearsed == samples:
        return usage
    assert assembly.executor is not None and isinstance(assembly.model, CircuitModel)
    bought = [
        (each.shots, rows)
        for each in usage.rounds
        for rows in assembly.requests(math.ceil(each.samples * samples / rehearsed))
    ]
    doubtful = round((usage.doubtful or 0) * samples / rehearsed)
    return usage_of(assembly.executor, bought, assembly.model.circuits_a_sample, doubtful)


def _score(objective: Objective, outputs: Floats, samples: Part) -> Score:
    scores = objective.score(outputs, samples.y)
    value = getattr(scores, objective.tracked)
    intervals = score_intervals(objective, outputs, samples, scores)
    low, high = intervals.get(objective.tracked, (value, value))
    return Score(metric=objective.tracked, value=value, low=low, high=high)


@torch.no_grad()
def _signal(
    model: CircuitModel, executor: Executor, x: Floats, objective: Objective
) -> tuple[float, float]:
    assert executor.shots is not None
    slots = model.slots(torch.tensor(x))
    values = executor.sample(*slots, _REPEATS * executor.shots, _REPEATS).values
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
