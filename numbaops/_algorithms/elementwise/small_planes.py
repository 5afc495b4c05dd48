"""Broadcasts whose two innermost axes together are a few vectors at most, on the CPU.

As in `narrow`, but a block is many planes, and the loops that fill and sum the tiles run across them.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compiler.tuples import each
from ..._lang import LANES, Array, Flat, compiled, inline, scratch
from ..._runtime.arrays import Shape
from ..._runtime.kernels import Kernel, kernel
from ..._runtime.shapes import ceil_div
from .layout import ALONG_BOTH, ALONG_COLUMNS, ALONG_PLANES, ALONG_ROW, BroadcastLayout, positions
from .narrow import kept_of, numbered, target_for, tile_for

PLANES = 64


class PlaneBlock(NamedTuple):
    length: int
    rows: int
    planes: int
    first: int
    """The number of its first plane."""


@inline
def suits(lengths: Shape) -> bool:
    return lengths[0] * lengths[1] <= 2 * LANES and lengths[2] >= PLANES


@compiled
def _transfer(x: Array, mask: int, block: PlaneBlock, tile: Array, sums: bool) -> None:
    """Repeat `x` to fill `tile`, or if it `sums`, add `tile` down into `x`."""
    length, rows, planes, _ = block
    step = kept_of(mask, length, rows) if mask & ALONG_PLANES else 0
    for row in range(rows):
        for k in range(length):
            own_row, own_k = row if mask & ALONG_COLUMNS else 0, k if mask & ALONG_ROW else 0
            start, opens = own_row * kept_of(mask, length, 1) + own_k, own_row == row and own_k == k
            for plane in range(planes):
                own, place = np.uint64(start + plane * step), np.uint64((plane * rows + row) * length + k)
                if sums:
                    x[own] = tile[place] if opens else x[own] + tile[place]
                else:
                    tile[place] = x[own]


@inline
def _source(x: Flat | None, mask: int, start: int, slot: int, tiles: Array, block: PlaneBlock) -> Any:
    if x is None:
        return None
    size = block.length * block.rows * block.planes
    if mask & ALONG_BOTH == ALONG_BOTH and mask & ALONG_PLANES:
        return x[start : start + size]
    _transfer(x[start:], mask, block, tile_for(x, tiles, slot), False)
    return tile_for(x, tiles, slot)[:size]


@inline
def _deliver(y: Flat | None, mask: int, tile: Array, block: PlaneBlock) -> None:
    """As the wide kernel does, leave a value for each plane, and for each row unless columns are summed."""
    if y is not None and mask & ALONG_BOTH != ALONG_BOTH:
        kept = (ALONG_ROW if mask & ALONG_ROW else ALONG_COLUMNS) | ALONG_PLANES
        _transfer(y[block.first * kept_of(kept, block.length, block.rows) :], kept, block, tile, True)


def kernel_around(flat: Kernel) -> Kernel:
    """`flat` is the formula's `same_shape_kernel`."""

    @kernel
    def map_small_planes(
        lo: int,
        hi: int,
        layout: BroadcastLayout,
        inputs: tuple[Flat, ...],
        parameters: Any,
        outputs: tuple[Flat, ...],
    ) -> None:
        length, rows, planes = layout.lengths[:3]
        tiles = scratch((len(inputs) + len(outputs), PLANES * length * rows), np.float64)
        read, written = numbered(layout.inputs, 0), numbered(layout.outputs, len(inputs))
        for item in range(lo, hi):
            stack, part = divmod(item, ceil_div(planes, PLANES))
            block = PlaneBlock(
                length, rows, min(PLANES, planes - part * PLANES), stack * planes + part * PLANES
            )
            starts = positions(layout.lengths, layout.inputs, block.first * rows * length)
            sources = each(_source, (inputs, layout.inputs, starts, read), tiles, block)
            targets = each(target_for, (outputs, layout.outputs, written), tiles, block.first * rows * length)
            flat(0, ceil_div(block.planes * rows * length, LANES), sources, parameters, targets)
            each(_deliver, (outputs, layout.outputs, targets), block)

    return map_small_planes
