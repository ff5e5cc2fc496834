"""Times simulators on request: `timing.py MODULE...` answers each line of JSON with another.

The modules are imported once. Each request then runs in a forked process, so that it has its own
peak of memory and can be cut off. Its cases take turns, since clock speeds drift.
"""

import gc
import importlib
import json
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np
from cases import Case
from contenders import CONTENDERS

TURN_SECONDS = 0.1


class Request(NamedTuple):
    contender: str
    cases: list[Case]
    seconds: float  # of timing, for each case
    limit: float  # on everything, compiling included
    cpu_time: bool
    hopeless_ms: float  # a sample: one turn is enough for a contender that is slower


class Timed:
    """One contender on one case, with the first sample's numbers for comparing."""

    def __init__(self, contender: str, case: Case) -> None:
        self.batch, step = CONTENDERS[contender].make(case)
        rng = np.random.default_rng(0)
        weights = rng.normal(0, 0.3, (case.layers, case.qubits, 3)).astype(np.float32)
        inputs, cotangents = (
            rng.random((case.batch, width), np.float32)[: self.batch]
            for width in (case.inputs, case.qubits)
        )
        first_only = cotangents * (np.arange(self.batch) == 0)[:, None]
        values, d_inputs, d_weights = map(np.ravel, step(inputs, weights, first_only)())
        self.numbers = [*values[: case.qubits], *d_inputs[: case.inputs], *d_weights]
        self.call = step(inputs, weights, cotangents)
        self.times: list[float] = []

    @property
    def ms(self) -> float:
        return 1e3 * min(self.times) / self.batch

    def take_turn(self, clock: Callable[[], float]) -> None:
        end = clock() + TURN_SECONDS
        while (start := clock()) < end:
            self.call()
            self.times.append(clock() - start)


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def measure(request: Request, imported_bytes: int, results: Connection) -> None:
    uncounted = imported_bytes - _peak_bytes()  # a fork starts without its libraries' pages
    waiting = timed = [Timed(request.contender, Case(*case)) for case in request.cases]
    while waiting:
        for one in waiting:
            one.take_turn(time.process_time if request.cpu_time else time.perf_counter)
        hopeful = (one for one in timed if one.ms < request.hopeless_ms)
        waiting = [one for one in hopeful if sum(one.times) < request.seconds]
    results.send(
        [
            {
                "ms": one.ms,
                "median_ms": 1e3 * np.median(one.times) / one.batch,
                "peak_bytes": uncounted + _peak_bytes(),
                "numbers": list(map(float, one.numbers)),
            }
            for one in timed
        ]
    )


def serve(*modules: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a simulator prints is no answer
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or a collection in a timed call would copy every page that the fork shares
    context = multiprocessing.get_context("fork")
    for line in sys.stdin:
        request = Request(*json.loads(line))
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=measure, args=(request, _peak_bytes(), sender))
        child.start()
        sender.close()
        try:
            answer = receiver.recv() if receiver.poll(request.limit) else "cut off"
        except EOFError:
            answer = "failed"
        child.kill()
        child.join()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
