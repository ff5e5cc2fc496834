"""Running circuits on a service that bills for them: priced first, capped, never paid for twice."""

from qlego_core.circuit.qasm import qasm_program
from qlego_core.remote.backend import RemoteBackend
from qlego_core.remote.cost import Budget, Estimate, Rates
from qlego_core.remote.device import Device, Layout
from qlego_core.remote.measuring import Measured
from qlego_core.remote.regions import disjoint_regions
from qlego_core.remote.service import Job, NoReply, Outcome, RateLimited, Service

__all__ = [
    "Budget",
    "Device",
    "Estimate",
    "Job",
    "Layout",
    "Measured",
    "NoReply",
    "Outcome",
    "RateLimited",
    "Rates",
    "RemoteBackend",
    "Service",
    "disjoint_regions",
    "qasm_program",
]
