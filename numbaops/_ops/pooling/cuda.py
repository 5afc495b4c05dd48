"""Max pooling on a GPU. In the backward each input gathers from the windows that it won."""

import numpy as np

from ..._lang import Array, like
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from .formulas import window_maximum
from .windows import PoolAxis, Windows

_window_maximum = cuda.jit(device=True)(window_maximum)


@cuda.jit(device=True)
def _covering(axis: PoolAxis, position: int) -> range:
    """The windows that hold `position`."""
    padded = position + axis.padding
    return range(
        max((padded - axis.kernel) // axis.stride + 1, 0), min(padded // axis.stride + 1, axis.windows)
    )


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
    down, across, shift, digits = windows
    for item in grid_range(dx.size):
        plane, row, column = unravel(item, down.size, across.size)
        total = like(0.0, grad)
        for i in _covering(down, row):
            line = plane * down.windows + i
            for j in _covering(across, column):
                winner = np.int64(0)
                for digit in range(digits):
                    winner += np.int64(codes[digit, line, j]) << 8 * digit
                place = row + down.padding - i * down.stride, column + across.padding - j * across.stride
                if winner == (place[0] << shift) + place[1]:
                    total += grad[line, j]
        dx[item] = total


@cuda.jit
def _share_out(grad: Array, dx: Array, area: int) -> None:
    for item in grid_range(dx.size):
        dx[item] = grad[item // area] / like(area, grad)


def max_pool(windows: Windows, x: Array, y: Array, codes: Array) -> None:
    planes = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
    launch_flat(_max_pool, y.size, planes, y.ravel(), codes, windows)


def max_pool_backward(windows: Windows, grad: Array, codes: Array, dx: Array) -> None:
    launch_flat(_max_pool_backward, dx.size, grad.reshape(codes.shape[1:]), codes, dx.ravel(), windows)


def share_out(grad: Array, dx: Array, area: int) -> None:
    launch_flat(_share_out, dx.size, grad.ravel(), dx.ravel(), area)
