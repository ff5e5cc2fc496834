import numpy as np
import pytest

from qlego_core.analysis.studies import running
from tests.support import blobs


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Classes that overlap, so that scores differ between cells and seeds."""
    x, y = blobs(150)
    path = tmp_path_factory.mktemp("data") / "overlapping.npz"
    np.savez(path, x=x + np.random.default_rng(0).normal(0, 2.5, x.shape), y=y)
    return path


@pytest.fixture
def no_study_report(monkeypatch):
    monkeypatch.setattr("qlego_core.analysis.studies.report.write_study_report", lambda *_: None)


@pytest.fixture
def tasks(monkeypatch):
    """The input of every training that is run."""
    seen, run_trial = [], running.run_trial
    monkeypatch.setattr(running, "run_trial", lambda t, *a: seen.append(t) or run_trial(t, *a))
    return seen
