"""How far a share that was measured on some rows may lie from the true one."""

import math

Interval = tuple[float, float]

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations


def wilson_interval(share: float, rows: int) -> Interval:
    """The 95% interval. Unlike share ± 2 errors, it holds for few rows and for shares near 1."""
    centre = share * rows + _Z**2 / 2
    reach = _Z * math.sqrt(rows * share * (1 - share) + _Z**2 / 4)
    low, high = ((centre + sign * reach) / (rows + _Z**2) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def with_interval(share: float, rows: int, caption: str = "") -> str:
    """Such as `70.6% (53.8-83.2)`."""
    low, high = wilson_interval(share, rows)
    return f"{share:.1%} ({caption}{100 * low:.1f}-{100 * high:.1f})"
