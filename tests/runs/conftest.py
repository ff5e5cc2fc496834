import shutil

import pytest

from tests.support import QUICK, qlego, write_blobs


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("data") / "blobs.npz")


@pytest.fixture(scope="module")
def command(data):
    """With shots and noise, so that every source of randomness is in play."""
    return [
        "assemble",
        *QUICK,
        "--data",
        data,
        "--epochs",
        4,
        "--shots",
        200,
        "--noise",
        "damping=0.02",
    ]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken")
    qlego(*command, "--out", path)
    return path


@pytest.fixture
def run(unbroken, tmp_path):
    """A finished run that a test may change."""
    return shutil.copytree(unbroken, tmp_path / "run")
