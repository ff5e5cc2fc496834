"""Settings that only a process of qlego's own may change, made before numpy and torch load."""

import atexit
import gc
import logging
import os
import sys

from qlego_core._util.cores import cores

# Idle threads of OpenMP and OpenBLAS spin by default, on cores that other work is waiting for.
_SLEEP_WHEN_IDLE = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Notes(logging.Handler):
    """What the library says where it has no `Progress`."""

    def emit(self, record: logging.LogRecord) -> None:
        # Standard error is looked up each time, since a progress bar takes it over.
        print(record.getMessage(), file=sys.stderr)


def configure_process(*, computes: bool) -> None:
    # Importing torch makes millions of objects that live on. Searching them for cycles, as they
    # come and again at the exit, takes a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    log = logging.getLogger("qlego")
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    log.propagate = False
    for name, value in _SLEEP_WHEN_IDLE.items():
        os.environ.setdefault(name, value)
    if computes and "OMP_NUM_THREADS" not in os.environ and cores() < (os.cpu_count() or 1):
        from threadpoolctl import threadpool_limits

        os.environ["OMP_NUM_THREADS"] = str(cores())
        threadpool_limits(cores())  # numpy's, which counting the cores has loaded
