"""A circuit and its backend as a function of NumPy arrays, with derivatives of every order.

Nothing here imports torch or any other framework: each has a thin adapter of its own.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.limits import MAX_SHOTS, check_range
from qlego_core._util.seeds import DrawnSeed, derive_seed
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.checks import natural
from qlego_core.circuit.noise import Noise, noise_spec
from qlego_core.circuit.outputs import Samples
from qlego_core.circuit.storing import from_json, to_json
from qlego_core.execution.billing import Billing
from qlego_core.execution.derivatives import Derivatives
from qlego_core.execution.lowered import Lowered
from qlego_core.execution.redirection import redirectable
from qlego_core.execution.shifts import SHIFT_RULES
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.registry.making import Block, make_block
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import OptionValue

GRADIENTS = ("exact", *SHIFT_RULES, "twin", "offline")


class CompiledCircuit:
    """A circuit, lowered for its backend once, as a differentiable function of NumPy arrays.

    It computes in float32 if the per-sample slots are float32, and otherwise in float64.

    Parameters
    ----------
    circuit : Circuit
        What to run. Whatever the backend doesn't run itself is lowered.
    backend : str or Backend
        Where to run it.
    noise : str or Noise, optional
        Such as ``"depolarizing=0.01,readout=0.02"``.
    shots : int, optional
        By default the values are exact, where the backend has exact ones.
    gradient : {"exact", "parameter-shift", "spsa", "twin", "offline"}, optional
        By default the best that the backend has, and "offline" for a remote one.
    seed : int, optional
        For shots and sampled noise. By default one is drawn, from no global generator.
    options : mapping, optional
        The backend's, such as ``{"backend.max_usd": 5}``.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import Circuit, CompiledCircuit, Gate, Slot
    >>> cosine = CompiledCircuit(Circuit(1, [Gate("RY", (0,), Slot(0))]))
    >>> values, pullback = cosine.run_with_vjp(np.array([[np.pi / 3]]), np.zeros(0))
    >>> values.round(3), pullback(np.ones((1, 1)))[0].round(3)
    (array([[0.5]]), array([[-0.866]]))
    >>> cosine.jvp([np.pi / 3], [1.0], [1.0]).round(3)  # the second derivative
    array([-0.5])
    """

    auto_shots = _on_twin = False
    _first: CompiledCircuit | None = None  # whose cap, journal and seeds this one shares
    _twin: Self | None = None

    def __init__(
        self,
        circuit: Circuit,
        backend: str | Backend | Block[Backend] = "sim",
        *,
        noise: str | Noise | None = None,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int | None = None,
        options: Mapping[str, OptionValue] | None = None,
    ) -> None:
        _check_arguments(circuit, noise, shots, gradient, seed, options or {})
        if not isinstance(backend, Block):
            backend = make_block("backend", backend, by_kind(options or {})["backend"])
        self.circuit, self.backend, instance = circuit, backend, backend.instance
        self.noise = noise if isinstance(noise, Noise) else Noise.parse(noise)
        self.shots: int | None = int(shots) if shots else instance.default_shots
        local_default = "exact" if instance.differentiates else "parameter-shift"
        self.gradient = gradient or ("offline" if self.billing.remote else local_default)
        self.seed: int = DrawnSeed(secrets.randbelow(2**31)) if seed is None else seed
        self._check_backend()
        self.seed = self.billing.repeatable_seed()
        self.restart("start")

    def _check_backend(self) -> None:
        name, instance = self.backend.name, self.backend.instance
        instead = f"Leave it out, or use {setting('backend', 'sim')}."
        if self.noise and not instance.applies_noise:
            raise QlegoError(f"The backend {name} can't apply {setting('noise')}. {instead}")
        if self.shots and not (instance.samples_shots or instance.default_shots):
            raise QlegoError(f"The backend {name} can't sample {setting('shots')}. {instead}")
        if self.circuit.counts_shots and not self.shots:
            raise QlegoError(f"Counts and Samples need shots, such as {setting('shots', 1024)}.")
        if self.gradient == "exact" and not instance.differentiates:
            raise QlegoError(
                f"The backend {name} has no exact gradient. "
                f"Use {setting('gradient', 'parameter-shift')}, spsa, twin or offline."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Plain arguments, and the place in the stream of seeds. A copy has no cap."""
        backend = self.backend
        return {
            "format": 1,
            "circuit": to_json(self.circuit),
            "backend": backend.name if backend.packaged else backend.instance,
            "options": {f"backend.{k}": v for k, v in backend.stored_options.items()},
            "noise": noise_spec(self.noise),
            "shots": self.shots,
            "gradient": self.gradient,
            "seed": self.seed,
            "auto_shots": self.auto_shots,
            "position": self.position,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:
            vars(self).update(state)
            return
        stored = state["circuit"]
        circuit = stored if isinstance(stored, Circuit) else Circuit(**from_json(stored))
        names = ("backend", "options", "noise", "shots", "gradient", "seed")
        CompiledCircuit.__init__(self, circuit, **{name: state[name] for name in names})
        self.auto_shots, self.position = state["auto_shots"], state["position"]

    def with_circuit(self, circuit: Circuit) -> Self:
        """Another circuit with these settings, under the same cap, journal and stream of seeds."""
        return self.sibling(circuit, self.shots)

    @redirectable
    def run(self, per_sample: Floats, shared: Floats) -> Floats:
        """From (batch, sample_slots) and (shared_slots,) to the outputs, (batch, columns).

        With Samples, a row has the bits of each shot in turn.
        """
        rows, vector = self._slots(per_sample, shared)
        if not len(rows):
            self._count_request()
            return np.empty((0, self.columns), rows.dtype)
        lowered = self.lowered
        rows, vector, _ = lowered.fill(rows, vector)
        if not self.shots and (direct := lowered.direct(rows.dtype)):
            self._count_request()
            return lowered.read(direct(rows, vector, False)[0])
        request = self._request(rows, vector)
        values = np.array(lowered.runner.run(request), rows.dtype)
        return lowered.read(values, request.shots, request.seed)

    @redirectable
    def run_with_vjp(
        self, per_sample: Floats, shared: Floats, wanted: tuple[bool, bool] | Array = (True, True)
    ) -> tuple[Floats, Pullback]:
        """The outputs, and a function from their cotangent to those of `per_sample` and `shared`.

        It may be called any number of times. `wanted` says which of the two, or as an array which
        slots, need a gradient: the other angles are not shifted, and their gradient may be 0.
        """
        if self.gradient == "offline" and not self.circuit.counts_shots:
            return self.twin.run_with_vjp(per_sample, shared, wanted)
        rows, vector = self._slots(per_sample, shared)
        if self.circuit.counts_shots or not len(rows):
            return self.run(rows, vector), lambda _: (np.zeros_like(rows), np.zeros_like(vector))
        lowered = self.lowered
        filled, shared_filled, to_slots = lowered.fill(rows, vector)
        if self.gradient != "exact":
            request = self._request(filled, shared_filled)
            measured, pullback = self._without_exact_gradient(request, wanted)
        elif not self.shots and (direct := lowered.direct(rows.dtype)):
            self._count_request()
            measured, pullback = direct(filled, shared_filled, True)
        else:
            measured, pullback = lowered.runner.run_with_vjp(self._request(filled, shared_filled))
        outcomes, observables = lowered.outcomes, lowered.observables
        values = outcomes.read(np.array(measured, rows.dtype), self.shots)

        def through(cotangent: Floats) -> tuple[Floats, Floats]:
            by_value = observables.pullback(values, np.asarray(cotangent, rows.dtype))
            return to_slots(*pullback(outcomes.pullback(by_value)))

        return observables.read(values), through

    @redirectable
    def jvp(self, slots: Floats, *tangents: Floats) -> Floats:
        """The outputs' derivative along each of the tangents in turn, as (..., columns).

        `slots` and each tangent are (..., sample_slots + shared_slots), and broadcast together.
        So every row has shared slots of its own. With no tangent, this gives the outputs.
        """
        return self._derivatives.jvp(slots, tangents)

    @redirectable
    def vjp(
        self,
        slots: Floats,
        cotangent: Floats,
        *tangents: Floats,
        wanted: tuple[bool, bool] = (True, True),
    ) -> Floats:
        """Each row's gradient of ``(cotangent * jvp(slots, *tangents)).sum()`` in `slots`."""
        return self._derivatives.vjp(slots, cotangent, tangents, self._mask(wanted))

    @property
    def columns(self) -> int:
        """The length of a row of outputs."""
        each = self.shots if isinstance(self.circuit.observables[0], Samples) else None
        return self.circuit.columns * (each or 1)

    @cached_property
    def is_random(self) -> bool:
        """Whether the outputs may depend on the seed."""
        return bool(self.shots or self.noise)

    @property
    def is_ideal(self) -> bool:
        """Whether the outputs are `sim`'s exact ones, which it is free to find in any way."""
        backend = self.backend
        is_sim = backend.packaged and backend.name == "sim"
        return is_sim and backend.options["method"] == "auto" and not self.is_random

    @cached_property
    def rowwise(self) -> Self:
        """The same with every slot per sample, the shared ones after the others."""
        return self.with_circuit(self.circuit.rowwise) if self.circuit.shared_slots else self

    @cached_property
    def billing(self) -> Billing:
        """What the requests cost, and the permission to send them."""
        return Billing(self)

    @cached_property
    def lowered(self) -> Lowered:
        """The circuit in the backend's gates, and the way to its slots and from its outputs."""
        basic = self.gradient != "exact"
        return Lowered(self.circuit, self.billing.runs_on, self.noise, basic=basic)

    @property
    def sent(self) -> Circuit:
        """The circuit as the backend gets it."""
        return self.lowered.sent

    @property
    def twin(self) -> Self:
        """`sim` with the device's calibrated noise, and exact values."""
        noise = self.billing.twin_noise
        if self._twin is None or self._twin.noise is not noise:
            self._twin = type(self)(self.circuit, "sim", noise=noise, seed=self.seed)
        return self._twin

    @property
    def for_training(self) -> Self:
        """What gives the outputs while they are differentiated."""
        return self.twin if self.gradient == "offline" and not self.circuit.counts_shots else self

    @property
    def position(self) -> tuple[int, int]:
        """The stream of seeds, and how many requests it has served. Set it to repeat a request."""
        first = self._first or self
        return first._stream, first._requests

    @position.setter
    def position(self, position: tuple[int, int]) -> None:
        first = self._first or self
        first._stream, first._requests = position

    def restart(self, *purpose: object) -> None:
        """Begin a named stream of seeds, so that a resumed run repeats its requests exactly."""
        self._stream, self._requests = derive_seed(self.seed, *purpose), 0
        if self._twin:
            self._twin.restart(*purpose)

    def plan(self, batch: int) -> Plan:
        """How the backend would run so many samples, or a QlegoError. Runs nothing."""
        circuit = self.sent
        per_sample = np.zeros((batch, circuit.sample_slots), np.float32)
        shared = np.zeros(circuit.shared_slots, np.float32)
        request = Request(circuit, per_sample, shared, noise=self.noise, shots=self.shots)
        return self.lowered.runner.plan(request)

    @cached_property
    def _derivatives(self) -> Derivatives:
        return Derivatives(self)

    def _for_derivatives(self, circuit: Circuit) -> Self:
        """Where a circuit's derivatives come from. Only shifted circuits have shots."""
        if self.gradient in ("twin", "offline"):
            return self.twin.with_circuit(circuit)
        return self.sibling(circuit, self.shots if self.gradient in SHIFT_RULES else None)

    def sibling(self, circuit: Circuit, shots: int | None) -> Self:
        """As `with_circuit`, with shots of its own. None is the backend's default."""
        settings: Any = {"noise": self.noise, "gradient": self.gradient, "seed": self.seed}
        other = type(self)(circuit, self.backend, shots=shots, **settings)
        other._first = self._first or self
        return other

    def _without_exact_gradient(
        self, request: Request, wanted: tuple[bool, bool] | Array
    ) -> tuple[Floats, Pullback]:
        lowered = self.lowered
        if self.gradient in SHIFT_RULES:
            columns = lowered.shifted_angles(self._mask(wanted))
            return SHIFT_RULES[self.gradient](lowered.runner, request, columns)
        twin = self.twin
        on_twin = replace(request, noise=twin.noise, shots=None)
        return lowered.runner.run(request), twin.backend.instance.run_with_vjp(on_twin)[1]

    def _mask(self, wanted: tuple[bool, bool] | Array) -> Array:
        counts = self.circuit.sample_slots, self.circuit.shared_slots
        return wanted if isinstance(wanted, np.ndarray) else np.repeat(wanted, counts)

    def _request(self, per_sample: Floats, shared: Floats) -> Request:
        """The next request of the stream, given the slots of the lowered circuit."""
        first = self._first or self
        if not self._on_twin:
            first.billing.admit(len(per_sample))
        first._requests += 1
        seed = derive_seed(first._stream, first._requests)
        return Request(self.sent, per_sample, shared, noise=self.noise, shots=self.shots, seed=seed)

    def _count_request(self) -> None:
        """A request that needs no seed still takes one, so that later ones don't depend on that."""
        (self._first or self)._requests += 1

    def _slots(self, per_sample: Floats, shared: Floats) -> tuple[Floats, Floats]:
        rows, vector, circuit = np.asarray(per_sample), np.asarray(shared), self.circuit
        if (rows.shape[1:], vector.shape) != ((circuit.sample_slots,), (circuit.shared_slots,)):
            raise QlegoError(
                f"The circuit takes arrays of shape (batch, {circuit.sample_slots}) and "
                f"({circuit.shared_slots},), not {rows.shape} and {vector.shape}."
            )
        if "c" in (rows.dtype.kind, vector.dtype.kind):
            raise QlegoError("Slots are real. For STATE, give real and imaginary parts in turn.")
        dtype = np.float32 if rows.dtype.char == "f" else np.float64
        return np.asarray(rows, dtype, order="C"), np.asarray(vector, dtype, order="C")


def _check_arguments(
    circuit: object,
    noise: object,
    shots: object,
    gradient: object,
    seed: object,
    options: Mapping[str, OptionValue],
) -> None:
    if not isinstance(circuit, Circuit):
        raise QlegoError(
            f"This takes a qlego_core.Circuit, not a {type(circuit).__name__}. PennyLane's "
            "and Qiskit's go in qlego_pennylane.TorchLayer and qlego_qiskit.TorchLayer."
        )
    if not isinstance(noise, Noise | str | None):
        raise QlegoError(f'noise is a Noise, or text like "depolarizing=0.01": not {noise!r}.')
    if str(shots).lower() == "auto":
        raise QlegoError('shots="auto" needs classes, which a layer has none of. Give a number.')
    if shots is not None:
        check_range("shots", natural("shots", shots), MAX_SHOTS)
    if seed is not None:
        check_range("seed", natural("seed", seed), 2**32 - 1, least=0)
    if gradient not in (None, *GRADIENTS):
        raise unknown("gradient", str(gradient), GRADIENTS)
    if others := [key for key in options if not key.startswith("backend.")]:
        raise QlegoError(f"A layer is the circuit alone, and can't honour {others[0]}.")
