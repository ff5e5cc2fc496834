"""Sums, matrices, projectors and variances, from Pauli strings and probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from qlego_core._util.arrays import Floats
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.outputs import Joint, Output, Probabilities, Variance, columns_of
from qlego_core.circuit.terms import Term, terms_of

_Form = dict[Term, float]
_DENSE_ENTRIES = 4096  # up to which a dense product is the quicker


class Affine:
    """Weighted sums of the measured columns, and a constant: one sum for each form."""

    def __init__(self, forms: Sequence[_Form], starts: dict[Output, int], measured: int) -> None:
        entries = [
            (row, starts[term.output] + term.column, weight)
            for row, form in enumerate(forms)
            for term, weight in form.items()
            if term.output
        ]
        rows, columns, weights = np.array(entries).reshape(-1, 3).T
        matrix = csr_array(
            (weights, (rows.astype(int), columns.astype(int))), (len(forms), measured)
        )
        self._matrix = matrix.toarray() if len(forms) * measured <= _DENSE_ENTRIES else matrix
        self._transposed = self._matrix.T
        self.constant = np.array([form.get(Term(None), 0.0) for form in forms])

    def linear(self, values: Floats) -> Floats:
        return np.asarray(values @ self._transposed)

    def transposed(self, cotangent: Floats) -> Floats:
        return np.asarray(cotangent @ self._matrix)

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(self.linear(values) + self.constant)


class Observables:
    """`circuit` measures what the given one's outputs are made of, and `read` makes them.

    Each output is `sums` of the measured columns, less the square of `means` if it is a variance.
    Either is None where it would change nothing.
    """

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.sums: Affine | None = None
        self.means: Affine | None = None
        if all(isinstance(output, Pauli | Joint) for output in circuit.observables):
            return
        pairs = [pair for output in circuit.observables for pair in _forms(output)]
        terms = (term for pair in pairs for form in pair for term in form)
        measured = list[Output](dict.fromkeys(term.output for term in terms if term.output))
        self.circuit = replace(circuit, observables=tuple(measured) or (Pauli("Z", (0,)),))
        ends = np.cumsum([0, *map(columns_of, measured)]).tolist()
        starts = dict(zip(measured, ends, strict=False))
        sums, means = zip(*pairs, strict=True)
        self.sums = Affine(sums, starts, self.circuit.columns)
        if any(means):
            self.means = Affine(means, starts, self.circuit.columns)
            self._floor = np.array([0 if mean else -np.inf for mean in means])

    def read(self, values: Floats) -> Floats:
        if self.sums is None:
            return values
        outputs = self.sums(values)
        if self.means:
            # Strings that need different bases have different shots, and can give less than 0.
            outputs = np.maximum(outputs - self.means(values) ** 2, self._floor)
        return outputs.astype(values.dtype, copy=False)

    def pullback(self, values: Floats, cotangent: Floats) -> Floats:
        """The cotangent of the measured `values`, from that of the outputs."""
        if self.sums is None:
            return cotangent
        measured = self.sums.transposed(cotangent)
        if self.means:
            measured -= 2 * self.means.transposed(cotangent * self.means(values))
        return measured.astype(cotangent.dtype, copy=False)


def _forms(output: Output) -> list[tuple[_Form, _Form]]:
    if isinstance(output, Variance):
        return [(terms_of(output.observable, squared=True), terms_of(output.observable))]
    if isinstance(output, Joint):
        # Counts and Samples stand alone, and so are measured directly.
        assert isinstance(output, Probabilities)
        return [({Term(output, column): 1.0}, {}) for column in range(columns_of(output))]
    return [(terms_of(output), {})]
