"""Extra calls of a user's function must leave the global random generators as they were."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def generators_put_back() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether Python's or NumPy's has been drawn from."""
    python, numpy, own = random.getstate(), np.random.get_state(), torch.get_rng_state()

    def drew() -> bool:
        same = map(np.array_equal, numpy, np.random.get_state())
        return python != random.getstate() or not all(same)

    try:
        yield drew
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(own)
