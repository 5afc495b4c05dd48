"""The mean of a bag, for both devices."""

from ..._lang import Array, Number, inline, lane_totals, mean_of_shrunk, scalar_sum, shrunk


@inline
def divisor(picks: Array, start: int, stop: int, padding: int, mean: bool) -> int:
    """For a mean, how many of ``picks[start:stop]`` are not padding. Never less than 1."""
    count = 0
    if mean:
        for p in range(start, stop):
            count += picks[p] != padding
    return max(count, 1)


@inline
def mean_without_overflow(source: Array, picks: Array, padding: int, j: Number, zero: Number) -> Number:
    """The mean of ``source[picks, j]``, for a bag whose plain sum is not finite. `zero` has its type."""
    total = scalar_sum(zero)
    for p in range(picks.size):
        if picks[p] != padding:
            total += shrunk(source[picks[p], j])
    return mean_of_shrunk(lane_totals(total), divisor(picks, 0, picks.size, padding, True))
