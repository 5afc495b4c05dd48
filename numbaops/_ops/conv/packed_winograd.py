"""Winograd's F(4×4, 3×3) on channels-last images, with filters that are transformed once.

The transforms mix a whole patch. So a tile takes the direct sum instead if its patch is not finite, or has
a high `contrast`. Every window of a patch holds one of its four central pixels, and the least of their
peaks stands for the quietest window's.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._algorithms.elementwise.epilogue import apply_epilogue
from ..._algorithms.gemm.panels import item_bytes, window, zeros_walk
from ..._algorithms.gemm.tile import TILE_ROWS, Cursor, Lookup
from ..._lang import (
    LANES,
    Array,
    Flat,
    Strided,
    address_of,
    broadcast,
    compiled,
    inline,
    lane_max,
    lanes,
    like,
    load_vectors,
    maximum,
    scratch,
    span,
    store_vectors,
    strided_at,
    view_as,
)
from ..._runtime import Shape, ceil_div, empty, get_num_threads, kernel
from .contrast import MOST_CONTRAST
from .direct import FLOPS_PER_WORK
from .geometry import Axis, Window
from .packed import as_panels, multiply_panel, pack_filters, tap_offsets
from .winograd_transforms import Tiling, patch_line, result_line, transformed_filters

LEAST_CHANNELS, LEAST_TILES = 32, 12  # with fewer, the transforms or the larger weights cost the gain
TILES = 5 * TILE_ROWS  # per block: its patches and products share the second-level cache with a panel
GROWTH = 2.0**16  # bounds how far the transforms can enlarge a sum


class Job(NamedTuple):
    """An item is one of `parts` shares of the panels, on one of `blocks` runs of tiles."""

    tiling: Tiling
    blocks: int
    parts: int
    largest: float
    """The largest input that cannot overflow."""


def suits(geometry: Window, weight: Shape, shape: Shape) -> bool:
    """Whether this is the fastest path to the ``(N, H, W, out)`` result of this `shape`."""
    is_plain = all(
        axis._replace(padding=0) == Axis(3, 1, 0, 1) and axis.padding <= 2 for axis in geometry[:2]
    )
    tiles = shape[0] * ceil_div(shape[1], 4) * ceil_div(shape[2], 4)
    is_large = min(weight[:2]) >= LEAST_CHANNELS and tiles >= LEAST_TILES and min(shape[1:3]) >= 3
    return is_plain and geometry.groups == 1 and is_large


def pack(weight: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The arguments of `convolve` that stand for a finite `weight`."""
    gain = GROWTH * max(1.0, float(np.abs(weight).sum(axis=(1, 2, 3), dtype=np.float64).max()))
    transformed = as_panels(transformed_filters(weight))
    return float(np.finfo(weight.dtype).max) / gain, transformed, pack_filters(weight, 1)


@inline
def _place(tiling: Tiling, tile: int) -> tuple[int, int, int]:
    """A tile's image, and its first result's row and column."""
    strip, across = divmod(tile, tiling.across)
    return strip // tiling.down, strip % tiling.down * 4, across * 4


@compiled
def _read_patch(job: Job, x: Array, tile: int, patch: Array) -> int:
    """Copy a tile's inputs into the ``(6, 6, C)`` `patch`. Gives 1 if they are fit to be transformed."""
    (n, top, left), (_, height, width, channels) = _place(job.tiling, tile), x.shape
    top, left, high = top - job.tiling.top, left - job.tiling.left, broadcast(like(0, x))
    first, stop = max(-left, 0), min(6, width - left)
    for i in range(6):
        row, end = view_as(patch[i], (6 * channels,)), stop if 0 <= top + i < height else first
        source = view_as(x[n], (height, width * channels))
        for j in lanes(first * channels):
            row[j] = 0.0
        for j in lanes(first * channels, end * channels):
            row[j] = value = source[top + i, j + left * channels]
            high = maximum(high, abs(value))
        for j in lanes(end * channels, 6 * channels):
            row[j] = 0.0
    low = like(math.inf, x)
    for i in 2, 3:
        for k in 2, 3:
            pixel, peak = patch[min(i, height - top - 1), min(k, stop - 1)], broadcast(like(0, x))
            for j in lanes(channels):
                peak = maximum(peak, abs(pixel[j]))
            low = min(low, lane_max(peak))
    return int(lane_max(high) <= min(MOST_CONTRAST * low, job.largest))


@inline
def _transform_patch(patch: Array, columns: Array, target: Array, spacing: int) -> None:
    """Write a patch's 36 rows of channels to `target`, `spacing` apart."""
    channels, source, whole = patch.shape[2], view_as(patch, (patch.size,)), span(0, LANES)
    for c in lanes(channels):
        for j in range(6):
            line = patch_line(load_vectors(source, c + j * channels, 6 * channels, 6))
            store_vectors(columns, whole + j * LANES, 6 * LANES, line)
        for i in range(6):
            line = patch_line(load_vectors(columns, whole + 6 * i * LANES, LANES, 6))
            store_vectors(target, whole + (c.start + 6 * i * spacing), spacing, line)


