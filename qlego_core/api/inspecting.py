"""What every layer and `jit` function tells of its circuit: a drawing, OpenQASM, and a price."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.wording import count
from qlego_core.circuit.checks import natural
from qlego_core.circuit.drawing import draw_circuit
from qlego_core.execution.compiled import CompiledCircuit
from qlego_core.execution.export import request_qasm
from qlego_core.execution.redirection import Recorded, Recording, scaled_requests
from qlego_core.protocols.backend import Backend
from qlego_core.registry.records import OptionValue
from qlego_core.remote.cost import Cost
from qlego_core.remote.pricing import combined

_MOST_SAMPLES = 10**8


class Drawing(str):
    """Text that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class DeviceEstimate:
    """What one pass over some samples takes. Sizes are of the largest circuit, once compiled."""

    device: str
    depth: int | None
    two_qubit_gates: int | None
    circuits: int
    shots: int
    jobs: int
    qpu_seconds: float
    usd: float
    rates: str

    def __repr__(self) -> str:
        sizes = [f"depth {self.depth:,}"] if self.depth else []
        sizes += [count(self.two_qubit_gates, "two-qubit gate")] if self.two_qubit_gates else []
        compiled = f" ({', '.join(sizes)})" if sizes else ""
        return (
            f"On {self.device}: {count(self.circuits, 'circuit')}{compiled} and "
            f"{count(self.shots, 'shot')} in {count(self.jobs, 'job')}, "
            f"about {Cost(self.qpu_seconds, self.usd)}."
        )


class Inspectable:
    """Gives a layer or a function `draw`, `qasm` and `estimate`.

    Each calls it on an example, and records its circuits in place of running them. The example is
    the arguments of a call. A layer that knows the shape of its input needs none.

    Examples
    --------
    >>> from qlego_core import Circuit, CircuitLayer, Gate, Slot
    >>> CircuitLayer(Circuit(2, [Gate("RY", (0,), Slot(0)), Gate("CNOT", (0, 1))])).draw()
    q0 ─RY(x)─●─ ⟨Z⟩
    q1 ───────⊕─ ⟨Z⟩
    """

    def draw(self, *example: Any, width: int = 100, **keywords: Any) -> str:
        """The circuit as text, a line for each qubit. ``RY(x)`` has an angle for each sample.

        Parameters
        ----------
        *example, **keywords
            The arguments of a call.
        width : int
            The most characters in a line. A longer circuit continues below.

        Returns
        -------
        str
        """
        circuits = dict.fromkeys(r.compiled.circuit for r in self._recorded(example, keywords)[0])
        return Drawing("\n\n".join(draw_circuit(each, width, whole=True) for each in circuits))

    def qasm(self, *example: Any, index: int | None = None, **keywords: Any) -> str:
        """The circuit as OpenQASM 3, with the weights as they are now.

        Given one sample, every angle is a number. Otherwise those that differ between samples are
        the program's inputs.

        Parameters
        ----------
        *example, **keywords
            The arguments of a call.
        index : int, optional
            Which circuit, counted from 0, if the call runs several.

        Returns
        -------
        str
        """
        requests = self._recorded(example, keywords)[0]
        if index is None and len(requests) > 1:
            raise QlegoError(
                f"This call runs {len(requests)} circuits, and a program holds one. Choose it "
                f"with index=0 to {len(requests) - 1}."
            )
        check_range("index", index or 0, len(requests) - 1, least=0)
        compiled, per_sample, shared = requests[index or 0]
        return request_qasm(compiled.circuit, per_sample, shared)

    def estimate(
        self,
        samples: int,
        *example: Any,
        backend: str | Backend | None = None,
        shots: int | None = None,
        options: Mapping[str, OptionValue] | None = None,
        **keywords: Any,
    ) -> DeviceEstimate:
        """What the outputs for one batch of samples would take on a device. Nothing is sent.

        Parameters
        ----------
        samples : int
            How many there are.
        *example, **keywords
            The arguments of a call.
        backend : str or Backend, optional
            Such as ``"heron"``. By default the layer's own, which must then be a device's.
        shots : int, optional
            By default the layer's own, or else the backend's.
        options : mapping, optional
            The backend's, such as ``{"backend.device": "ibm_fez"}``.

        Returns
        -------
        DeviceEstimate
            With ``depth`` and ``two_qubit_gates`` as compiled, the totals of ``circuits``,
            ``shots`` and ``jobs``, their ``qpu_seconds`` and ``usd``, and the ``rates`` used.
        """
        check_range("samples", natural("samples", samples), _MOST_SAMPLES)
        requests, given = self._recorded(example, keywords)
        own = requests[0].compiled
        if backend is None and options:
            raise QlegoError('The options need their backend, such as backend="heron".')
        shots = own.shots if shots is None else shots
        first = CompiledCircuit(own.circuit, backend or own.backend, shots=shots, options=options)
        if (remote := first.billing.remote) is None:
            raise QlegoError(
                f'{first.backend.name} is no device, and has no price. Give backend="heron", or '
                'backend="braket".'
            )
        parts, layouts = [], []
        for circuit in dict.fromkeys(each.compiled.circuit for each in requests):
            sizes = [len(r.per_sample) for r in requests if r.compiled.circuit == circuit]
            compiled = first.with_circuit(circuit)
            parts.append(compiled.billing.estimate(scaled_requests(sizes, given, samples)))
            layouts.append(remote.layout_in_use(compiled.sent, compiled.noise))
        total, largest = combined(parts, parts[0].rates), max(layouts, key=lambda x: x.depth or 0)
        return DeviceEstimate(
            remote.device().name,
            *(largest.depth, largest.two_qubit_gates, total.circuits, total.shots, total.jobs),
            *(total.device_seconds, total.device_usd, total.rates),
        )

    def _example(self) -> tuple[Any, ...]:
        """The arguments of a call on several samples, where they are known."""
        return ()

    def _recorded(self, example: tuple[Any, ...], keywords: Any) -> tuple[list[Recorded], int]:
        """The requests of a call, and how many samples it has."""
        example, recording = example if example or keywords else self._example(), Recording()
        with recording.active():
            self(*example, **keywords)  # type: ignore[operator]
        if not (requests := recording.requests):
            raise QlegoError("This call runs no circuit on qlego, so there is none to show.")
        samples = max(len(each.per_sample) for each in requests)
        if example and hasattr(self, "forward"):
            # A layer may run its samples one by one.
            samples = math.prod(np.shape(example[0])[:-1])
        if not samples:
            raise QlegoError("The example has no samples. Give at least one.")
        return requests, samples
