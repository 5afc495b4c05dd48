"""Sampling from one row, on either device, without sorting it.

Each class has a weight, its probability over that of the likeliest. A filter finds the logit at its cut by
bisection, and sets the weights beyond that to 0.
"""

import math
from typing import NamedTuple

from ..._algorithms.rows import Row
from ..._lang import (
    BLOCKS,
    TILE,
    Array,
    Number,
    Stream,
    exp_nonpositive,
    floor,
    formula,
    inline,
    lane_totals,
    larger,
    like,
    masked,
    philox,
    scalar_sum,
    select,
    shifted,
    smaller,
    uniforms,
)

HAS_NAN, HAS_NONE = -1, -2


class Filters(NamedTuple):
    temperature: float
    top_k: int
    top_p: float
    min_p: float


@formula
def weight_of(logit: Number, peak: Number, temperature: Number) -> Number:
    """Halves cannot overflow when they are subtracted."""
    gap = shifted(0.5 * logit, 0.5 * peak)
    return select(gap == 0, 1.0, select(gap == -math.inf, 0.0, exp_nonpositive(2 * (gap / temperature))))


@formula
def _share(weight: Number, counts: Number) -> Number:
    """What a class adds towards a filter's goal: its weight, or 1 if the filter `counts` classes."""
    return select((weight > 0) & counts, 1.0, weight)


@formula
def _between(low: Number, high: Number) -> Number:
    """A number above `low`, and at most `high`."""
    middle = 0.5 * low + 0.5 * high
    return select(middle > low, middle, high)


@formula
def _ties_needed(missing: Number, each: Number) -> Number:
    return larger(-floor(-missing / each), 1.0)


@inline
def _total(row: Row, logits: Array, weights: Array, level: Number, only_ties: bool) -> Number:
    """The sum of the weights, or with `only_ties` the number of classes left whose logit is `level`."""
    total = scalar_sum(row.zero)
    for j in row.positions(weights.size):
        total += select(logits[j] == level, _share(weights[j], True), 0.0) if only_ties else weights[j]
    return row.sum(lane_totals(total))


@inline
def _first_beyond(
    row: Row, logits: Array, weights: Array, level: Number, only_ties: bool, goal: Number
) -> int:
    """The first class at which the running `_total` exceeds `goal`, or else the last that adds to it."""
    start, stop, zero = 0, weights.size, like(0, weights)
    while stop - start > 1:
        middle = (start + stop) // 2
        before = _total(row, logits[start:middle], weights[start:middle], level, only_ties)
        if before > goal or _total(row, logits[middle:stop], weights[middle:stop], level, only_ties) == zero:
            stop = middle
        else:
            start, goal = middle, goal - before
    return start


@inline
def _split(
    row: Row, logits: Array, weights: Array, level: Number, counts: bool
) -> tuple[Number, Number, Number]:
    """Of the classes left: the shares from `level` up, the lowest logit of those, and the highest below."""
    total, lowest_above, highest_below = (
        scalar_sum(row.zero),
        like(math.inf, row.zero),
        like(-math.inf, row.zero),
    )
    for j in row.positions(weights.size):
        is_left, is_above = weights[j] > row.zero, logits[j] >= level
        total += select(is_above, _share(weights[j], counts), 0.0)
        lowest_above = select(is_left & is_above, smaller(logits[j], lowest_above), lowest_above)
        highest_below = select(is_left & (logits[j] < level), larger(logits[j], highest_below), highest_below)
    return row.sum(lane_totals(total)), -row.max(-lowest_above), row.max(highest_below)


@inline
def _keep_likeliest(
    row: Row, logits: Array, weights: Array, peak: Number, counts: bool, goal: Number
) -> None:
    """Keep the fewest classes whose shares reach `goal`."""
    reached, low, _ = _split(row, logits, weights, like(-math.inf, weights), counts)
    if reached < goal:
        return
    high, above = peak, like(0, weights)  # the shares from `low` up reach the goal; those above `high` do not
    while low < high:
        total, lowest_above, highest_below = _split(row, logits, weights, _between(low, high), counts)
        if total >= goal:
            low, reached = lowest_above, total
        else:
            high, above = highest_below, total
    last, ties = weights.size, _total(row, logits, weights, low, True)
    needed = _ties_needed(goal - above, (reached - above) / ties)
    if needed < ties:
        last = _first_beyond(row, logits, weights, low, True, needed - like(1, weights))
    row.sum(row.zero)  # all have read the weights that others now write
    for j in row.positions(weights.size):
        weights[j] = select(logits[j] < low, 0.0, weights[j])
    row.sum(row.zero)
    later_logits, later = logits[last + 1 :], weights[last + 1 :]
    for j in row.positions(later.size):
        later[j] = select(later_logits[j] == low, 0.0, later[j])
    row.sum(row.zero)


@inline
def draw_for(source: Stream, number: int, model: Array) -> Number:
    """Element `number` of `uniform`."""
    return uniforms(philox(source, number // TILE * BLOCKS + number % BLOCKS), model)[number % TILE // BLOCKS]


@inline
def sample_row(row: Row, logits: Array, weights: Array, filters: Filters, source: Stream, number: int) -> int:
    """The class that is drawn for row `number`, or else `HAS_NAN` or `HAS_NONE`. `weights` is scratch."""
    peaks, nans = like(-math.inf, row.zero), row.zero
    for j in row.positions(logits.size):
        peaks = larger(masked(j, logits[j], -math.inf), peaks)
        nans = select(logits[j] != logits[j], 1.0, nans)
    peak, has_nan = row.max(peaks), row.max(nans) > like(0, logits)
    if has_nan or peak == like(-math.inf, logits):
        return HAS_NAN if has_nan else HAS_NONE
    for j in row.positions(logits.size):
        weights[j] = weight_of(logits[j], peak, filters.temperature)
    row.sum(row.zero)  # on a GPU, each thread goes on to read the others' weights
    for counts in True, False:
        if filters.top_k < logits.size if counts else like(filters.top_p, logits) < like(1, logits):
            goal = like(filters.top_k, logits)
            if not counts:
                goal = like(filters.top_p, logits) * _total(row, logits, weights, peak, False)
            _keep_likeliest(row, logits, weights, peak, counts, goal)
    for j in row.positions(logits.size if filters.min_p else 0):
        weights[j] = select(weights[j] < like(filters.min_p, logits), 0.0, weights[j])
    row.sum(row.zero)
    goal = draw_for(source, number, logits) * _total(row, logits, weights, peak, False)
    return _first_beyond(row, logits, weights, peak, False, goal)
