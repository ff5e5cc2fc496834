"""Small data and small blocks for the core's tests."""

import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from qlego_core import Backend
from qlego_core.cli.main import main
from qlego_core.simulator.backend import Simulator

# What each released format stored. Nothing in this folder is ever rewritten.
FIXTURES = Path(__file__).with_name("fixtures")
QUICK = ["--feature", "raw", "--head", "reupload", "--qubits", "3", "--layers", "2"]


def blobs(samples=90, classes=2, columns=3, seed=0):
    """Well-separated classes."""
    random = np.random.RandomState(seed)
    y = np.arange(samples) % classes
    centres = 3 * np.random.RandomState(1).standard_normal((classes, columns))
    return centres[y] + 0.5 * random.standard_normal((samples, columns)), y


def write_blobs(path, **how):
    x, y = blobs(**how)
    np.savez(path, x=x, y=y)
    return path


def overridden(words, *flags):
    """The words with these flags in place of their own, since a flag may be given only once."""
    words = list(words)
    for flag in {*flags} & {word for word in words if str(word).startswith("--")} - {"--set"}:
        del words[words.index(flag) : words.index(flag) + 2]
    return [*words, *flags]


def qlego(*words, code=0):
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == code, result.output
    return result


def qlego_json(*words):
    return json.loads(qlego(*words, "--json").stdout)


def refusal(*words):
    """The message of a command that must fail as a user's mistake."""
    message = qlego(*words, code=1).stderr
    assert "unexpected" not in message, message
    return message


class OnlyRuns(Backend):
    """A third party's least backend, which also counts its requests."""

    def __init__(self):
        self.requests = []

    def run(self, request):
        self.requests.append(request)
        return Simulator().run(request)
