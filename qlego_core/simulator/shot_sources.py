"""The ways to draw the shots of one basis. shots.py chooses among them.

A string is a mask: bit i is set if it has the basis's i-th qubit. The product of two strings of one
basis is the XOR of their masks.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core.circuit import Circuit, Gate, Pauli
from qlego_core.circuit.outputs import Output, Probabilities
from qlego_core.protocols.backend import Request

_LEAST_VARIANCE = 1e-5  # of an eigenvector of the correlations, below which it is rounding error


class SingleShots(Protocol):
    cycles: int
    """The cost of one sample's exact values and gradient, by the same method."""

    def __call__(self, request: Request, shots: int, random: np.random.Generator) -> Array:
        """The bits of so many shots, as (the basis's qubits, shots, rows)."""


@dataclass(frozen=True, eq=False)
class Basis:
    """A letter for each qubit, the outputs that are measured in it, and their columns."""

    letters: dict[int, str]
    outputs: list[Output]
    columns: Ints

    @cached_property
    def masks(self) -> list[int]:
        bits = {qubit: 1 << place for place, qubit in enumerate(self.letters)}
        return [sum(bits[qubit] for qubit in output.qubits) for output in self.outputs]

    @cached_property
    def generators(self) -> list[int]:
        """Independent strings, of which every output is a product. Highest leading bit first."""
        found: list[int] = []
        for mask in self.masks:
            for generator in found:
                mask = min(mask, mask ^ generator)
            if mask:
                found = sorted([*found, mask], reverse=True)
        return found

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.outputs)), 2))

    def word(self, mask: int) -> int:
        """The generators whose product is this string, as bits."""
        word = 0
        for place, generator in enumerate(self.generators):
            if mask ^ generator < mask:
                mask, word = mask ^ generator, word | 1 << place
        return word


class Products:
    """A circuit's outputs, and after them the further strings that its sources ask for."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._added = circuit, dict[Pauli, int]()

    def columns(self, basis: Basis, masks: Sequence[int]) -> Ints:
        known, qubits = dict(zip(basis.masks, basis.columns, strict=True)), list(basis.letters)
        for mask in masks:
            if mask not in known:
                own = tuple(qubit for place, qubit in enumerate(qubits) if mask >> place & 1)
                string = Pauli("".join(basis.letters[qubit] for qubit in own), own)
                following = self._circuit.columns + len(self._added)
                known[mask] = self._added.setdefault(string, following)
        return np.array([known[mask] for mask in masks], np.intp)

    def circuit(self) -> Circuit:
        outputs = (*self._circuit.observables, *self._added)
        return replace(self._circuit, observables=outputs) if self._added else self._circuit


class Batch(NamedTuple):
    """Rows to draw for. `exact` gives any circuit's values there, and `shots` are one group's."""

    request: Request
    with_products: Circuit
    exact: Callable[[Circuit], Floats]
    shots: int
    groups: int
    random: np.random.Generator


class Source(ABC):
    basis: Basis
    circuit: Circuit | None = None
    """What it needs the exact values of, if not the circuit with products."""

    @abstractmethod
    def numbers(self, groups: int) -> int:
        """The size of its largest array, for one row."""

    @abstractmethod
    def draw(self, batch: Batch) -> Floats:
        """The basis's columns, as (rows, groups, columns). NaN stays NaN."""


