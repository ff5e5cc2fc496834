"""How the core talks to a device's service: the jobs that go out, and what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """One circuit, to be run once for each row of angles.

    Parameters
    ----------
    circuit : Circuit
        Its slot k is its k-th parametrised gate, and reads column k of `angles` as it is.
    basis : str
        Qubit q is measured in `basis[q]`: X, Y or Z.
    angles : numpy.ndarray
        (rows, slots).
    shots : int
        For each row.
    noise : Noise
        What a simulator is to apply to each copy.
    seed : int
        For a simulator.
    copies : int
        The circuit is so many copies of `single`, each on the next qubits with the next slots.
    scale : int
        An odd number: each gate G is to run as G, G G† G and so on, which no compiler may undo.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import Circuit, Gate, Noise, Slot
    >>> from qlego_core.remote import Job
    >>> pair = Circuit(2, [Gate("RY", (0,), Slot(0)), Gate("RY", (1,), Slot(1))])
    >>> job = Job(
    ...     circuit=pair, basis="ZZ", angles=np.eye(2), shots=9, noise=Noise(), seed=1, copies=2
    ... )
    >>> job.single.qubits, job.each_copy()[1].angles.tolist()
    (1, [[0.0], [1.0]])
    """

    circuit: Circuit
    basis: str
    angles: Floats
    shots: int
    noise: Noise
    seed: int
    copies: int = 1
    scale: int = 1

    @property
    def single(self) -> Circuit:
        """The circuit of one copy."""
        return self.circuit if self.copies == 1 else _first_copy(self.circuit, self.copies)

    def each_copy(self) -> list["Job"]:
        """A job for each copy, for a simulator. Their bits, side by side, are this one's."""
        one = replace(self, circuit=self.single, basis=self.basis[: self.single.qubits], copies=1)
        return [
            replace(one, angles=angles, seed=derive_seed(self.seed, copy) if copy else self.seed)
            for copy, angles in enumerate(np.hsplit(self.angles, self.copies))
        ]


@lru_cache(maxsize=32)
def _first_copy(wide: Circuit, copies: int) -> Circuit:
    return Circuit(wide.qubits // copies, wide.gates[: len(wide.gates) // copies])


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """How a job ended: with `bits`, or with the reason for its `failure`.

    Parameters
    ----------
    bits : sequence of numpy.ndarray
        For each row, (shots, qubits) of 0 and 1, with qubit 0 first. With a failure they may
        still be given, with only the failed rows empty. The others are then kept.
    failure : str, optional
        The service's reason.
    seconds : float, optional
        The time billed, if the service says.
    circuits_billed : int, optional
        If not all were. With 0, the job is free.
    retryable : bool
        False if the service says that it would fail again.

    Examples
    --------
    >>> from qlego_core.remote import Outcome
    >>> Outcome(failure="it was cancelled", circuits_billed=0).retryable
    True
    """

    bits: Sequence[Array] = ()
    failure: str | None = None
    seconds: float | None = None
    circuits_billed: int | None = None
    retryable: bool = True


class RateLimited(Exception):
    """The service turned the call down for now. The core backs off and calls again.

    Examples
    --------
    >>> from qlego_core.remote import RateLimited
    >>> print(RateLimited("HTTP 429"))
    HTTP 429
    """


class NoReply(Exception):
    """The call may or may not have taken effect: a time-out, a lost connection, a 5xx.

    Examples
    --------
    >>> from qlego_core.remote import NoReply
    >>> print(NoReply("HTTP 504"))
    HTTP 504
    """


class Service(ABC):
    """A connection to a billed device. No method may send a job twice, whatever the SDK's habit.

    Each may raise `RateLimited` or `NoReply`. A `QlegoError` from `submit` promises that the job
    was not accepted. No message may hold a credential.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core.remote import Outcome, Service
    >>> class Zeros(Service):  # reads every qubit as 0, and uses a job's tag as its id
    ...     tags = set()
    ...     def submit(self, job, tag, max_seconds):
    ...         self.tags.add(tag)
    ...         return tag
    ...     def find(self, tag, since):
    ...         return tag if tag in self.tags else None
    ...     def collect(self, job, job_id):
    ...         return Outcome(bits=np.zeros((len(job.angles), job.shots, job.circuit.qubits)))
    >>> Zeros().find("never sent", 0.0) is None
    True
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
