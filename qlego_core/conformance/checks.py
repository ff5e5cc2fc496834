"""Choosing the checks for a block, and running them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.blocks.auto import Auto
from qlego_core.conformance.backends import BackendSubject
from qlego_core.conformance.features import FeatureSubject
from qlego_core.conformance.options import takes_the_options_that_it_declares
from qlego_core.conformance.solved import SolvedSubject
from qlego_core.conformance.subject import Rule, Subject
from qlego_core.conformance.trained import TrainedSubject
from qlego_core.protocols.backend import Backend
from qlego_core.protocols.dataset import Dataset
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.protocols.solved import SolvedHead
from qlego_core.protocols.trained import ClassicalHead, Encoder, QuantumHead
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind

_SUBJECTS: dict[Kind, type[Subject]] = {
    "feature": FeatureSubject,
    "encoder": TrainedSubject,
    "head": TrainedSubject,
    "backend": BackendSubject,
}
# Encoders and heads are torch modules too, so a plain module comes last.
_KINDS: dict[type, Kind] = {
    Encoder: "encoder",
    QuantumHead: "head",
    ClassicalHead: "head",
    SolvedHead: "head",
    Backend: "backend",
    FeatureBlock: "feature",
    nn.Module: "feature",
}


@dataclass(frozen=True)
class Check:
    """One rule for one block. Calling it raises if the block breaks the rule."""

    subject: Subject
    rule: Rule

    def __call__(self) -> None:
        self.rule(self.subject)

    def __str__(self) -> str:
        return f"{self.subject.kind} {self.subject.name} {self.rule.__name__}"

    def failure(self) -> str | None:
        """Run it, and say what went wrong, if anything did."""
        try:
            self()
        except AssertionError as error:
            return str(error) or "An assertion in the block failed."
        except Exception as error:
            return f"It raised {type(error).__name__}: {error}"
        return None


def checks_for(
    block: object,
    *,
    kind: Kind | None = None,
    options: Mapping[str, Any] | None = None,
    data: Dataset | None = None,
) -> list[Check]:
    """The checks for a registry name or a block object, for `pytest.mark.parametrize`.

    Parameters
    ----------
    block : str or object
        An installed block's name, or an instance of a block.
    kind : {"feature", "encoder", "head", "backend"}, optional
        Which to check, of a name that several kinds share. By default, each of them.
    options : mapping, optional
        The block's options, as in ``{"head.entangler": "ring"}``.
    data : Dataset, optional
        Samples to try a feature block on, in place of generated ones.

    Returns
    -------
    list of callable
        Each raises if the block breaks one rule, which its text names.

    Examples
    --------
    >>> from qlego_core.conformance import checks_for
    >>> check = checks_for("linear")[0]
    >>> print(check)
    head linear takes_the_options_that_it_declares
    >>> check()
    """
    kinds = [kind] if kind else _kinds_of(block)
    given = by_kind(options or {})
    for other in given.keys() - kinds:
        for name in given[other]:
            raise QlegoError(f"{other}.{name} can't be honoured: no {other} is being checked.")
    if data is not None and "feature" not in kinds:
        raise QlegoError("Only a feature block is checked on data. Leave that out.")
    if block == "auto" and kinds == ["head"]:
        heads = dict.fromkeys(str(settings["head"]) for settings in Auto.installed())
        return [check for head in heads for check in checks_for(head, kind="head", options=options)]
    subjects = [_subject_type(each, block)(each, block, given[each], data) for each in kinds]
    return [Check(subject, rule) for subject in subjects for rule in _rules(subject)]


def check_block(
    block: object,
    *,
    kind: Kind | None = None,
    options: Mapping[str, Any] | None = None,
    data: Dataset | None = None,
) -> None:
    """Run all of `checks_for`, and raise one AssertionError that names every broken rule.

    Parameters
    ----------
    block, kind, options, data
        As for `checks_for`.

    Examples
    --------
    >>> from qlego_core import FeatureBlock
    >>> from qlego_core.conformance import check_block
    >>> check_block("mlp", options={"head.hidden": 4})
    >>> class Centred(FeatureBlock):
    ...     def transform(self, x):
    ...         return (x - x.mean(axis=0)).reshape(len(x), -1)
    >>> check_block(Centred())
    Traceback (most recent call last):
    AssertionError: feature Centred ...batch...
    """
    checks = checks_for(block, kind=kind, options=options, data=data)
    if failures := [f"{check}: {failure}" for check in checks if (failure := check.failure())]:
        raise AssertionError("\n".join(failures))


def _subject_type(kind: Kind, block: object) -> type[Subject]:
    cls = registry.load_class(kind, block) if isinstance(block, str) else type(block)
    solves = isinstance(cls, type) and issubclass(cls, SolvedHead)
    return SolvedSubject if solves else _SUBJECTS[kind]


def _kinds_of(block: object) -> list[Kind]:
    if isinstance(block, str):
        return list(dict.fromkeys(entry.kind for entry in registry.named(block) if entry.kind))
    for base, kind in _KINDS.items():
        if isinstance(block, base):
            return [kind]
    raise QlegoError(f"Give the name of an installed block or an instance of one, not {block!r}.")


def _rules(subject: Subject) -> list[Rule]:
    if not isinstance(subject.block, str):
        return subject.rules()
    try:
        subject.make()
    except TypeError:
        return [takes_the_options_that_it_declares]  # No other rule can be tried.
    return [takes_the_options_that_it_declares, *subject.rules()]
