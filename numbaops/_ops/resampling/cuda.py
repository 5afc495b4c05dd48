"""Grids and sampling on a GPU. Images are ``(N, C, H * W)``, and a grid is ``(N, 2 * points)``.

For the image's gradient the taps of all points are sorted by pixel. Each pixel then gathers its own, in a
fixed order and with no atomics.
"""

import functools
from typing import Any

import numpy as np

from ..._algorithms.reduce import sum_axis
from ..._algorithms.sorting import argsort
from ..._algorithms.sorting.cuda import find_starts
from ..._lang import Array, Number, finish, like, scalar_sum
from ..._runtime import empty
from ..._runtime.cuda import (
    block_range,
    block_sum,
    cuda,
    divide,
    grid_range,
    launch_blocks,
    launch_flat,
    parts_to_fill,
    thread_range,
    unravel,
)
from .formulas import TAPS, Frame, Numbers, coordinate, footprint, interpolated, pixel_weights, slopes

FLOAT64_REASONS = dict.fromkeys(
    ("sample_points", "grid_gradient"), "a position in float32 would lose digits of its fraction"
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
def _affine_grid_backward(grad: Array, partials: Array, frame: Frame) -> None:
    (parts, samples, _, _), area = partials.shape, frame.height * frame.width
    for item in block_range(parts * samples * 2):
        part, n, which = unravel(item, samples, 2)
        by_u, by_v, by_one = scalar_sum(grad), scalar_sum(grad), scalar_sum(grad)
        for point in thread_range((part + 1) * area // parts - part * area // parts):
            row, column = divide(part * area // parts + point, frame.width)
            g = grad[n * frame.height + row, 2 * column + which]
            by_u += g * coordinate(column, frame.width, frame, grad)
            by_v += g * coordinate(row, frame.height, frame, grad)
            by_one += g
        totals = block_sum(finish(by_u)), block_sum(finish(by_v)), block_sum(finish(by_one))
        for column in thread_range(3):
            partials[part, n, which, column] = totals[column]


@cuda.jit(device=True)
def _pixel(plane: Array, position: int) -> Number:
    return plane[position] if position < plane.size else like(0.0, plane)


@cuda.jit(device=True)
def _one(plane: Array, at: Numbers) -> Numbers:
    return (_pixel(plane, at[0]),)


@cuda.jit(device=True)
def _four(plane: Array, at: Numbers) -> Numbers:
    return _pixel(plane, at[0]), _pixel(plane, at[1]), _pixel(plane, at[2]), _pixel(plane, at[3])


@cuda.jit(device=True)
def _sixteen(plane: Array, at: Numbers) -> Numbers:
    return _four(plane, at[:4]) + _four(plane, at[4:8]) + _four(plane, at[8:12]) + _four(plane, at[12:])


@functools.cache
def _kernels(mode: str, padding: str) -> tuple[Any, Any]:
    locate, count = footprint(mode, padding), TAPS[mode] ** 2
    pixels = {1: _one, 4: _four, 16: _sixteen}[count]

    @cuda.jit
    def sample_points(x: Array, grid: Array, y: Array, frame: Frame, blocks: int) -> None:
        batch, channels, points = y.shape
        for item in grid_range(batch * blocks * points):
            n, block, p = unravel(item, blocks, points)
            at, factors = locate(grid[n, 2 * p], grid[n, 2 * p + 1], frame)
            for c in range(block, channels, blocks):
                y[n, c, p] = interpolated(pixels(x[n, c], at), factors)

    @cuda.jit
    def grid_gradient(
        grad: Array, x: Array, grid: Array, dgrid: Array, places: Array, weights: Array, frame: Frame
    ) -> None:
        """Also notes the place and the weight of each tap."""
        batch, channels, points = grad.shape
        for item in grid_range(batch * points):
            n, p = item // points, item % points
            at, factors = locate(grid[n, 2 * p], grid[n, 2 * p + 1], frame)
            du, dv, own = scalar_sum(x), scalar_sum(x), pixel_weights(factors)
            for k in range(count):
                places[n, k * points + p], weights[n, k * points + p] = min(at[k], x.shape[2]), own[k]
            for c in range(channels):
                by_u, by_v = slopes(pixels(x[n, c], at), factors)
                du += grad[n, c, p] * by_u
                dv += grad[n, c, p] * by_v
            dgrid[n, 2 * p], dgrid[n, 2 * p + 1] = finish(du), finish(dv)

    return sample_points, grid_gradient


@cuda.jit
def _image_gradient(grad: Array, weights: Array, order: Array, starts: Array, dx: Array) -> None:
    _, channels, area = dx.shape
    for item in grid_range(dx.size):
        n, c, pixel = unravel(item, channels, area)
        total = scalar_sum(grad)
        for rank in range(starts[n, pixel], starts[n, pixel + 1]):
            total += grad[n, c, order[n, rank] % grad.shape[2]] * weights[n, order[n, rank]]
        dx[n, c, pixel] = finish(total)


def affine_grid(frame: Frame, theta: Array, grid: Array) -> None:
    launch_flat(_affine_grid, grid.size, theta, grid, frame)


def affine_grid_backward(frame: Frame, grad: Array, dtheta: Array) -> None:
    partials = empty((parts_to_fill(2 * len(dtheta)), *dtheta.shape), dtheta)
    launch_blocks(_affine_grid_backward, partials.size // 3, grad, partials, frame)
    sum_axis(partials.reshape((1, len(partials), dtheta.size)), dtheta.reshape((1, dtheta.size)))


def sample(mode: str, padding: str, frame: Frame, x: Array, grid: Array, y: Array) -> None:
    batch, channels, points = y.shape
    blocks = -(-channels // CHANNELS_PER_THREAD)
    launch_flat(_kernels(mode, padding)[0], batch * blocks * points, x, grid, y, frame, blocks)


def sample_backward(
    mode: str, padding: str, frame: Frame, grad: Array, x: Array, grid: Array, dx: Array, dgrid: Array
) -> None:
    batch, _, points = grad.shape
    taps = batch, TAPS[mode] ** 2 * points
    places, order, weights = empty(taps, x, np.int64), empty(taps, x, np.int64), empty(taps, x)
    starts = empty((batch, x.shape[2] + 1), x, np.int64)
    launch_flat(_kernels(mode, padding)[1], batch * points, grad, x, grid, dgrid, places, weights, frame)
    argsort(places, order, False)
    find_starts(places, order, starts)
    launch_flat(_image_gradient, dx.size, grad, weights, order, starts, dx)
