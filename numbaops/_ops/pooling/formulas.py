"""The maximum of a window, on both devices."""

import math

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
