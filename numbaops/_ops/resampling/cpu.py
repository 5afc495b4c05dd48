"""Grids and sampling on the CPU. Images are ``(N, C, H * W)``, and a grid is ``(N, 2 * points)``.

With enough channels and points, a block of channels is transposed so that each pixel is one
vector, and sampling needs no gathers or scatters. Otherwise each lane takes a point.
"""

import numpy as np

from ..._algorithms.reduce import sum_axis
from ..._lang import (
    LANES,
    Array,
    Number,
    Span,
    broadcast,
    compiled,
    deinterleave,
    gather,
    inline,
    interleave,
    lane_numbers,
    lane_sum,
    lane_totals,
    lanes,
    like,
    scratch,
    select,
    span,
    transpose_square,
    vector_sum,
)
from ..._runtime import ceil_div, empty, kernel
from .formulas import (
    Corners,
    Frame,
    cell_of,
    coordinate,
    corner_positions,
    corner_weights,
    interpolated,
    slopes,
)


@inline
def _pairs(j: Span, frame: Frame, model: Array) -> tuple[Number, Number]:
    """For a span of a grid's row: which lanes hold a second coordinate, and the u of their points."""
    positions = lane_numbers(j) + j.start
    return positions & 1 == 1, coordinate(positions >> 1, frame.width, frame, model)


