"""The maximum of a window, on both devices."""

import math
from typing import Any

import numpy as np

from ..._lang import Array, Number, formula, inline, like, select
from .windows import Windows, taps_inside


@formula
def with_earlier(
    best: Number, winner: Number, value: Number, code: Number, counts: Number
) -> tuple[Number, Number]:
    """`update_argmax` for taps that come last first. So the first that `counts` needs no other start."""
    wins = counts & ((value >= best) | (value != value))
    return select(wins, value, best), select(wins, code, winner)


@formula
def first_of_best(best: Number, place: Number, value: Number, own: Number) -> tuple[Number, Number]:
    beats, ties = ~(value <= best) & (best == best), (value == best) | ((value != value) & (best != best))
    wins = beats | (ties & (own < place))
    return select(wins, value, best), select(wins, own, place)


@inline
def window_maximum(plane: Array, windows: Windows, i: int, j: int) -> tuple[Number, int]:
    """The maximum of window ``(i, j)``, and the code of its place."""
    down, across, shift, _ = windows
    top, left = i * down.stride - down.padding, j * across.stride - across.padding
    rows, columns, best, winner = taps_inside(down, top), taps_inside(across, left), like(-math.inf, plane), 0
    for row in range(rows[1] - 1, rows[0] - 1, -1):
        for column in range(columns[1] - 1, columns[0] - 1, -1):
            value = plane[top + row * down.dilation, left + column * across.dilation]
            best, winner = with_earlier(best, winner, value, (row << shift) + column, True)
    return best, winner


@inline
def winning_pixel(windows: Windows, codes: Array, line: int, j: int) -> tuple[Any, Any]:
    """The row and the column that a window chose."""
    (down, across, shift, digits), code = windows, np.int64(0)
    for digit in range(digits):
        code += np.int64(codes[digit, line, j]) << 8 * digit
    top, left = line % down.windows * down.stride - down.padding, j * across.stride - across.padding
    return top + (code >> shift) * down.dilation, left + (code & (1 << shift) - 1) * across.dilation


@inline
def covered(index: int, count: int, size: int) -> range:
    """Of `size` equal parts of a line, those that meet the part `index` of `count`."""
    return range(index * size // count, ((index + 1) * size + count - 1) // count)
