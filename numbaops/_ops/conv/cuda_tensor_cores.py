"""Convolution on tensor cores. Images and filters are packed channels-last, so that copies are 16 bytes.

A block holds a tile of outputs by pixels, and copies the next slice of the depth while it multiplies one.
The weight's gradient is the same sum, with the batch in the place of the channels.
"""

import functools
from typing import Any

import numpy as np

from ..._algorithms.gemm.cuda_words import accumulator, clear, lane_offset, left_words, right_words
from ..._lang import Array, like
from ..._runtime import ceil_div
from ..._runtime.cuda import (
    BLOCK,
    QUAD,
    STEP,
    WARP,
    block_range,
    cuda,
    finish_copies,
    launch_blocks,
    start_copy,
    unravel,
)
from .cuda_phases import Phases, Sweeps, count_of, sweeps_in
from .geometry import Sweep

ROWS, COLUMNS = 64, 128
OWN = 32  # each of the eight warps has a square of this side
QUADS = 4  # of the depth, in one slice
PITCH = (QUADS + 1) * QUAD
SLICE = (ROWS + COLUMNS) * PITCH
BUFFERS = 2 * SLICE


@cuda.jit(device=True)
def _corner(down: Sweep, across: Sweep, images: Array, column: int) -> tuple[int, int, int]:
    """The image of a pixel, and where its window starts. One beyond the last repeats that."""
    n, i, j = unravel(column, down.length, across.length)
    return min(n, len(images) - 1), down.origin + i * down.stride, across.origin + j * across.stride


@cuda.jit(device=True)
def _start_pixel(tiles: Array, at: int, images: Array, corner: Any, tap: Any, is_inside: bool) -> None:
    row, column = corner[1] + tap[0], corner[2] + tap[1]
    is_inside &= 0 <= row < images.shape[1] and 0 <= column < images.shape[2]
    start_copy(tiles, at, images[corner[0], row * is_inside, column * is_inside], tap[2], is_inside)


@cuda.jit(device=True)
def _start_slice(tiles: Array, number: int, sweeps: Any, taps: Array, images: Array, corners: Any) -> None:
    """Each thread copies one quad of a filter's `taps`, and that of the two pixels at its `corners`."""
    (down, across), line, own = sweeps, cuda.threadIdx.x // QUADS, cuda.threadIdx.x % QUADS
    u, v, quad = unravel(number * QUADS + own, across.taps, taps.shape[2] // QUAD)
    at, is_inside, u = number % 2 * SLICE + line * PITCH + own * QUAD, u < down.taps, min(u, down.taps - 1)
    words = taps[down.first_tap + u * down.tap_step, across.first_tap + v * across.tap_step]
    start_copy(tiles, at, words, quad * QUAD, is_inside)
    tap = u * down.dilation, v * across.dilation, quad * QUAD
    _start_pixel(tiles, at + ROWS * PITCH, images, corners[0], tap, is_inside)
    _start_pixel(tiles, at + 2 * ROWS * PITCH, images, corners[1], tap, is_inside)


@functools.cache
def _kernel(name: str, resident: int) -> Any:
    """Registers are held to what lets so many blocks be `resident` on a multiprocessor."""
    add_product = accumulator(name)

    @cuda.jit(launch_bounds=(BLOCK, resident))
    def convolve_words(
        items: int,
        longest: Sweeps,
        phases: Phases,
        filters: Array,
        images: Array,
        bias: Array | None,
        y: Array,
    ) -> None:
        tiles, sums = cuda.shared.array(BUFFERS, np.uint32, 16), cuda.local.array((8, 4), np.float32)
        parts, groups, count, outputs, _, _ = y.shape
        warp, line = cuda.threadIdx.x // WARP, cuda.threadIdx.x // QUADS
        own_top, own_left = warp % 2 * OWN, warp // 2 * OWN
        tiles_across = (count * longest[0].length * longest[1].length + COLUMNS - 1) // COLUMNS
        for item in block_range(items):
            batch, tile_across, tile_down = unravel(item, tiles_across, (outputs + ROWS - 1) // ROWS)
            (phase, part, group), top, left = (
                unravel(batch, parts, groups),
                tile_down * ROWS,
                tile_across * COLUMNS,
            )
            down, across = sweeps = sweeps_in(longest, phases, phase)
            slices = (down.taps * across.taps * filters.shape[4] // QUAD + QUADS - 1) // QUADS
            taps, own_images = filters[group, min(top + line, outputs - 1)], images[group]
            corners = (
                _corner(down, across, own_images, left + line),
                _corner(down, across, own_images, left + line + ROWS),
            )
            first, stop = part * slices // parts, (part + 1) * slices // parts
            clear(sums, 8)
            for number in range(first - 1, stop):
                finish_copies()
                cuda.syncthreads()
                if number + 1 < stop:
                    _start_slice(tiles, number + 1, sweeps, taps, own_images, corners)
                if number < first:
                    continue
                for step in range(QUADS * QUAD // STEP):
                    front = number % 2 * SLICE + lane_offset(PITCH) + step * STEP
                    upper = left_words(tiles, front + own_top * PITCH, PITCH)
                    lower = left_words(tiles, front + (own_top + 16) * PITCH, PITCH)
                    for j in range(4):
                        b = right_words(tiles, front + (ROWS + own_left + 8 * j) * PITCH)
                        add_product(sums, 2 * j, upper, b)
                        add_product(sums, 2 * j + 1, lower, b)
            pixels = count * down.length * across.length
            for k in range(8):
                pixel = left + own_left + k // 2 * 8 + cuda.laneid % 4 * 2 + k % 2
                n, i, j = unravel(pixel, down.length, across.length)
                i, j = down.start + i * down.step, across.start + j * across.step
                for r in range(4):
                    output = top + own_top + r * 8 + cuda.laneid // 4
                    if pixel < pixels and output < outputs:
                        total = sums[k // 2 * 2 + r // 2, r % 2 * 2 + k % 2]
                        if bias is not None:
                            total += like(bias[group * outputs + output], total)
                        y[part, group, n, output, i, j] = total

    return convolve_words


def tile_count(groups: int, outputs: int, pixels: int) -> int:
    return groups * ceil_div(outputs, ROWS) * ceil_div(pixels, COLUMNS)


def convolve(
    name: str, sweeps: Sweeps, phases: Phases, filters: Array, images: Array, bias: Array, y: Array
) -> None:
    """`filters` and `images` are words, ``(groups, outputs or N, H, W, channels)``.

    `y` is ``(parts, groups, N, outputs, H, W)``. Each part gets the sum over a part of the depth.
    """
    parts, groups, count, outputs, _, _ = y.shape
    items = (
        count_of(phases) * parts * tile_count(groups, outputs, count * sweeps[0].length * sweeps[1].length)
    )
    kernel = _kernel(name, 2 if phases is None else 1)  # a phase's sweeps take registers
    launch_blocks(kernel, items, items, sweeps, phases, filters, images, bias, y)
