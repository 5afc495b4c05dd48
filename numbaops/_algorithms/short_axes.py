"""Transposing the last two axes on the CPU, so that a kernel's vectors run along the longer one."""

import numpy as np

from .._lang import LANES, Array, Flat, inline
from .._runtime.arrays import Shape, wide_empty
from .._runtime.kernels import kernel
from .._runtime.shapes import ceil_div

NARROW = LANES // 2  # along an axis this short, idle lanes cost more than transposing the array twice
LEAST_SIZE = 2048  # of an array that is worth transposing
BLOCK = 1024  # elements of an item, which stay in the first-level cache


@inline
def _copy_runs(count: int, x: Flat, start: int, step: int, y: Flat, place: int, stride: int) -> None:
    for i in range(count):
        y[np.uint64(place + i * stride)] = x[np.uint64(start + i * step)]


@kernel
def _transpose_batch(lo: int, hi: int, rows: int, columns: int, step: int, x: Flat, y: Flat) -> None:
    """Transpose items `lo` to `hi`, each a block of `step` positions along a matrix's longer axis."""
    length = max(rows, columns)
    for item in range(lo, hi):
        matrix, block = divmod(item, ceil_div(length, step))
        corner, first, count = matrix * rows * columns, block * step, min(step, length - block * step)
        for k in range(min(rows, columns)):
            if rows > columns:
                _copy_runs(count, x, corner + first * columns + k, columns, y, corner + k * rows + first, 1)
            else:
                _copy_runs(count, x, corner + k * columns + first, 1, y, corner + first * rows + k, rows)


@inline
def transpose_batch(x: Array, shape: Shape, y: Array) -> None:
    """Write `x`, seen in the `shape` ``(count, rows, columns)``, to `y` as ``(count, columns, rows)``."""
    count, rows, columns = shape
    step = max(LANES, BLOCK // min(rows, columns))
    items = count * ceil_div(max(rows, columns), step)
    _transpose_batch.over(items, 4 * min(BLOCK, rows * columns), rows, columns, step, x, y)


@inline
def transposed_batch(x: Array, shape: Shape) -> Array:
    """`transpose_batch` into a new array. None stays None."""
    if x is None:
        return None
    y = wide_empty((shape[0], shape[2], shape[1]), x)
    transpose_batch(x, shape, y)
    return y


@inline
def wastes_lanes(lines: Shape) -> bool:
    """Whether ``(outer, length, inner)`` leaves so many lanes idle that it pays to transpose first."""
    outer, length, inner = lines
    return 1 < inner <= NARROW or (inner == 1 and 1 < length <= NARROW and outer >= LANES)


@inline
def rearranged(lines: Shape) -> tuple[Shape, tuple[int, int, int]]:
    """The shape to give `transpose_batch` for an array, and its ``(outer, length, inner)`` afterwards.

    A long middle axis becomes the last. A short one becomes the first, and the outer axis moves to the end.
    """
    outer, length, inner = lines
    if length > NARROW:
        return lines, (outer * inner, length, 1)
    return (1, outer, length * inner), (1, length, inner * outer)
