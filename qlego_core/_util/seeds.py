"""One seed, fanned out by name so that no use of randomness disturbs another."""

import hashlib
import json


class DrawnSeed(int):
    """A seed that was drawn because the user gave none.

    A billed device leaves it out of its jobs' names, so a script that is run again finds them.

    Examples
    --------
    >>> from qlego_core import DrawnSeed
    >>> DrawnSeed(7) + 1
    8
    """

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed in [1, 2³¹): some SDKs take 0 to mean no seed."""
    digest = hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()
    return 1 + int.from_bytes(digest[:8]) % (2**31 - 1)


def digest_of(value: object) -> str:
    """A hash of plain data that is the same in every process and release."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
