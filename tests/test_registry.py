"""A broken plugin is reported, and harms nothing else."""

import subprocess
import sys

import pytest

from qlego_core import LegoClassifier, QlegoError, registry
from tests.support import QUICK, blobs, qlego, qlego_json, refusal, write_blobs

pytestmark = pytest.mark.usefixtures("no_report")


def plugin(hook="qlego_heads", decorator="@hookimpl", arguments="", **record):
    record = {
        "name": "theirs",
        "summary": "A third party's",
        "target": "qlego_core.blocks.reupload:Reupload",
        "api_version": 1,
    } | record
    return (
        "from qlego_core import BlockInfo, hookimpl\n"
        f"{decorator}\ndef {hook}({arguments}):\n    return [BlockInfo(**{record!r})]\n"
    )


def listed(provider):
    return [block for block in qlego_json("list-blocks") if block["provider"] == provider]


BROKEN = {
    "another API version": (plugin(api_version=2), "written for plugin API version 2"),
    "raises on import": ("raise RuntimeError('no licence')", "RuntimeError: no licence"),
    "exits on import": ("raise SystemExit(3)", "SystemExit: 3"),
    "a missing SDK": ("import absent_quantum_sdk", "No module named 'absent_quantum_sdk'"),
    "a syntax error": ("def hook(:", "SyntaxError"),
    "a missing module": (None, "No module named 'acme'"),
    "a misspelt hook": (plugin("qlego_head"), "'qlego_head'. Did you mean 'qlego_heads'?"),
    "an unmarked hook": (plugin(decorator=""), "no function marked with @hookimpl"),
    "a hook with an argument": (plugin(arguments="config"), "config"),
    "a hook that raises": (plugin().replace("return [", "return [1 / 0, "), "ZeroDivisionError"),
    "a hook that gives no records": (plugin().replace("BlockInfo(", "dict("), "dict"),
}


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_plugin_is_listed_with_its_reason_and_the_rest_stay(source, cause, install_plugin):
    before = qlego_json("list-blocks")
    install_plugin("acme", source)
    *others, broken = qlego_json("list-blocks")
    assert others == before
    assert (broken["kind"], broken["provider"], broken["available"]) == (None, "acme", False)
    assert cause in broken["reason"]
    assert cause in refusal("assemble", "--head", "theirs")
    assert cause in refusal("describe", "acme")
    assert cause in refusal("check-block", "acme")


def test_a_run_beside_every_kind_of_broken_plugin_is_unchanged(install_plugin, tmp_path):
    command = ["assemble", *QUICK, "--epochs", 1, "--data", write_blobs(tmp_path / "blobs.npz")]
    before = qlego_json(*command, "--out", tmp_path / "before")
    for number, (source, _) in enumerate(BROKEN.values()):
        install_plugin(f"acme{number}", source)
    assert qlego_json(*command, "--out", tmp_path / "after")["test"] == before["test"]
    assert qlego("list-blocks").stdout.count("broken plugin") == len(BROKEN)


def test_a_plugin_that_prints_on_import_leaves_the_json_whole(install_plugin):
    install_plugin("acme", "print('Welcome to Acme')\n" + plugin())
    assert [block["name"] for block in listed("acme")] == ["theirs"]


def test_two_providers_of_one_name_are_both_named(install_plugin):
    install_plugin("acme", plugin())
    install_plugin("zenith", plugin())
    assert [block["available"] for block in listed("acme") + listed("zenith")] == [False, False]
    assert "both acme and zenith" in refusal("assemble", "--head", "theirs")
    assert registry.find("head", "reupload").name == "reupload"


def test_one_name_may_serve_two_kinds(install_plugin):
    install_plugin("acme", plugin(name="raw"))
    assert [entry.available for entry in registry.named("raw")] == [True, True]


def test_a_third_party_never_takes_over_a_built_in_name_or_a_default(install_plugin):
    install_plugin("acme", plugin(name="aaa"))
    assert registry.first_installed("head", ["aaa", "reupload"]) == "reupload"
    install_plugin("zenith", plugin(name="reupload"))
    with pytest.raises(QlegoError, match="both qlego-learn and zenith"):
        registry.find("head", "reupload")


def test_a_block_without_its_sdk_is_unavailable_with_the_install_command(install_plugin):
    install_plugin("acme", plugin(requires=("absent-quantum-sdk",)))
    (block,) = listed("acme")
    assert (block["kind"], block["available"]) == ("head", False)
    assert "pip install absent-quantum-sdk" in block["reason"]
    assert block["reason"] in refusal("assemble", "--head", "theirs")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("absent_quantum_sdk:Head", "failed to import from absent_quantum_sdk:Head"),
        ("qlego_core.blocks.raw:Raw", "QuantumHead or qlego_core.ClassicalHead"),
    ],
)
def test_a_wrong_target_is_named_when_the_block_is_used(target, cause, install_plugin):
    install_plugin("acme", plugin(target=target))
    with pytest.raises(QlegoError, match=cause):
        LegoClassifier(head="theirs").fit(*blobs())


def test_the_core_trains_where_every_quantum_sdk_fails_to_import():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pennylane", "qiskit", "qiskit_aer", "braket", "quimb"]))
import torch
from qlego_core import QuantumLayer
layer = QuantumLayer(3, 2, head="reupload")
layer(torch.ones(2, 3)).sum().backward()
assert layer.weights.grad.any()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
