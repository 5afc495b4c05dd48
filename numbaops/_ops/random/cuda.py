"""Random numbers on a GPU: a Philox block in each thread, and so four elements."""

import functools
from typing import Any

from ..._lang import BLOCKS, TILE, Array, Formula, Stream, first_element, get, like, philox
from ..._runtime import ceil_div, reshaped
from ..._runtime.cuda import cuda, grid_range, launch_flat


@functools.cache
def _noise_kernel(draws: Formula, combine: Formula) -> Any:
    @cuda.jit
    def noise(y: Array, blocks: int, source: Stream, a: Array | None, b: Array | None, options: Any) -> None:
        for block in grid_range(blocks):
            i = first_element(block)
            for draw in draws(philox(source, block), y):
                if i < y.size:
                    y[i] = like(combine(draw, get(a, i), get(b, i), options), y)
                i += BLOCKS

    return noise


def map_noise(
    draws: Formula, combine: Formula, source: Stream, a: Array | None, b: Array | None, options: Any, y: Array
) -> None:
    blocks = ceil_div(y.size, TILE) * BLOCKS
    a, b, y = (reshaped(x, (y.size,)) for x in (a, b, y))
    launch_flat(_noise_kernel(draws, combine), blocks, y, blocks, source, a, b, options)
