"""Drawing shots from a backend that has exact values. `sim`, the twins and the bridges all use it.

As on a device, the outputs of one basis are read from the same shots. Each basis takes the first
source of shot_sources.py that it can afford. The choice follows from the circuit's structure and
never from a timing, so a seed gives the same shots on any machine.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.checks import MAX_VECTOR_QUBITS
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Probabilities, columns_of
from qlego_core.protocols.backend import Backend, Request
from qlego_core.simulator.shot_sources import (
    Basis,
    Batch,
    Covariance,
    FromProbabilities,
    FromStrings,
    Products,
    Sequential,
    SingleShots,
    Source,
)

_MOST_GENERATORS = 8  # of a basis whose strings' products are all computed
_MOST_PRODUCTS = 2**12  # or else so many, if the pairs alone would be more
_SPARE_CYCLES = 150_000  # a circuit cheaper than this gets more single shots than its effort's
_MOST_NUMBERS = 2**22  # in any array of one batch


class _Effort(NamedTuple):
    single_shots: int  # how many are simulated one by one for a sample
    joint_qubits: int  # the most whose probabilities are computed in preference to that


_FOR_A_RESULT, _FOR_A_STEP = _Effort(64, 12), _Effort(4, 8)


class SharesShots(Backend):
    """A backend whose `run` gives the outputs of one basis the same shots, by calling `sample`."""

    samples_shots = True

    def single_shots(self, request: Request, basis: Basis) -> SingleShots | None:
        """What simulates one shot at a time in this basis, if that costs about one exact run."""
        return None

    def correlated_pairs(self, request: Request, basis: Basis) -> Sequence[tuple[int, int]]:
        """The pairs of the basis's outputs that may be correlated."""
        return basis.pairs


