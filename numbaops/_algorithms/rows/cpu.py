"""Row functions on the CPU. A row stays in cache between its passes.

Rows that are not contiguous are copied to *strips* of `LANES` rows, interleaved so that each lane is a
row of its own. The row function is the same, but its reductions then do not combine lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._compiler.halves import Half
from ..._compiler.host import LEVEL2_BYTES
from ..._compiler.inline import compiled_as
from ..._lang import (
    LANES,
    Array,
    Flat,
    Formula,
    Number,
    address_of,
    array_at,
    broadcast,
    fold,
    formula,
    identity,
    in_half_precision,
    inline,
    lane,
    lane_sum,
    lanes,
    larger,
    like,
    prefetch,
    scratch,
    span,
    specialized,
    view_as,
)
from ..._runtime.arrays import Shape
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from ..short_axes import LEAST_SIZE, NARROW, rearranged, transpose_batch, transposed_batch, wastes_lanes
from .row import Row

LOOKAHEAD = 8  # rows; a tile's part of each is too short for the hardware to follow
TILE_ELEMENTS = 1 << 13  # the strips stay near the first-level cache


@formula
def _largest_lane(vector: Number) -> Number:
    return fold(larger, vector)


@inline
def row_of_lanes(model: Array) -> Row:
    """For a kernel that walks one row in vectors, with the dtype of `model`."""
    return Row(lanes, lane_sum, _largest_lane, broadcast(like(0, model)))


@inline
def _row_at(x: Flat | None, start: int, length: int) -> Any:
    return None if x is None else view_as(x[start:], (length,))


@formula
def _sum_in_order(vector: Number) -> Number:
    """The sum of a short row, with the bits that it has in a strip."""
    return sum((lane(vector, k) for k in range(1, NARROW)), lane(vector, 0))


def _working_row(y: Array, spare: int) -> Array:
    """A row function reads what it wrote. So for a `y` in half precision, it works at the address `spare`."""


@compiled_as(_working_row)
def _compiled_working_row(y: Any, spare: Any) -> Any:
    if isinstance(y.dtype, Half):
        return lambda y, spare: array_at(spare, y.size, np.float32)
    return lambda y, spare: y


@specialized
def _rows(function: Callable[..., None], row_sum: Formula) -> Any:
    @kernel
    def rows(lo: int, hi: int, length: int, a: Flat, b: Flat | None, y: Flat) -> None:
        row = Row(lanes, row_sum, _largest_lane, broadcast(like(0, y)))
        spare = address_of(scratch(length, y)) if in_half_precision(y) else 0
        for i in range(lo, hi):
            target = _row_at(y, i * length, length)
            work = _working_row(target, spare)
            function(row, _row_at(a, i * length, length), _row_at(b, i * length, length), work)
            for j in lanes(length if in_half_precision(y) else 0):
                target[j] = work[j]

    return rows


@inline
def _to_strips(x: Flat | None, corner: int, count: int, lines: Shape, strips: Array) -> None:
    _, length, inner = lines
    if x is not None:
        for k in range(length):
            for j in lanes(count):
                at = j + (corner + k * inner)
                prefetch(address_of(x) + (at.start + LOOKAHEAD * inner) * x.itemsize)
                strips[j.start // LANES, span(k * LANES, LANES)] = x[at]


@specialized
def _columns(function: Callable[..., None]) -> Any:
    @kernel
    def columns(lo: int, hi: int, lines: Shape, width: int, a: Flat, b: Flat | None, y: Flat) -> None:
        """Process items `lo` to `hi`, each of up to `width` neighbouring rows, through strips."""
        _, length, inner = lines
        strips = scratch((2, width // LANES, (length | 1) * LANES), y)  # odd, to spread over the cache's sets
        row = Row(lanes, identity, identity, broadcast(like(0, y)))
        for item in range(lo, hi):
            outer, part = divmod(item, ceil_div(inner, width))
            corner, count = outer * length * inner + part * width, min(width, inner - part * width)
            _to_strips(a, corner, count, lines, strips[0])
            _to_strips(b, corner, count, lines, strips[1])
            for s in range(ceil_div(count, LANES)):
                first, second = strips[0, s][: length * LANES], strips[1, s][: length * LANES]
                function(row, first, _unless_absent(b, second), first)
            for k in range(length):
                for j in lanes(count):
                    at = j + (corner + k * inner)
                    prefetch(address_of(y) + (at.start + LOOKAHEAD * inner) * y.itemsize)
                    y[at] = strips[0, j.start // LANES, span(k * LANES, LANES)]

    return columns


@inline
def _unless_absent(x: Array | None, stand_in: Array) -> Any:
    return None if x is None else stand_in


@inline
def _map_as_laid(
    function: Callable[..., None], cost: int, lines: Shape, a: Array, b: Array | None, y: Array
) -> None:
    outer, length, inner = lines
    if inner == 1 and length <= NARROW:  # enough of these would go through strips
        _rows(function, _sum_in_order).over(outer, cost * 4 * LANES, length, a, b, y)
    elif inner == 1:
        _rows(function, lane_sum).over(outer, cost * (length + 4 * LANES), length, a, b, y)
    elif y.size:
        # Even long rows take a few cache lines at each step, while the second-level cache holds them.
        strips = max(ceil_div(TILE_ELEMENTS, length * LANES), min(8, LEVEL2_BYTES // (8 * length * LANES)))
        width = LANES * min(ceil_div(inner, LANES), strips)
        _columns(function).over(outer * ceil_div(inner, width), cost * length * width, lines, width, a, b, y)


@inline
def map_rows(
    function: Callable[..., None], cost: int, lines: Shape, a: Array, b: Array | None, y: Array
) -> None:
    if y.size < LEAST_SIZE or not wastes_lanes(lines):
        _map_as_laid(function, cost, lines, a, b, y)
    else:
        matrices, better = rearranged(lines)
        transposed = transposed_batch(a, matrices)
        _map_as_laid(function, cost, better, transposed, transposed_batch(b, matrices), transposed)
        transpose_batch(transposed, transposed.shape, y)
