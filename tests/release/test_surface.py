"""The names, signatures, flags, options and JSON keys of release 0.1.0 may only grow."""

import pytest

from tests.release import programs, surface

RELEASED = programs.recorded("surface")


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_public_name_takes_what_it_took(name):
    assert surface.breaks(RELEASED["names"][name], surface.named_facts(name)) == []


def test_what_functions_return_keeps_its_members():
    current = surface.returned_facts()
    for name, released in RELEASED["results"].items():
        assert surface.breaks(released, current[name]) == [], name


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_what_it_took(name):
    assert surface.breaks(RELEASED["commands"][name], surface.command_facts(name)) == []


@pytest.mark.parametrize("name", RELEASED["blocks"])
def test_a_block_takes_what_it_took(name):
    assert surface.breaks(RELEASED["blocks"][name], surface.block_facts(name)) == []


@pytest.mark.usefixtures("no_report")
def test_no_json_key_is_gone():
    for name, output in programs.json_outputs().items():
        assert surface.breaks(RELEASED["json"][name], surface.key_paths(output)) == [], name


def test_the_comparison_tells_a_break_from_growth():
    released = surface.facts(lambda a, b=1: None)
    assert surface.breaks(released, surface.facts(lambda a=0, b=1, *, c=2: None)) == []
    assert surface.breaks(released, surface.facts(lambda a, *, b=2, c: None)) == [
        "no longer defaults to b=1",
        "no longer takes b at 1",
        "now needs c",
    ]
