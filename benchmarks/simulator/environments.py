"""The peers that can't share the project's environment, and running any contender in its own."""

import json
import math
import os
import subprocess
import sys
import time
import venv
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cases import Case
from contenders import CONTENDERS
from joblib import cpu_count
from timing import Request

PACKAGES = {
    "jax": "jax==0.10.2 tensorcircuit-ng==1.11.0 pennylane==0.45.1 quimb==1.15.0",
    "mindquantum": "mindquantum==0.12.0",
    "qulacs": "qulacs==0.6.14",
    "monoprop": "monoprop==0.9.2",
}
FOLDER = Path(__file__).resolve().parents[2] / ".venv-peers"

Result = dict[str, Any]


class Field(ExitStack):
    """Times contenders for `seconds` each, or cuts them off at `limit`, compiling included."""

    def __init__(self, folder: Path, seconds: float, limit: float, *, cpu_time: bool) -> None:
        super().__init__()
        self._folder, self._settings = folder.resolve(), (seconds, limit, cpu_time)
        # XLA divides its loops among the cores as it compiles, but its cache doesn't record that.
        self._compiled = self._folder / f"compiled-for-{cpu_count()}"
        self._servers: dict[tuple[Any, ...], subprocess.Popen[str]] = {}

    def measure(
        self, contender: str, cases: list[Case], hopeless_ms: float = math.inf
    ) -> list[Result] | str:
        """A result for each case, or why there is none: `cut off` or `failed`."""
        entry, start = CONTENDERS[contender], time.perf_counter()
        if (key := (entry.environment, entry.lanes, *entry.modules)) not in self._servers:
            self._servers[key] = self._start(*key)
        server = self._servers[key]
        assert server.stdin
        assert server.stdout
        request = Request(contender, cases, *self._settings, hopeless_ms)
        print(json.dumps(request), file=server.stdin, flush=True)
        answer: list[Result] | str = json.loads(server.stdout.readline())
        names, spent = ", ".join(map(str, cases)), time.perf_counter() - start
        print(f"  {contender} on {names}: {spent:.0f} s", file=sys.stderr)
        return answer

    def require(self, contender: str, cases: list[Case]) -> list[Result]:
        if isinstance(answer := self.measure(contender, cases), str):
            sys.exit(f"{contender} on {cases[0]}: {answer}.")
        return answer

    def _start(
        self, environment: str | None, lanes: str | None, *modules: str
    ) -> subprocess.Popen[str]:
        variables = {"JAX_COMPILATION_CACHE_DIR": str(self._compiled)}
        server = subprocess.Popen(
            [python_of(environment, self._folder), Path(__file__).with_name("timing.py"), *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | variables | ({"QLEGO_LANES": lanes} if lanes else {}),
        )
        return self.enter_context(server)


def python_of(environment: str | None, folder: Path) -> Path:
    """The interpreter of a peer's environment, which is installed if need be, or else this one."""
    if environment is None:
        return Path(sys.executable)
    home, packages = folder / environment, PACKAGES[environment]
    python, installed = home / "bin" / "python", home / "installed"
    if not (installed.exists() and installed.read_text() == packages):
        print(f"Installing {packages} in {home}", file=sys.stderr)
        venv.create(home, clear=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", *packages.split()]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.write_text(packages)
    return python