class FromProbabilities(Source):
    """Whole shots, from a backend that gives the probability of every outcome."""

    circuit: Circuit

    def __init__(self, basis: Basis, circuit: Circuit) -> None:
        self.basis, self._qubits = basis, tuple(basis.letters)
        letters = basis.letters.items()
        gates = [Gate("H", (qubit,)) for qubit, letter in letters if letter == "X"]
        gates += [Gate("RX", (qubit,), math.pi / 2) for qubit, letter in letters if letter == "Y"]
        if (
            isinstance(only := circuit.observables[0], Probabilities)
            and not circuit.observables[1:]
        ):
            self.circuit, self._qubits = circuit, only.qubits
        else:
            outputs = (Probabilities(self._qubits),)
            self.circuit = replace(circuit, gates=(*circuit.gates, *gates), observables=outputs)
        bits = {qubit: 1 << place for place, qubit in enumerate(self._qubits[::-1])}
        strings = [each for each in basis.outputs if isinstance(each, Pauli)]
        words = [sum(bits[qubit] for qubit in each.qubits) for each in strings]
        self._means = _Walsh(len(bits), words)

    def numbers(self, groups: int) -> int:
        return groups << len(self._qubits)

    def draw(self, batch: Batch) -> Floats:
        shares = _frequencies(batch.exact(self.circuit), batch)
        rows, axes = len(shares), {qubit: axis for axis, qubit in enumerate(self._qubits, 1)}
        cube: Any = shares.reshape(-1, *(2,) * len(axes))
        marginals = [
            np.einsum(cube, [0, *axes.values()], [0, *(axes[qubit] for qubit in each.qubits)])
            for each in self.basis.outputs
            if isinstance(each, Probabilities)
        ]
        flat = [marginal.reshape(rows, batch.groups, -1) for marginal in marginals]
        return np.concatenate([*flat, self._means(shares)], axis=2)


class FromStrings(Source):
    """Whole shots. The Walsh transform of all the generators' products is their distribution."""

    def __init__(self, basis: Basis, products: Products) -> None:
        self.basis, masks, rank = basis, [0], len(basis.generators)
        for generator in basis.generators:
            masks += [mask ^ generator for mask in masks]
        self._columns = products.columns(basis, masks[1:])
        self._probabilities = _Walsh(rank, range(len(masks)))
        self._means = _Walsh(rank, [basis.word(mask) for mask in basis.masks])

    def numbers(self, groups: int) -> int:
        return groups * (len(self._columns) + 1)

    def draw(self, batch: Batch) -> Floats:
        means = np.ones((len(batch.request.per_sample), len(self._columns) + 1))
        means[:, 1:] = batch.exact(batch.with_products)[:, self._columns]
        return self._means(_frequencies(self._probabilities(means), batch))


