"""Hooks, their records and options, and the way from a name to a block."""

from qlego_core.registry.discovery import CORE as CORE
from qlego_core.registry.discovery import FIRST_PARTY_COMMANDS as FIRST_PARTY_COMMANDS
from qlego_core.registry.discovery import FIRST_PARTY_PLUGINS as FIRST_PARTY_PLUGINS
from qlego_core.registry.discovery import HOOKS as HOOKS
from qlego_core.registry.discovery import RECORD_HOOKS as RECORD_HOOKS
from qlego_core.registry.discovery import Entry as Entry
from qlego_core.registry.discovery import broken_plugins as broken_plugins
from qlego_core.registry.discovery import commands as commands
from qlego_core.registry.discovery import data_entries as data_entries
from qlego_core.registry.discovery import default_feature as default_feature
from qlego_core.registry.discovery import entries as entries
from qlego_core.registry.discovery import features_for as features_for
from qlego_core.registry.discovery import find as find
from qlego_core.registry.discovery import first_installed as first_installed
from qlego_core.registry.discovery import install_hint as install_hint
from qlego_core.registry.discovery import is_first_party as is_first_party
from qlego_core.registry.discovery import load_class as load_class
from qlego_core.registry.discovery import missing_kinds as missing_kinds
from qlego_core.registry.discovery import named as named
from qlego_core.registry.discovery import provider_of as provider_of
