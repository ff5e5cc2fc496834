"""IBM Quantum's service, through qiskit-ibm-runtime."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import requests
from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.exceptions import IBMError, RuntimeJobNotFound

from qlego_core import QlegoError
from qlego_core.remote import Job, NoReply, Outcome, RateLimited, Service
from qlego_heron import sampling
from qlego_heron.chip import Chip
from qlego_heron.compiling import Compiled

LONGEST_JOB_SECONDS = 3 * 3600

_LOG_IN = (
    "Save an account with QiskitRuntimeService.save_account(token=API_KEY, instance=CRN), or set "
    "QISKIT_IBM_TOKEN and QISKIT_IBM_INSTANCE. --dry-run and backend.device=fake_fez need none."
)


class IbmService(Service):
    """Logs in with the runtime's usual account. `options` are the Sampler's."""

    def __init__(
        self, device: str, options: dict[str, Any], compiled: Callable[[Job], Compiled]
    ) -> None:
        self._options, self._compiled = options, compiled
        self._jobs: dict[str, Any] = {}
        try:
            self._runtime = QiskitRuntimeService()
        except AccountNotFoundError:
            raise QlegoError(f"{device} needs an IBM Quantum account. {_LOG_IN}") from None
        except (IBMError, ValueError) as error:
            # The runtime's own words may quote the key.
            raise QlegoError(
                f"Logging in to IBM Quantum failed ({type(error).__name__}). Check the network, "
                f"the API key and the instance. {_LOG_IN}"
            ) from None
        try:
            with self._explained():
                self._backend = self._runtime.backend(device)
                self.chip = Chip(self._backend)
        except QiskitBackendNotFoundError:
            offered = ", ".join(backend.name for backend in self._runtime.backends()) or "none"
            raise QlegoError(
                f"Your IBM Quantum instance offers no device {device!r}. It offers: {offered}."
            ) from None
        except (NoReply, RateLimited) as error:
            raise QlegoError(f"IBM Quantum isn't answering ({error}). Try again later.") from None

    def submit(self, job: Job, tag: str, max_seconds: float | None) -> str:
        options = self._options | {"environment": {"job_tags": [tag]}}
        if max_seconds is not None:
            options["max_execution_time"] = min(math.ceil(max_seconds), LONGEST_JOB_SECONDS)
        self._never_repost()
        with self._explained():
            # The runtime only warns of this, and leaves the job queued until there is time again.
            if self._runtime.usage().get("usage_limit_reached"):
                raise QlegoError(
                    "Your IBM Quantum instance has used up its QPU time, so the job was not sent. "
                    "Try again when it has more, or use another instance."
                )
            started = sampling.start(self._backend, self._compiled(job), job, options)
        return str(started.job_id())

    def find(self, tag: str, since: float) -> str | None:
        with self._explained():
            found = self._runtime.jobs(job_tags=[tag], limit=1)
        return str(found[0].job_id()) if found else None

    def collect(self, job: Job, job_id: str) -> Outcome | None:
        with self._explained():
            if job_id not in self._jobs:
                self._jobs[job_id] = self._runtime.job(job_id)
            started = self._jobs[job_id]
            status = started.status()
            if status not in started.JOB_FINAL_STATES:
                return None
            seconds = _seconds_billed(started.metrics().get("usage") or {})
            if status == "DONE":
                if (result := started.result()) is None:
                    raise NoReply("its result is empty")
                outcome = Outcome(bits=sampling.read_bits(result), seconds=seconds or None)
            else:
                reason = self._without_key(started.error_message() or "it was cancelled")
                outcome = Outcome(failure=reason, seconds=seconds)
        del self._jobs[job_id]
        return outcome

    def _never_repost(self) -> None:
        """The runtime repeats a POST after a 5xx, which doubles a job that was accepted.

        It has no setting for that. urllib3's own policy repeats only what is safe to repeat.
        """
        retry = requests.adapters.Retry(
            3, other=0, backoff_factor=0.5, status_forcelist=(500, 502, 503, 504)
        )
        for client in (self._runtime._active_api_client, *self._runtime._api_clients.values()):
            for scheme in ("http://", "https://"):
                client._session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Sort the runtime's errors by the HTTP failure beneath them."""
        try:
            yield
        except RuntimeJobNotFound as error:
            raise QlegoError(
                f"{error.message}. Use the account and instance that sent it. If it was deleted, "
                "move the run's journal folder away to pay for its jobs again."
            ) from None
        except (IBMError, requests.RequestException) as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, requests.RequestException):
                cause = cause.__context__
            response: Any = getattr(cause, "response", None)
            if cause and (response is None or response.status_code in (408, *range(500, 600))):
                raise NoReply(
                    type(cause).__name__ if response is None else f"HTTP {response.status_code}"
                ) from None
            if cause and response.status_code == 429:
                raise RateLimited("HTTP 429") from None
            raise QlegoError(f"IBM Quantum refused: {self._without_key(error)}") from None

    def _without_key(self, text: object) -> str:
        return str(text).replace(self._runtime.active_account()["token"], "[API key]")


def _seconds_billed(usage: dict[str, Any]) -> float | None:
    if usage.get("status") == "pending":
        return None
    # The field was renamed between the REST versions that runtimes 0.45 and 0.52 ask for.
    seconds: float | None = usage.get("qpu_charge_time_seconds", usage.get("quantum_seconds"))
    return seconds
