"""Random numbers on the CPU: a Philox block in each lane, and so four vectors of draws at a time."""

from typing import Any

from ..._lang import (
    BLOCKS,
    TILE,
    Array,
    Flat,
    Formula,
    Stream,
    first_element,
    inline,
    lane_numbers,
    lanes,
    like,
    philox,
    span,
    specialized,
)
from ..._runtime import ceil_div, kernel


@specialized
def _noise_kernel(draws: Formula, combine: Formula) -> Any:
    @kernel
    def noise(
        lo: int, hi: int, source: Stream, a: Flat | None, b: Flat | None, options: Any, y: Flat
    ) -> None:
        for blocks in lanes(lo * BLOCKS, hi * BLOCKS):
            numbers = like(lane_numbers(blocks), blocks.start) + blocks.start
            start = first_element(blocks.start)
            for draw in draws(philox(source, numbers), y):
                j = span(start, y.size - start)
                y[j] = combine(draw, a[j], b[j], options)  # type: ignore[index]
                start += BLOCKS

    return noise


@inline
def map_noise(
    draws: Formula, combine: Formula, source: Stream, a: Array | None, b: Array | None, options: Any, y: Array
) -> None:
    """``y[i] = combine(draw i, a[i], b[i], options)``, where `draws` turns a block's words into draws."""
    _noise_kernel(draws, combine).over(ceil_div(y.size, TILE), 6 * TILE, source, a, b, options, y)
