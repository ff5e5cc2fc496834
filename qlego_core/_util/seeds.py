"""One seed, fanned out by name so that no use of randomness disturbs another."""

import hashlib


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed in [1, 2³¹): some SDKs take 0 to mean no seed."""
    digest = hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()
    return 1 + int.from_bytes(digest[:8]) % (2**31 - 1)
