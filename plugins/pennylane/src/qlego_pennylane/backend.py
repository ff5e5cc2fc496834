"""The `pennylane` backend."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qlego_core import Backend, Plan, QlegoError, Request, setting
from qlego_pennylane import DEFAULT_MEMORY_GB
from qlego_pennylane.devices import SIMULATORS, UNKNOWN, check_device, seeded_device
from qlego_pennylane.memory import MemoryBudget, state_bytes
from qlego_pennylane.operations import Floats, operations, settings

# Past this width, lightning's adjoint method beats back-propagation through a broadcast batch.
_WIDEST_FOR_DEFAULT_QUBIT = 11
_WORKING_COPIES = 6
_BYTES_AN_OPERATION = 2000  # Devices that can't broadcast copy the circuit for each sample.


class PennyLane(Backend):
    """Sends each piece of a batch as one broadcast circuit, in float64."""

    def __init__(
        self,
        *,
        device: str | None = None,
        uncapped: bool = False,
        memory_gb: float = DEFAULT_MEMORY_GB,
    ) -> None:
        if device is not None:
            check_device(device, uncapped=uncapped)
        self._device, self._budget = device, MemoryBudget(memory_gb)
        traits = SIMULATORS.get(device or "default.mixed", UNKNOWN)
        self.applies_noise = device in (None, "default.mixed")
        self.samples_shots, self._exact = traits.shots, traits.exact
        self.differentiates = traits.gradient is not None

    def plan(self, request: Request) -> Plan:
        name = self._device_for(request)
        if name not in SIMULATORS:
            return Plan(executed_on=f"the PennyLane device {name}, which may be hardware")
        forward, backward = _sample_bytes(name, request)
        needed = backward if self._budget.fits(backward) else forward
        rows = min(len(request.per_sample), self._budget.rows_at_once(needed, name))
        sampling = f" ({request.shots:,} shot{'s' * (request.shots != 1)})" if request.shots else ""
        return Plan(
            executed_on=f"simulation on PennyLane's {name}{sampling}",
            memory_bytes=rows * needed if SIMULATORS[name].state else None,
        )

    def run(self, request: Request) -> Floats:
        name, angles = self._device_for(request), request.angles()
        step = self._budget.rows_at_once(_sample_bytes(name, request)[0], name)
        values = np.empty((len(angles), len(request.circuit.observables)), request.per_sample.dtype)
        seeds = np.random.default_rng(request.seed)
        for start in range(0, len(angles), step):
            # Qiskit's devices start from their seed at every call, so each piece has its own.
            rows, seed = slice(start, start + step), int(seeds.integers(1, 2**31))
            with seeded_device(
                name, request.circuit.qubits, seed if start else request.seed
            ) as device:
                values[rows] = _execute(device, request, angles[rows], diff_method=None)
        return values

    def run_with_vjp(
        self, request: Request
    ) -> tuple[Floats, Callable[[Floats], tuple[Floats, Floats]]]:
        """With shots the values are sampled, and the derivative is that of their mean.

        The pullback runs the circuit again, piece by piece, so no graph is held in the meantime.
        """
        name, angles = self._device_for(request), request.angles()
        method = SIMULATORS[name].gradient
        step = self._budget.rows_at_once(
            _sample_bytes(name, request)[1],
            f"The gradient on {name}",
            f", {setting('gradient', 'spsa')}",
        )
        exact = replace(request, shots=None)

        def pullback(cotangent: Floats) -> tuple[Floats, Floats]:
            by_angle = np.zeros_like(angles)
            # This runs inside torch's backward pass, where no graph is recorded by default.
            with torch.enable_grad(), seeded_device(name, exact.circuit.qubits, 1) as device:
                for start in range(0, len(angles) if angles.size else 0, step):
                    rows = slice(start, start + step)
                    leaves = torch.tensor(angles[rows], requires_grad=True)
                    values = _execute(
                        device, exact, leaves, diff_method=method, device_vjp=method == "adjoint"
                    )
                    weights = torch.tensor(cotangent[rows], dtype=values.dtype)
                    by_angle[rows] = torch.autograd.grad(values, leaves, weights)[0].numpy()
            return request.slot_gradients(by_angle)

        return self.run(request), pullback

    def _device_for(self, request: Request) -> str:
        if request.noise and not self.applies_noise:
            raise QlegoError(
                f"The PennyLane device {self._device} can't apply noise. "
                f"Use {setting('backend.device', 'default.mixed')}, or {setting('backend', 'sim')}."
            )
        if request.shots and not self.samples_shots:
            raise QlegoError(
                f"The PennyLane device {self._device} can't sample. Drop {setting('shots')}."
            )
        if not (request.shots or self._exact):
            raise QlegoError(
                f"The PennyLane device {self._device} only samples. Give {setting('shots', 1024)}, "
                f"or for exact values use {setting('backend', 'aer')}."
            )
        if self._device or request.noise:
            return self._device or "default.mixed"
        wide = request.circuit.qubits > _WIDEST_FOR_DEFAULT_QUBIT
        return "lightning.qubit" if wide else "default.qubit"


def _execute(device: Any, request: Request, angles: Any, **how: Any) -> Any:
    """The expectations (rows, observables), as an array or a tensor, whichever `angles` is."""
    circuit, rows = request.circuit, len(angles)
    groups = settings(circuit)
    with qml.QueuingManager.stop_recording():
        # A circuit without slots would otherwise run once, and its rows share their shots.
        batched = [] if circuit.slots else [qml.RZ(np.zeros(rows), 0)]
        tapes = [
            qml.tape.QuantumScript(
                [*batched, *operations(circuit, angles.T, request.noise, group)],
                [_parity(circuit.observables[column].qubits) for column in group.columns],
                shots=request.shots,
            )
            for group in groups
        ]
        results = qml.execute(tapes, device, cache=False, **how)
    by_column = {
        column: qml.math.reshape(values, (rows,))
        for group, result in zip(groups, results, strict=True)
        for column, values in zip(
            group.columns, result if len(group.columns) > 1 else [result], strict=True
        )
    }
    return qml.math.stack([by_column[column] for column in sorted(by_column)], axis=1)


def _parity(qubits: tuple[int, ...]) -> Any:
    return qml.expval(qml.prod(*map(qml.Z, qubits)))


def _sample_bytes(name: str, request: Request) -> tuple[int, int]:
    """One sample's peak memory: for its values, and for its gradient."""
    circuit, traits = request.circuit, SIMULATORS.get(name, UNKNOWN)
    state = state_bytes(circuit, mixed=traits.state == "density") if traits.state else 0
    # Each gate may bring three channels, and the 16 Kraus terms of a pair's are held at once.
    steps = len(circuit.gates) * (4 if request.noise.on_gates else 1) + circuit.qubits
    copies = _WORKING_COPIES + (32 if request.noise.on_gates else 0)
    samples = 24 * (request.shots or 0) * circuit.qubits
    forward = copies * state + steps * _BYTES_AN_OPERATION + samples
    return forward, forward + (2 * steps * state if traits.gradient == "backprop" else 0)