@kernel
def _affine_grid(lo: int, hi: int, frame: Frame, theta: Array, grid: Array) -> None:
    for line in range(lo, hi):
        matrix, v = theta[line // frame.height], coordinate(line % frame.height, frame.height, frame, theta)
        starts = matrix[0, 1] * v + matrix[0, 2], matrix[1, 1] * v + matrix[1, 2]
        for j in lanes(grid.shape[1]):
            second, u = _pairs(j, frame, theta)
            grid[line, j] = select(second, matrix[1, 0], matrix[0, 0]) * u + select(
                second, starts[1], starts[0]
            )


@kernel
def _affine_grid_backward(lo: int, hi: int, frame: Frame, grad: Array, dtheta: Array) -> None:
    for n in range(lo, hi):
        by_u, by_v, by_one = vector_sum(grad), vector_sum(grad), vector_sum(grad)
        for row in range(frame.height):
            v = coordinate(row, frame.height, frame, grad)
            for j in lanes(grad.shape[1]):
                g = grad[n * frame.height + row, j]
                by_u += g * _pairs(j, frame, grad)[1]
                by_v += g * v
                by_one += g
        for column, total in enumerate((lane_totals(by_u), lane_totals(by_v), lane_totals(by_one))):
            firsts, seconds = deinterleave(total, broadcast(like(0.0, grad)))
            dtheta[n, 0, column], dtheta[n, 1, column] = lane_sum(firsts), lane_sum(seconds)


@inline
def _pair_spans(start: int, pairs: Array) -> tuple[Span, Span]:
    """Where a vector of points from `start` lies in one image's grid."""
    left = pairs.size - 2 * start
    return span(2 * start, left), span(2 * start + LANES, left - LANES)


@inline
def _cells(pairs: Array, start: int, frame: Frame) -> tuple[Corners, tuple[Number, Number]]:
    """The corners and fractions of a vector of points."""
    low, high = _pair_spans(start, pairs)
    u, v = deinterleave(pairs[low], pairs[high])
    top, left, fractions = cell_of(u, v, frame)
    return corner_positions(top, left, frame), fractions


@inline
def _gathered(plane: Array, at: Corners) -> Corners:
    upper = gather(plane, at[0], at[0] < plane.size), gather(plane, at[1], at[1] < plane.size)
    return upper + (gather(plane, at[2], at[2] < plane.size), gather(plane, at[3], at[3] < plane.size))


@kernel
def _sample_points(lo: int, hi: int, frame: Frame, x: Array, grid: Array, y: Array) -> None:
    _, channels, points = y.shape
    for item in range(lo, hi):
        n, start = divmod(item * LANES, ceil_div(points, LANES) * LANES)
        at, fractions = _cells(grid[n], start, frame)
        for c in range(channels):
            y[n, c, span(start, points - start)] = interpolated(
                _gathered(x[n, c], at), corner_weights(fractions)
            )


@kernel
def _points_gradient(
    lo: int, hi: int, frame: Frame, grad: Array, x: Array, grid: Array, dgrid: Array
) -> None:
    _, channels, points = grad.shape
    for item in range(lo, hi):
        n, start = divmod(item * LANES, ceil_div(points, LANES) * LANES)
        at, fractions = _cells(grid[n], start, frame)
        du, dv = vector_sum(x), vector_sum(x)
        for c in range(channels):
            g, by = grad[n, c, span(start, points - start)], slopes(_gathered(x[n, c], at), fractions, frame)
            du += g * by[0]
            dv += g * by[1]
        low, high = _pair_spans(start, grid[n])
        dgrid[n, low], dgrid[n, high] = interleave(lane_totals(du), lane_totals(dv))


@inline
def _note_cells(pairs: Array, start: int, frame: Frame, positions: Array, numbers: Array) -> None:
    """Set `_cells` down for reading by point: the rows of `numbers` are four weights and two fractions."""
    at, fractions = _cells(pairs, start, frame)
    j = span(0, LANES)
    positions[0, j], positions[1, j], positions[2, j], positions[3, j] = at
    numbers[0, j], numbers[1, j], numbers[2, j], numbers[3, j] = corner_weights(fractions)
    numbers[4, j], numbers[5, j] = fractions


@kernel
def _scatter_planes(lo: int, hi: int, frame: Frame, grad: Array, grid: Array, dx: Array) -> None:
    _, channels, points = grad.shape
    positions, numbers = scratch((4, LANES), np.uint32), scratch((6, LANES), dx)
    for item in range(lo, hi):
        n, c = divmod(item, channels)
        plane = dx[n, c]
        for j in lanes(plane.size):
            plane[j] = 0.0
        for start in range(0, points, LANES):
            _note_cells(grid[n], start, frame, positions, numbers)
            for p in range(min(LANES, points - start)):
                for k in range(4):
                    if np.int64(positions[k, p]) < plane.size:
                        plane[positions[k, p]] += grad[n, c, start + p] * numbers[k, p]


@compiled
def _transpose(
    source: Array, row: int, column: int, target: Array, target_row: int, target_column: int
) -> None:
    transpose_square(source, row, column, target, target_row, target_column)


@inline
def _to_pixels(image: Array, first_channel: int, pixels: Array) -> None:
    """One vector of channels per pixel, and then zeros for the four corners that lie outside."""
    for start in range(0, len(pixels), LANES):
        _transpose(image, first_channel, start, pixels, start, 0)


@inline
def _corner_pixels(pixels: Array, positions: Array, p: int) -> Corners:
    j = span(0, LANES)
    upper = pixels[positions[0, p], j], pixels[positions[1, p], j]
    return upper + (pixels[positions[2, p], j], pixels[positions[3, p], j])


@kernel
def _sample_channels(lo: int, hi: int, frame: Frame, x: Array, grid: Array, y: Array) -> None:
    _, channels, points = y.shape
    positions, numbers = scratch((4, LANES), np.uint32), scratch((6, LANES), x)
    pixels, tile = scratch((x.shape[2] + 4, LANES), x), scratch((LANES, LANES), x)
    for item in range(lo, hi):
        n, block = divmod(item, ceil_div(channels, LANES))
        _to_pixels(x[n], block * LANES, pixels)
        for start in range(0, points, LANES):
            _note_cells(grid[n], start, frame, positions, numbers)
            for p in range(LANES):
                weights = numbers[0, p], numbers[1, p], numbers[2, p], numbers[3, p]
                tile[p, span(0, LANES)] = interpolated(_corner_pixels(pixels, positions, p), weights)
            _transpose(tile, 0, 0, y[n], block * LANES, start)


@kernel
def _channels_backward(
    lo: int, hi: int, frame: Frame, grad: Array, x: Array, grid: Array, dx: Array, partials: Array
) -> None:
    """`partials` gets each block of channels' share of the grid's gradient."""
    (_, channels, points), area, j = grad.shape, x.shape[2], span(0, LANES)
    positions, numbers = scratch((4, LANES), np.uint32), scratch((6, LANES), x)
    pixels, dpixels = scratch((area + 4, LANES), x), scratch((area + 4, LANES), x)
    tile = scratch((LANES, LANES), x)
    for item in range(lo, hi):
        n, block = divmod(item, ceil_div(channels, LANES))
        _to_pixels(x[n], block * LANES, pixels)
        for pixel in range(area + 4):
            dpixels[pixel, j] = 0.0
        for start in range(0, points, LANES):
            _note_cells(grid[n], start, frame, positions, numbers)
            _transpose(grad[n], block * LANES, start, tile, 0, 0)
            for p in range(min(LANES, points - start)):
                g = tile[p, j]
                by_u, by_v = slopes(
                    _corner_pixels(pixels, positions, p), (numbers[4, p], numbers[5, p]), frame
                )
                partials[n, block, 2 * (start + p)] = lane_sum(g * by_u)
                partials[n, block, 2 * (start + p) + 1] = lane_sum(g * by_v)
                for k in range(4):
                    dpixels[positions[k, p], j] += g * numbers[k, p]
        for start in range(0, area, LANES):
            _transpose(dpixels, start, 0, dx[n], block * LANES, start)


@inline
def _worth_transposing(x: Array, points: int) -> bool:
    return x.shape[1] >= LANES // 2 and 4 * points >= x.shape[2]


@inline
def affine_grid(frame: Frame, theta: Array, grid: Array) -> None:
    _affine_grid.over(len(grid), 2 * grid.shape[1] + LANES, frame, theta, grid)


@inline
def affine_grid_backward(frame: Frame, grad: Array, dtheta: Array) -> None:
    _affine_grid_backward.over(len(dtheta), 4 * frame.height * frame.width, frame, grad, dtheta)


@inline
def sample(frame: Frame, x: Array, grid: Array, y: Array) -> None:
    batch, channels, points = y.shape
    if _worth_transposing(x, points):
        cost = LANES * (2 * x.shape[2] + 6 * points)
        _sample_channels.over(batch * ceil_div(channels, LANES), cost, frame, x, grid, y)
    else:
        _sample_points.over(batch * ceil_div(points, LANES), 20 * LANES * (channels + 1), frame, x, grid, y)


@inline
def sample_backward(frame: Frame, grad: Array, x: Array, grid: Array, dx: Array, dgrid: Array) -> None:
    batch, channels, points = grad.shape
    if _worth_transposing(x, points):
        blocks, cost = ceil_div(channels, LANES), LANES * (4 * x.shape[2] + 12 * points)
        partials = empty((batch, blocks, 2 * points), x)
        _channels_backward.over(batch * blocks, cost, frame, grad, x, grid, dx, partials)
        sum_axis(partials, dgrid)
    else:
        cost = 20 * LANES * (channels + 1)
        _points_gradient.over(batch * ceil_div(points, LANES), cost, frame, grad, x, grid, dgrid)
        _scatter_planes.over(batch * channels, x.shape[2] + 40 * points, frame, grad, grid, dx)
