"""Diagnosing a run from its folder alone. All circuits run on `sim`, so nothing is ever billed."""

from collections.abc import Callable

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.analysis.diagnosis import findings, plateau, refits, remarks
from qlego_core.analysis.diagnosis.planning import Step, share_out
from qlego_core.analysis.diagnosis.results import Diagnosis, Finding, Theory
from qlego_core.analysis.diagnosis.shots import measure_shots, runs_a_sample
from qlego_core.features.extraction import Part
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import ON_SIM, Target, restore_assembly
from qlego_core.training import theory
from qlego_core.training.assembly import Assembly
from qlego_core.training.surface import OWN_WEIGHTS_SECONDS, Surface

_VALUES_ALONE = 0.35  # the cost of expectations, as a share of that with their gradient
_LEAST_DRAWS = 16
_WIDTHS_SHARE = 1 / 3  # of the time, at most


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
            self._widths = plateau.at_widths(self._assembly) if assembly.executor else []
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
        self.diagnosis = Diagnosis(
            run=str(folder.path),
            blocks=folder.manifest.summary.blocks | {"backend": assembly.backend.name},
            executed_on=self._executed_on(),
            seed=seed,
            not_measured=remarks.omissions(assembly, self._parts, skipped, enough),
            notes=remarks.notes(assembly, folder.manifest.config, self._trained.lr),
        )

    def run(self, progress: Progress = SILENT) -> Diagnosis:
        planned = zip(self.steps, self._measurements.values(), strict=True)
        for step, measure in progress.track(list(planned), "Diagnosing"):
            if step.samples:
                measure(step.samples)
        self.diagnosis.findings = self._findings()
        self.diagnosis.notes += remarks.broken_bounds(self.diagnosis)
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
