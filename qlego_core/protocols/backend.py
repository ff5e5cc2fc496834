"""The backend: runs a circuit, knowing nothing of the blocks that described it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit
from qlego_core.circuit.checks import natural
from qlego_core.circuit.noise import Noise

Pullback = Callable[[Floats], tuple[Floats, Floats]]

Direct = Callable[[Floats, Floats, bool], tuple[Floats, Pullback]]
"""From the slots, and whether a gradient will follow, to exact values and their pullback."""

VALUES_SHARE = 0.3
"""Of the time for values and gradients, roughly what the values take alone."""


@dataclass(frozen=True, eq=False)
class Request:
    """One circuit for a batch of samples.

    Parameters
    ----------
    circuit : Circuit
        What to run.
    per_sample, shared : numpy.ndarray
        (batch, circuit.sample_slots) and (circuit.shared_slots,), both float32 or both float64.
    noise : Noise
        The channels to apply.
    shots : int, optional
        None asks for exact values.
    seed : int
        The only randomness. It lies in [1, 2³¹), differs from one request to the next, and is the
        same when a run is repeated.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import Circuit, Gate, Request, Slot
    >>> circuit = Circuit(1, [Gate("RY", (0,), Slot(0, scale=2))])
    >>> Request(circuit, np.array([[0.1], [0.2]]), np.zeros(0)).angles().tolist()
    [[0.2], [0.4]]
    """

    circuit: Circuit
    per_sample: Floats
    shared: Floats
    _: KW_ONLY
    noise: Noise = field(default_factory=Noise)
    shots: int | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        circuit = self.circuit
        if not (isinstance(circuit, Circuit) and isinstance(self.noise, Noise)):
            raise QlegoError("A Request takes a Circuit, and a Noise such as Noise.parse gives.")
        shapes = np.shape(self.per_sample), np.shape(self.shared)
        if (shapes[0][1:], shapes[1]) != ((circuit.sample_slots,), (circuit.shared_slots,)):
            raise QlegoError(
                f"The circuit takes arrays of shape (batch, {circuit.sample_slots}) and "
                f"({circuit.shared_slots},), not {shapes[0]} and {shapes[1]}."
            )
        if self.shots is not None and natural("The number of shots", self.shots) == 0:
            raise QlegoError("A Request can't have 0 shots. None asks for exact values.")

    def slot_gradients(self, by_angle: Floats) -> tuple[Floats, Floats]:
        """From derivatives shaped as `angles()` to those of `per_sample` and `shared`."""
        circuit, dtype = self.circuit, self.per_sample.dtype
        columns, scales, _ = circuit.angle_map
        by_slot = np.zeros((circuit.sample_slots + circuit.shared_slots, len(by_angle)))
        np.add.at(by_slot, columns, (by_angle * scales).T)
        per_sample, shared = np.split(by_slot, [circuit.sample_slots])
        return per_sample.T.astype(dtype), shared.sum(axis=1).astype(dtype)

    def angles(self) -> Floats:
        """The angle of each gate that has a slot, in gate order: (batch, such gates)."""
        return self.circuit.angles(self.per_sample, self.shared)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a backend would run a request.

    Parameters
    ----------
    executed_on : str
        Printed with every result, in words that tell simulation from hardware.
    memory_bytes : int, optional
        A forecast of the peak, for values and gradients.
    seconds : float, optional
        A forecast of the time that it takes on this machine, for values and gradients.

    Examples
    --------
    >>> from qlego_core import Plan
    >>> Plan(executed_on="simulation on my_backend", memory_bytes=2**20).memory_bytes
    1048576
    """

    executed_on: str
    memory_bytes: int | None = None
    seconds: float | None = None


class Backend(ABC):
    """Only `run` is required: the core supplies parameter-shift and SPSA.

    The constructor takes the declared options as keywords, and contacts no service. The core
    rewrites each circuit as RX, RY, RZ, H, S, X, CNOT and CZ, measured in Pauli strings, except
    for what `runs_natively` names.

    Examples
    --------
    >>> import numpy as np, torch
    >>> from qlego_core import Backend, Circuit, CircuitLayer, Gate, Slot
    >>> class OneRotation(Backend):  # knows only ⟨Z⟩ after one RY
    ...     def run(self, request):
    ...         return np.cos(request.angles())
    >>> layer = CircuitLayer(Circuit(1, [Gate("RY", (0,), Slot(0))]), backend=OneRotation())
    >>> torch.func.grad(lambda angle: layer(angle).sum())(torch.tensor([np.pi / 2]))
    tensor([-1.])
    """

    applies_noise: bool = False
    """Whether it honours `Request.noise`. If not, the core refuses noise."""

    samples_shots: bool = False
    """Whether it honours `Request.shots`. If not, the core refuses shots."""

    differentiates: bool = False
    """Whether it implements `run_with_vjp`."""

    default_shots: int | None = None
    """The shots to use when none are asked for."""

    @abstractmethod
    def run(self, request: Request) -> Floats:
        """The expectations, as (batch, circuit.columns)."""

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        """The expectations, and a function from their cotangents to those of the slots.

        The function returns arrays shaped as `per_sample` and `shared`. It may be called more than
        once, and after other requests have run.
        """
        raise NotImplementedError

    def _direct(self, circuit: Circuit, noise: Noise, dtype: np.dtype[Any]) -> Direct | None:
        """For `sim` alone: a way to exact values that needs no `Request` and no seed.

        On a small circuit, making those takes longer than the simulation.
        """
        return None

    def runs_natively(self, circuit: Circuit, noise: Noise) -> Collection[str]:
        """The further gates that it takes in this circuit, by name, and "Probabilities" if those.

        AMPLITUDES and STATE come with vectors of length 1. Under noise on gates, and wherever
        angles are shifted, the core lowers every gate but KRAUS whatever this says.
        """
        return ()

    def plan(self, request: Request) -> Plan:
        """Say how requests like this one would run, or raise `QlegoError`. Runs nothing."""
        return Plan(executed_on=f"{type(self).__name__}, which doesn't say if it is a simulation")