class Sequential(Source):
    """Shots that are simulated one by one, up to `most` of them.

    The mean of k shots errs with the covariance of one shot over k. So for n > k shots its error is
    scaled by √(k/n). The result is a mixture of the true and the measured distribution, and so
    obeys every bound that whole shots do.
    """

    def __init__(self, basis: Basis, circuit: Circuit, simulate: SingleShots, most: int) -> None:
        self.basis, self.circuit, self._simulate, self.most = basis, circuit, simulate, most
        places = range(len(basis.letters))
        bits = [[mask >> place & 1 for place in places] for mask in basis.masks]
        self._masks = np.array(bits, np.float32)

    def numbers(self, groups: int) -> int:
        return (self.most + groups) * max(len(self.basis.outputs), len(self.basis.letters))

    def draw(self, batch: Batch) -> Floats:
        shots = min(batch.shots, -(-self.most // batch.groups))
        bits = self._simulate(batch.request, batch.groups * shots, batch.random)
        odd = (self._masks @ bits.reshape(len(bits), -1)).astype(np.int16) & 1
        measured = 1 - 2 * odd.reshape(len(odd), shots, batch.groups, -1).mean(axis=1).T
        exact = batch.exact(batch.request.circuit)[:, None, self.basis.columns]
        scale = math.sqrt(shots / batch.shots)
        return np.asarray(scale * measured + (1 - scale) * exact)


class Covariance(Source):
    """Each string's total is binomial, and a Gaussian copula gives them their correlations.

    The covariance of two strings is the mean of their product, less the product of their means.
    Groups of shots are Gaussian about the totals.
    """

    def __init__(self, basis: Basis, pairs: Sequence[tuple[int, int]], products: Products) -> None:
        """Any outputs but `pairs` are uncorrelated."""
        self.basis, masks = basis, basis.masks
        self._pairs = np.array(pairs, np.intp).reshape(-1, 2).T
        self._differ = np.array([masks[a] != masks[b] for a, b in pairs], bool)
        self._columns = products.columns(basis, [masks[a] ^ masks[b] or masks[a] for a, b in pairs])

    def numbers(self, groups: int) -> int:
        return (groups + len(self.basis.columns)) * len(self.basis.columns)

    def draw(self, batch: Batch) -> Floats:
        from scipy import stats  # slow to import, and few circuits need it

        exact, groups = batch.exact(batch.with_products).astype(np.float64), batch.groups
        means = exact[:, None, self.basis.columns].clip(-1, 1)
        products = np.where(self._differ, exact[:, self._columns], 1)
        root = self._root(np.nan_to_num(means[:, 0]), np.nan_to_num(products))
        normal = batch.random.standard_normal((len(exact), groups, means.shape[2])) @ root
        centre, shots = normal.mean(axis=1, keepdims=True), groups * batch.shots
        ups = stats.binom.ppf(stats.norm.cdf(centre * math.sqrt(groups)), shots, (1 + means) / 2)
        spread = np.sqrt((1 - means**2) / batch.shots)
        return np.asarray(2 * ups / shots - 1 + (normal - centre) * spread)

    def _root(self, means: Floats, products: Floats) -> Floats:
        """The symmetric root of the correlations. It is unique, and so the same on any machine."""
        (first, second), spread = self._pairs, np.sqrt(1 - means**2)
        shared = products - means[:, first] * means[:, second]
        shared /= np.maximum(spread[:, first] * spread[:, second], 1e-6)
        correlation = np.tile(np.eye(means.shape[1]), (len(means), 1, 1))
        correlation[:, first, second] = correlation[:, second, first] = shared.clip(-1, 1)
        variances, axes = np.linalg.eigh(correlation)
        variances[variances < _LEAST_VARIANCE] = 0
        root = axes * np.sqrt(variances)[:, None] @ axes.transpose(0, 2, 1)
        return np.asarray(root / np.linalg.norm(root, axis=1, keepdims=True))


class _Walsh:
    """Some `words` of the Walsh transform along the last axis, as two small matrix products."""

    def __init__(self, bits: int, words: Sequence[int]) -> None:
        sizes, halves = (
            (bits - bits // 2, bits // 2),
            np.divmod(np.array(words, int), 1 << bits // 2),
        )
        kinds = [np.unique(half, return_inverse=True) for half in halves]
        self._high, self._low = (
            (-1.0) ** np.bitwise_count(own[:, None] & np.arange(1 << size))
            for (own, _), size in zip(kinds, sizes, strict=True)
        )
        self._picks = kinds[0][1] * len(self._low) + kinds[1][1]

    def __call__(self, values: Floats) -> Floats:
        grid = values.reshape(-1, self._high.shape[1], self._low.shape[1])
        both = (self._high @ grid @ self._low.T).reshape(*values.shape[:-1], -1)
        return np.asarray(both[..., self._picks])


def _frequencies(weights: Floats, batch: Batch) -> Floats:
    """The share of each group's shots that gives each outcome, as (rows, groups, outcomes)."""
    known = np.isfinite(weights).all(axis=1, keepdims=True)
    weights = np.where(known, weights.clip(0), 1).astype(np.float64)
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    shape = rows, groups, outcomes = len(weights), batch.groups, weights.shape[1]
    if batch.shots >= outcomes:
        counts = batch.random.multinomial(batch.shots, probabilities[:, None], (rows, groups))
    else:  # it is cheaper to visit each shot than each outcome
        draws = batch.random.random((rows, groups, batch.shots))
        edges = probabilities[:, :-1].cumsum(axis=1)
        drawn = np.reshape(list(map(np.searchsorted, edges, draws)), (rows * groups, -1))
        cells = drawn + outcomes * np.arange(rows * groups)[:, None]
        counts = np.bincount(cells.ravel(), minlength=math.prod(shape)).reshape(shape)
    return np.asarray(counts / np.where(known, batch.shots, np.nan)[:, None])
