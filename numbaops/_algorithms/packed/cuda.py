"""Products with a packed weight on a GPU. Neighbouring threads take neighbouring outputs."""

import functools
from collections.abc import Callable
from typing import Any

from ..._lang import Array, like
from ..._runtime import ceil_div, empty
from ..._runtime.cuda import BLOCK as THREADS
from ..._runtime.cuda import block_range, cuda, grid_range, launch_blocks, launch_flat
from .activations import block_scales, least_magnitude, level_of, wider
from .formats import BLOCK, FORMATS, PANEL, Memory, memory_of, weight_reader

ROWS = 8  # that share each weight that a thread reads
SLICES = THREADS // PANEL  # the threads that share one output's inputs


@cuda.jit
def _round_blocks(x: Array, rounded: Array) -> None:
    """Give each activation the value that its level stands for."""
    rows, inputs = x.shape
    blocks = (inputs + BLOCK - 1) // BLOCK
    for item in grid_range(rows * blocks):
        i, first, magnitude = item // blocks, item % blocks * BLOCK, least_magnitude(x)
        for k in range(first, min(first + BLOCK, inputs)):
            magnitude = wider(magnitude, x[i, k])
        scale, factor = block_scales(magnitude)
        for k in range(first, min(first + BLOCK, inputs)):
            rounded[i, k] = like(level_of(x[i, k], factor), x) * scale


@functools.cache
def _product_kernel(name: str) -> Any:
    read = weight_reader(name)

    @cuda.jit
    def packed_product(x: Array, memory: Memory, bias: Array, y: Array) -> None:
        partials, runs = cuda.shared.array((SLICES, ROWS, PANEL), y.dtype), cuda.local.array(ROWS, y.dtype)
        (rows, inputs), panels = x.shape, (y.shape[1] + PANEL - 1) // PANEL
        part, j = cuda.threadIdx.x // PANEL, cuda.threadIdx.x % PANEL
        for item in block_range((rows + ROWS - 1) // ROWS * panels):
            top, panel = item // panels * ROWS, item % panels
            output = panel * PANEL + j
            for i in range(ROWS):
                partials[part, i, j] = 0
            for first in range(part * BLOCK, inputs if output < y.shape[1] else 0, SLICES * BLOCK):
                for i in range(ROWS):
                    runs[i] = 0
                for k in range(first, min(first + BLOCK, inputs)):
                    weight = like(read(memory, output, k, 0), y)
                    for i in range(ROWS):
                        runs[i] += x[min(top + i, rows - 1), k] * weight
                for i in range(ROWS):
                    partials[part, i, j] += runs[i]
            cuda.syncthreads()
            for i in range(part, min(ROWS, rows - top) if output < y.shape[1] else 0, SLICES):
                total = bias[output] if bias.size else like(0, y)
                for other in range(SLICES):
                    total += partials[other, i, j]
                y[top + i, output] = total
            cuda.syncthreads()

    return packed_product


def multiplier(name: str) -> Callable[..., None]:
    def multiply(x: Array, data: Array, bias: Array, y: Array) -> None:
        if FORMATS[name].is_quantized:
            given, x = x, empty(x.shape, x)
            launch_flat(_round_blocks, len(x) * data.shape[1], given, x)
        launch_blocks(
            _product_kernel(name),
            ceil_div(len(x), ROWS) * ceil_div(y.shape[1], PANEL),
            x,
            memory_of(data),
            bias,
            y,
        )

    return multiply


@functools.cache
def transposer(name: str) -> Callable[..., None]:
    read = weight_reader(name)

    @cuda.jit
    def unpack_panels(memory: Memory, first: int, y: Array) -> None:
        for item in grid_range(y.size):
            k, output = item // y.shape[1], item % y.shape[1]
            y[k, output] = read(memory, first + output, k, 0)

    return lambda memory, first, y: launch_flat(unpack_panels, y.size, memory, first, y)
