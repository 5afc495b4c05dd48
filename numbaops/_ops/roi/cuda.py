"""The RoI ops on a GPU: a thread per output, and in the backward a block per plane of the input.

That block takes the RoIs in their order, with a thread for each pixel under one. So it needs no atomics, and
repeats its bits.
"""

from typing import Any

import numpy as np

from ..._lang import Array, Number, formula, like, select, update_argmax
from ..._runtime.cuda import (
    block_range,
    cuda,
    divide,
    grid_range,
    launch_blocks,
    launch_flat,
    thread_range,
    unravel,
)
from .._shared.boxes import mix
from .taps import (
    LARGEST_PIXEL,
    NO_WINNER,
    WEIGHTED_SUM,
    Binning,
    RoiLayout,
    RoiTaps,
    bins_of,
    list_taps,
    sample_at,
    winning_taps,
)


@cuda.jit
def _list_taps(rois: Array, binning: Binning, layout: RoiLayout, taps: RoiTaps) -> None:
    for line in grid_range(2 * rois.shape[0]):
        list_taps(line, rois, binning, layout, taps)


@cuda.jit(device=True)
def _sample(plane: Array, width: int, taps: RoiTaps, line: int, t: int, u: int) -> Number:
    above, below, down = sample_at(taps, line, t)
    left, right, across = sample_at(taps, line + 1, u)
    upper = mix(plane[above * width + left], plane[above * width + right], across)
    return mix(upper, mix(plane[below * width + left], plane[below * width + right], across), down)


@cuda.jit
def _pool(x: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, y: Array, winners: Array) -> None:
    _, channels, bins = y.shape
    for output in grid_range(y.size):
        k, c, place = unravel(output, channels, bins)
        line, i, j, groups = 2 * k, place // layout.columns, place % layout.columns, layout.groups
        plane = x[np.int64(rois[k, 0]), c, i * groups // layout.rows * groups + j * groups // layout.columns]
        value, winner, number = like(0, x), NO_WINNER, 0
        for t in range(taps.starts[line, i], taps.starts[line, i + 1]):
            row_sum = like(0, x)
            for u in range(taps.starts[line + 1, j], taps.starts[line + 1, j + 1]):
                pixel = taps.pixels[line, t] * layout.width + taps.pixels[line + 1, u]
                if layout.pooling == WEIGHTED_SUM:
                    row_sum += plane[pixel] * taps.weights[line + 1, u]
                    continue
                if layout.pooling == LARGEST_PIXEL:
                    entry, candidate = plane[pixel], pixel
                else:
                    entry, candidate = _sample(plane, layout.width, taps, line, t, u), number
                value, winner = (
                    update_argmax(value, winner, entry, candidate, True) if number else (entry, candidate)
                )
                number += 1
            if layout.pooling == WEIGHTED_SUM:
                value += row_sum * taps.weights[line, t]
        y[k, c, place] = value
        if layout.pooling != WEIGHTED_SUM:
            winners[output] = winner


@cuda.jit(device=True)
def _reaches(taps: RoiTaps, line: int, i: int, pixel: int) -> bool:
    """Whether bin `i` may read `pixel`. A sample also reads the pixel after its own."""
    first, end = taps.starts[line, i], taps.starts[line, i + 1]
    return first < end and taps.pixels[line, first] <= pixel <= taps.pixels[line, end - 1] + 1


@cuda.jit(device=True)
def _tap_at(taps: RoiTaps, line: int, i: int, pixel: int) -> int:
    """The tap of bin `i` at `pixel`, or -1."""
    for t in range(taps.starts[line, i], taps.starts[line, i + 1]):
        if taps.pixels[line, t] == pixel:
            return t
    return -1


@formula
def _share_in(sample: tuple[Number, ...], pixel: Number) -> Number:
    low, high, share = sample
    return select(pixel == low, 1.0 - share, select(pixel == high, share, 0.0))


@cuda.jit(device=True)
def _extent(taps: RoiTaps, line: int, bins: range, size: int) -> tuple[int, int]:
    """The first pixel that these `bins` may read, and how many from there."""
    low, high = size, 0
    for i in bins:
        first, end = taps.starts[line, i], taps.starts[line, i + 1]
        if first < end:
            low, high = min(low, taps.pixels[line, first]), max(high, taps.pixels[line, end - 1] + 2)
    return low, max(min(high, size) - low, 0)


@cuda.jit(device=True)
def _share(grad: Number, layout: RoiLayout, taps: RoiTaps, winner: int, at: Any, pixel: Any) -> Number:
    """What a pixel gets of the gradient of the bin `at` a RoI, row and column."""
    (k, i, j), (row, column) = at, pixel
    if layout.pooling == WEIGHTED_SUM:
        t, u = _tap_at(taps, 2 * k, i, row), _tap_at(taps, 2 * k + 1, j, column)
        if t >= 0 and u >= 0:
            return grad * taps.weights[2 * k, t] * taps.weights[2 * k + 1, u]
    elif layout.pooling == LARGEST_PIXEL:
        return select(winner == row * layout.width + column, grad, 0.0)
    else:
        t, u = winning_taps(taps, k, i, j, winner)
        if t != NO_WINNER:
            down = _share_in(sample_at(taps, 2 * k, t), row)
            return grad * down * _share_in(sample_at(taps, 2 * k + 1, u), column)
    return like(0, grad)


@cuda.jit
def _unpool(grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, winners: Array, dx: Array) -> None:
    images, channels, positions, pixels = dx.shape
    for item in block_range(images * channels * positions):
        n, c, position = unravel(item, channels, positions)
        plane = dx[n, c, position]
        rows = bins_of(position // layout.groups, layout.groups, layout.rows)
        columns = bins_of(position % layout.groups, layout.groups, layout.columns)
        for pixel in thread_range(pixels):
            plane[pixel] = 0
        for k in range(rois.shape[0]):
            if np.int64(rois[k, 0]) != n:
                continue
            cuda.syncthreads()
            top, height = _extent(taps, 2 * k, rows, pixels // layout.width)
            left, width = _extent(taps, 2 * k + 1, columns, layout.width)
            for index in thread_range(height * width):
                down, across = divide(index, width)
                row, column = top + down, left + across
                total = plane[row * layout.width + column]
                for i in rows:
                    if not _reaches(taps, 2 * k, i, row):
                        continue
                    for j in columns:
                        if _reaches(taps, 2 * k + 1, j, column):
                            output = ((k * channels + c) * layout.rows + i) * layout.columns + j
                            winner = NO_WINNER if layout.pooling == WEIGHTED_SUM else winners[output]
                            total += _share(grad[output], layout, taps, winner, (k, i, j), (row, column))
                plane[row * layout.width + column] = total


def tabulate(rois: Array, binning: Binning, layout: RoiLayout, taps: RoiTaps) -> None:
    exact = binning._replace(scale=np.float64(binning.scale), least_side=np.float64(binning.least_side))
    launch_flat(_list_taps, 2 * rois.shape[0], rois, exact, layout, taps)


def pool(x: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, y: Array, winners: Array) -> None:
    launch_flat(_pool, y.size, x, rois, layout, taps, y, winners.ravel())


def unpool(grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, winners: Array, dx: Array) -> None:
    planes = dx.size and dx.size // dx.shape[3]
    launch_blocks(_unpool, planes, grad.ravel(), rois, layout, taps, winners.ravel(), dx, threads=128)
