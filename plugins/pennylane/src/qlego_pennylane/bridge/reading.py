"""`Translation.read` for NumPy's arrays, with the results side by side and their pullback."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from qlego_core import QlegoError
from qlego_pennylane.bridge.measurements import Columns, Weighted
from qlego_pennylane.bridge.translation import Translation

_ONE = np.ones(1, np.float32)


class Reader:
    """Each result is a sum of columns times factors. `places` say where it is among the results.

    `is_needed` is False if the results are just one circuit's columns. Every array but the shared
    slots and the factors has an axis of rows.
    """

    def __init__(self, translation: Translation) -> None:
        starts = np.cumsum([0, *(circuit.columns for circuit in translation.circuits)]).tolist()
        self._spans = [slice(*ends) for ends in pairwise(starts)]
        self.places: list[int | slice] = []
        # A term is a column, its factor and its result. The factor -1 stands for 1.
        terms: list[tuple[int, int, int]] = []
        for reading in translation.readings:
            if not isinstance(reading, Columns | Weighted):
                raise QlegoError("returns the variance of a traced observable, or samples as well")
            start, result = (
                starts[reading.setting] + reading.start,
                terms[-1][2] + 1 if terms else 0,
            )
            if isinstance(reading, Weighted):
                terms += [
                    (start + k, reading.first_factor + k, result) for k in range(reading.count)
                ]
                self.places.append(result)
            else:
                count = 1 if reading.stop is None else reading.stop - reading.start
                terms += [(start + k, -1, result + k) for k in range(count)]
                self.places.append(
                    result if reading.stop is None else slice(result, result + count)
                )
        self._columns, self._factors, self._results = np.array(terms).T
        self._firsts = np.flatnonzero(np.diff(self._results, prepend=-1))
        self._order = np.argsort(self._columns)
        self._weighted = np.flatnonzero(self._factors >= 0)
        self._is_plain = translation.is_plain
        self._states = [
            (slot.shared, slice(slot.index, slot.index + n)) for slot, n in translation.states
        ]
        self.is_needed = bool(self._states) or not self._is_plain

    def __call__(
        self, rows: Any, shared: Any, factors: Any, columns: Sequence[Any]
    ) -> tuple[Any, Any]:
        """The results, and a function from their cotangent to those of all four arguments."""
        values = columns[0]
        if not self._is_plain:
            terms = np.concatenate(columns, axis=1)[:, self._columns]
            weights = np.concatenate((factors, _ONE))[self._factors]
            values = np.add.reduceat(terms * weights, self._firsts, axis=1)
        states = [
            (shared[None] if is_shared else rows)[:, span] for is_shared, span in self._states
        ]
        norms = [(state * state).sum(1, keepdims=True) for state in states]
        for norm in norms:
            values = values * norm

        def pullback(cotangent: Any) -> tuple[Any, Any, Any, list[Any]]:
            by_rows, by_shared, total = np.zeros(rows.shape), np.zeros(shared.shape), None
            for (is_shared, span), state, norm in zip(self._states, states, norms, strict=True):
                total = (cotangent * values).sum(1, keepdims=True) if total is None else total
                slopes = 2 * total / norm * state
                if is_shared:
                    by_shared[span] = slopes.sum(0)
                else:
                    by_rows[:, span] = slopes
                cotangent = cotangent * norm
            if self._is_plain:
                return by_rows, by_shared, factors, [cotangent]
            by_term = cotangent[:, self._results]
            by_column = (by_term * weights)[:, self._order]
            by_factors = (by_term * terms).sum(0)[self._weighted]
            return by_rows, by_shared, by_factors, [by_column[:, span] for span in self._spans]

        return values, pullback
