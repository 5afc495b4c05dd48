"""Sorting on the CPU, by a network of vectors. Long lines of keys in a small range go by radix instead.

The network is not stable. So to find an order it sorts words that hold a key's rank above its position.
"""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Flat,
    any_lane,
    broadcast,
    copysign,
    inline,
    lane_max,
    lane_min,
    lane_numbers,
    lanes,
    larger,
    like,
    masked,
    scratch,
    smaller,
    span,
    transpose_square,
)
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from ..short_axes import transpose_batch
from .network import padded_length, sort_padded
from .ranks import rank_of

DIGIT_BITS = 11  # the counts of a digit stay in the first-level cache
RADIX_LENGTH, RADIX_BITS = 2048, 2 * DIGIT_BITS
_LEAST, _MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@inline
def _bit_length(number: int) -> int:
    """At least 1, and 64 for a difference that has wrapped around."""
    bits = 0
    for step in 32, 16, 8, 4, 2, 1:
        bits += step if number >> bits + step else 0
    return bits + 1


@inline
def _distribute(ranks: Array, shift: int, counts: Array, source: Array, target: Array) -> None:
    """Copy the positions in `source` to `target`, ordered by one digit of their ranks."""
    mask = counts.size - 1
    for digit in range(counts.size):
        counts[digit] = 0
    for i in range(ranks.size):
        counts[ranks[i] >> shift & mask] += 1
    start = 0
    for digit in range(counts.size):
        start, counts[digit] = start + counts[digit], start
    for i in range(ranks.size):
        position = source[i]
        digit = ranks[np.uint64(position)] >> shift & mask
        target[np.uint64(counts[digit])] = position
        counts[digit] += 1


@inline
def _by_radix(ranks: Array, least: int, width: int, order: Array, spare: Array, counts: Array) -> None:
    passes = ceil_div(width, DIGIT_BITS)
    digit_bits = ceil_div(width, passes)
    source, target = (spare, order) if passes % 2 else (order, spare)
    for i in range(ranks.size):
        ranks[i] -= least
        source[i] = i
    for index in range(passes):
        used = min(digit_bits, width - index * digit_bits)
        _distribute(ranks, index * digit_bits, counts[: 1 << used], source, target)
        source, target = target, source


@inline
def _sort_words(words: Array, length: int) -> None:
    padded = padded_length(length)
    for j in lanes(length, padded):
        words[j] = _MOST
    sort_padded(words[:padded])


@inline
def _by_network(ranks: Array, least: int, width: int, order: Array, words: Array, spare: Array) -> None:
    length = ranks.size
    position_bits = _bit_length(length)
    dropped, positions = max(width + position_bits - 63, 0), (1 << position_bits) - 1
    for j in lanes(length):
        leading = (ranks[j] - least) >> dropped << position_bits
        words[j] = leading & _MOST | (like(lane_numbers(j), length) + j.start)
    _sort_words(words, length)
    for j in lanes(length):
        order[j] = words[j] & positions
    start = 0
    for stop in range(1, length + 1 if dropped else 0):  # the dropped bits order the words that tie
        if stop == length or (words[stop] ^ words[stop - 1]) > positions:
            if stop - start > 1:
                for i in range(start, stop):
                    trailing = (ranks[order[i]] - least) & (1 << dropped) - 1
                    spare[i - start] = trailing << position_bits | order[i]
                _sort_words(spare, stop - start)
                for j in lanes(stop - start):
                    order[j + start] = spare[j] & positions
            start = stop


@kernel
def _order_lines(lo: int, hi: int, keys: Flat, order: Flat, length: int, descending: bool) -> None:
    work, counts = (
        scratch((3, padded_length(length)), order),
        scratch(1 << DIGIT_BITS if length > RADIX_LENGTH else 0, order),
    )
    ranks, flip = work[0][:length], -1 if descending else 0
    for start in range(lo * length, hi * length, length):
        lowest, highest = broadcast(_MOST), broadcast(_LEAST)
        for j in lanes(length):
            rank = ranks[j] = rank_of(keys[j + start]) ^ flip
            lowest, highest = (
                smaller(masked(j, rank, _MOST), lowest),
                larger(masked(j, rank, _LEAST), highest),
            )
        least, line = lane_min(lowest), order[start : start + length]
        width = _bit_length(lane_max(highest) - least)
        # From 2³⁰ keys on, two words might not hold a rank beside the positions.
        if length > RADIX_LENGTH and (width <= RADIX_BITS or length >= 1 << 30):
            _by_radix(ranks, least, width, line, work[1][:length], counts)
        else:
            _by_network(ranks, least, width, line, work[1], work[2])


@inline
def argsort(keys: Array, order: Array, length: int, descending: bool) -> None:
    _order_lines.over(keys.size // length, 64 * (length + LANES), keys, order, length, descending)


@inline
def _restore_ties(x: Array, y: Array) -> None:
    """Put the zeros and the NaNs of `x` into the sorted `y` in their own order, with their own bits."""
    next_zero, next_nan = 0, x.size
    for i in range(x.size):
        next_zero += x[i] < 0
        next_nan -= x[i] != x[i]
    for i in range(x.size):
        if x[i] == 0:
            y[next_zero] = x[i]
            next_zero += 1
        elif x[i] != x[i]:
            y[next_nan] = x[i]
            next_nan += 1


@kernel
def _sort_lines(lo: int, hi: int, x: Flat, y: Flat, length: int) -> None:
    keys = scratch(padded_length(length), x)
    for start in range(lo * length, hi * length, length):
        special = broadcast(False)  # other equal floats cannot be told apart
        for first in range(0, keys.size, LANES):
            j = span(start + first, length - first)
            value = x[j]
            special |= (value != value) | ((value == 0) & (copysign(1.0, value) < 0))
            keys[span(first, LANES)] = masked(j, smaller(value, np.inf), np.inf)
        sort_padded(keys)
        for j in lanes(length):
            y[j + start] = keys[j]
        if any_lane(special):
            _restore_ties(x[start : start + length], y[start : start + length])


@inline
def sort(x: Array, y: Array, length: int) -> None:
    _sort_lines.over(x.size // length, 16 * (length + LANES), x, y, length)


@kernel
def _transpose_strips(lo: int, hi: int, x: Array, y: Array) -> None:
    _, rows, columns = x.shape
    for item in range(lo, hi):
        matrix, strip = divmod(item, ceil_div(columns, LANES))
        for row in range(0, rows, LANES):
            transpose_square(x[matrix], row, strip * LANES, y[matrix], strip * LANES, row)


@inline
def transpose(x: Array, y: Array) -> None:
    count, rows, columns = x.shape
    if min(rows, columns) < LANES:
        transpose_batch(x, x.shape, y)
    else:
        _transpose_strips.over(count * ceil_div(columns, LANES), 4 * LANES * rows, x, y)
