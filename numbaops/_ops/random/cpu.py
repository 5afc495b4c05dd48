"""Random numbers on the CPU: a Philox block in each lane, and so four vectors of draws at a time."""

from typing import Any

import numpy as np

from ..._lang import (
    BLOCKS,
    LANES,
    TILE,
    Array,
    Flat,
    Formula,
    Stream,
    end_streaming,
    first_element,
    inline,
    lane_numbers,
    like,
    load_vectors,
    philox,
    scratch,
    span,
    specialized,
    store_vectors,
    stream_store,
    streams,
)
from ..._runtime import ceil_div, kernel

TILES = 16


@specialized
def _noise_kernel(draws: Formula, combine: Formula) -> Any:
    @kernel
    def noise(
        lo: int, hi: int, source: Stream, a: Flat | None, b: Flat | None, options: Any, y: Flat
    ) -> None:
        """The words of a few tiles come first: in one loop with their use, too little would overlap."""
        words, streaming = scratch(TILES * TILE, np.uint32), streams(y) and a is None
        for first in range(lo * BLOCKS, hi * BLOCKS, TILES * BLOCKS):
            stop = min(first + TILES * BLOCKS, hi * BLOCKS)
            for block in range(first, stop, LANES):
                at = span(4 * (block - first), LANES)
                store_vectors(words, at, LANES, philox(source, like(lane_numbers(at), block) + block))
            for block in range(first, stop, LANES):
                start = first_element(block)
                for draw in draws(load_vectors(words, span(4 * (block - first), LANES), LANES, 4), y):
                    j = span(start, y.size - start)
                    stream_store(y, j, combine(draw, a[j], b[j], options), streaming)  # type: ignore[index]
                    start += BLOCKS
        end_streaming()

    return noise


@inline
def map_noise(
    draws: Formula, combine: Formula, source: Stream, a: Array | None, b: Array | None, options: Any, y: Array
) -> None:
    """``y[i] = combine(draw i, a[i], b[i], options)``, where `draws` turns a block's words into draws."""
    _noise_kernel(draws, combine).over(ceil_div(y.size, TILE), 6 * TILE, source, a, b, options, y)
