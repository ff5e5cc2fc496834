"""Rules about the options in a block's record."""

from collections.abc import Sequence
from dataclasses import replace

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.conformance.subject import Rule, Subject, require
from qlego_core.registry.options import resolve_options
from qlego_core.registry.records import Option


def option_rules(subject: Subject) -> list[Rule]:
    varied = any(_other_values(subject, option) for option in _declared(subject))
    return [honours_or_refuses_each_option] if varied else []


def takes_the_options_that_it_declares(subject: Subject) -> None:
    declared = _declared(subject)
    defaults = {option.name: option.default for option in declared}
    # Given as values, the defaults are held to their own types, bounds and choices.
    resolve_options(subject.kind, subject.name, declared, defaults)
    subject.make()


def honours_or_refuses_each_option(subject: Subject) -> None:
    """Some other value of each choice, switch and number changes what the block does."""
    for option in _declared(subject):
        values = _other_values(subject, option)
        require(
            not values or any(_matters(subject, option, value) for value in values),
            f"With {subject.kind}.{option.name} set to {' or '.join(map(str, values))}, nothing "
            "changes. Honour it, raise QlegoError, or mark it local=True if it is about speed.",
        )


def _declared(subject: Subject) -> Sequence[Option]:
    packaged = isinstance(subject.block, str)
    return registry.find(subject.kind, subject.name).options if packaged else ()


def _other_values(subject: Subject, option: Option) -> list[object]:
    current = subject.make().options[option.name]
    values: Sequence[object] = option.choices or ((True, False) if option.type is bool else ())
    if option.type in (int, float):
        start = float(current or option.minimum or 1)
        low = -float("inf") if option.minimum is None else option.minimum
        high = float("inf") if option.maximum is None else option.maximum
        # The smaller value first, since a number is often a count of work to do.
        values = [option.type(min(high, max(low, start * factor))) for factor in (0.5, 2)]
    return [] if option.local else [value for value in values if value != current]


def _matters(subject: Subject, option: Option, value: object) -> bool:
    changed = replace(subject, given={**subject.given, option.name: value})
    try:
        return any(a != b for a, b in zip(subject.behaviour(), changed.behaviour(), strict=True))
    except QlegoError:
        return True
