"""The kit on blocks from the registry, and `qlego check-block`. Plugins check their own blocks."""

import json

import pytest

from qlego_core import QlegoError, registry
from qlego_core.conformance import check_block, checks_for, options
from tests.conformance.support import assert_breaks
from tests.support import qlego, qlego_json, refusal, write_blobs

BUILT_IN = [entry.name for entry in registry.entries() if entry.provider == "qlego-learn"]

PLUGIN = """
from qlego_core import BlockInfo, Option, QlegoError, hookimpl
from qlego_core.blocks.encoders import TensorProduct

class Gained(TensorProduct):
    def __init__(self, gain):
        super().__init__()
        {body}

@hookimpl
def qlego_encoders():
    declared = ({option},)
    target = "acme:Gained"
    return [BlockInfo(name="mine", summary="", target=target, api_version=1, options=declared)]
"""
GAIN = "Option('gain', float, 1.0, '')"


@pytest.mark.parametrize("check", [c for name in BUILT_IN for c in checks_for(name)], ids=str)
def test_every_built_in_block_conforms(check):
    check()


@pytest.mark.parametrize("method", ["window", "contraction", "statevector", "trajectories"])
def test_sim_conforms_by_each_method(method):
    check_block("sim", options={"backend.method": method})


def test_an_ignored_option_is_caught(install_plugin):
    install_plugin("acme", PLUGIN.format(option=GAIN, body=""))
    assert_breaks("mine", options.honours_or_refuses_each_option)


@pytest.mark.parametrize(
    ("option", "body"),
    [
        (GAIN, "self.squash = lambda x: (gain * x).tanh()"),
        (GAIN, "if gain != 1: raise QlegoError('Only a gain of 1 works.')"),
        ("Option('gain', float, 1.0, '', local=True)", ""),
    ],
    ids=["honoured", "refused", "local"],
)
def test_an_option_that_is_not_ignored_passes(option, body, install_plugin):
    install_plugin("acme", PLUGIN.format(option=option, body=body))
    check_block("mine")


@pytest.mark.parametrize(
    "option", ["Option('gian', float, 1.0, '')", "Option('gain', float, 1.0, '', minimum=2)"]
)
def test_a_record_that_does_not_fit_its_class_is_caught(option, install_plugin):
    install_plugin("acme", PLUGIN.format(option=option, body=""))
    with pytest.raises(AssertionError, match="takes_the_options_that_it_declares"):
        check_block("mine")


def test_the_command_exits_with_1_and_names_the_broken_rule(install_plugin):
    install_plugin("acme", PLUGIN.format(option=GAIN, body=""))
    result = qlego("check-block", "mine", "--json", code=1)
    verdict = json.loads(result.stdout)
    (failed,) = (check for check in verdict["checks"] if not check["passed"])
    assert (verdict["passed"], failed["name"]) == (False, "honours_or_refuses_each_option")
    assert "encoder.gain" in failed["failure"]
    assert f"FAIL  encoder mine {failed['name']}" in result.stderr


def test_the_command_takes_options_and_data(tmp_path):
    assert qlego_json("check-block", "tpe", "--set", "encoder.squash=tanh")["passed"]
    assert qlego_json("check-block", "raw", "--data", write_blobs(tmp_path / "x.npz"))["passed"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("reuplod", "Did you mean 'reupload'"),
        ("tpe --kind head", "Unknown head 'tpe'"),
        ("tpe --set head.entangler=ring", "no head is being checked"),
        ("tpe --set encoder.squash=relu", "sigmoid, tanh"),
        ("tpe --data digits", "Only a feature block"),
        ("raw --label-column y", "--label-column says how to read --data"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(words, cause):
    assert cause in refusal("check-block", *words.split())


def test_what_is_no_block_is_refused():
    with pytest.raises(QlegoError, match="an instance of one"):
        checks_for(print)
