"""The commands that plugins add to `qlego`."""

from dataclasses import replace

from qlego_core.registry.discovery import DataEntry, data_entries
from qlego_core.registry.records import CommandInfo

# The folder under plugins/ of each first-party command that the core doesn't hold.
FIRST_PARTY_COMMANDS = {"reproduce": "paper"}


def plugin_commands() -> dict[str, DataEntry]:
    """Each command by its name. A name with two providers can't be used, and says why."""
    declared = data_entries(CommandInfo)
    commands = {}
    for entry in declared:
        providers = [other.provider for other in declared if other.info.name == entry.info.name]
        clash = f"It is provided by both {' and '.join(providers)}. Uninstall one of them."
        commands[entry.info.name] = replace(entry, reason=clash) if len(providers) > 1 else entry
    return commands
