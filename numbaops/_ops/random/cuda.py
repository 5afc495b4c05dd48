"""Random numbers on a GPU. A thread takes neighbouring Philox blocks, whose words make runs of elements."""

import functools
from typing import Any

from ..._lang import BLOCKS, TILE, Array, Formula, Number, Stream, first_element, formula, like, philox
from ..._runtime import ceil_div, reshaped
from ..._runtime.cuda import RUN, by_element, cuda, grid_range, launch_flat, load_runs, store_runs


@functools.cache
def _noise_kernel(draws: Formula, combine: Formula) -> Any:
    @formula
    def drawn_runs(source: Stream, block: Number, model: Number) -> Any:
        return tuple(zip(*[draws(philox(source, block + k), model) for k in range(RUN)]))

    @formula
    def combined(runs: Any, options: Any, model: Number) -> Any:
        return tuple(like(combine(*values, options), model) for values in by_element(runs))

    @cuda.jit(device=True, forceinline=True)
    def write(y: Array, i: int, run: Any, operands: Any, options: Any) -> None:
        if i < y.size:
            count = min(RUN, y.size - i)
            store_runs((y,), i, count, (combined((run,) + load_runs(operands, i, count, RUN), options, y),))

    @cuda.jit
    def noise(y: Array, items: int, source: Stream, operands: Any, options: Any) -> None:
        for item in grid_range(items):
            runs, first = drawn_runs(source, item * RUN, y), first_element(item * RUN)
            write(y, first, runs[0], operands, options)
            write(y, first + BLOCKS, runs[1], operands, options)
            write(y, first + 2 * BLOCKS, runs[2], operands, options)
            write(y, first + 3 * BLOCKS, runs[3], operands, options)

    return noise


def map_noise(
    draws: Formula, combine: Formula, source: Stream, a: Array | None, b: Array | None, options: Any, y: Array
) -> None:
    items = ceil_div(y.size, TILE) * BLOCKS // RUN
    a, b, y = (reshaped(x, (y.size,)) for x in (a, b, y))
    launch_flat(_noise_kernel(draws, combine), items, y, items, source, (a, b), options)
