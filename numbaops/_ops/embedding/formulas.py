"""The divisor of a bag, for both devices."""

from ..._lang import Array, inline


@inline
def divisor(picks: Array, start: int, stop: int, padding: int, mean: bool) -> int:
    """For a mean, how many of ``picks[start:stop]`` are not padding. Never less than 1."""
    count = 0
    if mean:
        for p in range(start, stop):
            count += picks[p] != padding
    return max(count, 1)
