"""Any convolution or transposed convolution on the CPU: its `filters` times a `band`."""

import math
from typing import NamedTuple

import numpy as np

from ..._algorithms.gemm.lookup import multiply_by_lookup
from ..._algorithms.gemm.panels import BLOCK_BYTES
from ..._algorithms.gemm.panels import window as submatrix
from ..._algorithms.gemm.tile import TILE_ROWS
from ..._lang import (
    LANES,
    Array,
    Strided,
    broadcast,
    compiled,
    inline,
    interleave,
    lane_numbers,
    lanes,
    like,
    load_vectors,
    plus_products,
    scratch,
    select,
    span,
    store_vectors,
    view_as,
)
from ..._runtime import ceil_div, kernel, thread_count
from .band import Band, Block, block_of, even_share, list_taps, pack_band, plan_band
from .filters import Filters, as_given, from_filter, list_weights, transposed_filters, transposed_size
from .geometry import Axis, Sweep, Window, phase_count, sweep_of

BAND_BYTES = BLOCK_BYTES * 3 // 2  # every filter passes over the band, so it stays in the second-level cache
SUMS = 6144  # results in flight, which stay in the first-level cache
LEAST_BLOCK = 256  # outputs; with fewer, the halo and the last partial vector cost too much
DEPTH = 576  # terms summed in registers; a longer run would lose accuracy
MOST_FILTERS = 264  # of an item that takes several passes, and so keeps all their sums
FEW_TAPS, RUN = 64, 4 * LANES  # of `_apply_one_filter`
FLOPS_PER_WORK = 8


class DirectJob(NamedTuple):
    window: Window
    transposed: bool
    band: Band
    channels: int
    """The input channels in the band at one time: a *pass*."""
    parts: int
    """Among how many items a block's filters are shared."""
    one_filter: bool


