"""What a remote backend tells the core about its device, and how the core talks to its service."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.limits import MAX_SHOTS
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.remote.cost import Rates


def _once(shots: int) -> tuple[int, int]:
    return 1, shots


@dataclass(frozen=True, kw_only=True)
class Device:
    """Where a circuit would run, within what limits, and at what price.

    `runs` is "service" for a billed device, "local" for the backend's own `simulate`, and "twin"
    for qlego's simulator with the backend's `calibration`. The last two are free; their `rates`,
    if any, are those of the device that they imitate. `executed_on` is printed with results.
    `settings` names whatever else changes a job's result, so that the journal tells jobs apart.

    `repeats` gives, for a circuit's shots, the variants of it that the service runs and the shots
    of each, as under twirling. `rates.seconds_per_job` is billed again for each `circuits_per_load`
    variants. `stops_jobs` says that the service stops a job at its `max_seconds` and bills it.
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


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """`circuit` once for each row of `angles`, then qubit q measured in `basis[q]`: X, Y or Z.

    The circuit's slot k is its k-th parametrised gate, and reads column k of `angles` as it is.
    """

    circuit: Circuit
    basis: str
    angles: Floats
    shots: int
    noise: Noise
    seed: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """How a job ended: with `bits`, or with the reason for its `failure`.

    `bits` has one (shots, qubits) array of 0 and 1 for each row, with qubit 0 first. `seconds` is
    the time billed, if the service says, and `circuits_billed` is given if not all were. With none,
    the job is free.

    A failure may come with `bits` in which only the failed rows are empty. The others are then
    kept. It is not `retryable` if the service says that it would fail again.
    """

    bits: Sequence[Array] = ()
    failure: str | None = None
    seconds: float | None = None
    circuits_billed: int | None = None
    retryable: bool = True


class RateLimited(Exception):
    """The service turned the call down for now. The core backs off and calls again."""


class NoReply(Exception):
    """The call may or may not have taken effect: a time-out, a lost connection, a 5xx."""


class Service(ABC):
    """A connection to a billed device. No method may send a job twice, whatever the SDK's habit.

    Each may raise `RateLimited` or `NoReply`. A `QlegoError` from `submit` promises that the job
    was not accepted. No message may hold a credential.
    """

    @abstractmethod
    def submit(self, job: Job, tag: str, max_seconds: float | None) -> str:
        """Send the job once, marked with `tag`, and return its id without waiting.

        `max_seconds` is its share of the cap, for a service that can stop a job that overruns.
        """

    @abstractmethod
    def find(self, tag: str, since: float) -> str | None:
        """The id of the job marked with `tag`, if there is one. `since` is its Unix time."""

    @abstractmethod
    def collect(self, job: Job, job_id: str) -> Outcome | None:
        """The outcome, or None while the job is queued or running. Doesn't wait."""

    def billed_seconds(self, job_id: str) -> float | None:
        """The job's final bill, or None until there is one. For a device that `stops_jobs`."""
        return None

    def check_open(self) -> None:  # noqa: B027
        """Raise a `QlegoError` if the device takes no new jobs. Those it has can be collected."""
