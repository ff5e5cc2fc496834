"""Settings that were read from a run, which may be a stranger's.

Only a head's `build` imports what an option names, and only `assemble` calls that. So one check
there covers every stored setting, whether it is in a manifest, a pending config or a search.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core.protocols.trained import QuantumHead
from qlego_core.registry.making import Block

_STORED = ContextVar("stored", default=False)


@contextmanager
def stored_settings() -> Iterator[None]:
    """Within this, no head that imports by name can be built. Also a decorator."""
    token = _STORED.set(True)
    try:
        yield
    finally:
        _STORED.reset(token)


def imports_by_name(head: Block[Any]) -> bool:
    instance = head.instance
    return head.packaged and isinstance(instance, QuantumHead) and instance.imports_by_name()


def refuse_stored_imports(head: Block[Any]) -> None:
    if _STORED.get() and imports_by_name(head):
        raise QlegoError(
            f"To go on, the head {head.name} would have to import code that the run names, and "
            "opening a run never does that. If the run is yours, repeat its assemble command."
        )
