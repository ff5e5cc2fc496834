"""The conformance kit: the rules that every block keeps, as checks that can be run."""

from qlego_core.conformance.checks import check_block, checks_for

__all__ = ["check_block", "checks_for"]
