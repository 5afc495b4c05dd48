"""A block of an image, laid out so that each tap of a window reads one contiguous run.

The *band* holds the block with its padding, split into one plane for each phase of the stride.
All planes have one pitch, so output ``(i, j)`` of any tap lies ``i * pitch + j`` past that tap's
offset. A product can then run along the flattened block, with no im2col matrix, at the price of
a few useless results between the rows.
"""

import math
from typing import NamedTuple

from ..._lang import (
    CACHE_LINE,
    LANES,
    Array,
    address_of,
    array_at,
    compiled,
    deinterleave,
    gather,
    inline,
    lane_numbers,
    lanes,
    like,
    mask_of,
    prefetch,
    span,
)
from ..._runtime import ceil_div
from .geometry import Sweep

Run = tuple[int, int, int]
"""A first position, a step and a count."""


class Cut(NamedTuple):
    """One axis of a band. Tap ``t`` starts ``t // planes * shift`` into plane ``t % planes``."""

    block: int
    """The most outputs in a block."""
    blocks: int
    planes: int
    shift: int
    halo: int
    """How far the last tap reaches past the block."""


class Band(NamedTuple):
    down: Cut
    across: Cut
    pitch: int
    plane_size: int
    channel_size: int


class Block(NamedTuple):
    """Some outputs of a pair of sweeps: whole rows, or a part of one row."""

    top: int
    rows: int
    left: int
    columns: int


@inline
def even_share(count: int, most: int) -> int:
    """The size of the fewest equal shares of `count` that have at most `most`, or else 1."""
    return ceil_div(count, ceil_div(count, max(most, 1)))


@inline
def _cut(sweep: Sweep, block: int) -> Cut:
    common = math.gcd(sweep.stride, sweep.dilation)
    planes, shift = sweep.stride // common, sweep.dilation // common
    halo = (sweep.taps - 1) // planes * shift
    if planes * (block + halo) > sweep.taps * block:  # the taps are so far apart that they share little
        return Cut(block, ceil_div(sweep.length, block), sweep.taps, 0, 0)
    return Cut(block, ceil_div(sweep.length, block), planes, shift, halo)


@inline
def plan_band(down: Sweep, across: Sweep, outputs: int) -> Band:
    """A band for blocks of about `outputs` outputs. It also serves sweeps with fewer taps or outputs."""
    width = across.length
    if width > outputs:
        width = ceil_div(even_share(width, outputs), 4 * LANES) * 4 * LANES
    columns = _cut(across, min(width, across.length))
    pitch = columns.block + columns.halo
    rows = _cut(down, even_share(down.length, outputs // pitch if columns.blocks == 1 else 1))
    # A spare vector for reads past the end, and an odd count, so that planes fall on different cache sets.
    plane_size = (ceil_div((rows.block + rows.halo) * pitch, LANES) + 1 | 1) * LANES
    return Band(rows, columns, pitch, plane_size, rows.planes * columns.planes * plane_size)


@inline
def block_of(band: Band, down: Sweep, across: Sweep, index: int) -> Block:
    """One of the ``band.down.blocks * band.across.blocks`` blocks. In a short phase it may be empty."""
    top, left = index // band.across.blocks * band.down.block, index % band.across.blocks * band.across.block
    return Block(
        top, min(band.down.block, down.length - top), left, min(band.across.block, across.length - left)
    )


@inline
def list_taps(band: Band, down: Sweep, across: Sweep, channels: int, offsets: Array) -> None:
    """Write where each (channel, row, column) of a filter starts in the band."""
    area = down.taps * across.taps
    for u in range(down.taps):
        for v in range(across.taps):
            plane = u % band.down.planes * band.across.planes + v % band.across.planes
            shift = u // band.down.planes * band.down.shift * band.pitch
            start = plane * band.plane_size + shift + v // band.across.planes * band.across.shift
            for c in range(channels):
                offsets[c * area + u * across.taps + v] = c * band.channel_size + start


@inline
def places_inside(run: Run, size: int) -> tuple[int, int]:
    """How many places of `run` lie before an axis of this `size`, and how many on it."""
    first, step, count = run
    before = min(max(ceil_div(-first, step), 0), count)
    return before, max(min(ceil_div(size - first, step), count) - before, 0)


@inline
def _pack_planes(image: Array, rows: Run, columns: Run, band: Band, packed: Array) -> None:
    """Copy ``image[c][rows, columns]`` to the front of each channel of `packed`, with zeros outside it.

    Every store is a whole vector. Its dead lanes are zeros, which the next row may overwrite.
    """
    (above, height), (before, width) = (
        places_inside(rows, image.shape[1]),
        places_inside(columns, image.shape[2]),
    )
    top, left, stride = rows[0] + above * rows[1], columns[0] + before * columns[1], columns[1]
    reach, is_padded = (width - 1) * stride + 1, height < rows[2] or width < columns[2]
    corner = address_of(image) + top * image.strides[1] + left * image.itemsize
    extent = (height - 1) * rows[1] * image.strides[1] + reach * image.itemsize
    for c in range(len(image)):
        # A channel's part is too short for the hardware to pick up as a stream.
        for line in range(0, min(extent, 4096) + CACHE_LINE if len(image) > 1 else 0, CACHE_LINE):
            prefetch(corner + (c + 2) * image.strides[0] + line)
        for j in lanes(rows[2] * band.pitch if is_padded else 0):
            packed[span(c * band.channel_size + j.start, LANES)] = 0.0
        for i in range(height):
            row = array_at(corner + c * image.strides[0] + i * rows[1] * image.strides[1], reach, image)
            place = c * band.channel_size + (above + i) * band.pitch + before
            for j in lanes(width):
                if stride == 1:
                    values = row[j]
                elif stride == 2:
                    low = 2 * j.start
                    values = deinterleave(
                        row[span(low, reach - low)], row[span(low + LANES, reach - low - LANES)]
                    )[0]
                else:
                    values = gather(row, (like(lane_numbers(j), stride) + j.start) * stride, mask_of(j))
                packed[span(place + j.start, LANES)] = values


@compiled
def pack_band(band: Band, down: Sweep, across: Sweep, block: Block, image: Array, packed: Array) -> None:
    """Copy what `block` needs of `image`, which is ``(C, H, W)``."""
    rows, columns = block.rows + band.down.halo, block.columns + band.across.halo
    for u in range(band.down.planes):
        top = down.origin + block.top * down.stride + u * down.dilation
        for v in range(band.across.planes):
            left = across.origin + block.left * across.stride + v * across.dilation
            plane = packed[(u * band.across.planes + v) * band.plane_size :]
            _pack_planes(image, (top, down.stride, rows), (left, across.stride, columns), band, plane)
