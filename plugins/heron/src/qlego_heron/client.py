"""The runtime's client, made safe to spend with."""

import os
from importlib import metadata
from typing import Any

from qiskit_ibm_runtime import QiskitRuntimeService
from requests.adapters import HTTPAdapter, Retry

from qlego_core import QlegoError

CONNECT_SECONDS, READ_SECONDS = 10, 60

# Earlier ones ask for version 2025-05-01 of IBM's API, which ends on 1 January 2027.
OLDEST_RUNTIME = (0, 48)


def log_in(device: str) -> Any:
    installed = metadata.version("qiskit-ibm-runtime")
    if tuple(map(int, installed.split(".")[:2])) < OLDEST_RUNTIME:
        oldest = ".".join(map(str, OLDEST_RUNTIME))
        raise QlegoError(
            f"{device} needs qiskit-ibm-runtime {oldest} or later: {installed} speaks a version of "
            "IBM's API that ends on 1 January 2027. Upgrade it with "
            f'`pip install --upgrade "qiskit-ibm-runtime>={oldest}"`, after uninstalling '
            "pennylane-qiskit if that holds it back. Snapshots such as fake_fez work as it is."
        )
    # By itself the runtime reads this only beside QISKIT_IBM_TOKEN, and may pick a paid instance.
    return _Runtime(instance=os.environ.get("QISKIT_IBM_INSTANCE", "").strip() or None)


class _Runtime(QiskitRuntimeService):  # type: ignore[misc]
    def __setattr__(self, name: str, value: Any) -> None:
        # There is a client for each instance, and each is made the active one before it is used.
        if name == "_active_api_client":
            for scheme in ("http://", "https://"):
                if not isinstance(value._session.adapters[scheme], _Adapter):
                    value._session.mount(scheme, _Adapter())
        super().__setattr__(name, value)


class _Adapter(HTTPAdapter):  # type: ignore[misc]
    """The runtime repeats a POST after a 5xx, which doubles a job that was accepted, and waits
    for ever on a stalled reply. It has a setting for neither.
    """

    def __init__(self) -> None:
        # urllib3's own policy repeats only what is safe to repeat.
        busy = (500, 502, 503, 504)
        super().__init__(max_retries=Retry(3, other=0, backoff_factor=0.5, status_forcelist=busy))

    def send(self, request: Any, timeout: Any = None, **how: Any) -> Any:
        if timeout is None or (isinstance(timeout, tuple) and timeout[1] is None):
            timeout = (CONNECT_SECONDS, READ_SECONDS)
        return super().send(request, timeout=timeout, **how)
