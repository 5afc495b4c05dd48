"""Grids and sampling on a GPU. Images are ``(N, C, H * W)``, and a grid is ``(N, 2 * points)``.

For the image's gradient the points are sorted by cell. Each pixel then gathers from the four cells
around it, in a fixed order and with no atomics.
"""

import numpy as np

from ..._algorithms.sorting import argsort
from ..._algorithms.sorting.cuda import find_starts
from ..._lang import Array, Number, finish, like, scalar_sum
from ..._runtime import empty
from ..._runtime.cuda import (
    block_range,
    block_sum,
    cuda,
    grid_range,
    launch_blocks,
    launch_flat,
    thread_range,
    unravel,
)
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

FLOAT64_REASONS = dict.fromkeys(
    ("_sample", "_points_gradient"), "a position in float32 would lose digits of its fraction"
)

CHANNELS_PER_THREAD = 8  # which share the cost of locating a point


@cuda.jit
def _affine_grid(theta: Array, grid: Array, frame: Frame) -> None:
    for item in grid_range(grid.size):
        line, j = item // grid.shape[1], item % grid.shape[1]
        u = coordinate(j // 2, frame.width, frame, theta)
        v = coordinate(line % frame.height, frame.height, frame, theta)
        row = theta[line // frame.height, j % 2]
        grid[line, j] = row[0] * u + (row[1] * v + row[2])


@cuda.jit
def _affine_grid_backward(grad: Array, dtheta: Array, frame: Frame) -> None:
    for item in block_range(2 * len(dtheta)):
        n, which = item // 2, item % 2
        by_u, by_v, by_one = scalar_sum(grad), scalar_sum(grad), scalar_sum(grad)
        for point in thread_range(frame.height * frame.width):
            row, column = point // frame.width, point % frame.width
            g = grad[n * frame.height + row, 2 * column + which]
            by_u += g * coordinate(column, frame.width, frame, grad)
            by_v += g * coordinate(row, frame.height, frame, grad)
            by_one += g
        totals = block_sum(finish(by_u)), block_sum(finish(by_v)), block_sum(finish(by_one))
        for column in thread_range(3):
            dtheta[n, which, column] = totals[column]


@cuda.jit(device=True)
def _pixel(plane: Array, position: int) -> Number:
    return plane[position] if position < plane.size else like(0.0, plane)


@cuda.jit(device=True)
def _corner_pixels(plane: Array, at: Corners) -> Corners:
    return _pixel(plane, at[0]), _pixel(plane, at[1]), _pixel(plane, at[2]), _pixel(plane, at[3])


@cuda.jit(device=True)
def _cell_number(top: int, left: int, frame: Frame) -> int:
    """Cells are numbered by rows, over the whole range that `cell_of` gives."""
    return (top + 2) * (frame.width + 3) + left + 2


@cuda.jit
def _sample(x: Array, grid: Array, y: Array, frame: Frame, blocks: int) -> None:
    batch, channels, points = y.shape
    for item in grid_range(batch * blocks * points):
        n, block, p = unravel(item, blocks, points)
        top, left, fractions = cell_of(grid[n, 2 * p], grid[n, 2 * p + 1], frame)
        at, weights = corner_positions(top, left, frame), corner_weights(fractions)
        for c in range(block, channels, blocks):
            y[n, c, p] = interpolated(_corner_pixels(x[n, c], at), weights)


@cuda.jit
def _points_gradient(
    grad: Array, x: Array, grid: Array, dgrid: Array, cells: Array, weights: Array, frame: Frame
) -> None:
    """Also notes each point's cell and weights."""
    batch, channels, points = grad.shape
    for item in grid_range(batch * points):
        n, p = item // points, item % points
        top, left, fractions = cell_of(grid[n, 2 * p], grid[n, 2 * p + 1], frame)
        cells[n, p] = _cell_number(top, left, frame)
        weights[0, n, p], weights[1, n, p], weights[2, n, p], weights[3, n, p] = corner_weights(fractions)
        at, du, dv = corner_positions(top, left, frame), scalar_sum(x), scalar_sum(x)
        for c in range(channels):
            by_u, by_v = slopes(_corner_pixels(x[n, c], at), fractions, frame)
            du += grad[n, c, p] * by_u
            dv += grad[n, c, p] * by_v
        dgrid[n, 2 * p], dgrid[n, 2 * p + 1] = finish(du), finish(dv)


@cuda.jit
def _pixels_gradient(
    grad: Array, weights: Array, order: Array, starts: Array, dx: Array, frame: Frame
) -> None:
    _, channels, area = dx.shape
    for item in grid_range(dx.size):
        n, c, pixel = unravel(item, channels, area)
        total = scalar_sum(grad)
        for corner in range(4):
            cell = _cell_number(pixel // frame.width - corner // 2, pixel % frame.width - corner % 2, frame)
            for rank in range(starts[n, cell], starts[n, cell + 1]):
                total += grad[n, c, order[n, rank]] * weights[corner, n, order[n, rank]]
        dx[n, c, pixel] = finish(total)


def affine_grid(frame: Frame, theta: Array, grid: Array) -> None:
    launch_flat(_affine_grid, grid.size, theta, grid, frame)


def affine_grid_backward(frame: Frame, grad: Array, dtheta: Array) -> None:
    launch_blocks(_affine_grid_backward, 2 * len(dtheta), grad, dtheta, frame)


def sample(frame: Frame, x: Array, grid: Array, y: Array) -> None:
    batch, channels, points = y.shape
    blocks = -(-channels // CHANNELS_PER_THREAD)
    launch_flat(_sample, batch * blocks * points, x, grid, y, frame, blocks)


def sample_backward(frame: Frame, grad: Array, x: Array, grid: Array, dx: Array, dgrid: Array) -> None:
    batch, _, points = grad.shape
    cells, order = empty((batch, points), x, np.int64), empty((batch, points), x, np.int64)
    weights = empty((4, batch, points), x)
    starts = empty((batch, (frame.height + 3) * (frame.width + 3)), x, np.int64)
    launch_flat(_points_gradient, cells.size, grad, x, grid, dgrid, cells, weights, frame)
    argsort(cells, order, False)
    find_starts(cells, order, starts)
    launch_flat(_pixels_gradient, dx.size, grad, weights, order, starts, dx, frame)
