"""Broadcasts whose innermost axis is a few vectors at most, on the CPU.

A block of rows is mapped as one flat run, so that no lane is idle. Inputs that repeat are first
written out in full into *tiles*, and outputs that are summed are added up from tiles afterwards.
"""

from typing import Any

import numpy as np

from ..._compiler.tuples import each
from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    address_of,
    array_at,
    compiled,
    finish,
    formula,
    inline,
    lane_sum,
    lanes,
    like,
    scratch,
    span,
    vector_sum,
)
from ..._runtime.kernels import Kernel, kernel
from ..._runtime.shapes import ceil_div
from .layout import ALONG_BOTH, ALONG_COLUMNS, ALONG_ROW, BroadcastLayout, positions


@inline
def suits(length: int, rows: int) -> bool:
    return length < 4 * LANES and rows >= 64


@inline
def block_rows(length: int) -> int:
    """So many that the tiles of a few arrays stay in the first-level cache."""
    return 128 if length < LANES else 32


@inline
def kept_of(mask: int, length: int, rows: int) -> int:
    """How many values of one block of `rows` an array with this `mask` has."""
    return (length if mask & ALONG_ROW else 1) * (rows if mask & ALONG_COLUMNS else 1)


@inline
def plane_size(mask: int, length: int, rows: int) -> int:
    return kept_of(mask, length, rows) * (1 if mask & ALONG_COLUMNS else ceil_div(rows, block_rows(length)))


@inline
def _broadcast_rows(width: int, x: Array, step: int, length: int, rows: int, tile: Array) -> None:
    for row in range(rows):
        for start in range(0, length, LANES):
            tile[span(row * length + start, width)] = x[np.uint64(row * step)]


@compiled
def _repeat(x: Array, mask: int, length: int, rows: int, tile: Array) -> None:
    """Each store overruns into what the next one overwrites. Narrow ones straddle fewer cache lines."""
    step = 1 if mask & ALONG_COLUMNS else 0
    if mask & ALONG_ROW:
        for row in range(rows):
            for j in lanes(length):
                tile[span(row * length + j.start, LANES)] = x[j]
    elif length <= 4:
        _broadcast_rows(4, x, step, length, rows, tile)
    else:
        _broadcast_rows(LANES, x, step, length, rows, tile)


@compiled
def _add_up(tile: Array, mask: int, length: int, rows: int, y: Array) -> None:
    if mask & ALONG_ROW:
        while rows > 1:  # fold the last half of the rows onto the first, which keeps every lane busy
            half, rows = rows // 2, rows - rows // 2
            for j in lanes(half * length):
                tile[j] += tile[j + rows * length]
        for j in lanes(length):
            y[j] = tile[j]
    elif mask & ALONG_COLUMNS and length > LANES // 2:
        for row in range(rows):
            sums = 0.0
            for j in lanes(length):
                sums += tile[j + row * length]
            y[row] = lane_sum(sums)
    elif mask & ALONG_COLUMNS:
        for k in range(length):
            for row in range(rows):
                y[row] = tile[np.uint64(row * length + k)] + (y[row] if k else like(0, y))
    else:
        total = vector_sum(y)
        for j in lanes(rows * length):
            total += tile[j]
        y[0] = finish(total)


@inline
def tile_for(x: Array, tiles: Array, slot: int) -> Array:
    return array_at(address_of(tiles[slot]), tiles.shape[1], x)


@inline
def _source(
    x: Flat | None, mask: int, start: int, slot: int, tiles: Array, length: int, rows: int, opens: bool
) -> Any:
    if x is None:
        return None
    if mask & ALONG_BOTH == ALONG_BOTH:
        return x[start : start + rows * length]
    if opens or mask & ALONG_COLUMNS:  # else the tile holds it already
        _repeat(x[start:], mask, length, rows, tile_for(x, tiles, slot))
    return tile_for(x, tiles, slot)[: rows * length]


@inline
def target_for(y: Flat | None, mask: int, slot: int, tiles: Array, start: int) -> Any:
    if y is None:
        return None
    return y[start:] if mask & ALONG_BOTH == ALONG_BOTH else tile_for(y, tiles, slot)


@inline
def _deliver(y: Flat | None, mask: int, tile: Array, length: int, rows: int, row: int, item: int) -> None:
    if y is not None and mask & ALONG_BOTH != ALONG_BOTH:
        start = row if mask & ALONG_COLUMNS else item * kept_of(mask, length, rows)
        _add_up(tile, mask, length, rows, y[start:])


@formula
def numbered(masks: tuple[Number, ...], first: Number) -> tuple[Number, ...]:
    return tuple(first + i for i in range(len(masks)))


def kernel_around(flat: Kernel) -> Kernel:
    """`flat` is the formula's `same_shape_kernel`."""

    @kernel
    def map_narrow(
        lo: int,
        hi: int,
        layout: BroadcastLayout,
        inputs: tuple[Flat, ...],
        parameters: Any,
        outputs: tuple[Flat, ...],
    ) -> None:
        """An item is a block of rows."""
        length, rows = layout.lengths[:2]
        step = block_rows(length)
        tiles = scratch((len(inputs) + len(outputs), step * length + LANES), np.float64)
        read, written = numbered(layout.inputs, 0), numbered(layout.outputs, len(inputs))
        for item in range(lo, hi):
            plane, block = divmod(item, ceil_div(rows, step))
            row, count = plane * rows + block * step, min(step, rows - block * step)
            starts = positions(layout.lengths, layout.inputs, row * length)
            opens = item == lo or block == 0
            sources = each(_source, (inputs, layout.inputs, starts, read), tiles, length, count, opens)
            targets = each(target_for, (outputs, layout.outputs, written), tiles, row * length)
            flat(0, ceil_div(count * length, LANES), sources, parameters, targets)
            each(_deliver, (outputs, layout.outputs, targets), length, count, row, item)

    return map_narrow
