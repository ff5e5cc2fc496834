"""Diagnosing a run from its folder alone. All circuits run on `sim`, so nothing is ever billed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.analysis.diagnosis import findings, plateau, refits
from qlego_core.analysis.diagnosis.results import Diagnosis, Finding, Theory
from qlego_core.analysis.diagnosis.shots import measure_shots, runs_a_sample
from qlego_core.features.extraction import Part, Parts
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import ON_SIM, Target, restore_assembly
from qlego_core.runs.widths import at_widths
from qlego_core.training import theory
from qlego_core.training.assembly import Assembly
from qlego_core.training.spec import RunSpec
from qlego_core.training.surface import OWN_WEIGHTS_SECONDS, Surface

_VALUES_ALONE = 0.35  # the cost of expectations, as a share of that with their gradient
_LEAST_DRAWS = 16
_WIDTHS_SHARE = 1 / 3  # of the time, at most


@dataclass(frozen=True)
class Step:
    """A measurement that takes `seconds_each` a sample, and needs `least` to `most` samples."""

    name: str
    seconds_each: float
    least: int
    most: int
    samples: int = 0

    @property
    def least_seconds(self) -> float:
        return min(self.least, self.most) * self.seconds_each


def share_out(steps: Sequence[Step], seconds: float) -> list[Step]:
    """The steps with their samples, which are 0 for those that don't fit.

    Steps are chosen, cheapest first, while their minimum number of samples fits in the time. The
    remaining time is then divided equally among them.
    """
    admitted = []
    for step in sorted(steps, key=lambda step: step.least_seconds):
        if step.least_seconds <= seconds:
            admitted.append(step)
            seconds -= step.least_seconds
    samples = {}
    # What a cheap step can't use goes to the more expensive ones after it.
    for done, step in enumerate(sorted(admitted, key=lambda step: step.most * step.seconds_each)):
        more = int(seconds / (len(admitted) - done) / step.seconds_each)
        samples[step.name] = min(step.most, step.least + more)
        seconds -= max(0, samples[step.name] - step.least) * step.seconds_each
    return [replace(step, samples=samples.get(step.name, 0)) for step in steps]


class Examination:
    """Planned when it is made, and measured by `run`. `limit` caps each measurement's samples."""

    def __init__(
        self,
        folder: RunFolder,
        target: Target = ON_SIM,
        *,
        seconds: float,
        seed: int = 0,
        limit: int | None = None,
    ) -> None:
        self._folder, self._parts, self._trained = folder, folder.parts(), folder.trained()
        assembly = restore_assembly(folder, target)
        _refuse_other_simulators(assembly)
        # A run made on a device is still judged at its own shots.
        self._shots = target.shots or folder.manifest.config.shots or assembly.spec.shots
        self._assembly = assembly.with_settings(seed=seed)
        self._surface = Surface(self._assembly)
        self._descends = not assembly.solution
        self._widths = []
        if self._descends:
            self._initial = self._surface.flat(self._trained.initial)
            self._kept = self._surface.flat(self._trained.best)
            self._widths = at_widths(self._assembly, folder.path) if assembly.executor else []
        all_widths = kept_widths = _LEAST_DRAWS * self._draw_seconds()
        dropped = []
        while len(self._widths) > 1 and kept_widths > _WIDTHS_SHARE * seconds:
            dropped.append(self._widths.pop().spec.qubits)
            kept_widths = _LEAST_DRAWS * self._draw_seconds()
        self._measurements = self._offered(limit)
        self.steps = share_out(list(self._measurements), seconds)
        skipped = [step.name for step in self.steps if not step.samples]
        skipped += [f"Gradient variance at {qubits} qubits" for qubits in reversed(dropped)]
        enough = sum(step.least_seconds for step in self.steps) + all_widths - kept_widths
        enough = max(enough, all_widths / _WIDTHS_SHARE)
        omitted = _omissions(assembly, self._parts, skipped, enough)
        if len(self._widths) + len(dropped) == 1:
            omitted.append(
                "Gradient variance at other widths: the head doesn't fit them, or the run was "
                "saved without them. Building it again would import code that the run names."
            )
        self.diagnosis = Diagnosis(
            run=str(folder.path),
            blocks=folder.manifest.summary.blocks | {"backend": assembly.backend.name},
            executed_on=self._executed_on(),
            seed=seed,
            not_measured=omitted,
            notes=_notes(assembly, folder.manifest.config, self._trained.lr),
        )

    def run(self, progress: Progress = SILENT) -> Diagnosis:
        planned = zip(self.steps, self._measurements.values(), strict=True)
        for step, measure in progress.track(list(planned), "Diagnosing"):
            if step.samples:
                measure(step.samples)
        self.diagnosis.findings = self._findings()
        self.diagnosis.notes += _broken_bounds(self.diagnosis)
        return self.diagnosis

    def _offered(self, limit: int | None) -> dict[Step, Callable[[int], None]]:
        """The measurements that apply to this run, in the order in which they need each other."""
        each, parts = self._surface.gradient_seconds, (self._parts.train, self._parts.test)
        train, test, held_out = (min(len(p), limit or len(p)) for p in (*parts, self._held_out))
        descent, values = refits.STEPS * each, _VALUES_ALONE * each
        offered: dict[Step, Callable[[int], None]] = {}
        if executor := self._assembly.executor:
            passes = runs_a_sample(executor.circuit.columns) * sum(self._assembly.requests(1))
            shots = Step("τ and shot error", passes * values, 10, min(1024, held_out))
            offered[shots] = self._measure_shots
        if not self._descends:
            return offered
        if self._widths:
            draws = Step("Gradient variance", self._draw_seconds(), _LEAST_DRAWS, 64)
            offered[draws] = self._measure_variance
        constants = theory.sample_seconds(self._surface), theory.LEAST_SAMPLES
        noise_fit = refits.SIGN_DRAWS * descent
        offered |= {
            Step("L and β", *constants, min(theory.MOST_SAMPLES, train)): self._measure_theory,
            Step("Optimisation error", descent, 64, min(4096, train)): self._measure_error,
        }
        if not self._assembly.objective.decides:
            return offered
        offered[Step("Rademacher complexity", noise_fit, 64, min(2048, train))] = self._measure_fit
        if test:
            most = min(4096, max(train, test))
            offered[Step("Train-test gap", 2 * values, 32, most)] = self._measure_gap
        return offered

    def _measure_shots(self, samples: int) -> None:
        x, _ = self._draw(self._held_out, samples)
        self.diagnosis.shots = measure_shots(
            self._surface, x, self._shots, decides=self._assembly.objective.decides
        )

    def _measure_variance(self, draws: int) -> None:
        x, _ = self._draw(self._parts.train, draws)
        x, seed = x[torch.arange(draws) % len(x)], self._seed("random weights")
        variances = {a.spec.qubits: plateau.gradient_variance(a, x, seed) for a in self._widths}
        self.diagnosis.gradient_variance = plateau.variance_trend(variances, draws)

    def _measure_theory(self, samples: int) -> None:
        found = theory.measure_constants(self._assembly, self._parts.train, self._trained, samples)
        steps, shots = self._trained.history[-1].steps, self.diagnosis.shots
        tau = shots.tau if shots else None if self._shots or self._surface.noise else 0.0
        result = self.diagnosis.theory = Theory(
            samples=samples,
            L=found.lipschitz,
            beta=found.smoothness,
            tau=tau,
            R=found.radius,
            T=steps,
        )
        if found.radius and found.lipschitz:
            result.learning_rate = found.learning_rate(steps)
            result.theorem3_bound = found.theorem3_bound(steps)
            result.theorem4_bound = None if tau is None else found.theorem4_bound(steps, tau)

    def _measure_error(self, samples: int) -> None:
        x, y = self._draw(self._parts.train, samples)
        self.diagnosis.optimisation = refits.optimisation_error(
            self._surface, self._initial, self._kept, x, y, self._assembly.objective
        )

    def _measure_fit(self, samples: int) -> None:
        train, seed = self._parts.train, self._seed("signs")
        self.diagnosis.complexity = refits.head_complexity(
            self._surface, self._initial, *self._draw(train, samples), len(train), seed
        )

    def _measure_gap(self, samples: int) -> None:
        train, test = (self._draw(part, samples) for part in (self._parts.train, self._parts.test))
        self.diagnosis.gap = refits.train_test_gap(self._surface, self._kept, train, test)

    def _findings(self) -> list[Finding]:
        manifest, objective = self._folder.manifest, self._assembly.objective
        trend, shots = self.diagnosis.gradient_variance, self.diagnosis.shots
        found = []
        if self._descends:
            found.append(findings.weights_finding(self._trained, self._surface.names))
        if trend and trend.plateau is not None:
            entangler = manifest.config.options.get("head.entangler")
            found.append(findings.plateau_finding(trend, entangler))
        if self._assembly.executor and self._descends:
            found.append(findings.saturation_finding(self._parts))
        found.append(findings.outliers_finding(self._parts.train.x))
        tested, logits = self._folder.tested()
        if len(tested):
            found.append(findings.collapse_finding(objective, logits, tested.y))
            found += findings.probe_findings(objective, manifest.summary, tested.y)
        margins = shots and objective.decides and self._descends
        return found + ([findings.shots_finding(shots)] if shots and margins else [])

    def _executed_on(self) -> str:
        if self._assembly.executor is None:
            return self._assembly.executed_on()
        words, name = self._surface.executor().plan(1).executed_on, self._assembly.backend.name
        return words if name == "sim" else f"the twin of {name}, {words}; no job is submitted"

    @property
    def _held_out(self) -> Part:
        return next(
            p for p in (self._parts.test, self._parts.validation, self._parts.train) if len(p)
        )

    def _draw_seconds(self) -> float:
        return sum(Surface(a).gradient_seconds + OWN_WEIGHTS_SECONDS for a in self._widths)

    def _draw(self, part: Part, samples: int) -> tuple[Tensor, Tensor]:
        return theory.draw_samples(self._assembly.objective, part, samples, self._seed("samples"))

    def _seed(self, purpose: str) -> int:
        return derive_seed(self._assembly.spec.seed, purpose)


