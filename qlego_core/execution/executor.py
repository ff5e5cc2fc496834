"""Running one circuit on one backend, as a differentiable torch function of its slots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.execution.shifts import parameter_shift, shifted_angles, spsa
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.registry.making import Block, make_block
from qlego_core.remote import Estimate, RemoteBackend
from qlego_core.remote.caps import authorise
from qlego_core.remote.identity import model_journal


class Executor:
    """A circuit with its backend, noise, shots and gradient method, checked against each other."""

    def __init__(
        self,
        circuit: Circuit,
        backend: Block[Backend],
        *,
        noise: Noise,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int = 0,
    ) -> None:
        self.circuit, self.backend, self.noise, self.seed = circuit, backend, noise, seed
        instance = backend.instance
        self.shots = shots or instance.default_shots
        local_default = "exact" if instance.differentiates else "parameter-shift"
        self.gradient = gradient or ("offline" if self.remote else local_default)
        self._authorised: Backend | None = None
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
        if self.gradient == "exact" and not instance.differentiates:
            raise QlegoError(
                f"The backend {backend.name} has no exact gradient. "
                f"Use {setting('gradient', 'parameter-shift')}, spsa, twin or offline."
            )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_authorised": None}

    @property
    def remote(self) -> RemoteBackend | None:
        instance = self.backend.instance
        return instance if isinstance(instance, RemoteBackend) else None

    @cached_property
    def twin(self) -> Executor:
        """`sim` with the device's calibrated noise, and exact values."""
        noise = self.remote.twin_noise(self.circuit, self.noise) if self.remote else self.noise
        return Executor(self.circuit, make_block("backend", "sim", {}), noise=noise, seed=self.seed)

    @property
    def for_training(self) -> Executor:
        return self.twin if self.gradient == "offline" else self

    def restart(self, *purpose: object) -> None:
        """Begin a named stream of seeds, so that a resumed run repeats its requests exactly."""
        self._stream, self._requests = derive_seed(self.seed, *purpose), 0
        if "twin" in self.__dict__:
            self.twin.restart(*purpose)

    def plan(self, batch: int) -> Plan:
        per_sample = np.zeros((batch, self.circuit.sample_slots), np.float32)
        shared = np.zeros(self.circuit.shared_slots, np.float32)
        request = Request(self.circuit, per_sample, shared, noise=self.noise, shots=self.shots)
        return self.backend.instance.plan(request)

    def rows_per_sample(self, *, per_sample: bool, shared: bool) -> int:
        """The circuits that the backend runs for one sample's gradient in those slots."""
        if self.gradient == "parameter-shift":
            return 1 + 2 * len(shifted_angles(self.circuit, per_sample=per_sample, shared=shared))
        return {"spsa": 3, "offline": 0}.get(self.gradient, 1)

    def estimate(self, batches: Sequence[int]) -> Estimate:
        """What requests with these numbers of rows will take."""
        if self.remote and self.shots:
            return self.remote.estimate(self.circuit, self.shots, batches)
        circuits = sum(batches)
        return Estimate(
            circuits=circuits,
            shots=circuits * (self.shots or 0),
            jobs=0,
            qpu_seconds=0.0,
            usd=0.0,
            rates="not a remote backend, so qlego prices nothing",
        )

    def authorise(
        self, batches: Sequence[int], journal: Path | None = None, progress: Progress = SILENT
    ) -> None:
        """Check the work against the cap and open the journal, if the backend is remote."""
        if not self.remote:
            return
        journal = journal or model_journal(self.backend, self.circuit, self.circuit, self.seed)
        authorise(self.backend, lambda: self.estimate(batches), journal, progress)
        self._authorised = self.remote
        # Logging in brings today's calibration.
        self.__dict__.pop("twin", None)

    def request(self, per_sample: Tensor, shared: Tensor) -> Request:
        """The next request of the stream, with these slots."""
        dtype = torch.float64 if per_sample.dtype == torch.float64 else torch.float32
        rows, vector = (t.detach().to("cpu", dtype).contiguous() for t in (per_sample, shared))
        if self.remote and self._authorised is not self.remote:
            self.authorise([len(rows)])
        self._requests += 1
        seed = derive_seed(self._stream, self._requests)
        return Request(
            self.circuit,
            rows.numpy(),
            vector.numpy(),
            noise=self.noise,
            shots=self.shots,
            seed=seed,
        )

    def __call__(self, per_sample: Tensor, shared: Tensor) -> Tensor:
        """The expectations, (batch, observables), on the device of `per_sample`."""
        if not (torch.is_grad_enabled() and (per_sample.requires_grad or shared.requires_grad)):
            values = self.backend.instance.run(self.request(per_sample, shared))
            return _like(values, per_sample)
        expectations: Tensor = _Expectations.apply(self.for_training, per_sample, shared)
        return expectations

    def differentiate(self, per_sample: Tensor, shared: Tensor) -> tuple[Floats, Pullback]:
        request, backend = self.request(per_sample, shared), self.backend.instance
        if self.gradient == "exact":
            return backend.run_with_vjp(request)
        if self.gradient == "twin":
            on_twin = replace(request, noise=self.twin.noise, shots=None)
            return backend.run(request), self.twin.backend.instance.run_with_vjp(on_twin)[1]
        columns = shifted_angles(
            self.circuit, per_sample=per_sample.requires_grad, shared=shared.requires_grad
        )
        return (spsa if self.gradient == "spsa" else parameter_shift)(backend, request, columns)


class _Expectations(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, executor: Executor, per_sample: Tensor, shared: Tensor) -> Tensor:
        values, ctx.pullback = executor.differentiate(per_sample, shared)
        ctx.save_for_backward(per_sample, shared)
        return _like(values, per_sample)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[None, Tensor, Tensor]:
        per_sample, shared = ctx.saved_tensors
        dtype = torch.float64 if per_sample.dtype == torch.float64 else torch.float32
        by_sample, by_shared = ctx.pullback(cotangent.to("cpu", dtype).contiguous().numpy())
        return None, _like(by_sample, per_sample), _like(by_shared, shared)


def _like(array: Floats, tensor: Tensor) -> Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=tensor.dtype, device=tensor.device)
