"""Max pooling on a GPU. In the backward each input gathers from the windows that it won."""

import math
from typing import Any

import numpy as np

from ..._lang import Array, Number, formula, like, select, update_argmax
from ..._runtime import ceil_div
from ..._runtime.cuda import (
    RUN,
    block_range,
    cuda,
    divide,
    grid_range,
    launch_bands,
    launch_flat,
    load_runs,
    store_runs,
    thread_range,
    unravel,
)
from .formulas import covered, first_of_best, window_maximum, winning_pixel, with_earlier
from .windows import PoolAxis, Windows, taps_inside

STAGED = 2048  # columns

_window_maximum = cuda.jit(device=True)(window_maximum)


@cuda.jit(device=True)
def _covering(axis: PoolAxis, first: int, last: int) -> range:
    """The windows that reach over any of these positions."""
    reach = axis.dilation * (axis.kernel - 1) + 1
    start = max((first + axis.padding - reach) // axis.stride + 1, 0)
    return range(start, min((last + axis.padding) // axis.stride + 1, axis.windows))


@cuda.jit(device=True)
def _store(y: Array, codes: Array, line: int, j: int, found: tuple[Number, int]) -> None:
    y[line * codes.shape[2] + j] = found[0]
    for digit in range(len(codes)):
        codes[digit, line, j] = found[1] >> 8 * digit


@cuda.jit
def _max_pool(x: Array, y: Array, codes: Array, windows: Windows) -> None:
    for item in grid_range(y.size):
        plane, i, j = unravel(item, windows.down.windows, windows.across.windows)
        _store(y, codes, plane * windows.down.windows + i, j, _window_maximum(x[plane], windows, i, j))


@formula
def _no_winners(model: Number, code: Number) -> Any:
    return (model.constant(-math.inf),) * RUN, (code,) * RUN


@formula
def _with_earlier_row(found: Any, run: Any, code: Number) -> Any:
    return tuple(zip(*[with_earlier(*each, code, code == code) for each in zip(*found, run)]))


@cuda.jit
def _max_pool_bands(band: int, x: Array, y: Array, codes: Array, windows: Windows) -> None:
    """A block finds each column's maximum for a band of rows of windows, and then the best of those."""
    (down, across, shift, _), runs = windows, (windows.across.size + RUN - 1) // RUN
    peaks, rows = cuda.shared.array(STAGED, type(like(0, x)), 16), cuda.shared.array(STAGED, np.int32, 16)
    for item in block_range((codes.shape[1] + band - 1) // band):
        lines = min(band, codes.shape[1] - item * band)
        for k in thread_range(lines * runs):
            line, run = divide(k, runs)
            plane, i = divide(item * band + line, down.windows)
            top, found = i * down.stride - down.padding, _no_winners(x, np.int32(0))
            first, stop = taps_inside(down, top)
            for row in range(stop - 1, first - 1, -1):
                at = (plane * down.size + top + row * down.dilation) * across.size + run * RUN
                values = load_runs((x,), at, min(RUN, across.size - run * RUN), RUN)[0]
                found = _with_earlier_row(found, values, np.int32(row << shift))
            store_runs((peaks, rows), k * RUN, RUN, found)
        cuda.syncthreads()
        for k in thread_range(lines * across.windows):
            line, j = divide(k, across.windows)
            left, best, winner = j * across.stride - across.padding, like(-math.inf, x), 2**31
            first, stop = taps_inside(across, left)
            for column in range(first, stop):
                at = line * runs * RUN + left + column * across.dilation
                best, winner = first_of_best(best, winner, peaks[at], rows[at] + column)
            _store(y, codes, item * band + line, j, (best, winner))
        cuda.syncthreads()


@formula
def _added_at(totals: Any, place: Number, value: Number) -> Any:
    return tuple(select(place == k, total + value, total) for k, total in enumerate(totals))


@cuda.jit
def _max_pool_backward(items: int, grad: Array, codes: Array, dx: Array, windows: Windows) -> None:
    (down, across, _, _), zero = windows, like(0, grad)
    for item in grid_range(items):
        plane, row, run = unravel(item, down.size, (across.size + RUN - 1) // RUN)
        left, count, totals = run * RUN, min(RUN, across.size - run * RUN), (zero, zero, zero, zero)
        for i in _covering(down, row, row):
            line = plane * down.windows + i
            for j in _covering(across, left, left + count - 1):
                pixel = winning_pixel(windows, codes, line, j)
                if pixel[0] == row:
                    totals = _added_at(totals, pixel[1] - left, grad[line, j])
        store_runs((dx,), (plane * down.size + row) * across.size + left, count, (totals,))


@cuda.jit
def _share_out(grad: Array, dx: Array, area: int) -> None:
    for item in grid_range(dx.size):
        dx[item] = grad[item // area] / like(area, grad)


@cuda.jit
def _adaptive_max_pool(x: Array, y: Array, places: Array) -> None:
    (_, height, width), (_, rows, columns) = x.shape, y.shape
    for item in grid_range(y.size):
        plane, i, j = unravel(item, rows, columns)
        best, winner = like(-math.inf, x), i * height // rows * width + j * width // columns
        for row in covered(i, rows, height):
            for column in covered(j, columns, width):
                best, winner = update_argmax(best, winner, x[plane, row, column], row * width + column, True)
        y[plane, i, j], places[plane, i, j] = best, winner


@cuda.jit
def _adaptive_max_pool_backward(grad: Array, places: Array, dx: Array) -> None:
    (_, height, width), (_, rows, columns) = dx.shape, grad.shape
    for item in grid_range(dx.size):
        (plane, row, column), total = unravel(item, height, width), like(0.0, grad)
        for i in covered(row, height, rows):
            for j in covered(column, width, columns):
                if places[plane, i, j] == row * width + column:
                    total += grad[plane, i, j]
        dx[plane, row, column] = total


def adaptive_max_pool(x: Array, y: Array, places: Array) -> None:
    launch_flat(_adaptive_max_pool, y.size, x, y, places)


def adaptive_max_pool_backward(grad: Array, places: Array, dx: Array) -> None:
    launch_flat(_adaptive_max_pool_backward, dx.size, grad, places, dx)


def max_pool(windows: Windows, x: Array, y: Array, codes: Array) -> None:
    if most := STAGED // RUN // ceil_div(windows.across.size, RUN):
        return launch_bands(_max_pool_bands, codes.shape[1], most, x.ravel(), y.ravel(), codes, windows)
    planes = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
    launch_flat(_max_pool, y.size, planes, y.ravel(), codes, windows)


def max_pool_backward(windows: Windows, grad: Array, codes: Array, dx: Array) -> None:
    items = dx.size // windows.across.size * ceil_div(windows.across.size, RUN)
    launch_flat(_max_pool_backward, items, items, grad.reshape(codes.shape[1:]), codes, dx.ravel(), windows)


def share_out(grad: Array, dx: Array, area: int) -> None:
    launch_flat(_share_out, dx.size, grad.ravel(), dx.ravel(), area)