def _refuse_other_simulators(assembly: Assembly) -> None:
    executor, name = assembly.executor, assembly.backend.name
    if name != "sim" and not (executor and executor.remote):
        cause = "has no twin" if executor else "would have no circuit to run"
        raise QlegoError(
            f"diagnose runs thousands of circuits, so it uses sim or a device's twin, and {name} "
            f"{cause}. Leave {setting('backend')} out."
        )


def _omissions(
    assembly: Assembly, parts: Parts, skipped: Sequence[str], enough: float
) -> list[str]:
    """`skipped` are the measurements that there was no time for, and `enough` seconds fit all."""
    omitted = [
        "Theorem 1's source-data term, √(C(F_c)/|D_A|), is not measured: it needs the data that "
        "the feature block was pre-trained on, and the complexity of that block's whole class."
    ]
    if skipped:
        omitted.append(
            f"{'; '.join(skipped)}: too slow here. {setting('seconds', math.ceil(enough))} allows "
            "it all."
        )
    if not assembly.objective.decides:
        omitted.append(
            "Theorem 2's complexity and gap, and the shots that margins need: they need classes."
        )
    if not len(parts.test):
        omitted.append("The train-test gap, collapse and the probe: there is no test split.")
    if assembly.executor is None:
        omitted.append("Plateaus, saturation and shots: the head runs no circuit.")
    elif assembly.solution:
        omitted.append(
            "The theorems' constants, plateaus and the shots that margins need: they are about "
            "gradient descent and a linear readout, and this head is fitted by solving."
        )
    return omitted


