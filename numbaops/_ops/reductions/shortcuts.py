"""The reducers' shortcuts on the CPU: plain passes over a block, which suffice for ordinary numbers."""

import numpy as np

from ..._algorithms.reduce import State
from ..._algorithms.reduce.squares import limits
from ..._lang import (
    LANES,
    Array,
    Formula,
    Number,
    add,
    any_lane,
    broadcast,
    finish,
    fold,
    formula,
    inline,
    is_finite,
    lane_min,
    lane_numbers,
    lanes,
    larger,
    like,
    mask_of,
    masked,
    rest_of,
    select,
    split_exp,
    vector_sum,
)

Attempt = tuple[bool, State]


@formula
def _is_ordinary(squares: Number) -> Number:
    """Whether a plain sum of squares has neither overflowed nor lost anything that matters to underflow."""
    edge, _ = limits(squares)
    return (squares > edge**-2) & (squares < edge**2)


@inline
def sum_of_squares(x: Array, _: int, blank: State) -> Attempt:
    squares = vector_sum(x)
    for j in lanes(x.size):
        squares += x[j] * x[j]
    total = finish(squares)
    return _is_ordinary(total), (blank[0], total, blank[2])


@inline
def deviations(x: Array, _: int, blank: State) -> Attempt:
    """Two passes: for a pivot near the mean of ``x / 2``, and for the deviations from it."""
    count, rough = like(x.size, x), broadcast(like(0, x))
    for j in lanes(x.size):
        rough += x[j]
    pivot, total, squares = fold(add, rough) / (count + count), vector_sum(x), vector_sum(x)
    for j in lanes(x.size):
        deviation = masked(j, 0.5 * x[j] - pivot, 0.0)
        total += deviation
        squares += deviation * deviation
    drift, scatter = finish(total), finish(squares)
    offset = drift / count
    excess = offset * drift  # what the pivot's distance from the mean adds to the squares
    usable = _is_ordinary(scatter) and 4 * excess < scatter
    return usable, (count, pivot, offset, blank[3], scatter - excess, blank[5])


@inline
def exponentials(x: Array, _: int, blank: State) -> Attempt:
    peaks, below, ties = broadcast(blank[0]), vector_sum(x), broadcast(like(0, x))
    for j in lanes(x.size):
        peaks = larger(masked(j, x[j], -np.inf), peaks)
    peak = fold(larger, peaks)
    for j in lanes(x.size):
        term, tie = split_exp(x[j], peak)
        below += masked(j, term, 0.0)
        ties += masked(j, tie, 0.0)
    rest = rest_of(finish(below), fold(add, ties))
    return is_finite(rest), (peak, rest, blank[2])


def first_extreme(better: Formula, key: Formula) -> Formula:
    """Find the extreme of the keys, and then where it first stands."""

    @inline
    def extreme(x: Array, first: int, blank: State) -> Attempt:
        extremes, probe = broadcast(blank[0]), broadcast(like(0, x))
        for j in lanes(x.size):
            extremes = better(masked(j, key(x[j]), blank[0]), extremes)
            probe += abs(x[j])  # NaN only if an element is
        if not any_lane(probe != probe):
            best = fold(better, extremes)
            for j in lanes(x.size):
                found = mask_of(j) & (key(x[j]) == best)
                if any_lane(found):
                    place = j.start + lane_min(select(found, lane_numbers(j), LANES))
                    return True, (key(x[place]), first + place)
        return False, blank

    return extreme