@compiled
def _apply_one_filter(
    weights: Array, steps: Array, packed: Array, taps: Array, bias: Array, y: Array
) -> None:
    """Apply one depthwise filter, too little work for a matrix tile. It reads and writes whole `RUN`s."""
    start = broadcast(bias[0] if bias.size else like(0, y))
    for first in range(0, y.size - RUN + 1, RUN):
        j, totals = span(first, LANES), (start, start, start, start)
        for p in range(steps.size):
            totals = plus_products(
                totals, weights[np.uint64(steps[p])], load_vectors(packed, j + taps[p], LANES, 4)
            )
        store_vectors(y, j, LANES, totals)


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
            for j in lanes(2 * block.columns - 1):  # the places between are this block's too
                values = sums[span(i * pitch + j.start // 2, LANES)]
                row[j + left] = select(lane_numbers(j) & 1 == 0, interleave(values, values)[0], row[j + left])
        else:
            for k in range(block.columns):
                row[left + k * across.step] = sums[i * pitch + k]


class Phase(NamedTuple):
    """A pair of sweeps, and the offsets that their products look up."""

    down: Sweep
    across: Sweep
    filter_rows: Array
    weight_steps: Array
    band_steps: Array


@inline
def _multiply(
    phase: Phase, depth: int, weights: Array, packed: Array, bias: Array, adds: bool, y: Strided
) -> None:
    for p in range(0, depth, DEPTH):
        steps, continues = phase.weight_steps[p : min(p + DEPTH, depth)], adds or p > 0
        start = bias[: 0 if continues else len(y)]
        multiply_by_lookup(
            weights, phase.filter_rows, steps, packed, phase.band_steps[p:], y, start, continues
        )


@inline
def _fill_block(
    plan: DirectJob,
    phase: Phase,
    block: Block,
    x: Array,
    filters: Filters,
    bias: Array,
    y: Array,
    spaces: tuple,
) -> None:
    """`x` is a group of an image. The filters, `bias` and `y` are those of one share of its outputs."""
    (down, across), band, (packed, sums) = phase[:2], plan.band, spaces
    inputs, (outputs, height, width) = len(x), y.shape
    length, area = (
        (block.rows - 1) * band.pitch + block.columns,
        plan.window.down.taps * plan.window.across.taps,
    )
    adjacent = down.step == across.step == 1 and (block.rows == 1 or band.pitch == width)
    for c in range(0, max(inputs, 1), plan.channels):
        source = x[c : c + plan.channels]
        depth = len(source) * down.taps * across.taps
        if depth:
            pack_band(band, down, across, block, source, packed)
        in_place = depth > 0 and adjacent and not plan.one_filter
        for o in range(0, outputs, TILE_ROWS):
            rows, top = min(TILE_ROWS, outputs - o), o if plan.channels < inputs else 0
            weights = filters.values[o * inputs * area + c * filters.channel :]
            target = submatrix(sums, top, rows, 0, length)
            if in_place:
                target = submatrix(
                    view_as(y, (outputs, height * width)), o, rows, block.top * width + block.left, length
                )
            if plan.one_filter:
                steps, row = phase.weight_steps[:depth], sums[0][: length + RUN - 1]
                _apply_one_filter(weights, steps, packed, phase.band_steps, bias, row)
            else:
                _multiply(phase, depth, weights, packed, bias[o:], c > 0, target)
            for i in range(0 if in_place or c + plan.channels < inputs else rows):
                for j in lanes(0 if depth else length):  # no tap reaches this phase
                    sums[top + i, j] = bias[o + i] if bias.size else 0
                _unpack(sums[top + i], band.pitch, down, across, block, y[o + i])


@kernel
def _convolve(lo: int, hi: int, plan: DirectJob, x: Array, filters: Filters, bias: Array, y: Array) -> None:
    """An item is a share of the filters, for one block of a group of an image."""
    window, transposed, band, step, parts, _ = plan
    (_, channels, height, width), area = y.shape, window.down.taps * window.across.taps
    inputs, outputs = x.shape[1] // window.groups, channels // window.groups
    phases_across = phase_count(window.across, transposed, width)
    phases = phase_count(window.down, transposed, height) * phases_across
    blocks, share = band.down.blocks * band.across.blocks, ceil_div(outputs, parts * TILE_ROWS) * TILE_ROWS

    packed = scratch(step * band.channel_size + RUN, x)
    sums = scratch((share if step < inputs else TILE_ROWS, band.plane_size + RUN), x)
    tables = scratch((3, max(step * area, TILE_ROWS)), np.int64)
    for i in range(TILE_ROWS):
        tables[0, i] = i * filters.filter

    # Items share the listing of a phase, as far as their results stay in cache until the last phase.
    together = (
        hi - lo if phases == 1 else max(1, SUMS * 4 // (min(share, outputs) * band.plane_size * phases))
    )
    for start in range(lo, hi, max(together, 1)):
        for index in range(phases):
            down = sweep_of(window.down, transposed, index // phases_across, height)
            across = sweep_of(window.across, transposed, index % phases_across, width)
            list_weights(filters, window.across.taps, down, across, step, tables[1])
            list_taps(band, down, across, step, tables[2])
            for item in range(start, min(start + together, hi)):
                image, place = divmod(item // parts, blocks)
                n, group = divmod(image, window.groups)
                block, first = block_of(band, down, across, place), item % parts * share
                own = slice(group * outputs + first, group * outputs + min(first + share, outputs))
                if block.rows > 0 and block.columns > 0 and first < outputs:
                    _fill_block(
                        plan,
                        Phase(down, across, tables[0], tables[1], tables[2]),
                        block,
                        x[n][group * inputs : (group + 1) * inputs],
                        from_filter(filters, group, first * inputs * area),
                        bias[own],
                        y[n][own],
                        (packed, sums),
                    )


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

    step = even_share(max(inputs, 1), BAND_BYTES // (band.channel_size * x.itemsize))

    blocks, threads = y.shape[0] * window.groups * band.down.blocks * band.across.blocks, thread_count()
    parts = ceil_div(outputs, MOST_FILTERS) if step < inputs else 1
    if blocks * parts < 4 * threads:  # so few would leave threads idle: several of them pack each block
        parts = min(parts * threads // math.gcd(blocks * parts, threads), ceil_div(outputs, TILE_ROWS))
    work = y.size * (2 + inputs * down.taps * across.taps // FLOPS_PER_WORK) // (blocks * parts)
    buffer = scratch(transposed_size(weight) if transposed else 0, x)
    filters = transposed_filters(window, weight, buffer) if transposed else as_given(window, weight)
    one_filter = outputs == 1 and step == inputs and inputs * weight.shape[2] * weight.shape[3] <= FEW_TAPS
    plan = DirectJob(window, transposed, band, step, parts, one_filter)
    _convolve.over(blocks * parts, work + 256, plan, x, filters, bias, y)
