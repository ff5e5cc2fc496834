"""A compiled circuit as training and testing use it: on tensors, and measured as on a device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.execution.autograd import as_array, torch_call
from qlego_core.execution.compiled import CompiledCircuit
from qlego_core.remote import Measured, RemoteBackend
from qlego_core.remote.measuring import Measures
from qlego_core.remote.twins import Twins


class Executor(CompiledCircuit):
    """With `auto_shots`, a test or a prediction chooses its own shots by calling `sample`."""

    _twins: Twins | None = None

    def __init__(
        self, circuit: Circuit, backend: Any, *, seed: int = 0, auto_shots: bool = False, **how: Any
    ) -> None:
        self.auto_shots = auto_shots
        super().__init__(circuit, backend, seed=seed, **how)
        if auto_shots and not self.remote and self.backend.instance.default_shots:
            raise QlegoError(
                f"The backend {self.backend.name} takes only a number of shots. "
                f"Leave it out, or use {setting('backend', 'sim')}."
            )
        if auto_shots and self.remote and self.gradient != "offline":
            raise QlegoError(
                f"{setting('shots', 'auto')} is for testing and predicting, and a gradient on the "
                f"device needs a number. Give one, or use {setting('gradient', 'offline')}."
            )

    def __call__(self, per_sample: Tensor, shared: Tensor) -> Tensor:
        return torch_call(self, per_sample, shared)

    @property
    def remote(self) -> RemoteBackend | None:
        return self.billing.remote

    @property
    def measures(self) -> bool:
        """Whether it has `measure` and `sample`."""
        return isinstance(self.billing.runs_on, Measures)

    def on_twin(self, twins: Twins) -> Executor:
        """A copy whose `measure` and `sample` rehearse on the device's twins, and send nothing."""
        other = object.__new__(Executor)
        vars(other).update(vars(self), _on_twin=True, _twins=twins)
        return other

    def rehearsal(self) -> Executor:
        """The twin with these shots: what the backend would give, for nothing."""
        twin = self.twin
        return Executor(
            self.circuit, twin.backend, noise=twin.noise, shots=self.shots, seed=self.seed
        )

    def rows_per_sample(self, *, per_sample: bool, shared: bool) -> int:
        """The circuits that the backend runs for one sample's gradient in those slots."""
        if self.gradient == "parameter-shift":
            return 1 + 2 * len(self.lowered.shifted_angles(self._mask((per_sample, shared))))
        return {"spsa": 3, "offline": 0}.get(self.gradient, 1)

    def measure(self, per_sample: Tensor, shared: Tensor) -> Measured:
        """The outputs, before and after mitigation."""
        return _each(self.sample(per_sample, shared, self.shots, 1), self.lowered.observables.read)

    def sample(
        self, per_sample: Tensor, shared: Tensor, shots: int | None, groups: int
    ) -> Measured:
        """What `lowered.observables` reads, with a row for each of `groups` of a row's shots."""
        lowered, dtype = self.lowered, per_sample.dtype
        slots = lowered.fill(as_array(per_sample, dtype), as_array(shared, dtype))[:2]
        request = replace(self._request(*slots), shots=shots)
        backend = self._twins or self.billing.runs_on
        assert isinstance(backend, Twins | Measures)
        read = partial(lowered.outcomes.read, shots=shots and shots // groups, seed=request.seed)
        return _each(backend.measure(request, groups), read)


def _each(measured: Measured, change: Callable[[Floats], Floats]) -> Measured:
    mitigated = None if measured.mitigated is None else change(measured.mitigated)
    return Measured(change(measured.raw), mitigated)
