"""Convolution by filters that are packed once, into channels-last results. `jit` uses it for frozen weights.

The sum is a matrix product of pixels by filters. Its left operand is never built: a tile finds the pixels
and their taps through tables of offsets. A dense layer is the case of one tap.
"""

from typing import NamedTuple

import numpy as np

from ..._algorithms.elementwise.epilogue import apply_epilogue
from ..._algorithms.gemm.panels import item_bytes, window, zeros_walk
from ..._algorithms.gemm.tile import TILE_ROWS, TILE_VECTORS, Cursor, Lookup, multiply_tile
from ..._lang import (
    CACHE_LINE,
    REGISTER_BYTES,
    Array,
    Flat,
    Strided,
    address_of,
    compiled,
    inline,
    lanes,
    scratch,
    strided_at,
)
from ..._runtime import Shape, aligned_empty, ceil_div, empty, get_num_threads, kernel
from .direct import FLOPS_PER_WORK
from .geometry import Axis, Window

DEPTH = 512  # of one pass: a tile's inputs stay in the first-level cache, and its panel in the second
BLOCK_ELEMENTS, BLOCK_ROWS = 1 << 16, (48, 96)  # the inputs of a block of pixels, and the bounds of its size
EPILOGUE_BYTES = 1 << 13  # results wait for their epilogue in the first-level cache


class Blocks(NamedTuple):
    """An item is one panel of filters on one of some `runs` of pixels."""

    runs: int
    by_panel: bool
    """Whether threads divide the panels between them, and not the pixels."""


def as_panels(matrices: np.ndarray) -> np.ndarray:
    """Cut ``(..., depth, columns)`` into equal panels of whole registers: ``(panels, ..., depth, width)``."""
    lanes, columns = REGISTER_BYTES // matrices.itemsize, matrices.shape[-1]
    count = ceil_div(columns, TILE_VECTORS * lanes)
    width = ceil_div(columns, count * lanes) * lanes
    panels = aligned_empty((count, *matrices.shape[:-1], width), matrices.dtype)
    for index, panel in enumerate(panels):
        part = matrices[..., index * width : (index + 1) * width]
        panel[..., : part.shape[-1]], panel[..., part.shape[-1] :] = part, 0
    return panels


