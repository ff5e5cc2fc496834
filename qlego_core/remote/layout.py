"""How a circuit lies on a device: where each copy is, and what it was compiled to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A circuit as compiled for a device. What the backend doesn't know stays at its default.

    Parameters
    ----------
    noises : sequence of Noise
        The calibration of each region that could hold a copy, best first.
    copies : int
        How many of them are worth using.
    regions : sequence of sequence of int
        The physical qubits of each.
    twin : callable
        From a region's number and a `Job.scale`, the compiled circuit with its noise, for ``sim``.
        It has the job's slots, and ends with each measured qubit back at its own number.
    depth, two_qubit_gates, swaps : int
        Of one copy.
    seconds : float
        One shot's duration, with its measurement.
    couplers : sequence of (int, int)
        The device's working couplers.
    positions : sequence of (float, float)
        Where to draw each of its qubits.

    Examples
    --------
    >>> from qlego_core import Noise
    >>> from qlego_core.remote import Layout
    >>> noises = [Noise(readout=0.01), Noise(readout=0.02)]
    >>> Layout(noises=noises, copies=2, regions=[(0, 1), (3, 4)]).copies
    2
    """

    noises: Sequence[Noise]
    copies: int = 1
    regions: Sequence[Sequence[int]] = ()
    twin: Callable[[int, int], tuple[Circuit, Noise]] | None = None
    depth: int | None = None
    two_qubit_gates: int | None = None
    swaps: int | None = None
    seconds: float | None = None
    couplers: Sequence[tuple[int, int]] = ()
    positions: Sequence[tuple[float, float]] = ()
