"""The cores that this process may use, and keeping the thread pools within them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def cores() -> int:
    """Within its affinity, and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)
