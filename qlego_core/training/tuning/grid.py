"""Grids of values to tune among."""

RATE_STEP = 4.0


def around(centre: float, step: float, count: int) -> list[float]:
    """`count` values to tune among: the centre, then a step down, a step up, and so on outwards."""
    return [centre * step ** ((n + 1) // 2 * (-1) ** n) for n in range(count)]
