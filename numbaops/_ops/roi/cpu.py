"""The RoI ops on the CPU, with channels in the lanes.

An item is up to `LANES` channel planes of one image that feed the same bins. They are transposed
into a *tile* of one vector per pixel, which stays in the second-level cache while all the image's
RoIs read it. An item owns its planes, so the backward adds in the order of the RoIs, with no races.
"""

from typing import NamedTuple

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Number,
    Span,
    broadcast,
    inline,
    lanes,
    like,
    scratch,
    span,
    transpose_square,
    update_argmax,
)
from ..._runtime import ceil_div, kernel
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


class Bin(NamedTuple):
    """One bin's taps: rows ``top <= t < bottom`` in `line`, and columns ``left <= u < right`` in the next."""

    line: int
    top: int
    bottom: int
    left: int
    right: int


@inline
def _bin_at(taps: RoiTaps, k: int, i: int, j: int) -> Bin:
    starts, line = taps.starts, 2 * k
    return Bin(line, starts[line, i], starts[line, i + 1], starts[line + 1, j], starts[line + 1, j + 1])


@inline
def _item(item: int, planes: Array, layout: RoiLayout) -> tuple[int, int, int, range, range]:
    """The image, block of channels and position of an item, and the rows and columns of bins it feeds."""
    _, channels, positions, _ = planes.shape
    blocks, groups = ceil_div(channels, LANES), layout.groups
    block, position = item // positions, item % positions
    rows = bins_of(position // groups, groups, layout.rows)
    return block // blocks, block % blocks, position, rows, bins_of(position % groups, groups, layout.columns)


@inline
def _between(start: int, stop: int) -> range:
    """An unsigned range, which spares the inner loops a test for negative indices."""
    return range(np.uint64(start), np.uint64(stop))


@inline
def _weighted_sum(tile: Array, c: Span, width: int, taps: RoiTaps, cell: Bin) -> Number:
    total = 0.0
    for t in _between(cell.top, cell.bottom):
        row, row_sum = taps.pixels[cell.line, t] * width, 0.0
        for u in _between(cell.left, cell.right):
            row_sum += tile[row + taps.pixels[cell.line + 1, u], c] * taps.weights[cell.line + 1, u]
        total += row_sum * taps.weights[cell.line, t]
    return total


@inline
def _largest_pixel(tile: Array, c: Span, width: int, taps: RoiTaps, cell: Bin) -> tuple[Number, Number]:
    """The largest pixel of a bin in each channel, and its flat index in the plane."""
    corner = taps.pixels[cell.line, cell.top] * width + taps.pixels[cell.line + 1, cell.left]
    best, winner = tile[corner, c], broadcast(np.int32(corner))
    for row in range(corner, corner + (cell.bottom - cell.top) * width, width):
        for pixel in range(row, row + cell.right - cell.left):
            best, winner = update_argmax(best, winner, tile[pixel, c], pixel, True)
    return best, winner


@inline
def _largest_sample(tile: Array, c: Span, width: int, taps: RoiTaps, cell: Bin) -> tuple[Number, Number]:
    """The largest bilinear sample of a bin in each channel, and its index among the bin's samples."""
    best, winner, number = broadcast(like(-np.inf, tile)), broadcast(np.int32(0)), 0
    for t in range(cell.top, cell.bottom):
        above, below, down = sample_at(taps, cell.line, t)
        for u in range(cell.left, cell.right):
            left, right, across = sample_at(taps, cell.line + 1, u)
            upper = mix(tile[above * width + left, c], tile[above * width + right, c], across)
            lower = mix(tile[below * width + left, c], tile[below * width + right, c], across)
            best, winner = update_argmax(best, winner, mix(upper, lower, down), number, True)
            number += 1
    return best, winner


@inline
def _pooled(tile: Array, c: Span, layout: RoiLayout, taps: RoiTaps, cell: Bin) -> tuple[Number, Number]:
    if cell.top == cell.bottom or cell.left == cell.right:
        return broadcast(like(0.0, tile)), broadcast(np.int32(NO_WINNER))
    if layout.pooling == WEIGHTED_SUM:
        return _weighted_sum(tile, c, layout.width, taps, cell), broadcast(np.int32(NO_WINNER))
    if layout.pooling == LARGEST_PIXEL:
        return _largest_pixel(tile, c, layout.width, taps, cell)
    return _largest_sample(tile, c, layout.width, taps, cell)


@kernel
def _pool(
    lo: int, hi: int, x: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, y: Array, winners: Array
) -> None:
    _, channels, _, pixels = x.shape
    tile, cells = scratch((pixels, min(channels, LANES)), x), scratch((y.shape[2], LANES), x)
    c, whole = span(0, tile.shape[1]), span(0, LANES)
    for item in range(lo, hi):
        n, block, position, rows, columns = _item(item, x, layout)
        first, packed = block * LANES, False
        for k in range(rois.shape[0]):
            if rois[k, 0] != n:
                continue
            if not packed:
                for pixel in range(0, pixels, LANES):
                    transpose_square(x[n, :, position], first, pixel, tile, pixel, 0)
                packed = True
            for i in rows:
                for j in columns:
                    value, winner = _pooled(tile, c, layout, taps, _bin_at(taps, k, i, j))
                    place = i * layout.columns + j
                    if layout.pooling != WEIGHTED_SUM:
                        winners[block, k, place, whole] = winner
                    if layout.groups == 1:
                        cells[place, whole] = value
                    else:  # too few bins to fill a square
                        y[k, span(first, channels - first), place] = value
            if layout.groups == 1:
                for place in range(0, y.shape[2], LANES):
                    transpose_square(cells, place, 0, y[k], first, place)


@inline
def _add_weighted(tile: Array, c: Span, width: int, taps: RoiTaps, cell: Bin, grad: Number) -> None:
    for t in _between(cell.top, cell.bottom):
        row, row_grad = taps.pixels[cell.line, t] * width, grad * taps.weights[cell.line, t]
        for u in _between(cell.left, cell.right):
            tile[row + taps.pixels[cell.line + 1, u], c] += row_grad * taps.weights[cell.line + 1, u]


@kernel
def _share_out(
    lo: int, hi: int, grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, dx: Array
) -> None:
    _, channels, _, pixels = dx.shape
    tile, cells = scratch((pixels, min(channels, LANES)), dx), scratch((grad.shape[2], LANES), dx)
    c = span(0, tile.shape[1])
    for item in range(lo, hi):
        n, block, position, rows, columns = _item(item, dx, layout)
        first = block * LANES
        for pixel in range(pixels):
            tile[pixel, c] = 0.0
        for k in range(rois.shape[0]):
            if rois[k, 0] != n:
                continue
            if layout.groups == 1:
                for place in range(0, grad.shape[2], LANES):
                    transpose_square(grad[k], first, place, cells, place, 0)
            for i in rows:
                for j in columns:
                    place = i * layout.columns + j
                    if layout.groups == 1:
                        upstream = cells[place, span(0, LANES)]
                    else:
                        upstream = grad[k, span(first, channels - first), place]
                    _add_weighted(tile, c, layout.width, taps, _bin_at(taps, k, i, j), upstream)
        for pixel in range(0, pixels, LANES):
            transpose_square(tile, pixel, 0, dx[n, :, position], first, pixel)


@inline
def _add_to_sample(plane: Array, width: int, taps: RoiTaps, line: int, t: int, u: int, grad: float) -> None:
    above, below, down = sample_at(taps, line, t)
    left, right, across = sample_at(taps, line + 1, u)
    for row, row_grad in (above, grad - grad * down), (below, grad * down):
        plane[row * width + left] += row_grad - row_grad * across
        plane[row * width + right] += row_grad * across


@kernel
def _route(
    lo: int, hi: int, grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, winners: Array, dx: Array
) -> None:
    """The backward of max pooling. Each channel has its own argmax, so this takes one channel at a time."""
    _, channels, _, pixels = dx.shape
    for item in range(lo, hi):
        n, block, position, rows, columns = _item(item, dx, layout)
        first = block * LANES
        count = min(LANES, channels - first)
        for c in range(count):
            for pixel in lanes(pixels):
                dx[n, first + c, position, pixel] = 0.0
        for k in range(rois.shape[0]):
            if rois[k, 0] != n:
                continue
            for i in rows:
                for j in columns:
                    place = i * layout.columns + j
                    for c in range(count):
                        winner, plane = winners[block, k, place, c], dx[n, first + c, position]
                        if layout.pooling != LARGEST_PIXEL:
                            t, u = winning_taps(taps, k, i, j, winner)
                            if t != NO_WINNER:
                                _add_to_sample(
                                    plane, layout.width, taps, 2 * k, t, u, grad[k, first + c, place]
                                )
                        elif 0 <= winner < pixels:
                            plane[winner] += grad[k, first + c, place]


@kernel
def _list_taps(lo: int, hi: int, rois: Array, binning: Binning, layout: RoiLayout, taps: RoiTaps) -> None:
    for line in range(lo, hi):
        list_taps(line, rois, binning, layout, taps)


@inline
def _work(planes: Array, pooled: Array) -> tuple[int, int]:
    """The number of items, and the cost of one."""
    images, channels, positions, pixels = planes.shape
    bins = pooled.shape[0] * pooled.shape[2] // max(images * positions, 1)
    return images * ceil_div(channels, LANES) * positions, LANES * (pixels + 16 * bins)


@inline
def tabulate(rois: Array, binning: Binning, layout: RoiLayout, taps: RoiTaps) -> None:
    _list_taps.over(2 * rois.shape[0], 256 * layout.rows, rois, binning, layout, taps)


@inline
def pool(x: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, y: Array, winners: Array) -> None:
    items, cost = _work(x, y)
    _pool.over(items, cost, x, rois, layout, taps, y, winners)


@inline
def unpool(grad: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, winners: Array, dx: Array) -> None:
    items, cost = _work(dx, grad)
    if layout.pooling == WEIGHTED_SUM:
        _share_out.over(items, cost, grad, rois, layout, taps, dx)
    else:
        _route.over(items, cost, grad, rois, layout, taps, winners, dx)
