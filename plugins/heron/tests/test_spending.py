"""However one action fans out or is repeated, IBM bills each job once, and within one cap."""

import math
import os
import shutil
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from ibm_loopback import confined_to, needs_a_current_runtime, qlego_command
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from qlego_core import LegoClassifier, QlegoError
from qlego_heron.service import IbmService

pytestmark = [
    needs_a_current_runtime,
    pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning"),
]

FEZ = ["--backend", "heron", "--set", "backend.device=ibm_fez", "--shots", 20]
Y = np.arange(16) % 2
X = Y[:, None] + np.random.RandomState(0).rand(16, 2)


class Killed(BaseException):
    """Stands for the end of the process: nothing catches it."""


class Confined(LegoClassifier):
    """A worker process has none of the test's patches, so this one brings its own."""

    def fit(self, X, y):
        with confined_to(self.port):
            return super().fit(X, y)

    def predict(self, X):
        with confined_to(self.port):
            return super().predict(X)

    def __sklearn_clone__(self):
        other = super().__sklearn_clone__()
        other.port = self.port
        return other


def classifier(cap, cls=LegoClassifier):
    options = {"backend.device": "ibm_fez", "backend.max_qpu_seconds": cap}
    model = {"feature": "raw", "head": "reupload", "qubits": 2, "epochs": 1}
    return cls(**model, backend="heron", shots=20, options=options)


@pytest.mark.filterwarnings("ignore:Scoring failed", "ignore:One or more of the test scores")
def test_a_grid_search_in_two_processes_keeps_to_one_cap(ibm):
    ibm.seconds_billed, model = 3, classifier(11, Confined)
    model.port = ibm.server_port
    search = GridSearchCV(model, {"layers": [1, 2]}, cv=2, n_jobs=2, refit=False)
    with joblib.parallel_config("loky"):
        for _ in range(2):
            results = search.fit(X, Y).cv_results_
            scores = [results[f"split{fold}_test_score"] for fold in range(2)]
            assert (np.isfinite(scores).sum(), ibm.billed) == (3, 9)


@contextmanager
def mortal_client(kills, sent):
    """Each call of the service takes the next of `kills`. `sent` gets each tag's job."""

    def mortal(method):
        def call(service, *arguments):
            if (when := kills.pop() if kills else None) == "before":
                raise Killed
            if method.__name__ == "submit":
                job, tag, _ = arguments
                sent[tag] = (job.seed, job.angles.round(3).tobytes())
            answer = method(service, *arguments)
            if when == "after":
                raise Killed
            return answer

        return call

    names = ("submit", "find", "collect", "billed_seconds")
    with mock.patch.multiple(IbmService, **{n: mortal(getattr(IbmService, n)) for n in names}):
        yield


class User:
    """Does one action, each time in a project with another name, and typed another way."""

    RETYPED = ([], ["--seed", 0], ["--limit", 999], ["--set", "backend.optimization=2"])

    def __init__(self, action, folder, trained, assemble):
        self.action, self.project, self.assemble = action, folder / "project", assemble
        shutil.copytree(trained["run"], self.project / "run")
        shutil.copy(assemble[2], self.project / "data.npz")

    def act(self, cap, retyped, moved):
        if moved:
            self.project = self.project.rename(f"{self.project}-moved")
        if self.action == "clones":
            for layers in (1, 2)[:: -1 if retyped % 2 else 1]:
                clone(classifier(cap)).set_params(layers=layers).fit(X, Y).predict(X)
            return
        words = ["evaluate", "run"]
        if self.action == "assemble":
            words = [*self.assemble[:1], *self.assemble[3:], "--epochs", 1, "--gradient", "twin"]
            words += ["--batch-size", 32]
        words += ["--data", "data.npz", *FEZ, *self.RETYPED[retyped], "--max-qpu-seconds", cap]
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.project)
            result = CliRunner().invoke(qlego_command(), list(map(str, words)))
        assert "unexpected" not in result.output, result.output
        if result.exit_code:
            raise QlegoError(result.output)


JOBS = {"evaluate": 1, "clones": 2, "assemble": 3}
CALM = {"script": [], "bills": [], "pending": 0, "overrun": 0, "cap": 30}
KILLED_IN_THE_QUEUE = {"kills": ["before", None], "tries": [(0, False), (1, True)]}


@settings(max_examples=4, suppress_health_check=list(HealthCheck), phases=list(Phase)[:3])
@given(
    action=st.sampled_from(list(JOBS)),
    tries=st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=2, max_size=3),
    script=st.lists(st.sampled_from(["Completed", "Failed", 400, 429, 504, "hang up"]), max_size=4),
    bills=st.lists(st.integers(1, 25), min_size=4, max_size=8),
    kills=st.lists(st.sampled_from([None, None, None, "before", "after"]), min_size=8, max_size=16),
    pending=st.sampled_from([0, 2, 7, math.inf]),
    overrun=st.sampled_from([0, 0, 3]),
    cap=st.integers(12, 60),
)
@example(action="assemble", **CALM, **KILLED_IN_THE_QUEUE)
@example(action="clones", **CALM, **KILLED_IN_THE_QUEUE)
@pytest.mark.usefixtures("pauses", "no_report")
def test_no_faults_kills_or_repeats_bill_past_the_cap_or_run_a_job_twice(
    ibm, trained, assemble, action, tries, script, bills, kills, pending, overrun, cap
):
    ibm.jobs, ibm.script, ibm.bills = [], list(script), list(bills)
    ibm.pending, ibm.overrun, kills, sent = pending, overrun, list(kills), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, QLEGO_CACHE_DIR=f"{folder}/cache"),
        mortal_client(kills, sent),
    ):
        user = User(action, Path(folder), trained, assemble)
        for retyped, moved in tries:
            with suppress(Killed, QlegoError):
                user.act(cap, retyped, moved)
        late = sum(max(0, job.seconds - job.body["cost"]) for job in ibm.jobs)
        assert ibm.billed <= cap + late
        kills.clear()
        ibm.script, ibm.bills = [], []
        try:
            user.act(cap + 100, 2, moved=True)
        except QlegoError:
            # A job that failed earlier is reported once, and then sent again.
            user.act(cap + 200, 3, moved=False)
    done = Counter(sent[job.body["tags"][0]] for job in ibm.jobs if job.status == "Completed")
    assert list(done.values()) == JOBS[action] * [1]
