"""The mean and the maximum of a bag, for both devices."""

from ..._algorithms.segments import NO_SEGMENT
from ..._lang import (
    Array,
    Number,
    formula,
    inline,
    lane_totals,
    like,
    mean_of_shrunk,
    scalar_sum,
    select,
    shrunk,
)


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


@inline
def weighted(value: Number, weights: Array | None, p: int) -> Number:
    return value if weights is None else value * weights[p]


@formula
def _with_member(best: Number, source: Number, value: Number, place: Number) -> tuple[Number, Number]:
    wins = (source == NO_SEGMENT) | ((best == best) & ~(value <= best))
    return select(wins, value, best), select(wins, place, source)


@inline
def bag_maximum(table: Array, ids: Array, padding: int, j: Number, columns: Number) -> tuple[Number, Number]:
    """The first largest of ``table[ids, j]`` and its place in the flattened table, or 0 and `NO_SEGMENT`."""
    best, source = like(columns * 0, table), columns * 0 + NO_SEGMENT
    for p in range(ids.size):
        if ids[p] != padding:
            best, source = _with_member(best, source, table[ids[p], j], ids[p] * table.shape[1] + columns)
    return best, source
