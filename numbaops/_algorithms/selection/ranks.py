"""The integers that selection compares, and the digits by which it narrows a range of them."""

from ..._lang import Number, formula, inline, select
from ..sorting.ranks import rank_of

FIRST, LAST = -(2**63) + 1, 2**63 - 2
"""Ranks before and after that of every number."""
DIGITS = 256


@formula
def selection_rank(key: Number, flip: Number, nan_rank: Number) -> Number:
    """An int64 that is lower for a key that is selected sooner. `flip` is -1 for descending order, else 0."""
    return select(key != key, nan_rank, rank_of(key) ^ flip)


@inline
def digit_shift(low: int, high: int) -> int:
    """The least right shift that leaves at most `DIGITS` distinct values from `low` to `high`."""
    shift = 56  # searching downwards, no difference overflows
    while shift > 0 and (high >> shift - 1) - (low >> shift - 1) < DIGITS:
        shift -= 1
    return shift
