"""A weight gradient as the sum of a few parts, each over a fixed share of the pixels.

The count of parts depends on the shapes alone, so the bits do not depend on the threads. It is
bounded, so the memory does not grow with the batch.
"""

from ..._lang import LANES, Array, Flat, inline, lane_totals, span, vector_sum, view_as
from ..._runtime import ceil_div, kernel

ITEMS = 32  # enough to share among threads
LEAST_PIXELS = 2048  # per part, so that writing and adding it costs little beside computing it


@inline
def part_count(items: int, blocks: int, grad: Array) -> int:
    """The number of partial sums over `blocks` of pixels, if the channels already make `items` work items."""
    pixels, parts = grad.size // grad.shape[1], 1
    while 2 * parts <= min(ITEMS // items, blocks, pixels // LEAST_PIXELS):
        parts *= 2
    return parts


@inline
def parts_shape(parts: int, dweight: Array) -> tuple[int, int, int]:
    """The scratch for `parts`. A single one needs none, since it goes straight to `dweight`."""
    return parts if parts > 1 else 0, len(dweight), dweight.size // len(dweight)


@inline
def parts_or_total(partial: Array, dweight: Array) -> Array:
    """Where the kernel writes its parts."""
    return partial if partial.size else view_as(dweight, (1,) + partial.shape[1:])


@kernel
def _add_parts(lo: int, hi: int, partial: Flat, total: Flat) -> None:
    for index in range(lo, hi):
        j, running = span(index * LANES, total.size - index * LANES), vector_sum(total)
        for start in range(0, partial.size, total.size):
            running += partial[j + start]
        total[j] = lane_totals(running)


@inline
def add_parts(partial: Array, total: Array) -> None:
    """``total = partial.sum(0)``, unless `partial` is empty."""
    if partial.size:
        _add_parts.over(ceil_div(total.size, LANES), LANES * len(partial), partial, total)