def sample(
    backend: Backend, request: Request, groups: int = 1, *, means: Floats | None = None
) -> Floats:
    """The outputs' means over each of so many `groups` of each row's shots, a row for each group.

    A training step passes the exact `means` that it has, and gets the cheaper sources.
    """
    if not request.shots:
        return np.asarray(backend.run(request)).repeat(groups, axis=0)
    effort = _FOR_A_RESULT if means is None else _FOR_A_STEP
    sources, longer = _sampling(backend, request, effort)
    rows, dtype = request.per_sample, request.per_sample.dtype
    values = np.empty((len(rows), groups, request.circuit.columns), dtype)
    size = max(1, _MOST_NUMBERS // max(source.numbers(groups) for source in sources))
    random, shots = np.random.default_rng(request.seed), request.shots // groups
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        seed = derive_seed(request.seed, start) if start else request.seed
        own = replace(request, per_sample=rows[part], shots=None, seed=seed)
        exact = cache(partial(_exact, backend, own, None if means is None else means[part]))
        batch = Batch(own, longer, exact, shots, groups, random)
        for source in sources:
            values[part, :, source.basis.columns] = source.draw(batch)
    return values.reshape(-1, values.shape[2])


def seconds_to_sample(backend: Backend, request: Request, *, training: bool) -> float:
    """A forecast in the units of `Plan.seconds`, or a QlegoError if the shots can't be drawn."""
    sources, longer = _sampling(backend, request, _FOR_A_STEP if training else _FOR_A_RESULT)
    passes = {source.circuit or longer: 1 for source in sources}
    if training:
        passes[request.circuit] = 0
    shots = request.shots or 0
    single = (min(shots, source.most) for source in sources if isinstance(source, Sequential))
    passes[request.circuit] = passes.get(request.circuit, 0) + sum(single)
    return sum(
        count * (backend.plan(replace(request, circuit=circuit, shots=None)).seconds or 0.0)
        for circuit, count in passes.items()
    )


def _exact(backend: Backend, request: Request, means: Floats | None, circuit: Circuit) -> Floats:
    if means is not None and circuit == request.circuit:
        return means
    return np.asarray(backend.run(replace(request, circuit=circuit)))


def _sampling(backend: Backend, request: Request, effort: _Effort) -> tuple[list[Source], Circuit]:
    """A source for each basis, and the circuit with the further strings that they need."""
    assert request.shots
    shots = min(request.shots, effort.single_shots + 1)  # any more choose alike
    dtype = request.per_sample.dtype
    # A third party's backend need not be hashable.
    choose = _chosen if isinstance(backend, SharesShots) else _choose
    return choose(backend, request.circuit, request.noise, dtype, shots, effort)


def _choose(
    backend: Backend, circuit: Circuit, noise: Noise, dtype: np.dtype, shots: int, effort: _Effort
) -> tuple[list[Source], Circuit]:
    slots = np.zeros((1, circuit.sample_slots), dtype), np.zeros(circuit.shared_slots, dtype)
    request = Request(circuit, *slots, noise=noise)

    def with_generators(most: int) -> tuple[list[Source], Circuit]:
        products = Products(circuit)
        pick = partial(_source, backend, request, shots, effort, most, products)
        sources = [pick(basis) for basis in _bases(circuit)]
        longer = products.circuit()
        backend.plan(replace(request, circuit=longer))
        return sources, longer

    with suppress(QlegoError):  # all the products may need more memory than the pairs do
        return with_generators(_MOST_GENERATORS)
    return with_generators(1)


_chosen = lru_cache(maxsize=64)(_choose)


def _source(
    backend: Backend,
    request: Request,
    shots: int,
    effort: _Effort,
    most_generators: int,
    products: Products,
    basis: Basis,
) -> Source:
    def is_native(source: FromProbabilities) -> bool:
        return "Probabilities" in backend.runs_natively(source.circuit, request.noise)

    circuit, strings, width = request.circuit, len(basis.outputs), len(basis.letters)
    if any(isinstance(output, Probabilities) for output in basis.outputs):
        return FromProbabilities(basis, circuit)
    rank = len(basis.generators)
    affordable = max(2 * strings, min(strings * strings // 2, _MOST_PRODUCTS))
    if rank <= most_generators or 1 << rank <= affordable:
        return FromStrings(basis, products)
    few = shots <= effort.single_shots
    if width <= effort.joint_qubits and is_native(joint := FromProbabilities(basis, circuit)):
        return joint
    ours = backend if isinstance(backend, SharesShots) else None
    # Only shots keep strings consistent with their products, as in a variance or a probability.
    one_by_one = few or strings > min(rank, effort.single_shots)
    if ours and one_by_one and (simulate := ours.single_shots(request, basis)):
        most = max(effort.single_shots, _SPARE_CYCLES // simulate.cycles)
        return Sequential(basis, circuit, simulate, most)
    if few and width <= MAX_VECTOR_QUBITS and is_native(joint := FromProbabilities(basis, circuit)):
        return joint
    pairs = ours.correlated_pairs(request, basis) if ours else basis.pairs
    return Covariance(basis, pairs, products)


def _bases(circuit: Circuit) -> Iterator[Basis]:
    """Probabilities go first, so that they all fall in one basis."""
    outputs = circuit.observables
    starts = list(accumulate(map(columns_of, outputs), initial=0))
    order = sorted(range(len(outputs)), key=lambda index: isinstance(outputs[index], Pauli))
    strings = [
        each if isinstance(each, Pauli) else Pauli("Z" * len(each.qubits), each.qubits)
        for each in (outputs[index] for index in order)
    ]
    for letters, members in Circuit(circuit.qubits, (), tuple(strings)).bases().items():
        own = [order[member] for member in members]
        qubits = sorted({qubit for index in own for qubit in outputs[index].qubits})
        columns = np.concatenate([np.arange(starts[index], starts[index + 1]) for index in own])
        yield Basis({qubit: letters[qubit] for qubit in qubits}, [outputs[i] for i in own], columns)
