"""Any convolution or transposed convolution on the CPU: the weights, in place, times a `band`."""

import math

import numpy as np

from ..._core.cpu import (
    LANES,
    Array,
    Flat,
    ceil_div,
    compiled,
    inline,
    interleave,
    kernel,
    lanes,
    scratch,
    span,
    thread_count,
    view_as,
)
from ..._core.gemm.lookup import multiply_by_lookup
from ..._core.gemm.panels import BLOCK_BYTES
from ..._core.gemm.panels import window as submatrix
from ..._core.gemm.tile import TILE_ROWS
from ..._core.jit.bundles import even_lanes
from .band import Band, Block, block_of, list_taps, pack_band, plan_band
from .geometry import Axis, Sweep, Window, phase_count, sweep_of

BAND_BYTES = BLOCK_BYTES * 3 // 2  # every filter passes over the band, so it stays in the second-level cache
SUMS = 6144  # results in flight, which stay in the first-level cache
LEAST_BLOCK = 256  # outputs; with fewer, the halo and the last partial vector cost too much
DEPTH = 576  # terms summed in registers; a longer run would lose accuracy
FLOPS_PER_WORK = 8


@inline
def _list_weights(
    window: Window, down: Sweep, across: Sweep, channels: int, step: int, offsets: Array
) -> None:
    """Write where the weights lie that meet the entries of `list_taps`. Channels are `step` apart."""
    for u in range(down.taps):
        for v in range(across.taps):
            tap = (down.first_tap + u * down.tap_step) * window.across.taps + across.first_tap
            for c in range(channels):
                offsets[(c * down.taps + u) * across.taps + v] = c * step + tap + v * across.tap_step


@inline
def _unpack(sums: Array, pitch: int, down: Sweep, across: Sweep, block: Block, plane: Array) -> None:
    """Move the flattened results of one channel to their places in its `plane`."""
    left = across.start + block.left * across.step
    for i in range(block.rows):
        row = plane[down.start + (block.top + i) * down.step]
        if across.step == 1:
            for j in lanes(block.columns):
                row[j + left] = sums[j + i * pitch]
        elif across.step == 2:
            for j in lanes(2 * block.columns - 1):
                values = sums[span(i * pitch + j.start // 2, LANES)]
                row[even_lanes(j) + left] = interleave(values, values)[0]
        else:
            for k in range(block.columns):
                row[left + k * across.step] = sums[i * pitch + k]


@kernel
def _convolve(
    lo: int,
    hi: int,
    window: Window,
    transposed: bool,
    band: Band,
    parts: int,
    x: Array,
    weight: Flat,
    bias: Array,
    y: Array,
) -> None:
    """An item is one of `parts` shares of the output channels, for one block of a group of an image."""
    (_, channels, height, width), area = y.shape, window.down.taps * window.across.taps
    inputs, outputs = x.shape[1] // window.groups, channels // window.groups
    output_step, input_step = (area, outputs * area) if transposed else (inputs * area, area)
    phases_across = phase_count(window.across, transposed, width)
    phases = phase_count(window.down, transposed, height) * phases_across
    blocks, share = band.down.blocks * band.across.blocks, ceil_div(outputs, parts * TILE_ROWS) * TILE_ROWS

    packed, sums = scratch(inputs * band.channel_size, x), scratch((TILE_ROWS, band.plane_size), x)
    tables = scratch((3, max(inputs * area, TILE_ROWS)), np.int64)
    filters, weight_steps, band_steps = tables[0], tables[1], tables[2]
    for i in range(TILE_ROWS):
        filters[i] = i * output_step

    down = across = Sweep(0, 0, 0, 0, 0, 0, 0, 0, 0)
    for item in range(lo, hi):
        image, index = divmod(item // parts, blocks)
        n, group = divmod(image, window.groups)
        first = item % parts * share
        for phase in range(phases):
            if item == lo or phases > 1:
                down = sweep_of(window.down, transposed, phase // phases_across, height)
                across = sweep_of(window.across, transposed, phase % phases_across, width)
                list_taps(band, down, across, inputs, band_steps)
                _list_weights(window, down, across, inputs, input_step, weight_steps)
            block, depth = block_of(band, down, across, index), inputs * down.taps * across.taps
            if block.rows <= 0 or block.columns <= 0:
                continue
            if depth:
                pack_band(band, down, across, block, x[n][group * inputs : (group + 1) * inputs], packed)
            length = (block.rows - 1) * band.pitch + block.columns
            in_place = depth > 0 and phases == 1 and (block.rows == 1 or band.pitch == width)
            for o in range(first, min(first + share, outputs), TILE_ROWS):
                channel, rows = group * outputs + o, min(TILE_ROWS, outputs - o)
                target = submatrix(sums, 0, rows, 0, length)
                if in_place:
                    planes = view_as(y[n], (channels, height * width))
                    target = submatrix(planes, channel, rows, block.top * width + block.left, length)
                weights = weight[group * outputs * inputs * area + o * output_step :]
                for p in range(0, depth, DEPTH):
                    steps, start = (
                        weight_steps[p : min(p + DEPTH, depth)],
                        bias[channel : 0 if p else channels],
                    )
                    multiply_by_lookup(weights, filters, steps, packed, band_steps[p:], target, start, p > 0)
                for i in range(0 if in_place else rows):
                    for j in lanes(0 if depth else length):  # no tap reaches this phase
                        sums[i, j] = bias[channel + i] if bias.size else 0
                    _unpack(sums[i], band.pitch, down, across, block, y[n, channel + i])


@inline
def _largest_sweep(axis: Axis, transposed: bool, size: int) -> Sweep:
    """A sweep with as many outputs and taps as any phase has."""
    first = sweep_of(axis, transposed, 0, size)
    return Sweep(first.length, ceil_div(axis.taps, abs(first.tap_step)), *first[2:])


@compiled
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array, y: Array) -> None:
    """See `cpu.convolve`. `y` is not empty, and `bias` is empty if there is none."""
    inputs, outputs = x.shape[1] // window.groups, y.shape[1] // window.groups
    down = _largest_sweep(window.down, transposed, y.shape[2])
    across = _largest_sweep(window.across, transposed, y.shape[3])
    planes = min(down.taps, down.stride) * min(across.taps, across.stride)
    fitting = BAND_BYTES // (max(inputs, 1) * planes * x.itemsize)
    band = plan_band(down, across, max(LEAST_BLOCK, min(fitting, SUMS // min(outputs, TILE_ROWS))))

    blocks, threads = y.shape[0] * window.groups * band.down.blocks * band.across.blocks, thread_count()
    # Where the blocks alone would leave threads idle, several of them pack each block.
    parts = (
        min(threads // math.gcd(blocks, threads), ceil_div(outputs, TILE_ROWS)) if blocks < 4 * threads else 1
    )
    work = y.size * (2 + inputs * down.taps * across.taps // FLOPS_PER_WORK) // (blocks * parts)
    _convolve.over(blocks * parts, work + 256, window, transposed, band, parts, x, weight, bias, y)
