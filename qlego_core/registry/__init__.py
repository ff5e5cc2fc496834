"""Hooks, their records and options, and the way from a name to a block."""

from qlego_core.registry.discovery import (
    FIRST_PARTY_PLUGINS,
    HOOKS,
    Entry,
    entries,
    find,
    first_installed,
    is_first_party,
    load_class,
    named,
    provider_of,
)

__all__ = [
    "FIRST_PARTY_PLUGINS",
    "HOOKS",
    "Entry",
    "entries",
    "find",
    "first_installed",
    "is_first_party",
    "load_class",
    "named",
    "provider_of",
]
