"""What a remote backend tells the core about its device, and how a circuit lies on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from qlego_core._util.limits import MAX_SHOTS
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.remote.cost import Rates


def _once(shots: int) -> tuple[int, int]:
    return 1, shots


@dataclass(frozen=True, kw_only=True)
class Device:
    """Where a circuit would run, within what limits, and at what price.

    Parameters
    ----------
    name : str
        As users type it.
    executed_on : str
        Printed with results.
    runs : {"service", "local", "twin"}
        A billed device, the backend's own `simulate`, or qlego's simulator with the backend's
        calibration. The last two are free.
    qubits : int
        The widest circuit that it takes.
    rates : Rates
        For a free device, those of the one that it imitates, if any.
    settings : str
        Whatever else changes a job's result, so that the journal tells jobs apart.
    min_shots, max_shots, circuits_per_job, shots_per_job : int
        The limits, of a circuit and of a job.
    repeats : callable
        For a circuit's shots, the variants of it that run and the shots of each, as under twirling.
    circuits_per_load : int, optional
        `rates.seconds_per_job` is billed again for each so many variants.
    stops_jobs : bool
        Whether the service stops a job at its `max_seconds`, and bills it.

    Examples
    --------
    >>> from qlego_core.remote import Device
    >>> Device(name="qpu", executed_on="quantum hardware: qpu", runs="service", qubits=20).min_shots
    1
    """

    name: str
    executed_on: str
    runs: Literal["service", "local", "twin"]
    qubits: int
    rates: Rates = field(default_factory=Rates)
    settings: str = ""
    min_shots: int = 1
    max_shots: int = MAX_SHOTS
    circuits_per_job: int = 10_000
    shots_per_job: int = 10_000_000
    repeats: Callable[[int], tuple[int, int]] = _once
    circuits_per_load: int | None = None
    stops_jobs: bool = False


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
    noisier : callable
        Gives this layout with as much more noise than its calibration as real chips have shown.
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
    noisier: Callable[[], "Layout"] | None = None
    depth: int | None = None
    two_qubit_gates: int | None = None
    swaps: int | None = None
    seconds: float | None = None
    couplers: Sequence[tuple[int, int]] = ()
    positions: Sequence[tuple[float, float]] = ()