@inline
def _transform_results(source: Array, spacing: int, columns: Array, bias: Array, y: Strided) -> None:
    """Turn 36 rows of products, `spacing` apart, into the ``(rows, columns, channels)`` results `y`."""
    whole = span(0, LANES)
    for c in lanes(y.shape[2]):
        for j in range(6):
            line = result_line(load_vectors(source, whole + (c.start + j * spacing), 6 * spacing, 6))
            store_vectors(columns, whole + j * LANES, 6 * LANES, line)
        for i in range(len(y)):
            line = result_line(load_vectors(columns, whole + 6 * i * LANES, LANES, 6))
            for j in range(4):
                if j < y.shape[1]:
                    y[i, j, c] = line[j] + bias[c]


@compiled
def _by_direct_sum(patch: Array, panel: Array, bias: Array, y: Strided) -> None:
    taps, corners, axis = scratch(len(panel), np.int64), scratch(4, np.int64), Axis(3, 1, 0, 1)
    tap_offsets(axis, axis, patch.shape[2], patch, taps)
    for j in range(4):
        corners[j] = j * patch.shape[2]
    for i in range(len(y)):
        a = Lookup(address_of(patch[i]), address_of(corners), address_of(taps))
        multiply_panel(y[i], a, panel, Cursor(address_of(bias), 0, 0), LANES, 1)


@kernel
def _convolve(
    lo: int,
    hi: int,
    job: Job,
    x: Array,
    transformed: Array,
    direct: Array,
    bias: Array,
    y: Array,
    epilogue: int,
    other: Flat,
) -> None:
    (panels, _, inputs, width), (_, height, across, outputs) = transformed.shape, y.shape
    tiles = len(x) * job.tiling.down * job.tiling.across
    most, row, wide = (
        ceil_div(tiles, job.blocks),
        ceil_div(inputs, LANES) * LANES,
        ceil_div(width, LANES) * LANES,
    )
    # A spare vector after each of the 36 matrices avoids cache set conflicts.
    patches, products = scratch((36, most * row + LANES), x), scratch((36, most * wide + LANES), x)
    patch, columns, is_fit = scratch((6, 6, inputs), x), scratch(36 * LANES, x), scratch(most, np.int64)
    starts, steps = scratch(most, np.int64), scratch(inputs, np.int64)
    for t in range(most):
        starts[t] = t * row
    for c in range(inputs):
        steps[c] = c
    for item in range(lo, hi):
        block, part = divmod(item, job.parts)
        first, count = (
            block * tiles // job.blocks,
            (block + 1) * tiles // job.blocks - block * tiles // job.blocks,
        )
        for t in range(count):
            is_fit[t] = _read_patch(job, x, first + t, patch)
            _transform_patch(patch, columns, view_as(patches, (patches.size,))[t * row :], patches.shape[1])
        for index in range(part * panels // job.parts, (part + 1) * panels // job.parts):
            left, filled = index * width, min(width, outputs - index * width)
            for f in range(36):
                a = Lookup(address_of(patches[f]), address_of(starts), address_of(steps))
                c = window(view_as(products[f], (most, wide)), 0, count, 0, width)
                multiply_panel(c, a, transformed[index, f], zeros_walk(), 0, ceil_div(count, TILE_ROWS))
            for t in range(count):
                n, i, j = _place(job.tiling, first + t)
                shape = min(4, height - i), min(4, across - j), filled
                tile = strided_at(address_of(y[n, i, j]) + left * item_bytes(y), shape, y.strides[1:], y)
                if is_fit[t]:
                    source = view_as(products, (products.size,))[t * wide :]
                    _transform_results(source, products.shape[1], columns, bias[left:], tile)
                else:
                    _read_patch(job, x, first + t, patch)
                    _by_direct_sum(patch, direct[index, 0], bias[left:], tile)
                for k in range(len(tile)):
                    apply_epilogue(epilogue, tile[k], y, other)


def convolve(
    geometry: Window,
    shape: Shape,
    x: Array,
    largest: float,
    transformed: Array,
    direct: Array,
    bias: Array,
    epilogue: int,
    other: Array,
) -> Array:
    """The ``(N, H, W, out)`` result of this `shape`, for channels-last images and filters from `pack`."""
    tiling = Tiling(
        ceil_div(shape[1], 4), ceil_div(shape[2], 4), geometry.down.padding, geometry.across.padding
    )
    tiles, threads, y = shape[0] * tiling.down * tiling.across, get_num_threads(), empty(shape, x)
    blocks, parts = ceil_div(tiles, TILES), 1
    if blocks < threads:
        parts = min(len(transformed), threads // blocks)
    else:
        blocks = min(tiles, ceil_div(blocks, threads) * threads)
    work = tiles * transformed.size // (FLOPS_PER_WORK * blocks * parts)
    job = Job(tiling, blocks, parts, largest)
    _convolve.over(blocks * parts, work, job, x, transformed, direct, bias, y, epilogue, other)
    return y
