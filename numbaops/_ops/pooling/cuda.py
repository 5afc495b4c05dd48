"""Max pooling on a GPU. In the backward each input gathers from the windows that it won."""

import math

from ..._lang import Array, like, update_argmax
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from .formulas import covered, window_maximum, winning_pixel
from .windows import PoolAxis, Windows

_window_maximum = cuda.jit(device=True)(window_maximum)


@cuda.jit(device=True)
def _covering(axis: PoolAxis, position: int) -> range:
    """The windows that reach over `position`."""
    padded, reach = position + axis.padding, axis.dilation * (axis.kernel - 1) + 1
    return range(max((padded - reach) // axis.stride + 1, 0), min(padded // axis.stride + 1, axis.windows))


@cuda.jit
def _max_pool(x: Array, y: Array, codes: Array, windows: Windows) -> None:
    height, width = windows.down.windows, windows.across.windows
    for item in grid_range(y.size):
        line, j = item // width, item % width
        y[item], winner = _window_maximum(x[line // height], windows, line % height, j)
        for digit in range(windows.digits):
            codes[digit, line, j] = winner >> 8 * digit


@cuda.jit
def _max_pool_backward(grad: Array, codes: Array, dx: Array, windows: Windows) -> None:
    down, across, _, _ = windows
    for item in grid_range(dx.size):
        plane, row, column = unravel(item, down.size, across.size)
        total = like(0.0, grad)
        for i in _covering(down, row):
            line = plane * down.windows + i
            for j in _covering(across, column):
                if winning_pixel(windows, codes, line, j) == (row, column):
                    total += grad[line, j]
        dx[item] = total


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
    planes = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
    launch_flat(_max_pool, y.size, planes, y.ravel(), codes, windows)


def max_pool_backward(windows: Windows, grad: Array, codes: Array, dx: Array) -> None:
    launch_flat(_max_pool_backward, dx.size, grad.reshape(codes.shape[1:]), codes, dx.ravel(), windows)


def share_out(grad: Array, dx: Array, area: int) -> None:
    launch_flat(_share_out, dx.size, grad.ravel(), dx.ravel(), area)
