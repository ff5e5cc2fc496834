"""Where tasks run: in this process, in local processes, or on a Dask cluster.

This module imports nothing heavy, so that a new process can set its threads before numpy loads.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting

_MOST_JOBS = 256
_MOST_JOBS_BY_DEFAULT = 8  # Each holds its own torch. Further cores go to the simulator's threads.
_CONNECT_SECONDS = 10
_AHEAD_OF_A_CLUSTER = 512


@dataclass(frozen=True)
class WorkerConfig:
    """Who runs a study's trials, and whether the finished ones too. No `jobs` is one a core."""

    jobs: int | None
    scheduler: str | None
    redo: bool

    def __post_init__(self) -> None:
        if self.jobs is not None:
            check_range("jobs", self.jobs, _MOST_JOBS)
        if self.jobs and self.scheduler:
            raise QlegoError(
                f"{setting('jobs')} counts local processes, and {setting('scheduler')} uses none. "
                "Give only one."
            )

    def workers(self, tasks: int, progress: Progress) -> AbstractContextManager[Workers]:
        if self.scheduler and tasks:
            return cluster_workers(self.scheduler, progress)
        from qlego_core.simulator.resources import thread_count

        cores = thread_count()
        jobs = max(1, min(self.jobs or min(cores, _MOST_JOBS_BY_DEFAULT), tasks))
        return local_workers(jobs, max(1, cores // jobs))


@dataclass(frozen=True)
class Workers:
    """`ahead` is how many tasks to have out at once, each of which holds its features."""

    submit: Callable[..., Future[Any]]
    ahead: int


def run_here(function: Callable[[Any], Any], argument: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(function(argument))
    return future


@contextmanager
def local_workers(jobs: int, threads: int) -> Iterator[Workers]:
    if jobs == 1:
        yield Workers(run_here, 1)
        return
    processes = _Processes(threads)
    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield Workers(lambda *call: pool.submit(processes.call, *call), 4 * jobs)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            processes.stop()


@contextmanager
def cluster_workers(address: str, progress: Progress) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise QlegoError(
            f'{setting("scheduler")} needs Dask. In a clone of qlego, run: pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise QlegoError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        count = len(client.nthreads())
        waiting = "" if count else " The study waits until one joins."
        progress.note(f"Workers on the cluster at {address}: {count}.{waiting}")
        yield Workers(client.get_executor(pure=False).submit, _AHEAD_OF_A_CLUSTER)


class _Processes:
    """A lasting process for each calling thread, since importing torch takes seconds.

    In a ProcessPoolExecutor, one process that is killed for its memory would fail every task.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._lock, self._stopped = threads, threading.Lock(), False
        self._running: dict[int, tuple[BaseProcess, Connection]] = {}

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        process, pipe = self._own()
        try:
            pipe.send((function, argument))
            return pipe.recv()
        except (EOFError, OSError):
            process.join()
            raise QlegoError(
                f"Its process ended with status {process.exitcode}. "
                f"If memory ran out, lower {setting('jobs')}."
            ) from None

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process, _ in self._running.values():
                process.kill()
                process.join()

    def _own(self) -> tuple[BaseProcess, Connection]:
        thread = threading.get_ident()
        with self._lock:
            if self._stopped:
                raise QlegoError("The study was stopped.")
            if thread not in self._running or not self._running[thread][0].is_alive():
                context = multiprocessing.get_context("spawn")
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs, self._threads))
                process.start()
                theirs.close()
                self._running[thread] = process, ours
            return self._running[thread]


def _serve(pipe: Connection, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us.
    os.environ.update(NUMBA_NUM_THREADS=str(threads), OMP_NUM_THREADS=str(threads))
    with suppress(EOFError, ConnectionError):
        while True:
            function, argument = pipe.recv()
            pipe.send(function(argument))
