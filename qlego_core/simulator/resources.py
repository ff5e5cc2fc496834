"""The threads and the memory that all simulations in a process share.

Kernels release the GIL and run on plain threads, which sleep when idle. OpenMP's would spin against
torch's, and numba's own pool can't be entered from two threads at once.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.cores import cores

MAX_IDLE_BYTES = 512 * 2**20
MAX_IDLE_BUFFERS = 64
_CACHE_LINE = 64
_KEPT_BY_A_THREAD = 2**20

_idle: list[Array] = []
_thread = threading.local()
_lock = threading.RLock()  # re-entrant, as the collector can free a Buffer while it is held


@cache
def thread_count() -> int:
    """NUMBA_NUM_THREADS, or else the cores that this process may use."""
    return int(numba.config.NUMBA_NUM_THREADS) if "NUMBA_NUM_THREADS" in os.environ else cores()


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by the process, since a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="qlego-sim")


def for_each(task: Callable[[int], None], count: int, threads: int) -> None:
    """Call `task` with each index below `count`, on this thread and up to `threads - 1` others."""
    if threads == 1:
        for index in range(count):
            task(index)
        return
    waiting = deque(range(count))

    def work() -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            task(index)

    others = [
        _pool(os.getpid(), thread_count()).submit(work) for _ in range(min(threads, count) - 1)
    ]
    try:
        work()
    finally:
        waiting.clear()  # after an error or Ctrl-C, the others stop at their next task
        for other in others:
            if not other.cancel():
                other.result()


class Buffer:
    """Uninitialised memory in `array`, handed to the next taker once this object is dropped.

    Touching fresh pages costs more than most kernels' arithmetic does.
    """

    def __init__(self, count: int, dtype: np.dtype[Any]) -> None:
        size = count * dtype.itemsize
        self._block = _take(size)
        self.array: Array = np.frombuffer(self._block, dtype, count)

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # Not after a MemoryError, nor once the interpreter has begun to clear this module.
        if hasattr(self, "_block") and not exiting():
            _give_back(self._block)


def scratch(count: int, dtype: np.dtype[Any]) -> Buffer:
    """A buffer until this thread asks again. A small one stays with it, and in its core's cache."""
    buffer: Buffer | None = getattr(_thread, "buffer", None)
    if buffer is None or len(buffer.array) != count or buffer.array.dtype != dtype:
        buffer = Buffer(count, dtype)
        _thread.buffer = buffer if buffer.array.nbytes <= _KEPT_BY_A_THREAD else None
    return buffer


def _take(size: int) -> Array:
    with _lock:
        for at in reversed(range(len(_idle))):
            if size <= len(_idle[at]) <= 2 * size:
                return _idle.pop(at)
    block = np.empty(size + _CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % _CACHE_LINE :][:size]


def _give_back(block: Array) -> None:
    with _lock:
        _idle.append(block)
        del _idle[:-MAX_IDLE_BUFFERS]
        # Adding up takes longer than a small circuit's gradient, and small blocks can't matter.
        while len(block) > _KEPT_BY_A_THREAD and sum(map(len, _idle)) > MAX_IDLE_BYTES:
            del _idle[0]
