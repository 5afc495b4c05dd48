"""Products with a packed weight on the CPU. An item is a block of rows times one panel."""

from typing import Any

import numpy as np

from ..._compiler.static import Constant
from ..._lang import (
    LANES,
    Array,
    address_of,
    array_at,
    fold,
    inline,
    lane_sum,
    lanes,
    larger,
    scratch,
    span,
    specialized,
)
from ..._runtime import ceil_div, empty, kernel
from .activations import block_scales, least_magnitude, level_of, wider
from .formats import BLOCK, FORMATS, PANEL, Memory, weight_reader
from .tile import GROUP, RECORD, SCALE, TOTAL, Operands, multiply_tile, weight_offset

DEPTH = 512  # inputs that are summed apart, and whose weights stay in cache while the rows pass over them
MOST_ROWS = 32 * GROUP
LOOKAHEAD = 1024  # bytes between a prefetch and its use, where the weights are read once


@kernel
def _quantize(lo: int, hi: int, x: Array, offset: int, records: Array) -> None:
    for i in range(lo, hi):
        for block in range(records.shape[1]):
            first, magnitude = block * BLOCK, least_magnitude(x)
            for k in range(0, BLOCK, LANES):
                magnitude = wider(magnitude, x[i, span(first + k, x.shape[1] - first - k)])
            scale, factor = block_scales(fold(larger, magnitude))
            record, total = records[i // GROUP, block, i % GROUP], np.int32(0)
            for k in range(0, BLOCK, LANES):
                levels = level_of(x[i, span(first + k, x.shape[1] - first - k)], factor)
                record[span(k, LANES)] = levels
                total += levels
            array_at(address_of(record) + TOTAL, 1, np.int32)[0] = -offset * lane_sum(total)
            array_at(address_of(record) + SCALE, 1, x)[0] = scale


@inline
def _tile_height(rows: int) -> int:
    return GROUP if rows >= GROUP else 4 if rows >= 4 else min(rows, 2)


@specialized
def _product_kernel(name: str) -> Any:
    format, is_quantized, pass_steps = Constant(name), FORMATS[name].is_quantized, DEPTH // FORMATS[name].step
    strips = PANEL // FORMATS[name].width

    @kernel
    def packed_product(lo: int, hi: int, x: Array, data: Array, bias: Array, y: Array, height: int) -> None:
        """For an integer format, `x` holds the records of the rows."""
        panels, (_, steps, step_bytes) = len(data) // strips, data.shape
        sums, part = scratch((height, PANEL), y), ceil_div(steps, max(1, ceil_div(steps, pass_steps)))
        for item in range(lo, hi):
            top, panel = item // panels * height, item % panels
            rows, left = min(height, len(y) - top), panel * PANEL
            for j in lanes(PANEL):
                start = bias[span(left + j.start, bias.size - left - j.start)]
                for i in range(rows):
                    sums[i, j] = start
            tiles = rows // GROUP + (rows % GROUP + 1) // 2 - (rows % GROUP > 3)
            for front in range(0, steps, max(1, part)):
                count, weights = min(part, steps - front), address_of(data[panel * strips, front])
                # One tile streams the weights. Several share the fetching of those that they read next.
                ahead, stride = weights + LOOKAHEAD, step_bytes
                if tiles > 1 and (item + 1 < hi or front + count < steps):
                    ahead, stride = weights + count * step_bytes, ceil_div(step_bytes, tiles)
                    ahead += (strips - 1) * data.strides[0] * (front + count == steps)
                i = 0
                while i < rows:
                    if is_quantized:
                        group, row = divmod(top + i, GROUP)
                        rows_at = address_of(x) + ((group * steps + front) * GROUP + row) * RECORD
                    else:
                        rows_at = address_of(x) + (top + i) * x.strides[0] + front * x.itemsize
                    at = Operands(
                        count,
                        rows_at,
                        x.strides[0],
                        weights,
                        data.strides[0],
                        ahead,
                        stride,
                        address_of(sums[i]),
                    )
                    multiply_tile(format, y, _tile_height(rows - i), at)
                    i, ahead = i + _tile_height(rows - i), ahead + count * stride
            for i in range(rows):
                for j in lanes(min(PANEL, y.shape[1] - left)):
                    y[top + i, j + left] = sums[i, j]

    return packed_product


@specialized
def multiplier(name: str) -> Any:
    """Make ``multiply(x, data, bias, y)``, where an absent `bias` is empty."""
    product, offset = _product_kernel(name), weight_offset(FORMATS[name])

    @inline
    def launch(x: Array, inputs: int, data: Array, bias: Array, y: Array) -> None:
        blocks, panels = ceil_div(len(y), MOST_ROWS), ceil_div(y.shape[1], PANEL)
        height = min(len(y), ceil_div(len(y), blocks * GROUP) * GROUP)
        cost = PANEL * height * (inputs + 16) // 32 + data.size // panels
        product.over(ceil_div(len(y), height) * panels, cost, x, data, bias, y, height)

    def multiply_floats(x: Array, data: Array, bias: Array, y: Array) -> None:
        launch(x, x.shape[1], data, bias, y)

    def multiply_integers(x: Array, data: Array, bias: Array, y: Array) -> None:
        records = empty((ceil_div(len(x), GROUP), data.shape[1], GROUP, RECORD), x, np.int8)
        _quantize.over(len(x), 2 * x.shape[1], x, offset, records)
        launch(records, x.shape[1] // 2, data, bias, y)

    return inline(multiply_integers if FORMATS[name].is_quantized else multiply_floats)


@specialized
def transposer(name: str) -> Any:
    """Make ``unpack(memory, first, y)``, which gives the ``(in, outputs)`` `y` the outputs from `first`."""
    read = weight_reader(name)

    @kernel
    def unpack_panels(lo: int, hi: int, memory: Memory, first: int, y: Array) -> None:
        for panel in range(lo, hi):
            for k in range(len(y)):
                for j in lanes(panel * PANEL, min(panel * PANEL + PANEL, y.shape[1])):
                    y[k, j] = read(memory, first + j.start, k, span(0, LANES))

    @inline
    def unpack(memory: Memory, first: int, y: Array) -> None:
        unpack_panels.over(ceil_div(y.shape[1], PANEL), PANEL * len(y), memory, first, y)

    return unpack
