"""Qiskit's Sampler primitive, on qlego's backends."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.primitives import BaseSamplerV2, DataBin
from qiskit.primitives.containers.sampler_pub import SamplerPub

from qlego_core import Backend, Noise, Probabilities, QlegoError, Samples
from qlego_qiskit.pubs import Batch, FinishedJob, Floats, Runner, Work, core_seed
from qlego_qiskit.results import ExactResult, SampledResult, Shots, packed

# Up to this width an ideal circuit's shots are drawn from its probabilities, as Qiskit draws them.
_WIDEST_TABLE = 16

# Up to so many outcomes, comparing a draw with each is quicker than a binary search.
_FEW_OUTCOMES = 32

# The most outputs, of 8 bytes each, that are held at once.
_MOST_VALUES = 2**24


class Sampler(BaseSamplerV2):  # type: ignore[misc]
    """A V2 Sampler, for `SamplerQNN`, `VQC`, `ComputeUncompute` or any code that takes one.

    On `sim` with no noise, and up to 16 qubits, a seed gives the shots that it gives in Qiskit's
    `StatevectorSampler`. As there, a number starts the same random stream for every circuit.

    Parameters
    ----------
    default_shots : int or None
        For the PUBs and jobs that name none. With None, `get_counts` gives exact probabilities.
    seed : int or numpy.random.Generator, optional
        For shots and sampled noise.
    backend, noise, options
        As for `qlego_core.CircuitLayer`.

    Examples
    --------
    >>> from qiskit import QuantumCircuit
    >>> from qlego_qiskit import Sampler
    >>> flip = QuantumCircuit(2)
    >>> _ = flip.x(0)
    >>> flip.measure_all()
    >>> Sampler().run([flip], shots=100).result()[0].data.meas.get_counts()
    {'01': 100}
    """

    def __init__(
        self,
        *,
        default_shots: int | None = 1024,
        seed: int | np.random.Generator | None = None,
        backend: str | Backend = "sim",
        noise: str | Noise | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.default_shots, self.seed = default_shots, seed
        self.is_ideal = backend == "sim" and not noise
        self._runner = Runner(backend=backend, noise=noise, seed=core_seed(seed), options=options)
        if default_shots is None and self._runner.default_shots:
            raise QlegoError("This backend has no exact probabilities. Give default_shots.")

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> FinishedJob:
        """Sample each PUB's circuit, and return the finished job."""
        shots = self.default_shots if shots is None else shots
        batches = self._runner.batches(pubs, SamplerPub, shots)
        if not all(batch.pub.circuit.cregs for batch in batches):
            warnings.warn("A circuit measures nothing, so its result is empty.", stacklevel=2)
        plans = [_Plan(batch, self.is_ideal) for batch in batches]
        pieces = [(plan, work) for plan in plans for work in plan.works()]
        for step in _within_memory(pieces):
            outputs = self._runner.run([work for _, work in step])
            for (plan, _), values in zip(step, outputs, strict=True):
                plan.take(values, self.seed)
        return FinishedJob(batches, (plan.results() for plan in plans))


class _Plan:
    """How one batch is sampled. Bit k of an outcome is the k-th of the qubits that are measured."""

    def __init__(self, batch: Batch, ideal: bool) -> None:
        self.batch, self._shots = batch, batch.pub.shots
        circuit, readings = batch.pub.circuit, batch.template.sampled[1]
        # A circuit needs some output, even where nothing is measured.
        self._qubits = sorted(set(readings.values())) or [0]
        places = {bit: self._qubits.index(qubit) for bit, qubit in readings.items()}
        self._registers = {
            register.name: [places.get(circuit.find_bit(bit).index) for bit in register]
            for register in circuit.cregs
        }
        self._tabled = not self._shots or (ideal and circuit.num_qubits <= _WIDEST_TABLE)
        self._taken: list[NDArray[Any]] = []

    def works(self) -> Iterator[Work]:
        """The batch, in pieces whose outputs fit in memory."""
        qubits, slots = tuple(self._qubits), self.batch.slots
        output = Probabilities(qubits[::-1]) if self._tabled else Samples(qubits)
        circuit = self.batch.template.circuit((output,), sampled=True)
        whole = Work(circuit, None if self._tabled else self._shots, slots)
        step = max(1, _MOST_VALUES // _values_a_row(whole))
        for start in range(0, max(1, len(slots)), step):
            yield whole._replace(slots=slots[start : start + step])

    def take(self, values: Floats, seed: Any) -> None:
        """Keep the next piece's probabilities, or its outcomes as (rows, shots)."""
        if not self._shots:
            self._taken.append(values)
        elif self._tabled:
            self._taken.append(_drawn(values, self._shots, seed))
        else:
            bits = values.astype(np.uint32).reshape(len(values), self._shots, len(self._qubits))
            self._taken.append(bits @ (1 << np.arange(len(self._qubits), dtype=np.uint32)))

    def results(self) -> Iterator[Any]:
        pub, taken = self.batch.pub, np.concatenate(self._taken)
        taken = taken.reshape(len(self.batch.places), *pub.shape, *taken.shape[1:])
        facts = {"shots": self._shots, "circuit_metadata": pub.circuit.metadata}
        if not self._shots:
            yield from (ExactResult(each, self._registers, dict(facts)) for each in taken)
            return
        arrays = {name: packed(taken, places) for name, places in self._registers.items()}
        for place in range(len(taken)):
            data = {k: Shots(array[place], len(self._registers[k])) for k, array in arrays.items()}
            yield SampledResult(DataBin(**data, shape=pub.shape), dict(facts))


def _drawn(probabilities: Floats, shots: int, seed: Any) -> NDArray[Any]:
    """Each row's outcomes, by the inverse of its distribution function."""
    restarts = isinstance(seed, int | np.integer)
    uniform = np.random.default_rng(seed).random((1 if restarts else len(probabilities), shots))
    cumulative = np.clip(probabilities, 0, None).cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    shape = len(cumulative), shots
    if cumulative.shape[1] <= _FEW_OUTCOMES:
        passed = (edge[:, None] <= uniform for edge in cumulative.T[:-1])
        return sum(passed, np.zeros(shape, np.uint8))
    outcomes = np.empty(shape, np.uint32)
    for row, each in enumerate(cumulative):
        outcomes[row] = each.searchsorted(uniform[0 if restarts else row], side="right")
    return outcomes


def _values_a_row(work: Work) -> int:
    return work.circuit.columns * (work.shots or 1)


def _within_memory(pieces: Iterable[tuple[_Plan, Work]]) -> Iterator[list[tuple[_Plan, Work]]]:
    """The pieces in order, as many at a time as fit."""
    step: list[tuple[_Plan, Work]] = []
    held = 0
    for plan, work in pieces:
        size = len(work.slots) * _values_a_row(work)
        if step and held + size > _MOST_VALUES:
            yield step
            step, held = [], 0
        step.append((plan, work))
        held += size
    yield step
