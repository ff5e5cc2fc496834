"""Running one circuit on one backend, as a differentiable torch function of its slots."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Samples
from qlego_core.execution.autograd import Angled, FirstOrder, any_order, as_array, like, transformed
from qlego_core.execution.billing import Billing
from qlego_core.execution.lowered import Lowered, runner_for
from qlego_core.execution.outcomes import Outcomes
from qlego_core.execution.shifts import parameter_shift, shifted_angles, spsa
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.registry.making import Block, make_block
from qlego_core.remote import Measured, RemoteBackend

_SHIFTS = ("parameter-shift", "spsa")


class Executor:
    """A circuit with its backend, noise, shots and gradient method, checked against each other.

    With `auto_shots`, a test or a prediction chooses its own shots by calling `sample`.
    """

    _first: Executor | None = None
    _twin: Executor | None = None
    auto_shots = _on_twin = False

    def __init__(
        self,
        circuit: Circuit,
        backend: Block[Backend],
        *,
        noise: Noise,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int = 0,
        auto_shots: bool = False,
    ) -> None:
        self.circuit, self.backend, self.noise, self.seed = circuit, backend, noise, seed
        instance = backend.instance
        self.shots = shots or instance.default_shots
        local_default = "exact" if instance.differentiates else "parameter-shift"
        self.gradient = gradient or ("offline" if self.remote else local_default)
        self.auto_shots = auto_shots
        self.restart("start")
        instead = f"Leave it out, or use {setting('backend', 'sim')}."
        if noise and not instance.applies_noise:
            raise QlegoError(
                f"The backend {backend.name} can't apply {setting('noise')}. {instead}"
            )
        if self.shots and not (instance.samples_shots or instance.default_shots):
            raise QlegoError(
                f"The backend {backend.name} can't sample {setting('shots')}. {instead}"
            )
        if circuit.counts_shots and not self.shots:
            raise QlegoError(f"Counts and Samples need shots, such as {setting('shots', 1024)}.")
        if self.gradient == "exact" and not instance.differentiates:
            raise QlegoError(
                f"The backend {backend.name} has no exact gradient. "
                f"Use {setting('gradient', 'parameter-shift')}, spsa, twin or offline."
            )
        if auto_shots and not self.remote and instance.default_shots:
            raise QlegoError(f"The backend {backend.name} takes only a number of shots. {instead}")
        if auto_shots and self.remote and self.gradient != "offline":
            raise QlegoError(
                f"{setting('shots', 'auto')} is for testing and predicting, and a gradient on the "
                f"device needs a number. Give one, or use {setting('gradient', 'offline')}."
            )

    def __getstate__(self) -> dict[str, Any]:
        derived = ("lowered", "angled", "billing")
        return {k: v for k, v in self.__dict__.items() if k not in derived}

    def with_circuit(self, circuit: Circuit) -> Executor:
        """Another circuit, under this one's cap and in its journal and its stream of seeds."""
        other = Executor(
            circuit,
            self.backend,
            noise=self.noise,
            shots=self.shots,
            gradient=self.gradient,
            seed=self.seed,
        )
        other._first = self._first or self
        return other

    def on_twin(self) -> Executor:
        """A copy whose `measure` and `sample` rehearse on the device's twins, and send nothing."""
        other = copy.copy(self)
        other._on_twin = True
        return other

    @cached_property
    def billing(self) -> Billing:
        return Billing(self)

    @property
    def measures(self) -> bool:
        """Whether it has `measure` and `sample`."""
        return self.billing.measures

    @cached_property
    def lowered(self) -> Lowered:
        basic = self.gradient != "exact"
        return Lowered(self.circuit, self.billing.runs_on, self.noise, basic=basic)

    @cached_property
    def angled(self) -> Angled:
        basic = Lowered(self.lowered.circuit, self.billing.runs_on, self.noise, basic=True)
        return Angled(self, basic)

    @property
    def sent(self) -> Circuit:
        """The circuit as the backend gets it."""
        return self.lowered.sent

    @property
    def remote(self) -> RemoteBackend | None:
        return self.billing.remote

    @property
    def twin(self) -> Executor:
        """`sim` with the device's calibrated noise, and exact values."""
        noise = self.billing.twin_noise
        if self._twin is None or self._twin.noise is not noise:
            sim = make_block("backend", "sim", {})
            self._twin = Executor(self.circuit, sim, noise=noise, seed=self.seed)
        return self._twin

    def rehearsal(self) -> Executor:
        """The twin with these shots: what the backend would give, for nothing."""
        twin = self.twin
        return Executor(
            self.circuit, twin.backend, noise=twin.noise, shots=self.shots, seed=self.seed
        )

    @property
    def for_training(self) -> Executor:
        return self.twin if self.gradient == "offline" else self

    def restart(self, *purpose: object) -> None:
        """Begin a named stream of seeds, so that a resumed run repeats its requests exactly."""
        self._stream, self._requests = derive_seed(self.seed, *purpose), 0
        if self._twin:
            self._twin.restart(*purpose)

    def plan(self, batch: int) -> Plan:
        circuit = self.lowered.circuit
        per_sample = np.zeros((batch, circuit.sample_slots), np.float32)
        shared = np.zeros(circuit.shared_slots, np.float32)
        request = Request(circuit, per_sample, shared, noise=self.noise, shots=self.shots)
        return self.lowered.runner.plan(request)

    def rows_per_sample(self, *, per_sample: bool, shared: bool) -> int:
        """The circuits that the backend runs for one sample's gradient in those slots."""
        if self.gradient == "parameter-shift":
            circuit = self.lowered.circuit
            return 1 + 2 * len(shifted_angles(circuit, per_sample=per_sample, shared=shared))
        return {"spsa": 3, "offline": 0}.get(self.gradient, 1)

    def next_request(self, circuit: Circuit, per_sample: Floats, shared: Floats) -> Request:
        """The next request of the stream."""
        first = self._first or self
        if not self._on_twin:
            first.billing.admit(len(per_sample))
        first._requests += 1
        seed = derive_seed(first._stream, first._requests)
        return Request(circuit, per_sample, shared, noise=self.noise, shots=self.shots, seed=seed)

    def measure(self, per_sample: Tensor, shared: Tensor) -> Measured:
        """The outputs, before and after mitigation."""
        measured = self.sample(per_sample, shared, self.shots, 1)
        return _each(measured, lambda values: self.lowered.read(torch.from_numpy(values)).numpy())

    def sample(
        self, per_sample: Tensor, shared: Tensor, shots: int | None, groups: int
    ) -> Measured:
        """What `lowered.read` takes, with a row for each of so many groups of each row's shots."""
        lowered = self.lowered
        request = replace(self._request(*lowered.fill(per_sample, shared)), shots=shots)
        joint = lowered.runner if isinstance(lowered.runner, Outcomes) else None
        sent = joint.request(request) if joint else request
        measured = self.billing.measure(sent, groups, on_twin=self._on_twin)
        each = replace(request, shots=shots and shots // groups)
        return _each(measured, partial(joint.read, each)) if joint else measured

    def __call__(self, per_sample: Tensor, shared: Tensor) -> Tensor:
        """The outputs, (batch, columns), in the dtype and on the device of `per_sample`."""
        if self.circuit.counts_shots:
            per_sample, shared = per_sample.detach(), shared.detach()
        special = transformed(per_sample, shared)
        tracked = torch.is_grad_enabled() and (per_sample.requires_grad or shared.requires_grad)
        trains = tracked or (special and torch.is_grad_enabled() and not self.circuit.counts_shots)
        executor = self.for_training if trains else self
        if not per_sample.shape[0]:
            return executor._nothing(per_sample, shared)
        lowered = executor.lowered
        per_sample, shared = lowered.fill(per_sample, shared)
        if special:
            values = any_order(executor, per_sample, shared)
        elif tracked:
            values = FirstOrder.apply(executor, per_sample, shared)
        else:
            values = like(lowered.runner.run(self._request(per_sample, shared)), per_sample)
        return lowered.read(values)

    def differentiate(self, per_sample: Tensor, shared: Tensor) -> tuple[Floats, Pullback]:
        """The values of the lowered circuit, given its slots, and their pullback."""
        runner, request = self.lowered.runner, self._request(per_sample, shared)
        if self.gradient == "twin":
            twin, on_twin = self.derived_from(runner, request)
            return runner.run(request), twin.run_with_vjp(on_twin)[1]
        wanted = per_sample.requires_grad, shared.requires_grad
        return self.with_pullback(runner, request, request.circuit, wanted)

    def derived_from(self, runner: Backend, request: Request) -> tuple[Backend, Request]:
        """Where this request's derivatives come from. Only shifted circuits have shots."""
        if self.gradient == "twin":
            noise = self.twin.noise
            runner = runner_for(self.twin.backend.instance, request.circuit, noise)
            request = replace(request, noise=noise)
        return runner, request if self.gradient in _SHIFTS else replace(request, shots=None)

    def with_pullback(
        self, runner: Backend, request: Request, slots_of: Circuit, wanted: Sequence[bool]
    ) -> tuple[Floats, Pullback]:
        """`wanted` says whether the per-sample and the shared slots of `slots_of` need one."""
        if self.gradient not in _SHIFTS:
            return runner.run_with_vjp(request)
        columns = shifted_angles(slots_of, per_sample=wanted[0], shared=wanted[1])
        return (spsa if self.gradient == "spsa" else parameter_shift)(runner, request, columns)

    def _request(self, per_sample: Tensor, shared: Tensor) -> Request:
        dtype = per_sample.dtype
        rows, vector = as_array(per_sample, dtype), as_array(shared, dtype)
        return self.next_request(self.lowered.circuit, rows, vector)

    def _nothing(self, per_sample: Tensor, shared: Tensor) -> Tensor:
        """No samples: no rows, and gradients of zero. It takes a seed as any request does."""
        (self._first or self)._requests += 1
        each = self.shots if isinstance(self.circuit.observables[0], Samples) else None
        nothing = per_sample.sum(dim=1, keepdim=True) + shared.sum().to(per_sample)
        return nothing.expand(0, self.circuit.columns * (each or 1))


def _each(measured: Measured, change: Callable[[Floats], Floats]) -> Measured:
    mitigated = None if measured.mitigated is None else change(measured.mitigated)
    return Measured(change(measured.raw), mitigated)
