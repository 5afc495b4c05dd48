"""Operands for the tensor cores: arrays of words, which run along the axis that a product sums over."""

import functools
from typing import Any

import numpy as np

from ..._lang import Array, like
from ..._runtime import ceil_div, empty
from ..._runtime.cuda import FORMATS, QUAD, cuda, divide, grid_range, launch_flat, store_runs, unravel


@functools.cache
def _packer(name: str) -> Any:
    per_word, as_word, _ = FORMATS[name]

    @cuda.jit(device=True)
    def word_of(line: Array, word: int) -> Any:
        first = second = like(0, line)
        if word * per_word < line.size:
            first = like(line[word * per_word], line)
        if per_word == 2 and 2 * word + 1 < line.size:
            second = like(line[2 * word + 1], line)
        return as_word(first, second)

    @cuda.jit
    def pack_words(x: Array, words: Array) -> None:
        """Neighbouring threads read neighbouring elements, whether those are in one line or in several."""
        _, second, third, height, pieces, width = words.shape
        quads = pieces * width // QUAD
        for item in grid_range(words.size // QUAD):
            if abs(x.strides[4]) <= abs(x.strides[3]):
                number, quad = divide(item, quads)
            else:
                quad, number = divide(item, words.size // QUAD // quads)
            outer, i, j = unravel(number, third, height)
            matrix, w = divide(outer, second) + (i,), quad * QUAD
            line = x[matrix][min(j, x.shape[3] - 1), : x.shape[4] * (j < x.shape[3])]
            run = word_of(line, w), word_of(line, w + 1), word_of(line, w + 2), word_of(line, w + 3)
            piece, place = divide(w, width)
            store_runs((words[matrix][j, piece],), place, QUAD, (run,))

    return pack_words


def as_words(name: str, x: Array, width: int = 0, height: int = 0) -> Array:
    """The 5-D `x` in this format, as ``(..., pieces, height, width)``.

    Each of its matrices is cut into pieces of `width` words, and padded with zeros to `height` lines.
    By default there is one piece, which is left out of the shape.
    """
    words = ceil_div(x.shape[4], QUAD * FORMATS[name].per_word) * QUAD
    packed = empty(
        (*x.shape[:3], ceil_div(words, width or words), height or x.shape[3], width or words), x, np.uint32
    )
    launch_flat(_packer(name), packed.size // QUAD, x, packed.transpose((0, 1, 2, 4, 3, 5)))
    return packed if width else packed[:, :, :, 0]


@cuda.jit(device=True, forceinline=True)
def word_at(words: Array, index: int) -> Any:
    """With no test for a negative `index`, its constant part costs no register and no instruction."""
    return words[np.uint64(index)]


@cuda.jit(device=True, forceinline=True)
def lane_offset(pitch: int) -> int:
    """Of this lane's first word in a fragment whose lines lie `pitch` apart.

    With a pitch of an odd number of quads, no two lanes meet in a bank.
    """
    return (cuda.laneid >> 2) * pitch + (cuda.laneid & 3)


@cuda.jit(device=True, forceinline=True)
def left_words(tile: Array, at: int, pitch: int) -> tuple[Any, ...]:
    """This lane's part of 16 rows, whose first word is `at`."""
    below = at + 8 * pitch
    return word_at(tile, at), word_at(tile, below), word_at(tile, at + 4), word_at(tile, below + 4)


@cuda.jit(device=True, forceinline=True)
def right_words(tile: Array, at: int) -> tuple[Any, ...]:
    """Likewise for 8 columns."""
    return word_at(tile, at), word_at(tile, at + 4)


@functools.cache
def accumulator(name: str) -> Any:
    """Make ``add_product(sums, i, a, b)``, for a local array with this lane's four sums in each row."""
    multiply_add = FORMATS[name].multiply_add

    @cuda.jit(device=True, forceinline=True)
    def add_product(sums: Array, i: int, a: Any, b: Any) -> None:
        found = multiply_add(a, b, (sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3]))
        sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3] = found

    return add_product


@cuda.jit(device=True, forceinline=True)
def clear(sums: Array, rows: int) -> None:
    for i in range(rows):
        sums[i, 0] = sums[i, 1] = sums[i, 2] = sums[i, 3] = 0
