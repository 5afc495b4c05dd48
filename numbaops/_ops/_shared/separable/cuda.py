"""Separable maps on a GPU. A block combines rows into shared memory, and then their columns.

Where the rows or the windows are too large for that, a team of threads shares each target's window.
"""

import functools
from typing import Any

import numpy as np

from ...._lang import Array, Number, finish, formula, is_finite, like, mean_of_halved, scalar_sum
from ...._runtime import ceil_div
from ...._runtime.cuda import (
    RUN,
    THREAD,
    Team,
    block_range,
    constant,
    cuda,
    divide,
    launch_bands,
    load_runs,
    store_runs,
    team_for,
    thread_range,
    unravel,
)
from .taps import Taps, tap_weight

STAGED = 4096  # elements
MOST_TAPS = 32  # along one axis, that a thread adds up with no compensation

_weight = cuda.jit(device=True)(tap_weight)


@functools.cache
def _window_sum(team: Team) -> Any:
    _, share, team_sum, _, _ = team

    @cuda.jit(device=True)
    def weighted_sum(image: Array, down: Taps, across: Taps, i: int, j: int, factor: Number) -> Number:
        left, total = across.bounds[0, j], scalar_sum(image)
        for row in range(down.bounds[0, i], down.bounds[1, i]):
            row_weight = factor * _weight(down, i, row)
            for k in share(across.bounds[1, j] - left):
                total += row_weight * _weight(across, j, left + k) * image[row, left + k]
        return team_sum(finish(total))

    return weighted_sum


@functools.cache
def _kernel(team: Team) -> Any:
    items, share, weighted_sum = team.items, team.share, _window_sum(team)

    @cuda.jit
    def map_separable(x: Array, y: Array, down: Taps, across: Taps) -> None:
        _, height, width = y.shape
        for item in items(y.size):
            plane, i, j = unravel(item, height, width)
            value = weighted_sum(x[plane], down, across, i, j, like(1, x))
            if not is_finite(value):  # the whole team agrees
                value = mean_of_halved(weighted_sum(x[plane], down, across, i, j, like(0.5, x)))
            for _ in share(1):
                y[plane, i, j] = value

    return map_separable


_own_sum = _window_sum(THREAD)


@formula
def _plus_weighted(totals: Any, weight: Number, run: Any) -> Any:
    return tuple(total + weight * x for total, x in zip(totals, run))


@cuda.jit
def _map_bands(band: int, x: Array, flat: Array, y: Array, down: Taps, across: Taps) -> None:
    zero, (_, height, width), (planes, out_height, out_width) = like(0, x), x.shape, y.shape
    between, runs = cuda.shared.array(STAGED, type(zero), 16), (width + RUN - 1) // RUN
    for item in block_range((planes * out_height + band - 1) // band):
        lines = min(band, planes * out_height - item * band)
        for k in thread_range(lines * runs):
            line, run = divide(k, runs)
            (plane, i), totals = divide(item * band + line, out_height), (zero, zero, zero, zero)
            for row in range(down.bounds[0, i], down.bounds[1, i]):
                at, count = (plane * height + row) * width + run * RUN, min(RUN, width - run * RUN)
                totals = _plus_weighted(totals, _weight(down, i, row), load_runs((flat,), at, count, RUN)[0])
            store_runs((between,), k * RUN, RUN, (totals,))
        cuda.syncthreads()
        for k in thread_range(lines * out_width):
            line, j = divide(k, out_width)
            (plane, i), total = divide(item * band + line, out_height), zero
            for column in range(across.bounds[0, j], across.bounds[1, j]):
                total += _weight(across, j, column) * between[line * runs * RUN + column]
            if not is_finite(total):
                total = mean_of_halved(_own_sum(x[plane], down, across, i, j, like(0.5, x)))
            y[plane, i, j] = total
        cuda.syncthreads()


def _uploaded(taps: Taps, x: Array) -> Taps:
    tables = taps.bounds, taps.first_inputs, np.asarray(taps.weights, x.dtype)
    bounds, first_inputs, weights = (constant(table, x) for table in tables)
    return Taps(bounds, first_inputs, weights, taps.transposed, taps.width)


def map_planes(down: Taps, across: Taps, x: Array, y: Array) -> None:
    x, y, taps = (
        x.reshape(-1, *x.shape[2:]),
        y.reshape(-1, *y.shape[2:]),
        (_uploaded(down, x), _uploaded(across, x)),
    )
    most = STAGED // RUN // ceil_div(x.shape[2], RUN)
    if most and max(down.width, across.width) <= MOST_TAPS:
        return launch_bands(_map_bands, len(y) * y.shape[1], most, x, x.ravel(), y, *taps)
    team = team_for(across.width)
    team.launch(_kernel(team), y.size, x, y, *taps)
