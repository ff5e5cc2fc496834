"""Braket's devices, with the limits and prices that a dry run needs when there is no account."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from qlego_core import QlegoError, setting

PRICES = "Amazon Braket's prices as of October 2026"
LOCAL = ("local", "braket_sv", "braket_dm")

PROGRAM = "braket.ir.openqasm.program"
PROGRAM_SET = "braket.ir.openqasm.program_set"

_QPU_ARN = re.compile(r"arn:aws:braket:[a-z0-9-]+::device/qpu/[\w-]+/[\w.-]+", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A billed device. The defaults are a QPU's. With one circuit a job it has no program sets."""

    arn: str
    qubits: int
    kind: Literal["QPU", "state vector", "density matrix"] = "QPU"
    min_shots: int = 1
    max_shots: int = 50_000
    circuits_per_job: int = 100
    shots_per_job: int = 200_000
    usd_per_job: float = 0.30
    usd_per_shot: float = 0.0
    usd_per_minute: float = 0.0

    @property
    def region(self) -> str | None:
        """None for a simulator, which runs in the account's own region."""
        return self.arn.split(":")[3] or None

    @property
    def maker(self) -> str:
        return self.arn.split("/")[2]

    @property
    def name(self) -> str:
        return self.arn.split("/")[3]

    def tightened(self, capabilities: dict[str, Any]) -> "Profile":
        """With each limit that the device reports as lower today, and each price as higher.

        Looser ones are left alone: tasks then stay as they were estimated and journalled.
        """
        service, sets = capabilities["service"], capabilities["action"].get(PROGRAM_SET)
        fewest, most = service["shotsRange"]
        cost = service.get("deviceCost") or {}
        listed = {cost.get("unit"): cost.get("price")}
        return replace(
            self,
            qubits=min(self.qubits, capabilities["paradigm"]["qubitCount"]),
            min_shots=max(self.min_shots, fewest),
            max_shots=min(self.max_shots, most),
            circuits_per_job=min(self.circuits_per_job, sets["maximumExecutables"] if sets else 1),
            shots_per_job=min(self.shots_per_job, sets["maximumTotalShots"] if sets else most),
            usd_per_shot=max(self.usd_per_shot, listed.get("shot") or 0.0),
            usd_per_minute=max(self.usd_per_minute, listed.get("minute") or 0.0),
        )


def _qpu(region: str, path: str, **facts: Any) -> Profile:
    return Profile(arn=f"arn:aws:braket:{region}::device/qpu/{path}", **facts)


def _simulator(name: str, **facts: Any) -> Profile:
    return Profile(
        arn=f"arn:aws:braket:::device/quantum-simulator/amazon/{name}",
        circuits_per_job=1,
        shots_per_job=50_000,
        usd_per_job=0.0,
        usd_per_minute=0.075,
        **facts,
    )


def _forte(name: str) -> Profile:
    shots = {"min_shots": 100, "max_shots": 5_000, "shots_per_job": 100_000}
    return _qpu("us-east-1", f"ionq/{name}", qubits=36, usd_per_shot=0.08, **shots)


CATALOGUE = {
    "sv1": _simulator("sv1", kind="state vector", qubits=34),
    "dm1": _simulator("dm1", kind="density matrix", qubits=17),
    "cepheus": _qpu(
        "us-west-1", "rigetti/Cepheus-1-108Q", qubits=107, usd_per_shot=0.000425, min_shots=10
    ),
    "emerald": _qpu("eu-north-1", "iqm/Emerald", qubits=54, usd_per_shot=0.0016, max_shots=20_000),
    "forte": _forte("Forte-1"),
    "forte-enterprise": _forte("Forte-Enterprise-1"),
    "garnet": _qpu("eu-north-1", "iqm/Garnet", qubits=20, usd_per_shot=0.00145, max_shots=20_000),
    "ibex": _qpu(
        "eu-north-1",
        "aqt/Ibex-Q1",
        qubits=12,
        usd_per_shot=0.0235,
        max_shots=2_000,
        shots_per_job=10_000,
    ),
}


def profile_of(device: str, *, priced: bool) -> Profile:
    """The device with this short name, Braket name or ARN. Any other QPU must be `priced`."""
    for short, profile in CATALOGUE.items():
        if device.lower() in (short, profile.name.lower(), profile.arn.lower()):
            return profile
    if not _QPU_ARN.fullmatch(device):
        raise QlegoError(
            f"backend.device={device} is not a Braket device. The free ones are "
            f"{', '.join(LOCAL)}. The billed ones are {', '.join(CATALOGUE)}, and any gate-based "
            f"QPU's ARN, such as {CATALOGUE['garnet'].arn}."
        )
    if not priced:
        raise QlegoError(
            f"qlego has no price for {device}, so it can't cap it. Look the price up on Amazon "
            f"Braket's pricing page, and give it as {setting('backend.usd_per_shot')}=PRICE."
        )
    # No limit on the width is known until the device is asked.
    return Profile(arn=device, qubits=10_000)
