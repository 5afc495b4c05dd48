"""Random numbers on a GPU: a Philox block in each thread, and so four elements."""

import functools
from typing import Any

from ..._compiler.optional import get
from ..._compiler.signatures import Array
from ..._lang.random import BLOCKS, TILE, Stream, first_element, philox
from ..._lang.tracing import Formula
from ..._runtime.arrays import reshaped
from ..._runtime.cuda.collectives import grid_range
from ..._runtime.cuda.runtime import cuda, launch_flat
from ..._runtime.shapes import ceil_div


@functools.cache
def _noise_kernel(draws: Formula, combine: Formula) -> Any:
    @cuda.jit
    def noise(y: Array, blocks: int, source: Stream, a: Array | None, b: Array | None, options: Any) -> None:
        for block in grid_range(blocks):
            i = first_element(block)
            for draw in draws(philox(source, block), y):
                if i < y.size:
                    y[i] = combine(draw, get(a, i), get(b, i), options)
                i += BLOCKS

    return noise


def map_noise(
    draws: Formula, combine: Formula, source: Stream, a: Array | None, b: Array | None, options: Any, y: Array
) -> None:
    blocks = ceil_div(y.size, TILE) * BLOCKS
    a, b, y = (reshaped(x, (y.size,)) for x in (a, b, y))
    launch_flat(_noise_kernel(draws, combine), blocks, y, blocks, source, a, b, options)
