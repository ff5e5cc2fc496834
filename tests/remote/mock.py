"""A billed device in memory, which keeps every job that it is sent."""

from dataclasses import replace
from itertools import product

import numpy as np

from qlego_core import Circuit, Gate, Noise, Pauli, Request, Slot
from qlego_core.conformance import reference
from qlego_core.remote import Budget, Device, Outcome, Rates, RemoteBackend, Service

RATES = Rates(source="a test", seconds_per_job=2, seconds_per_shot=0.001, usd_per_minute=60)
FLIP = Circuit(1, (Gate("RX", (0,), Slot(0)),))
SHOTS = 100

PLUGIN = """
from qlego_core import BlockInfo, hookimpl

@hookimpl
def qlego_backends():
    return [BlockInfo(name="qpu", summary="A mock", target="tests.remote.mock:Qpu", api_version=1)]
"""


class Killed(BaseException):
    """Stands for the end of the process: nothing catches it."""


class Cloud(Service):
    """`before` and `after` hold what each submission raises, either side of accepting the job.

    `finds` and `collects` hold what those calls first raise or return. None in `before` or `after`
    raises nothing.
    """

    def __init__(self, noise=None, **limits):
        usual = Device(name="qpu", executed_on="a mock", runs="service", qubits=5, rates=RATES)
        self.device, self.noise = replace(usual, **limits), noise or Noise()
        self.jobs, self.tags, self.allowances, self.seconds = [], [], [], None
        self.before, self.after, self.finds, self.collects = [], [], [], []

    def submit(self, job, tag, max_seconds):
        _next(self.before)
        self.jobs.append(job)
        self.tags.append(tag)
        self.allowances.append(max_seconds)
        _next(self.after)
        return str(len(self.jobs) - 1)

    def find(self, tag, since):
        if self.finds:
            return _next(self.finds)
        return str(self.tags.index(tag)) if tag in self.tags else None

    def collect(self, job, job_id):
        if self.collects:
            return _next(self.collects)
        return Outcome(bits=sample(self.jobs[int(job_id)], self.noise), seconds=self.seconds)

    def totals(self):
        return {
            "jobs": len(self.jobs),
            "circuits": sum(len(job.angles) for job in self.jobs),
            "shots": sum(len(job.angles) * job.shots for job in self.jobs),
        }


class Qpu(RemoteBackend):
    cloud: Cloud

    def device(self, circuit=None):
        return self.cloud.device

    def connect(self):
        return self.cloud

    def calibration(self, circuit, noise):
        return self.cloud.noise


def measure(cloud, folder, request, budget=None, **options):
    """Run a request as a new process would, with only the journal in `folder` to go by."""
    backend = Qpu(**options)
    backend.cloud = cloud
    estimate = backend.estimate(request.circuit, request.shots, [len(request.per_sample)])
    backend.authorise(budget or Budget(max_usd=1e6), estimate, folder)
    return backend.measure(request)


def flips(pattern, seed=1):
    """A request whose rows measure the bits of `pattern` for certain."""
    angles = np.pi * np.array(pattern, float)[:, None]
    return Request(FLIP, angles, np.zeros(0), shots=SHOTS, seed=seed)


def sample(job, noise):
    """Shots from the exact distribution: the Walsh transform of every string's expectation."""
    words = np.array(list(product((0, 1), repeat=job.circuit.qubits)))
    on = (np.flatnonzero(word) for word in words[1:])
    strings = tuple(Pauli("".join(job.basis[q] for q in qubits), tuple(qubits)) for qubits in on)
    circuit = replace(job.circuit, observables=strings)
    values = reference.expectations(Request(circuit, job.angles, np.zeros(0), noise=noise))
    chances = np.clip(1 + values @ (-1.0) ** (words[1:] @ words.T), 0, None)
    random = np.random.default_rng(job.seed)
    return [random.choice(words, job.shots, p=row / row.sum()) for row in chances]


def _next(script):
    step = script.pop(0) if script else None
    if isinstance(step, BaseException):
        raise step
    return step
