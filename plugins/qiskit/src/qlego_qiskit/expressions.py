"""Qiskit's parameter expressions, computed in NumPy or in torch."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from types import ModuleType
from typing import Any

from qlego_core import QlegoError

Formula = Callable[[Mapping[str, Any]], Any]
"""From the value of each parameter, by its name, to an array or a tensor."""

_OPERATORS = {"Add": operator.add, "Mul": operator.mul, "Pow": operator.pow}
_FUNCTIONS = {
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "sign")},
    "Abs": "abs",
    "conjugate": "conj",
}


def formula_of(expression: Any, library: ModuleType) -> Formula:
    """`library` is numpy or torch, which give these functions the same names."""
    if expression.is_symbol():
        (parameter,) = expression.parameters
        return operator.itemgetter(parameter.name)
    return _compiled(expression.sympify(), expression, library)


def _compiled(term: Any, whole: Any, library: ModuleType) -> Formula:
    kind = type(term).__name__
    if term.is_Symbol:
        return operator.itemgetter(term.name)
    if term.is_number and not complex(term).imag:
        number = library.asarray(complex(term).real, dtype=library.float64)
        return lambda _: number
    if term.is_number or kind not in _OPERATORS | _FUNCTIONS:
        raise QlegoError(f"The angle {whole} uses {term}, which is no real function known here.")
    parts = [_compiled(part, whole, library) for part in term.args]
    if kind in _FUNCTIONS:
        function = getattr(library, _FUNCTIONS[kind])
        return lambda values: function(parts[0](values))
    return lambda values: reduce(_OPERATORS[kind], (part(values) for part in parts))