def _notes(assembly: Assembly, stored: RunSpec, lr: float) -> list[str]:
    """`stored` and `lr` are what the run was trained with."""
    found = []
    if not assembly.solution:
        found.append(
            f"This run used plain SGD at {lr:.3g}: Eq. 9 with the constants of its pilot. That "
            "rate falls as 1/T, so more epochs take the weights no farther."
            if stored.lr == "theorem3"
            else f"Theorems 3 and 4 assume plain SGD at Eq. 9's rate, and this run used Adam at "
            f"{lr:.3g}. Training with {setting('lr', 'theorem3')} follows them."
        )
    if assembly.executor and assembly.backend.name == "sim" != stored.backend:
        found.append(
            f"The run used {stored.backend}, and these figures leave out any noise of its own. "
            f"For a device, {setting('backend')} diagnoses its twin, at no cost."
        )
    return found


def _broken_bounds(diagnosis: Diagnosis) -> list[str]:
    theory, seen = diagnosis.theory, diagnosis.optimisation
    if not (theory and seen):
        return []
    bounds = {"Theorem 3's": theory.theorem3_bound, "Theorem 4's": theory.theorem4_bound}
    broken = [name for name, bound in bounds.items() if bound is not None and seen.error > bound]
    if not broken:
        return []
    return [
        f"The observed error is above {' and '.join(broken)} figure. A bound in R speaks only of "
        f"weights within R = {theory.R:.3g} of the initial ones, and the better weights lie "
        f"{seen.distance:.3g} from them."
    ]
