"""Qiskit's Estimator primitive, on qlego's backends."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.primitives import BaseEstimatorV2, DataBin, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub

from qlego_core import Backend, Noise, Pauli, QlegoError
from qlego_qiskit.observables import pauli_terms
from qlego_qiskit.pubs import Batch, FinishedJob, Floats, Runner, Work, core_seed


class Estimator(BaseEstimatorV2):  # type: ignore[misc]
    """A V2 Estimator, for `EstimatorQNN`, `VQR` or any code that takes one.

    By default its values are exact, which meets any precision that a job asks for. With a
    `default_precision`, or on a backend that only samples, a precision p takes 1/p² shots.

    Parameters
    ----------
    default_precision : float
        For the PUBs and jobs that name none.
    seed : int or numpy.random.Generator, optional
        For shots and sampled noise.
    backend, noise, options
        As for `qlego_core.CircuitLayer`.

    Examples
    --------
    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qlego_qiskit import Estimator
    >>> job = Estimator().run([(real_amplitudes(2, reps=1), ["ZZ", "XI"], [0.1, 0.2, 0.3, 0.4])])
    >>> job.result()[0].data.evs.round(3)
    array([0.8  , 0.563])
    """

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: int | np.random.Generator | None = None,
        backend: str | Backend = "sim",
        noise: str | Noise | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not 0 <= default_precision < math.inf:
            raise QlegoError(f"default_precision is 0 or more, not {default_precision}.")
        self.default_precision, self.seed = default_precision, seed
        self.is_ideal = backend == "sim" and not noise
        self._runner = Runner(backend=backend, noise=noise, seed=core_seed(seed), options=options)

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> FinishedJob:
        """Estimate each PUB's observables, and return the finished job."""
        precision = self.default_precision if precision is None else precision
        batches = self._runner.batches(pubs, EstimatorPub, precision)
        works = [self._work(batch) for batch in batches]
        return FinishedJob(batches, map(_results, batches, works, self._runner.run(works)))

    def _work(self, batch: Batch) -> Work:
        circuit = batch.template.circuit(_sums_of(batch.pub).paulis, sampled=False)
        return Work(circuit, self._shots(batch.pub), batch.slots)

    def _shots(self, pub: Any) -> int | None:
        if not (pub.precision and (self.default_precision or self._runner.default_shots)):
            return self._runner.default_shots
        return max(1, math.ceil(float(pub.precision) ** -2 - 1e-9))


class _PauliSums:
    """A PUB's observables, as weights on the distinct Pauli strings and on the identity."""

    def __init__(self, pub: Any) -> None:
        bindings, observables = pub.parameter_values, pub.observables
        self._sizes = bindings.size, observables.size
        self._places = [np.arange(a.size).reshape(a.shape) for a in (bindings, observables)]
        each = [pauli_terms(one) for one in observables.sparse_observables_array().flat]
        strings = dict.fromkeys(pauli for terms, _ in each for _, pauli in terms)
        # A circuit needs some output, even where every observable is a constant.
        self.paulis = tuple(strings) or (Pauli("Z", (0,)),)
        rows = {pauli: row for row, pauli in enumerate(self.paulis)}
        self.weights = np.zeros((len(self.paulis), len(each)))
        for column, (terms, _) in enumerate(each):
            for weight, pauli in terms:
                self.weights[rows[pauli], column] += weight
        self.constants = np.array([constant for _, constant in each])

    def by_pub(self, table: Floats, pubs: int) -> Floats:
        """From a row for each binding and a column for each observable, to (pubs, *pub.shape)."""
        places: tuple[Any, ...] = slice(None), *self._places
        return np.asarray(table.reshape(pubs, *self._sizes)[places])


_sums_of = lru_cache(maxsize=64)(_PauliSums)


def _results(batch: Batch, work: Work, means: Floats) -> Iterator[Any]:
    """`means` has the Pauli strings' for each of the batch's rows."""
    pub, pubs, shots, sums = batch.pub, len(batch.places), work.shots, _sums_of(batch.pub)
    evs = sums.by_pub(means @ sums.weights + sums.constants, pubs)
    # The strings' errors are added, which is the most that their correlations can make of them.
    errors = np.sqrt(np.clip(1 - means**2, 0, None) / shots) if shots else np.zeros_like(means)
    stds = sums.by_pub(errors @ np.abs(sums.weights), pubs)
    facts = {"target_precision": pub.precision, "shots": shots}
    facts["circuit_metadata"] = pub.circuit.metadata
    for place in range(pubs):
        data = DataBin(evs=evs[place, ...], stds=stds[place, ...], shape=pub.shape)
        yield PubResult(data, metadata=dict(facts))
