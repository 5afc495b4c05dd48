"""Resizing as a separable map."""

import numpy as np

from ..._dispatch.front import Array, inline
from ..._lang import compiled
from .._shared.images import Size
from .._shared.separable import Taps, blank_table, finished_taps


@compiled
def _fill_nearest(size: int, bounds: Array, weights: Array) -> None:
    ratio = np.float32(size) / np.float32(bounds.shape[1])  # PyTorch's rounding decides which pixel is taken
    for o in range(bounds.shape[1]):
        bounds[0, o] = min(int(np.float32(o) * ratio), size - 1)
        bounds[1, o] = bounds[0, o] + 1
        weights[0, o] = weights[1, o] = 1.0


@compiled
def _fill_linear(size: int, align_corners: bool, bounds: Array, weights: Array) -> None:
    """Positions are exact fractions. One that falls on a pixel reads no other, which might be infinite."""
    outputs = bounds.shape[1]
    denominator = max(outputs - 1, 1) if align_corners else 2 * outputs
    for o in range(outputs):
        numerator = o * (size - 1) if align_corners else (2 * o + 1) * size - outputs
        left, rest = divmod(min(max(numerator, 0), (size - 1) * denominator), denominator)
        bounds[0, o], bounds[1, o] = left, left + (2 if rest else 1)
        weights[0, o], weights[1, o] = (denominator - rest) / denominator, rest / denominator


@inline
def _axis(size: int, outputs: int, nearest: bool, align_corners: bool, transposed: bool) -> Taps:
    table = blank_table(outputs)
    if nearest:
        _fill_nearest(size, table[0], table[1])
    else:
        _fill_linear(size, align_corners, table[0], table[1])
    return finished_taps(table, size, transposed)


@inline(memoize=True)
def resize_taps(
    old: Size, new: Size, nearest: bool, align_corners: bool, transposed: bool
) -> tuple[Taps, Taps]:
    down = _axis(old[0], new[0], nearest, align_corners, transposed)
    return down, _axis(old[1], new[1], nearest, align_corners, transposed)
