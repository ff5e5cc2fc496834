import pytest

from qlego_core import Noise
from tests.remote.mock import PLUGIN, Cloud, Qpu


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that were asked for, none of which is waited."""
    asked = []
    monkeypatch.setattr("qlego_core.remote.dispatch.time.sleep", asked.append)
    return asked


@pytest.fixture
def cloud(monkeypatch, tmp_path, install_plugin):
    """The service behind the backend `qpu`, and a cache that knows none of its jobs."""
    install_plugin("mock-qpu", PLUGIN)
    monkeypatch.setattr(Qpu, "cloud", Cloud(Noise(readout=0.02)), raising=False)
    monkeypatch.setenv("QLEGO_CACHE_DIR", str(tmp_path / "cache"))
    return Qpu.cloud
