"""The RoI ops on a GPU: a thread per output, and in the backward a thread per input.

The backward gathers from the RoIs in their order, so it needs no atomics and repeats its bits.
"""

import numpy as np

from ..._lang import Array, Number, formula, like, select, update_argmax
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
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


@cuda.jit
def _unpool(grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, winners: Array, dx: Array) -> None:
    _, channels, positions, pixels = dx.shape
    for element in grid_range(dx.size):
        plane, pixel = element // pixels, element % pixels
        n, c, position = unravel(plane, channels, positions)
        row, column, total = pixel // layout.width, pixel % layout.width, like(0, dx)
        rows = bins_of(position // layout.groups, layout.groups, layout.rows)
        columns = bins_of(position % layout.groups, layout.groups, layout.columns)
        for k in range(rois.shape[0]):
            if np.int64(rois[k, 0]) != n:
                continue
            for i in rows:
                if not _reaches(taps, 2 * k, i, row):
                    continue
                for j in columns:
                    if not _reaches(taps, 2 * k + 1, j, column):
                        continue
                    output = ((k * channels + c) * layout.rows + i) * layout.columns + j
                    if layout.pooling == WEIGHTED_SUM:
                        t, u = _tap_at(taps, 2 * k, i, row), _tap_at(taps, 2 * k + 1, j, column)
                        if t >= 0 and u >= 0:
                            total += grad[output] * taps.weights[2 * k, t] * taps.weights[2 * k + 1, u]
                    elif layout.pooling == LARGEST_PIXEL:
                        total += select(winners[output] == pixel, grad[output], 0.0)
                    else:
                        t, u = winning_taps(taps, k, i, j, winners[output])
                        if t != NO_WINNER:
                            down = _share_in(sample_at(taps, 2 * k, t), row)
                            total += grad[output] * down * _share_in(sample_at(taps, 2 * k + 1, u), column)
        dx[n, c, position, pixel] = total


def tabulate(rois: Array, binning: Binning, layout: RoiLayout, taps: RoiTaps) -> None:
    exact = binning._replace(scale=np.float64(binning.scale), least_side=np.float64(binning.least_side))
    launch_flat(_list_taps, 2 * rois.shape[0], rois, exact, layout, taps)


def pool(x: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, y: Array, winners: Array) -> None:
    launch_flat(_pool, y.size, x, rois, layout, taps, y, winners.ravel())


def unpool(grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, winners: Array, dx: Array) -> None:
    launch_flat(_unpool, dx.size, grad.ravel(), rois, layout, taps, winners.ravel(), dx)
