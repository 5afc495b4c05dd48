"""Embeddings on a GPU: a thread per element of the result. Gradients sort their ids, and then gather."""

import numpy as np

from ..._algorithms.segments.cuda import sorted_keys
from ..._algorithms.sorting import argsort
from ..._lang import Array, finish, is_finite, like, scalar_sum
from ..._runtime import ceil_div, empty, host, zeros
from ..._runtime.cuda import (
    RUN,
    cuda,
    divide,
    grid_range,
    lane_range,
    launch_flat,
    launch_warps,
    load_runs,
    store_runs,
    warp_range,
)
from .formulas import bag_maximum, divisor, mean_without_overflow, weighted


@cuda.jit
def _look_up(ids: Array, table: Array, y: Array) -> None:
    runs = (y.shape[1] + RUN - 1) // RUN
    for item in grid_range(len(y) * runs):
        p, run = divide(item, runs)
        at, count = run * RUN, min(RUN, y.shape[1] - run * RUN)
        store_runs((y[p],), at, count, load_runs((table[ids[p]],), at, count, RUN))


def look_up(ids: Array, table: Array, y: Array) -> None:
    launch_flat(_look_up, len(y) * ceil_div(y.shape[1], RUN), ids, table, y)


@cuda.jit
def _sum_segments(
    source: Array, picks: Array, weights: Array | None, bounds: Array, padding: int, mean: bool, y: Array
) -> None:
    for item in grid_range(y.size):
        s, j = item // y.shape[1], item % y.shape[1]
        total = scalar_sum(y)
        for p in range(bounds[s], bounds[s + 1]):
            if picks[p] != padding:
                total += weighted(source[picks[p], j], weights, p)
        value = finish(total) / like(divisor(picks, bounds[s], bounds[s + 1], padding, mean), y)
        if mean and not is_finite(value):
            value = mean_without_overflow(source, picks[bounds[s] : bounds[s + 1]], padding, j, like(0, y))
        y[s, j] = value


def sum_segments(
    source: Array, picks: Array, weights: Array | None, bounds: Array, padding: int, mean: bool, y: Array
) -> None:
    launch_flat(_sum_segments, y.size, source, picks, weights, bounds, padding, mean, y)


@cuda.jit
def _max_segments(table: Array, ids: Array, bounds: Array, padding: int, y: Array, sources: Array) -> None:
    for item in grid_range(y.size):
        s, j = item // y.shape[1], item % y.shape[1]
        y[s, j], sources[s, j] = bag_maximum(table, ids[bounds[s] : bounds[s + 1]], padding, j, j)


def max_segments(table: Array, ids: Array, bounds: Array, padding: int, y: Array, sources: Array) -> None:
    launch_flat(_max_segments, y.size, table, ids, bounds, padding, y, sources)


@cuda.jit
def _mark_bounds(keys: Array, order: Array, rows: int, is_bound: Array, count: Array) -> None:
    """A bound lies wherever the sorted keys change, if `rows` follows the last."""
    for place in grid_range(is_bound.size):
        key = keys[order[place]] if place < keys.size else rows
        is_bound[place] = place == 0 or key != keys[order[place - 1]]
        if is_bound[place]:
            cuda.atomic.add(count, 0, 1)


@cuda.jit
def _first_keys(keys: Array, order: Array, bounds: Array, used: Array) -> None:
    for s in grid_range(used.size):
        used[s] = keys[order[bounds[s]]]


def group_by_used_row(ids: Array, rows: int, padding: int, picks: Array, bounds: Array, used: Array) -> int:
    keys = sorted_keys(ids, rows, padding, picks)
    is_bound, found = empty(bounds.shape, ids, np.int64), zeros((1,), ids)
    launch_flat(_mark_bounds, bounds.size, keys, picks, rows, is_bound, found)
    argsort(is_bound, bounds, True)  # being stable, it brings the marked places to the front in order
    count = int(host(found)[0]) - 1
    launch_flat(_first_keys, count, keys, picks, bounds, used[:count])
    return count


@cuda.jit
def _multiples(step: int, y: Array) -> None:
    for i in grid_range(y.size):
        y[i] = i * step


def multiples(step: int, y: Array) -> None:
    launch_flat(_multiples, y.size, step, y)


@cuda.jit
def _share_out(
    grad: Array, ids: Array, bounds: Array, padding: int, mean: bool, shares: Array, owners: Array
) -> None:
    for bag in warp_range(grad.shape[0]):
        start, stop = bounds[bag], bounds[bag + 1]
        count = like(divisor(ids, start, stop, padding, mean), grad)
        for j in lane_range(grad.shape[1]):
            shares[bag, j] = grad[bag, j] / count
        for p in lane_range(stop - start):
            owners[start + p] = bag


def share_out(
    grad: Array, ids: Array, bounds: Array, padding: int, mean: bool, shares: Array, owners: Array
) -> None:
    launch_warps(_share_out, len(grad), grad, ids, bounds, padding, mean, shares, owners)
