"""A head that is given as a function, which builds the user's own torch model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.importing import import_named
from qlego_core._util.limits import MAX_QUBITS
from qlego_core.protocols.tunable import Head, Settings, Space


@dataclass(frozen=True, eq=False)
class ModuleHead(Head):
    """`build(features, outputs)` returns a torch module."""

    build: Callable[[int, int], Any]
    default_layers = 1

    @property
    def block_name(self) -> str:
        """With brackets, so that it is never taken for the name of an installed head."""
        named = self.build.func if isinstance(self.build, partial) else self.build
        return f"{getattr(named, '__name__', 'build').replace('<lambda>', 'build')}()"

    def __deepcopy__(self, memo: Any) -> "ModuleHead":
        return self

    @classmethod
    def default_settings(
        cls, columns: int | None, outputs: int, samples: int, task: str
    ) -> Settings:
        """`qubits` is how many features it gets: all of a table's columns."""
        return {"qubits": min(MAX_QUBITS, columns or max(32, 4 * outputs))}

    @classmethod
    def search_space(cls, qubits: int) -> Space:
        rates, decays = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1), (0.0, 1e-4, 1e-3, 0.01)
        return {"lr": rates, "weight_decay": decays, "feature.projection": ()}


def given_as(block: object) -> object:
    return block.build if isinstance(block, ModuleHead) else block


def is_own_model(head: str | None) -> bool:
    return str(head).endswith("()")


def as_head(given: Any) -> Any:
    """A function, or `module:function`, as a head. Only for what a user typed, never a run's."""
    named = isinstance(given, str) and ":" in given
    build = import_named(given, "head", "mine:build for build in mine.py") if named else given
    if isinstance(build, Head) or (isinstance(build, type) and issubclass(build, Head)):
        return build
    if hasattr(build, "state_dict") and not isinstance(build, type):
        raise QlegoError(
            f"The head is a {type(build).__name__} that has been built already, and each fit needs "
            "a new one. Give a function build(features, outputs) that returns it."
        )
    return ModuleHead(build) if callable(build) else build
