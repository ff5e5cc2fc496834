"""Fixtures for the core's tests and the plugins'."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("qlego", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("qlego")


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
