"""Sorting on the CPU: by insertion when short, else by radix over the bits in which the keys differ."""

import numpy as np

from ..._lang import Array, Flat, inline, scratch
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from .ranks import rank_of

INSERTION_LENGTH = 48
DIGIT_BITS = 11  # the counts of a digit stay in the first-level cache


@inline
def _by_insertion(ranks: Array, order: Array) -> None:
    for i in range(ranks.size):
        place = i
        while place > 0 and ranks[order[place - 1]] > ranks[i]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = i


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
def _by_radix(ranks: Array, order: Array, spare: Array, counts: Array) -> None:
    least = most = ranks[0]
    for i in range(ranks.size):
        least, most = min(least, ranks[i]), max(most, ranks[i])
    width = 1
    while width < 64 and (most - least) >> width:  # a span that wraps around is negative
        width += 1
    passes = ceil_div(width, DIGIT_BITS if ranks.size > 1024 else 8)
    digit_bits = ceil_div(width, passes)
    source, target = (spare, order) if passes % 2 else (order, spare)
    for i in range(ranks.size):
        ranks[i] -= least
        source[i] = i
    for index in range(passes):
        used = min(digit_bits, width - index * digit_bits)
        _distribute(ranks, index * digit_bits, counts[: 1 << used], source, target)
        source, target = target, source


@kernel
def _sort_lines(lo: int, hi: int, keys: Flat, order: Flat, length: int, descending: bool) -> None:
    work = scratch(2 * length + (1 << DIGIT_BITS), order)
    ranks, spare, counts = work[:length], work[length : 2 * length], work[2 * length :]
    flip = -1 if descending else 0
    for start in range(lo * length, hi * length, length):
        line = keys[start : start + length]
        for i in range(length):
            ranks[i] = rank_of(line[i]) ^ flip
        if length <= INSERTION_LENGTH:
            _by_insertion(ranks, order[start : start + length])
        else:
            _by_radix(ranks, order[start : start + length], spare, counts)


@inline
def argsort(keys: Array, order: Array, length: int, descending: bool) -> None:
    _sort_lines.over(keys.size // length, 128 * length, keys, order, length, descending)
