"""Every test here has a server on loopback, no way past it, and no account but that server's."""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

sys.path.append(str(Path(__file__).parent))

from ibm_loopback import INSTANCE, KEY, Ibm, confined_to, qlego_command


@pytest.fixture(autouse=True)
def ibm(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("QISKIT_IBM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("QISKIT_IBM_TOKEN", KEY)
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", INSTANCE)
    monkeypatch.setenv("QLEGO_CACHE_DIR", str(tmp_path / "cache"))
    saved_accounts = "qiskit_ibm_runtime.accounts.management._DEFAULT_ACCOUNT_CONFIG_JSON_FILE"
    monkeypatch.setattr(saved_accounts, str(tmp_path / "qiskit-ibm.json"))
    with Ibm() as server, confined_to(server.server_port):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(scope="session")
def qlego():
    """Run a command. It gives its JSON, or with `code` its message."""

    def run(*words, code=0):
        result = CliRunner().invoke(qlego_command(), [*map(str, words), "--json"])
        assert result.exit_code == code, result.output
        assert "unexpected" not in result.output, result.output
        assert KEY not in result.output
        return " ".join(result.stderr.split()) if code else json.loads(result.stdout)

    return run


@pytest.fixture(scope="session")
def assemble(tmp_path_factory):
    """The start of a command that trains a small model on 50 samples."""
    y = np.arange(50) % 2
    x = 3 * y[:, None] * [1, -1, 0.5] + 0.5 * np.random.RandomState(0).standard_normal((50, 3))
    data = tmp_path_factory.mktemp("data") / "blobs.npz"
    np.savez(data, x=x, y=y)
    model = ["--feature", "raw", "--head", "reupload", "--qubits", 3, "--layers", 1]
    return ["assemble", "--data", data, *model, "--lr", 0.2]


@pytest.fixture(scope="session")
def trained(qlego, assemble, tmp_path_factory):
    """The summary of a run on `sim`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QLEGO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return qlego(
            *assemble, "--epochs", 8, "--batch-size", 4, "--out", tmp_path_factory.mktemp("trained")
        )


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained["run"], tmp_path / "run")


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that were asked for, none of which is waited."""
    asked = []
    monkeypatch.setattr("time.sleep", asked.append)
    return asked
