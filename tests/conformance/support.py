from inspect import getmembers, isfunction, signature

import pytest

from qlego_core.conformance import checks_for


def assert_breaks(block, rule):
    """By the rule's own verdict, and not merely by crashing."""
    (check,) = (check for check in checks_for(block) if check.rule is rule)
    with pytest.raises(AssertionError):
        check()


def rules_in(module):
    return {
        function
        for name, function in getmembers(module, isfunction)
        if function.__module__ == module.__name__
        and not name.startswith("_")
        and signature(function).return_annotation is None
    }
