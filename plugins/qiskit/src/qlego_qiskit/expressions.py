"""Qiskit's parameter expressions, computed in torch."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from qlego_core import QlegoError

Formula = Callable[[Mapping[str, Tensor]], Any]
"""From the value of each parameter, by its name, to a tensor."""

_OPERATORS = {"Add": operator.add, "Mul": operator.mul, "Pow": operator.pow}
_FUNCTIONS = {
    **{name: getattr(torch, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    "exp": torch.exp,
    "log": torch.log,
    "sign": torch.sign,
    "Abs": torch.abs,
    "conjugate": torch.conj,
}


def formula_of(expression: Any) -> Formula:
    if expression.is_symbol():
        (parameter,) = expression.parameters
        return operator.itemgetter(parameter.name)
    return _compiled(expression.sympify(), expression)


def _compiled(term: Any, whole: Any) -> Formula:
    kind = type(term).__name__
    if term.is_Symbol:
        return operator.itemgetter(term.name)
    if term.is_number and not complex(term).imag:
        number = complex(term).real
        return lambda _: torch.tensor(number, dtype=torch.float64)
    if term.is_number or kind not in _OPERATORS | _FUNCTIONS:
        raise QlegoError(f"The angle {whole} uses {term}, which is no real function in torch.")
    parts = [_compiled(part, whole) for part in term.args]
    if kind in _FUNCTIONS:
        return lambda values: _FUNCTIONS[kind](parts[0](values))
    return lambda values: reduce(_OPERATORS[kind], (part(values) for part in parts))
