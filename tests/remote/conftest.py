import pytest


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that were asked for, none of which is waited."""
    asked = []
    monkeypatch.setattr("qlego_core.remote.dispatch.time.sleep", asked.append)
    return asked
