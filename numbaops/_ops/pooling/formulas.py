"""The maximum of a window, on both devices."""

import math

import numpy as np

from ..._lang import Array, Number, inline, like, update_argmax
from .windows import Windows


@inline
def window_maximum(plane: Array, windows: Windows, i: int, j: int) -> tuple[Number, int]:
    """The maximum of window ``(i, j)``, and the code of its place."""
    down, across, shift, _ = windows
    top, left = i * down.stride - down.padding, j * across.stride - across.padding
    best, winner = like(-math.inf, plane), (max(-top, 0) << shift) + max(-left, 0)
    for row in range(max(-top, 0), min(down.kernel, down.size - top)):
        for column in range(max(-left, 0), min(across.kernel, across.size - left)):
            best, winner = update_argmax(
                best, winner, plane[top + row, left + column], (row << shift) + column, True
            )
    return best, winner


@inline
def _covered(index: int, count: int, size: int) -> range:
    """Of `size` equal parts of a line, those that meet the part `index` of `count`."""
    return range(index * size // count, ((index + 1) * size + count - 1) // count)


@inline
def adaptive_maximum(item: int, x: Array, y: Array, places: Array) -> None:
    (_, _, height, width), (_, _, rows, columns) = x.shape, y.shape
    plane, i, j = item // (rows * columns), item // columns % rows, item % columns
    best, winner = like(-math.inf, x), i * height // rows * width + j * width // columns
    for row in _covered(i, rows, height):
        line = x[plane, 0, row]
        for column in _covered(j, columns, width):
            best, winner = update_argmax(best, winner, line[np.uint64(column)], row * width + column, True)
    y[plane, 0, i, j], places[plane, 0, i, j] = best, winner


@inline
def adaptive_row_gradient(item: int, grad: Array, places: Array, dx: Array) -> None:
    (_, _, height, width), (_, _, rows, columns) = dx.shape, grad.shape
    plane, row = item // height, item % height
    line = dx[plane, 0, row]
    for column in range(width):
        line[column] = like(0.0, dx)
    for i in _covered(row, height, rows):
        for j in range(columns):
            column = places[plane, 0, i, j] - row * width
            if 0 <= column < width:
                line[column] += grad[plane, 0, i, j]
