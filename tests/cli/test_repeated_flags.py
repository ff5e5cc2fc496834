"""No flag's value is dropped silently."""

import click
import pytest

from qlego_core.cli import flags
from qlego_core.cli.main import COMMANDS, main
from tests.support import qlego, refusal


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_of_one_value_refuses_a_second(name):
    for option in main.get_command(click.Context(main), name).params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            flag = option.opts[0]
            assert f"{flag} is given as '1' and as '2'" in refusal(name, flag, 1, f"{flag}=2")


def test_two_noises_are_shown_as_one():
    message = refusal("evaluate", "run", "--noise", "damping=0.1", "--noise", "readout=0.2")
    assert "--noise damping=0.1,readout=0.2" in message


def test_an_option_is_set_once():
    words = "--set", "head.entangler=ring", "--set", "head.entangler=none"
    for command in "assemble", "compare":
        assert "head.entangler is set twice" in refusal(command, *words)


def test_a_flag_and_its_opposite_are_refused():
    assert "--controls or --no-controls" in refusal("compare", "--controls", "--no-controls")


def test_the_same_value_twice_is_no_conflict():
    assert "vqc" not in qlego("list-blocks", "--kind", "encoder", "--kind", "encoder").stdout


def test_a_cap_is_given_one_way():
    assert "same cap" in refusal("evaluate", "run", "--max-usd", 1, "--set", "backend.max_usd=9")


def test_a_typed_cap_wins_over_the_files_however_each_is_written(tmp_path):
    (file := tmp_path / "run.toml").write_text("max_usd = 100")
    typed = {"config": file, "max_usd": None, "assignments": ["backend.max_usd=1"]}
    assert flags.settings(typed) == {"options": {"backend.max_usd": "1"}}
