"""The autograd adapter of a compiled circuit.

A first derivative takes the pullback that came with the values. Any other goes by `jvp` and `vjp`,
whose own derivatives are the same two functions with one more tangent.
"""

from collections.abc import Callable, Sequence
from typing import Any

import autograd.numpy as anp
from autograd.extend import defjvp_argnum, defvjp_argnum, defvjp_argnums, primitive
from autograd.tracer import isbox

from qlego_core import CompiledCircuit


def autograd_call(compiled: CompiledCircuit, per_sample: Any, shared: Any) -> Any:
    """From (batch, sample_slots) and (shared_slots,) to (batch, columns)."""
    wanted = isbox(per_sample), isbox(shared)
    return _values(per_sample, shared, compiled=compiled.for_training, wanted=wanted, kept=[])


@primitive  # type: ignore[untyped-decorator]
def _values(per_sample: Any, shared: Any, *, compiled: Any, wanted: Any, kept: list[Any]) -> Any:
    values, pullback = compiled.run_with_vjp(per_sample, shared, wanted)
    kept.append(pullback)
    return values


def _values_vjp(places: Sequence[int], _: Any, point: Any, how: Any) -> Callable[[Any], Any]:
    def pullback(cotangent: Any) -> list[Any]:
        if any(map(isbox, (*point, cotangent))):
            rows = _derivative(_joined(*point), cotangent, how=how, is_vjp=True)
            count = point[0].shape[1]
            gradients = rows[:, :count], anp.sum(rows[:, count:], axis=0)
        else:
            gradients = how["kept"][0](cotangent)
        return [gradients[place] for place in places]

    return pullback


def _values_jvp(place: int, tangent: Any, _: Any, point: Any, how: Any) -> Any:
    moved = [tangent if at == place else anp.zeros(each.shape) for at, each in enumerate(point)]
    return _derivative(_joined(*point), _joined(*moved), how=how, is_vjp=False)


def _joined(per_sample: Any, shared: Any) -> Any:
    return anp.concatenate([per_sample, anp.zeros((len(per_sample), 1)) + shared], axis=1)


@primitive  # type: ignore[untyped-decorator]
def _derivative(slots: Any, *linear: Any, how: Any, is_vjp: bool) -> Any:
    """`linear` are the tangents, after the cotangent of a vjp."""
    if is_vjp:
        return how["compiled"].vjp(slots, *linear, wanted=how["wanted"])
    return how["compiled"].jvp(slots, *linear)


def _derivative_vjp(place: int, _: Any, operands: Any, keywords: Any) -> Callable[[Any], Any]:
    """The result times `incoming` is linear in one cotangent, and symmetric in its tangents."""
    (slots, *linear), how, is_vjp = operands, keywords["how"], keywords["is_vjp"]

    def pullback(incoming: Any) -> Any:
        factors = [*linear, incoming] if is_vjp else [incoming, *linear]
        if place:
            del factors[place - is_vjp]
        return _derivative(slots, *factors, how=how, is_vjp=not (is_vjp and place == 1))

    return pullback


def _derivative_jvp(place: int, tangent: Any, _: Any, operands: Any, keywords: Any) -> Any:
    if place:
        return _derivative(*operands[:place], tangent, *operands[place + 1 :], **keywords)
    return _derivative(*operands, tangent, **keywords)


defvjp_argnums(_values, _values_vjp)
defjvp_argnum(_values, _values_jvp)
defvjp_argnum(_derivative, _derivative_vjp)
defjvp_argnum(_derivative, _derivative_jvp)
