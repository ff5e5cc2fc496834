"""Shot noise as a device has it: the strings of one basis are read from the same shots.

Entangled qubits err together, so a sum over them can vary several times as much as if each had
shots of its own. The covariance of two strings is the mean of their product, less that of each.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core.circuit import Circuit, Pauli
from qlego_core.remote.observables import strings_of

MOST_CORRELATED = 32


@lru_cache(maxsize=32)
def with_products(circuit: Circuit) -> tuple[Circuit, Ints]:
    """With each product after the strings, and rows of (a string, another, their product)."""
    strings, triples = strings_of(circuit), []
    observed = {pauli: column for column, pauli in enumerate(strings)}
    products: list[Pauli] = []
    for basis, columns in circuit.bases().items():
        for first, second in combinations(columns, 2):
            if qubits := sorted({*strings[first].qubits} ^ {*strings[second].qubits}):
                product = Pauli("".join(basis[qubit] for qubit in qubits), tuple(qubits))
                if product not in observed:
                    observed[product] = len(strings) + len(products)
                    products.append(product)
                triples.append((first, second, observed[product]))
    longer = replace(circuit, observables=(*strings, *products))
    return longer, np.array(triples, np.intp).reshape(-1, 3)


def drawn_together(circuit: Circuit, exact: Floats, shots: int, groups: int, seed: int) -> Floats:
    """Each row's groups in turn, from the `exact` values of `with_products(circuit)`.

    A row's totals are binomial, joined by a Gaussian copula. Its groups are Gaussian about them.
    """
    from scipy import stats

    size, (first, second, product) = len(circuit.observables), with_products(circuit)[1].T
    means = exact[:, :size].astype(np.float64).clip(-1, 1)
    spread = np.sqrt(1 - means**2)
    shared = exact[:, product] - means[:, first] * means[:, second]
    shared /= np.maximum(spread[:, first] * spread[:, second], 1e-6)
    correlation = np.tile(np.eye(size), (len(exact), 1, 1))
    correlation[:, first, second] = correlation[:, second, first] = shared.clip(-1, 1)
    variances, axes = np.linalg.eigh(correlation)
    # The symmetric root is unique, so a seed gives the same shots on any machine.
    root = axes * np.sqrt(variances.clip(0))[:, None] @ axes.transpose(0, 2, 1)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    normal = np.random.default_rng(seed).standard_normal((len(exact), groups, size)) @ root
    centre = normal.mean(axis=1, keepdims=True)
    ups = stats.binom.ppf(stats.norm.cdf(centre * np.sqrt(groups)), shots, (1 + means[:, None]) / 2)
    values = 2 * ups / shots - 1 + (normal - centre) * spread[:, None] * np.sqrt(groups / shots)
    return np.asarray(values.reshape(-1, size), exact.dtype)
