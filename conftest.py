"""Fixtures for the core's tests and the plugins'."""

import gc
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("qlego", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("qlego")

# The SDKs' imports hold millions of objects, and each full collection visits them all.
gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption(
        "--one-case",
        action="store_true",
        help="Run only the first case of each test, to try another environment quickly.",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("one_case"):
        first = {}
        for item in items:
            first.setdefault(item.nodeid.partition("[")[0], item)
        items[:] = first.values()


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["QLEGO_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data beside the checkout."""
    folder = Path(__file__).resolve().parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is not in ../shared/data")
    return folder


@pytest.fixture
def no_report(monkeypatch):
    """Skip the report, whose figures take longer to draw than a small model takes to train."""
    monkeypatch.setattr("qlego_core.analysis.reports.run.write_run_report", lambda *_: None)


@pytest.fixture
def assert_layer_as_released():
    """Check a layer of three inputs against the numbers that were recorded when it was saved."""
    import torch

    def check(layer, released):
        angles = torch.arange(6.0).sin().view(2, 3).requires_grad_()
        output = layer(angles)
        (output * torch.arange(1, output.numel() + 1).view_as(output)).sum().div(10).backward()
        found = [output, angles.grad, *(weight.grad.flatten() for weight in layer.parameters())]
        expected = [released["output"], released["input_grad"], *released["weights_grad"]]
        torch.testing.assert_close(found, list(map(torch.tensor, expected)), atol=1e-5, rtol=0)

    return check


@pytest.fixture
def stored_state():
    """Read a feature block's state as a release stored it, and the features that it gave then."""
    from safetensors import safe_open

    from qlego_core import BlockState

    def read(path):
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            meta, features = (json.loads(file.metadata()[key]) for key in ("meta", "features"))
        return BlockState(arrays, meta), features

    return read
