"""Sums, matrices, projectors and variances, from Pauli strings and probabilities."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.outputs import Joint, Output, Probabilities, Variance, columns_of
from qlego_core.circuit.terms import Term, terms_of


class Observables:
    """`circuit` measures what the given one's outputs are made of, and `read` makes them."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self._direct = all(isinstance(output, Pauli | Joint) for output in circuit.observables)
        if self._direct:
            return
        # Each column is a linear form of the measured ones, less the square of a second form.
        forms = [pair for output in circuit.observables for pair in _forms(output)]
        terms = (term for pair in forms for form in pair for term in form)
        measured = dict.fromkeys(term.output for term in terms if term.output)
        self.circuit = replace(circuit, observables=tuple(measured) or (Pauli("Z", (0,)),))
        sizes = [1, *map(columns_of, measured)]
        starts = dict(zip((None, *measured), np.cumsum([0, *sizes[:-1]]).tolist(), strict=True))
        entries = [
            (side * len(forms) + column, starts[term.output] + term.column, weight)
            for column, pair in enumerate(forms)
            for side, form in enumerate(pair)
            for term, weight in form.items()
        ]
        targets, sources, self._weights = np.array(entries).reshape(-1, 3).T
        self._targets, self._sources = targets.astype(np.int64), sources.astype(np.int64)
        self._columns = len(forms)

    def read(self, values: Tensor) -> Tensor:
        if self._direct:
            return values
        targets, sources = (
            torch.as_tensor(index, device=values.device) for index in (self._targets, self._sources)
        )
        after_one = torch.nn.functional.pad(values, (1, 0), value=1.0)
        terms = after_one.index_select(1, sources) * values.new_tensor(self._weights)
        sums = terms.new_zeros(len(values), 2 * self._columns).index_add(1, targets, terms)
        return sums[:, : self._columns] - sums[:, self._columns :].square()


def _forms(output: Output) -> list[tuple[dict[Term, float], dict[Term, float]]]:
    if isinstance(output, Variance):
        return [(terms_of(output.observable, squared=True), terms_of(output.observable))]
    if isinstance(output, Joint):
        # Counts and Samples stand alone, and so are measured directly.
        assert isinstance(output, Probabilities)
        return [({Term(output, column): 1.0}, {}) for column in range(columns_of(output))]
    return [(terms_of(output), {})]
