"""IBM Quantum's service, through qiskit-ibm-runtime."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import requests
from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.exceptions import IBMError, RuntimeJobNotFound

from qlego_core import QlegoError, setting
from qlego_core.remote import Job, NoReply, Outcome, RateLimited, Service
from qlego_heron import sampling
from qlego_heron.chip import Chip
from qlego_heron.client import log_in
from qlego_heron.compiling import Compiled

LONGEST_JOB_SECONDS = 3 * 3600
_UNITS = "resource_units"

_LOG_IN = (
    "Save an account with QiskitRuntimeService.save_account(token=API_KEY, instance=CRN), or set "
    "QISKIT_IBM_TOKEN and QISKIT_IBM_INSTANCE. A dry run and backend.device=fake_fez need none."
)


class IbmService(Service):
    """Logs in with the runtime's usual account. `options` are the Sampler's."""

    def __init__(
        self, device: str, options: dict[str, Any], compiled: Callable[[Job], Compiled]
    ) -> None:
        self._options, self._compiled = options, compiled
        self._jobs: dict[str, Any] = {}
        try:
            self._runtime = log_in(device)
        except QlegoError:
            raise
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
                self._backend = self._described(device)
                self.chip = Chip(self._backend)
        except (NoReply, RateLimited) as error:
            raise QlegoError(f"IBM Quantum isn't answering ({error}). Try again later.") from None

    def check_open(self) -> None:
        # The runtime only warns of this, and leaves a job queued until there is time again.
        with suppress(NoReply, RateLimited), self._explained():
            if self._runtime.usage().get("usage_limit_reached"):
                raise QlegoError(
                    "Your IBM Quantum instance has used up its QPU time, so nothing was sent. "
                    "Try again when it has more, or use another instance."
                )

    def submit(self, job: Job, tag: str, max_seconds: float | None) -> str:
        options = self._options | {"environment": {"job_tags": [tag]}}
        if max_seconds is not None:
            options["max_execution_time"] = min(int(max_seconds), LONGEST_JOB_SECONDS)
        with self._explained():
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
            seconds = _seconds_billed(started)
            if status == "DONE":
                if (result := started.result()) is None:
                    raise NoReply("its result is empty")
                outcome = Outcome(bits=sampling.read_bits(result), seconds=seconds)
            else:
                reason = self._without_key(started.error_message() or "it was cancelled")
                reason = reason.rstrip(": \n")
                outcome = Outcome(failure=reason, seconds=seconds)
        del self._jobs[job_id]
        return outcome

    def billed_seconds(self, job_id: str) -> float | None:
        with self._explained():
            started = self._runtime.job(job_id)
            return _seconds_billed(started) if started.in_final_state() else None

    def _described(self, device: str) -> Any:
        """The runtime takes any failure to list or describe a device for its absence."""
        try:
            return self._runtime.backend(device)
        except QiskitBackendNotFoundError:
            clients = self._runtime._api_clients.values()
            offered = sorted({one["name"] for client in clients for one in client.list_backends()})
        if device in offered:
            raise NoReply(f"it lists {device}, but gave no description of it")
        raise QlegoError(
            f"Your IBM Quantum instance offers no device {device!r}. "
            f"It offers: {', '.join(offered) or 'none'}."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Sort the runtime's errors by the HTTP failure beneath them."""
        try:
            yield
        except RuntimeJobNotFound as error:
            raise QlegoError(
                f"{error.message}. Use the account and instance that sent it. If it was deleted, "
                f"another {setting('seed')} buys its circuits anew."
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


def _seconds_billed(job: Any) -> float | None:
    """The bill of a job that has ended, or None while IBM is working it out."""
    usage = job.metrics().get("usage") or {}
    if usage.get("status") == "pending":
        return None
    seconds: float | None = usage.get("qpu_charge_time_seconds", usage.get("quantum_seconds"))
    # Resource units are replacing the seconds. One is a minute.
    if not seconds and usage.get("unit", _UNITS) == _UNITS and usage.get("value") is not None:
        seconds = round(60 * usage["value"], 2)
    return None if job.status() == "DONE" and not seconds else seconds
