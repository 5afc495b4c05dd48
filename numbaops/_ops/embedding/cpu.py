"""Embeddings on the CPU. Every row of a result is written once, by the thread that gathers it."""

from ..._algorithms.sorting import argsort
from ..._lang import (
    LANES,
    Array,
    address_of,
    any_lane,
    broadcast,
    compiled,
    inline,
    is_finite,
    lane_numbers,
    lane_totals,
    lanes,
    like,
    prefetch,
    scratch,
    select,
    vector_sum,
)
from ..._runtime import kernel
from .formulas import bag_maximum, divisor, mean_without_overflow, weighted

ROWS_AHEAD = 4


@kernel
def _look_up(lo: int, hi: int, ids: Array, table: Array, y: Array) -> None:
    for p in range(lo, hi):
        row, later = ids[p], address_of(table[ids[min(p + ROWS_AHEAD, hi - 1)]])
        for j in lanes(table.shape[1]):
            prefetch(later + j.start * table.itemsize)
            y[p, j] = table[row, j]


@inline
def look_up(ids: Array, table: Array, y: Array) -> None:
    _look_up.over(ids.size, 2 * table.shape[1] + LANES, ids, table, y)


@kernel
def _sum_segments(
    lo: int,
    hi: int,
    source: Array,
    picks: Array,
    weights: Array | None,
    bounds: Array,
    padding: int,
    mean: bool,
    y: Array,
) -> None:
    last = bounds[hi] - 1
    for s in range(lo, hi):
        start, stop = bounds[s], bounds[s + 1]
        if start == stop:
            for j in lanes(y.shape[1]):
                y[s, j] = 0.0
            continue
        scale = 1 / divisor(picks, start, stop, padding, mean)
        for j in lanes(y.shape[1]):
            total = vector_sum(y)
            for p in range(start, stop):
                later = picks[min(p + stop - start, last)]  # about this place in the next segment
                prefetch(address_of(source) + later * source.strides[0] + j.start * source.itemsize)
                if picks[p] != padding:
                    total += weighted(source[picks[p], j], weights, p)
            value = lane_totals(total) * scale
            if mean and any_lane(~is_finite(value)):
                redone = mean_without_overflow(source, picks[start:stop], padding, j, broadcast(like(0, y)))
                value = select(is_finite(value), value, redone)
            y[s, j] = value


@inline
def sum_segments(
    source: Array, picks: Array, weights: Array | None, bounds: Array, padding: int, mean: bool, y: Array
) -> None:
    segments, features = y.shape
    cost = (1 + picks.size // max(segments, 1)) * (features + LANES)
    _sum_segments.over(segments, cost, source, picks, weights, bounds, padding, mean, y)


@kernel
def _max_segments(
    lo: int, hi: int, table: Array, ids: Array, bounds: Array, padding: int, y: Array, sources: Array
) -> None:
    for s in range(lo, hi):
        for j in lanes(y.shape[1]):
            columns = like(lane_numbers(j), ids) + j.start
            y[s, j], sources[s, j] = bag_maximum(table, ids[bounds[s] : bounds[s + 1]], padding, j, columns)


@inline
def max_segments(table: Array, ids: Array, bounds: Array, padding: int, y: Array, sources: Array) -> None:
    cost = (1 + ids.size // max(len(y), 1)) * 2 * (y.shape[1] + LANES)
    _max_segments.over(len(y), cost, table, ids, bounds, padding, y, sources)


@compiled
def group_by_used_row(ids: Array, rows: int, padding: int, picks: Array, bounds: Array, used: Array) -> int:
    """Make a segment for each distinct id, which goes to `used`. Gives their number."""
    keys = scratch(ids.size, ids)
    for p in range(ids.size):
        keys[p] = rows if ids[p] == padding else ids[p]  # padding sorts last
    argsort(keys, picks, False)
    count = place = 0
    while place < ids.size and keys[picks[place]] < rows:
        if count == 0 or keys[picks[place]] != used[count - 1]:
            used[count], bounds[count] = keys[picks[place]], place
            count += 1
        place += 1
    bounds[count] = place
    return count


@compiled
def multiples(step: int, y: Array) -> None:
    for i in range(y.size):
        y[i] = i * step


@kernel
def _share_out(
    lo: int,
    hi: int,
    grad: Array,
    ids: Array,
    bounds: Array,
    padding: int,
    mean: bool,
    shares: Array,
    owners: Array,
) -> None:
    for bag in range(lo, hi):
        scale = 1 / divisor(ids, bounds[bag], bounds[bag + 1], padding, mean)
        for j in lanes(grad.shape[1]):
            shares[bag, j] = grad[bag, j] * scale
        for j in lanes(bounds[bag], bounds[bag + 1]):
            owners[j] = bag


@inline
def share_out(
    grad: Array, ids: Array, bounds: Array, padding: int, mean: bool, shares: Array, owners: Array
) -> None:
    _share_out.over(
        grad.shape[0], grad.shape[1] + 4 * LANES, grad, ids, bounds, padding, mean, shares, owners
    )
