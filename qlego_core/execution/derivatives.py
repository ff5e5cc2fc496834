"""Derivatives of every order, exactly and on any backend, from values and first gradients.

What a backend measures is a sinusoid in each gate's angle and, once multiplied by their squared
norm, a quadratic in each preparation's amplitudes. Its gradient is of the same kind. So a
derivative of either is half a difference of the same function: at ±π/2 for an angle, and at plus
and minus the tangent for amplitudes. The product rule then takes out the norm, and puts variances
together.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.lightcone import live_angles
from qlego_core.circuit.lowering import lower_gates
from qlego_core.circuit.table import PREPARATIONS
from qlego_core.execution.observables import Observables
from qlego_core.execution.preparation import unit_vectors

if TYPE_CHECKING:
    from qlego_core.execution.compiled import CompiledCircuit

_NUMBERS_A_REQUEST = 2**23
_GRADIENT_COST = 3  # in forward passes

_Subset = tuple[int, ...]
"""Which of the tangents a derivative is along."""

_OfRows = Callable[[Floats, Ints], Floats]
"""A function of points, and of the number of the row that each was shifted from."""


class Derivatives:
    """`CompiledCircuit.jvp` and `vjp`, with their broadcasting."""

    def __init__(self, compiled: CompiledCircuit) -> None:
        self._compiled, circuit = compiled, compiled.circuit
        self._slots, self._columns = circuit.sample_slots + circuit.shared_slots, circuit.columns

    def jvp(self, slots: Floats, tangents: Sequence[Floats]) -> Floats:
        compiled = self._compiled
        slots, *tangents = self._arrays(slots, *tangents)
        if not tangents:
            return _on_rows(lambda rows: compiled.rowwise.run(rows, np.zeros(0)), slots)
        if compiled.circuit.counts_shots:
            raise QlegoError("Counts and Samples have no derivative.")
        if len(tangents) == 1 and self._jacobian_is_cheaper(slots, tangents[0]):
            every = np.eye(self._columns, dtype=slots.dtype)
            jacobian = self.vjp(slots[..., None, :], every, (), np.ones(self._slots, bool))
            return np.asarray(jacobian @ tangents[0][..., None])[..., 0]
        return _by_basis(lambda *rows: _Point(self._expanded, *rows).outputs(), slots, *tangents)

    def vjp(
        self, slots: Floats, cotangent: Floats, tangents: Sequence[Floats], wanted: Array
    ) -> Floats:
        slots, *tangents = self._arrays(slots, *tangents)
        if self._compiled.circuit.counts_shots:
            raise QlegoError("Counts and Samples have no derivative.")
        cotangent = _checked("The cotangent", np.asarray(cotangent, slots.dtype), self._columns)

        def first(rows: Floats, cotangents: Floats) -> Floats:
            return self._rowwise.run_with_vjp(rows, np.zeros(0), wanted)[1](cotangents)[0]

        def higher(rows: Floats, cotangents: Floats, *directions: Floats) -> Floats:
            return _Point(self._expanded, rows, *directions).gradient(cotangents, wanted)

        if not tangents:
            return _on_rows(first, slots, cotangent)
        return _by_basis(higher, slots, cotangent, *tangents)

    @cached_property
    def _rowwise(self) -> CompiledCircuit:
        return self._compiled._for_derivatives(self._compiled.circuit.rowwise)

    @cached_property
    def _expanded(self) -> _Expanded:
        return _Expanded(self._compiled)

    def _arrays(self, slots: Floats, *tangents: Floats) -> list[Floats]:
        dtype = np.float32 if np.asarray(slots).dtype == np.float32 else np.float64
        arrays = (np.asarray(each, dtype) for each in (slots, *tangents))
        return [_checked("Slots and tangents", each, self._slots) for each in arrays]

    def _jacobian_is_cheaper(self, slots: Floats, tangent: Floats) -> bool:
        """Whether a gradient for each output costs less than two shifts for each angle."""
        shape = np.broadcast_shapes(slots.shape, tangent.shape)
        shifts = 2 * min(int(np.count_nonzero(np.broadcast_to(tangent, shape))), slots.size)
        gradients = _GRADIENT_COST * self._columns * math.prod(slots.shape[:-1])
        return self._rowwise.gradient == "exact" and gradients < shifts


def _checked(what: str, array: Array, width: int) -> Floats:
    if array.shape[-1:] != (width,):
        raise QlegoError(f"{what} must have the shape (..., {width}), not {array.shape}.")
    return array


def _on_rows(function: Callable[..., Floats], *arrays: Floats) -> Floats:
    """Apply a function of matrices to arrays whose leading axes broadcast together."""
    if all(each.ndim == 2 and len(each) == len(arrays[0]) for each in arrays):
        return function(*arrays)
    shape = np.broadcast_shapes(*(each.shape[:-1] for each in arrays))
    whole = (np.broadcast_to(each, (*shape, each.shape[-1])) for each in arrays)
    result = function(*(each.reshape(math.prod(shape), each.shape[-1]) for each in whole))
    return result.reshape(*shape, result.shape[-1])


def _by_basis(function: Callable[..., Floats], *arrays: Floats) -> Floats:
    """As `_on_rows`. Where many last tangents meet one point, each slot is moved just once."""
    *others, tangent = arrays
    points = np.broadcast_shapes(*(each.shape[:-1] for each in others))
    moved = np.flatnonzero(tangent.any(axis=tuple(range(tangent.ndim - 1))))
    whole = np.broadcast_to(tangent, np.broadcast_shapes((*points, 1), tangent.shape))
    if np.count_nonzero(whole) <= len(moved) * math.prod(points):
        return _on_rows(function, *arrays)
    basis = (moved[:, None] == np.arange(tangent.shape[-1])).astype(tangent.dtype)
    partials = _on_rows(function, *(each[..., None, :] for each in others), basis)
    return np.asarray(tangent[..., None, moved] @ partials)[..., 0, :]


class _Expanded:
    """The circuit in basic gates, each with per-sample slots of its own, and measured directly.

    Its slots are `matrix @ slots + offsets`. `blocks` are those of the preparations, and `live`
    those of the angles that matter.
    """

    def __init__(self, compiled: CompiledCircuit) -> None:
        self.observables = Observables(compiled.circuit.rowwise)
        circuit = lower_gates(self.observables.circuit, {"KRAUS", "UNITARY"})
        gates, entries = list(circuit.gates), list[tuple[int, float, float]]()
        matters, live = iter(live_angles(circuit)), []
        self.blocks: list[slice] = []
        for place, gate in enumerate(gates):
            if isinstance(slot := gate.angle, Slot):
                start = len(entries)
                entries += [(slot.index + i, slot.scale, slot.offset) for i in range(gate.reads)]
                gates[place] = replace(gate, angle=Slot(start))
                if next(matters) and gate.name not in PREPARATIONS:
                    live.append(start)
                if gate.name in PREPARATIONS:
                    self.blocks.append(slice(start, len(entries)))
        sources, scales, self.offsets = np.array(entries).reshape(-1, 3).T
        self.sources, self.live = sources.astype(int), np.array(live, int)
        places = np.arange(len(entries)), self.sources
        self.matrix = csr_array((scales, places), (len(entries), circuit.sample_slots))
        expanded = Circuit(circuit.qubits, tuple(gates), circuit.observables)
        self.compiled = compiled._for_derivatives(expanded)


class _Point:
    """The derivatives at some rows of slots, along any subset of their tangents.

    The measured values are v = q / n, where n is the product of the preparations' squared norms
    and q is the quadratic. Amplitudes are rescaled so that n is 1 here.
    """

    def __init__(self, expanded: _Expanded, slots: Floats, *tangents: Floats) -> None:
        self._expanded, self._dtype = expanded, slots.dtype
        self._point = slots @ expanded.matrix.T + expanded.offsets
        self._scales = np.ones_like(self._point)
        for block in expanded.blocks:
            self._point[:, block], self._scales[:, block] = unit_vectors(self._point[:, block])
        self._tangents = [each @ expanded.matrix.T * self._scales for each in tangents]
        self._all = tuple(range(len(tangents)))
        self._values = cache(self._measured)

    def outputs(self) -> Floats:
        sums, outputs = self._expanded.observables.sums, self._values(self._all)
        if sums:
            outputs = sums.linear(outputs)
        if self._expanded.observables.means:
            outputs -= sum(self._mean(part) * self._mean(rest) for part, rest in _splits(self._all))
        return outputs.astype(self._dtype)

    def gradient(self, cotangent: Floats, wanted: Array) -> Floats:
        expanded = self._expanded
        sums, means = expanded.observables.sums, expanded.observables.means
        wanted = wanted[expanded.sources]
        total = self._gradient(self._all, sums.transposed(cotangent) if sums else cotangent, wanted)
        if means:
            for part, rest in _splits(self._all):
                weights = means.transposed(cotangent * self._mean(rest))
                total -= 2 * self._gradient(part, weights, wanted)
        return np.asarray((total * self._scales) @ expanded.matrix, self._dtype)

    def _mean(self, subset: _Subset) -> Floats:
        means = self._expanded.observables.means
        assert means is not None
        return (means.linear if subset else means)(self._values(subset))

    def _measured(self, subset: _Subset) -> Floats:
        """The derivative of v, from that of q = v n."""
        compiled = self._expanded.compiled

        def quadratic(points: Floats, _: Ints) -> Floats:
            return compiled.run(points.astype(self._dtype), np.zeros(0)) * self._norm(points)

        total = self._along(quadratic, subset)
        for part, rest in _splits(subset) if self._expanded.blocks else ():
            if rest:
                total -= self._values(part) * self._along(self._norm, rest)
        return total

    def _gradient(self, subset: _Subset, cotangent: Floats, wanted: Array) -> Floats:
        """The derivative of the gradient of c·v, from that of ∇(c·q) = n ∇(c·v) + (c·v) ∇n."""
        compiled = self._expanded.compiled

        def of_quadratic(points: Floats, rows: Ints) -> Floats:
            values, pullback = compiled.run_with_vjp(
                points.astype(self._dtype), np.zeros(0), wanted
            )
            own = _dot(cotangent[rows], values) * self._norm_gradient(points)
            return self._norm(points) * pullback(cotangent[rows])[0] + own

        total = self._along(of_quadratic, subset)
        for part, rest in _splits(subset) if self._expanded.blocks else ():
            total -= _dot(cotangent, self._values(part)) * self._along(self._norm_gradient, rest)
            if rest:
                total -= self._along(self._norm, rest) * self._gradient(part, cotangent, wanted)
        return total

    def _norm(self, points: Floats, _: object = None, skip: slice | None = None) -> Floats:
        blocks = (points[:, block] for block in self._expanded.blocks if block != skip)
        return math.prod((_dot(each, each) for each in blocks), start=np.ones((len(points), 1)))

    def _norm_gradient(self, points: Floats, _: object = None) -> Floats:
        gradient = np.zeros_like(points)
        for block in self._expanded.blocks:
            gradient[:, block] = 2 * points[:, block] * self._norm(points, skip=block)
        return gradient

    def _along(self, function: _OfRows, subset: _Subset) -> Floats:
        for index in subset:
            function = self._shifted(function, self._tangents[index])
        return function(self._point, np.arange(len(self._point)))

    def _shifted(self, function: _OfRows, tangent: Floats) -> _OfRows:
        """The derivative of `function`. An angle whose tangent is 0 is not shifted."""
        live, blocks = self._expanded.live, self._expanded.blocks
        lengths = [np.sqrt(_dot(tangent[:, block], tangent[:, block])) for block in blocks]
        # A step in amplitudes has the length 1/2, which keeps the differences well conditioned.
        weights = np.hstack([tangent[:, live] / 2, *lengths])
        most = max(1, _NUMBERS_A_REQUEST // (1 + tangent.shape[1]))

        def difference(points: Floats, rows: Ints, moves: Ints) -> Floats:
            steps, is_angle = np.zeros_like(points), moves < len(live)
            steps[is_angle, live[moves[is_angle]]] = math.pi / 2
            for move, block in enumerate(blocks, len(live)):
                own = rows[moves == move]
                steps[moves == move, block] = tangent[own, block] / (2 * weights[own, move, None])
            both = function(np.concatenate([points + steps, points - steps]), np.tile(rows, 2))
            return np.asarray(weights[rows, moves, None] * (both[: len(rows)] - both[len(rows) :]))

        def derivative(points: Floats, rows: Ints) -> Floats:
            places, moves = np.nonzero(weights[rows])
            total: Floats | None = None
            for start in range(0, max(1, len(places)), most):
                chosen = places[start : start + most]
                terms = difference(points[chosen], rows[chosen], moves[start : start + most])
                total = np.zeros((len(points), terms.shape[1])) if total is None else total
                np.add.at(total, chosen, terms)
            assert total is not None
            return total

        return derivative


def _splits(subset: _Subset) -> Iterator[tuple[_Subset, _Subset]]:
    """Every way to share the tangents between two factors, as the product rule needs."""
    for size in range(len(subset) + 1):
        for part in combinations(subset, size):
            yield part, tuple(index for index in subset if index not in part)


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray((first * second).sum(axis=1, keepdims=True))