def pack_filters(weight: np.ndarray, groups: int) -> np.ndarray:
    """``(out, in / groups, kh, kw)`` as ``(panels, groups, kh kw in / groups, width)``."""
    by_tap = weight.transpose(2, 3, 1, 0).reshape(-1, groups, len(weight) // groups)
    return as_panels(by_tap.transpose(1, 0, 2))


@compiled
def multiply_panel(c: Strided, a: Lookup, panel: Array, addend: Cursor, first_tile: int, tiles: int) -> None:
    """``c = a @ panel + addend``, for some of the `tiles` that use `panel`, from `first_tile` on.

    Weights come from memory, in the order that they are stored. So the first tiles share the work of
    prefetching the next panel.
    """
    depth, row_bytes = len(panel), panel.strides[0]
    share = max(CACHE_LINE, ceil_div(row_bytes, tiles))
    for i in range(0, len(c), TILE_ROWS):
        fetched = (first_tile + i // TILE_ROWS) * share
        ahead = Cursor(address_of(panel) + depth * (row_bytes + fetched), 0, share)
        multiply_tile(
            c,
            min(TILE_ROWS, len(c) - i),
            c.shape[1],
            depth,
            Lookup(a.address, a.row + 8 * i, a.step),
            Cursor(address_of(panel), 0, row_bytes),
            Cursor(address_of(c) + i * c.strides[0], c.strides[0], 0),
            Cursor(addend.address + i * addend.row, addend.row, 0),
            zeros_walk(),
            ahead if fetched < row_bytes else zeros_walk(),
            1.0,
            1.0,
        )


@inline
def tap_offsets(down: Axis, across: Axis, channels: int, x: Strided, offsets: Array) -> None:
    """Where each weight of a filter meets the ``(..., H, W, C)`` images `x`, from the window's corner."""
    rows, columns, step = x.strides[-3] // item_bytes(x), x.strides[-2] // item_bytes(x), x.strides[-1]
    for u in range(down.taps):
        for v in range(across.taps):
            tap = offsets[(u * across.taps + v) * channels :]
            for c in range(channels):
                tap[c] = (
                    u * down.dilation * rows + v * across.dilation * columns + c * (step // item_bytes(x))
                )


@inline
def _corner_offsets(geometry: Window, x: Strided, size: Shape, first: int, offsets: Array) -> None:
    """Where the windows of the results' pixels start in `x`, from pixel `first` on."""
    down, across = geometry.down.stride * x.strides[1], geometry.across.stride * x.strides[2]
    rest, j = divmod(first, size[1])
    n, i = divmod(rest, size[0])
    done = 0
    while done < len(offsets):
        run, start = offsets[done : done + size[1] - j], n * x.strides[0] + i * down + j * across
        for k in range(len(run)):
            run[k] = (start + k * across) // item_bytes(x)
        done, j = done + len(run), 0
        n, i = (n, i + 1) if i + 1 < size[0] else (n + 1, 0)


@kernel
def _convolve(
    lo: int,
    hi: int,
    geometry: Window,
    blocks: Blocks,
    x: Strided,
    panels: Array,
    bias: Array,
    y: Array,
    epilogue: int,
    other: Flat,
) -> None:
    (count, groups, depth, width), size = panels.shape, item_bytes(y)
    inputs, outputs, pixels = x.shape[3] // groups, y.shape[3] // groups, y.size // y.shape[3]
    tiles, passes = ceil_div(pixels, TILE_ROWS), ceil_div(depth, DEPTH)
    results = strided_at(address_of(y), (pixels, y.shape[3]), y.strides[2:], y)
    taps, corners = scratch(depth, np.int64), scratch(ceil_div(tiles, blocks.runs) * TILE_ROWS, np.int64)
    tap_offsets(geometry.down, geometry.across, inputs, x, taps)
    step, length = EPILOGUE_BYTES // (width * size * TILE_ROWS) * TILE_ROWS, ceil_div(depth, passes)
    known = top = rows = -1
    for item in range(lo, hi):
        block, column = divmod(item, blocks.runs)[::-1] if blocks.by_panel else divmod(item, count * groups)
        if block != known:
            known, top = block, block * tiles // blocks.runs * TILE_ROWS
            rows = min((block + 1) * tiles // blocks.runs * TILE_ROWS, pixels) - top
            _corner_offsets(geometry, x, y.shape[1:3], top, corners[:rows])
        index, group = divmod(column, groups)
        left, source = group * outputs + index * width, address_of(x) + group * inputs * x.strides[3]
        for front in range(0, depth, length):
            panel = panels[index, group, front : front + length]
            for i in range(0, rows, step):
                c = window(results, top + i, min(step, rows - i), left, min(width, outputs - index * width))
                a = Lookup(source, address_of(corners) + 8 * i, address_of(taps) + 8 * front)
                addend = Cursor(address_of(c), c.strides[0], 0)
                if front == 0:
                    addend = Cursor(address_of(bias) + left * size, 0, 0)
                multiply_panel(c, a, panel, addend, i // TILE_ROWS, ceil_div(rows, TILE_ROWS))
                if front + length >= depth:
                    apply_epilogue(epilogue, c, y, other)


@kernel
def _pad(lo: int, hi: int, planes: Array, top: int, left: int, padded: Array) -> None:
    (_, height, width), (_, rows, columns) = planes.shape, padded.shape
    plane, i = divmod(lo, rows)
    for _ in range(lo, hi):
        row, inside = padded[plane, i], width if 0 <= i - top < height else 0
        for j in lanes(left):
            row[j] = 0.0
        for j in lanes(inside):
            row[j + left] = planes[plane, i - top, j]
        for j in lanes(left + inside, columns):
            row[j] = 0.0
        plane, i = (plane, i + 1) if i + 1 < rows else (plane + 1, 0)


def _padded_length(axis: Axis, length: int, results: int) -> int:
    return max(axis.padding + length, (results - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1)


def _with_padding(geometry: Window, size: Shape, x: Array, channels_last: bool) -> Array:
    """`x` inside its zeros, with its layout, but indexed as ``(N, H, W, C)``."""
    n, height, width, channels = x.shape if channels_last else x.transpose(0, 2, 3, 1).shape
    rows, columns = (
        _padded_length(geometry.down, height, size[0]),
        _padded_length(geometry.across, width, size[1]),
    )
    if (rows, columns) != (height, width):
        planes, pixel = (n, channels) if channels_last else (n * channels, 1)
        padded = empty((planes, rows, columns * pixel), x)
        before = geometry.down.padding, geometry.across.padding * pixel
        _pad.over(planes * rows, 2 * columns * pixel, x.reshape((planes, height, -1)), *before, padded)
        x = padded.reshape((n, rows, columns, channels) if channels_last else (n, channels, rows, columns))
    return x if channels_last else x.transpose(0, 2, 3, 1)


def _blocks(pixels: int, inputs: int, panels: Array) -> Blocks:
    """Threads divide the larger operand, so that they read only the smaller one twice."""
    columns, threads = panels.shape[0] * panels.shape[1], get_num_threads()
    count = ceil_div(pixels, min(max(BLOCK_ELEMENTS // inputs, BLOCK_ROWS[0]), BLOCK_ROWS[1]))
    if panels.size > pixels * inputs and columns >= threads:
        count = ceil_div(pixels, 4 * BLOCK_ROWS[1])
        if count * columns % threads == 0 or count * columns > 8 * threads:
            return Blocks(count, True)
    return Blocks(min(ceil_div(count, threads) * threads, ceil_div(pixels, TILE_ROWS)), False)


def convolve(
    geometry: Window,
    shape: Shape,
    channels_last: bool,
    x: Array,
    panels: Array,
    bias: Array,
    epilogue: int,
    other: Array,
) -> Array:
    """The ``(N, H, W, out)`` result of this `shape`. `x` is ``(N, H, W, C)`` or ``(N, C, H, W)``."""
    y, x = empty(shape, x), _with_padding(geometry, shape[1:3], x, channels_last)
    blocks = _blocks(y.size // shape[3], x.shape[3], panels)
    items = blocks.runs * panels.shape[0] * panels.shape[1]
    work = (y.size + 4 * shape[3]) * (panels.shape[2] + 16) // (FLOPS_PER_WORK * items)
    _convolve.over(items, work + 1, geometry, blocks, x, panels, bias, y, epilogue, other)
    return y
