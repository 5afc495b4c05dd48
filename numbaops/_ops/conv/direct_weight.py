"""The weight gradient of any convolution on the CPU: a `band` of the input times the gradient."""

from typing import NamedTuple

import numpy as np

from ..._algorithms.gemm.lookup import multiply_by_lookup
from ..._algorithms.gemm.panels import window as submatrix
from ..._lang import (
    LANES,
    REGISTER_BYTES,
    Array,
    Number,
    Strided,
    compiled,
    formula,
    inline,
    lane_sum,
    lanes,
    load_vectors,
    plus_products,
    scratch,
    span,
    transpose_into,
    view_as,
)
from ..._runtime import ceil_div, kernel
from .band import Band, Block, block_of, even_share, list_taps, pack_band, plan_band
from .direct import BAND_BYTES, FLOPS_PER_WORK
from .geometry import Sweep, Window, sweep_of
from .partial_sums import add_parts, part_count, parts_or_total, parts_shape

FILTERS = 64  # output channels per item
TAPS = 576  # weights of each filter per item: their sums stay in the second-level cache
BLOCK, DOT_BLOCK = 512, 4096  # pixels
DEPTH = 128  # pixels whose transposed gradient stays in the first-level cache
DOTS = 9 if REGISTER_BYTES == 64 else 3  # taps whose sums fit in the registers


class WeightJob(NamedTuple):
    down: Sweep
    across: Sweep
    band: Band
    groups: int
    channels: int
    """Input channels per item."""
    by_dots: bool


@formula
def _lane_sums(vectors: tuple[Number, ...]) -> tuple[Number, ...]:
    return tuple(map(lane_sum, vectors))


@inline
def _add_dots(packed: Array, taps: Array, pitch: int, block: Block, grad: Array, sums: Strided) -> None:
    """Add a block's weight gradient as dot products over its pixels. `grad` is ``(C, H, W)``.

    It takes two filters and `DOTS` taps at a time.
    """
    count, filters = sums.shape
    for o in range(0, filters, 2):
        for t in range(0, count, DOTS):
            offsets = taps[t:]
            first = second = load_vectors(packed, span(0, 0), 0, DOTS)  # dead lanes, which read as zeros
            for i in range(block.rows):
                row, next_row = grad[o, block.top + i], grad[min(o + 1, filters - 1), block.top + i]
                for j in lanes(block.columns):
                    values = load_vectors(packed, j + i * pitch, offsets, DOTS)
                    first = plus_products(first, row[j + block.left], values)
                    if o + 1 < filters:
                        second = plus_products(second, next_row[j + block.left], values)
            for k in range(min(2, filters - o)):
                totals = _lane_sums(second if k else first)
                for tap in range(min(DOTS, count - t)):
                    sums[t + tap, o + k] += totals[tap]


@inline
def _add_products(
    packed: Array, taps: Array, steps: Array, block: Block, grad: Array, sums: Strided, buffer: Array
) -> None:
    """Add a block's weight gradient as a matrix product, vectorised along the filters.

    For that, `grad` is transposed into `buffer`, a few pixels at a time.
    """
    (filters, height, width), pixels = grad.shape, block.rows * block.columns
    planes = view_as(grad, (filters, height * width))
    step = ceil_div(even_share(pixels, DEPTH), LANES) * LANES
    for p in range(0, pixels, step):
        depth = min(step, pixels - p)
        source = submatrix(planes, 0, filters, block.top * width + block.left + p, depth)
        transpose_into(source, view_as(buffer, (depth, ceil_div(filters, LANES) * LANES)))
        multiply_by_lookup(packed, taps, steps[0][p : p + depth], buffer, steps[1], sums, buffer[:0], True)


@kernel
def _weight_gradient(lo: int, hi: int, plan: WeightJob, x: Array, grad: Array, partial: Array) -> None:
    """An item is some filters and channels of a group, summed over one part's share of the blocks."""
    down, across, band, groups, share, by_dots = plan
    inputs, outputs, area = x.shape[1] // groups, grad.shape[1] // groups, down.taps * across.taps
    blocks, parts = band.down.blocks * band.across.blocks, len(partial)
    input_shares, output_shares = ceil_div(inputs, share), ceil_div(outputs, FILTERS)

    packed, buffer = scratch(share * band.channel_size, x), scratch(DEPTH * FILTERS, x)
    sums_buffer = scratch(share * area * FILTERS, x)
    taps = scratch(share * area + 8, np.int64)  # `_add_dots` reads past the last
    steps = scratch((2, max(band.down.block * band.across.block, DEPTH)), np.int64)
    list_taps(band, down, across, share, taps)
    for t in range(share * area, taps.size):
        taps[t] = 0
    for i in range(0 if by_dots else band.down.block):
        for k in range(band.across.block):
            steps[0, i * band.across.block + k] = i * band.pitch + k

    for item in range(lo, hi):
        rest, c = divmod(item, input_shares)
        rest, o = divmod(rest, output_shares)
        part, group = divmod(rest, groups)
        channels, filters = min(share, inputs - c * share), min(FILTERS, outputs - o * FILTERS)
        channel, first = group * inputs + c * share, group * outputs + o * FILTERS
        width = ceil_div(filters, LANES) * LANES
        for j in lanes(channels * area * width):
            sums_buffer[j] = 0.0
        for p in range(DEPTH):
            steps[1, p] = p * width
        sums = submatrix(view_as(sums_buffer, (channels * area, width)), 0, channels * area, 0, filters)
        for index in range(part * len(x) * blocks // parts, (part + 1) * len(x) * blocks // parts):
            n, block = index // blocks, block_of(band, down, across, index % blocks)
            pack_band(band, down, across, block, x[n][channel : channel + channels], packed)
            if by_dots:
                _add_dots(packed, taps, band.pitch, block, grad[n][first : first + filters], sums)
            else:
                _add_products(packed, taps, steps, block, grad[n][first : first + filters], sums, buffer)
        transpose_into(sums, submatrix(partial[part], first, filters, c * share * area, channels * area))


@compiled
def weight_gradient(window: Window, by_dots: bool, x: Array, grad: Array, dweight: Array) -> None:
    """See `cpu.weight_gradient`. Neither `grad` nor `dweight` is empty."""
    down, across = (
        sweep_of(window.down, False, 0, grad.shape[2]),
        sweep_of(window.across, False, 0, grad.shape[3]),
    )
    band = plan_band(down, across, DOT_BLOCK if by_dots else BLOCK)
    (outputs, inputs, _, _), area = dweight.shape, down.taps * across.taps
    share = even_share(inputs, min(TAPS // area, BAND_BYTES // (band.channel_size * x.itemsize)))
    items = window.groups * ceil_div(outputs // window.groups, FILTERS) * ceil_div(inputs, share)
    parts = part_count(items, len(x) * band.down.blocks * band.across.blocks, grad)
    partial = scratch(parts_shape(parts, dweight), x)
    work = grad.size * (2 + inputs * area // FLOPS_PER_WORK) // (items * parts)
    plan = WeightJob(down, across, band, window.groups, share, by_dots)
    _weight_gradient.over(items * parts, work + 256, plan, x, grad, parts_or_total(partial, dweight))
    add_parts(partial, dweight)
