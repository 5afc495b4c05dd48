"""3×3 convolution at stride 1 on the CPU, with a quarter of the multiplications.

Between the transforms lie 36 independent matrix products. The transforms mix a whole patch, so a
NaN, or the rounding error of a huge value, reaches results whose windows do not hold it. Each
routine therefore reports non-finite results and images of high `contrast`, and its caller turns to
the direct path for those.
"""

import math

import numpy as np

from ..._algorithms.gemm.panels import as_panels, multiply_panels
from ..._algorithms.gemm.panels import window as submatrix
from ..._lang import LANES, Array, compiled, inline, scratch, view_as
from ..._runtime import Shape, ceil_div, kernel, thread_count
from .contrast import has_high_contrast, measure_peaks
from .direct import FLOPS_PER_WORK
from .geometry import Window
from .partial_sums import add_parts, part_count, parts_or_total, parts_shape
from .winograd_transforms import (
    CHANNELS,
    Tiling,
    filters_to_slab,
    images_to_slab,
    slab_shape,
    slab_to_filters,
    slab_to_images,
)

TILES = 32  # per block: its slabs share the second-level cache with one of filters
MORE_TILES = 64  # per block that transforms the filters for itself, to spread that cost
GRADIENT_TILES = 48  # per block of the weight gradient, where they are the depth of the products
SHARING_TILES = 160  # from this many tiles on, the filters are transformed once for all blocks,
SHARED_SLABS = 16  # if they fit in this many slabs
SLAB_WORK = 36 * CHANNELS * CHANNELS // FLOPS_PER_WORK  # per tile

ACCURATE, HIGH_CONTRAST, NON_FINITE = range(3)
"""What a routine reports of its results."""


@inline
def tiling_of(window: Window, transposed: bool, output: Shape) -> Tiling:
    """The tiles that cover results of the shape `output`."""
    top, left = window.down.padding, window.across.padding
    if transposed:
        top, left = 2 - top, 2 - left
    return Tiling(ceil_div(output[2], 4), ceil_div(output[3], 4), top, left)


@compiled
def _multiply_slabs(
    a: Array, b: Array, c: Array, shape: tuple[int, int, int], transposes_a: bool, adds: bool
) -> None:
    """The 36 products of `shape`, which is (rows, depth, columns). They fill whole vectors."""
    rows, depth, columns = shape[0], shape[1], ceil_div(shape[2], LANES) * LANES
    for f in range(36):
        if transposes_a:
            left = submatrix(view_as(a[f], (depth, CHANNELS)), 0, depth, 0, rows).T
        else:
            left = submatrix(view_as(a[f], (rows, CHANNELS)), 0, rows, 0, depth)
        panels = as_panels(submatrix(view_as(b[f], (depth, CHANNELS)), 0, depth, 0, columns))
        target = submatrix(view_as(c[f], (rows, CHANNELS)), 0, rows, 0, columns)
        if adds:
            multiply_panels(left, panels, target, target)
        else:
            multiply_panels(left, panels, target)


@inline
def _slabs(channels: int) -> int:
    return ceil_div(channels, CHANNELS)


@inline
def _filled(channels: int, slab: int) -> int:
    """How many of the `channels` lie in the slab numbered `slab`."""
    return min(CHANNELS, channels - slab * CHANNELS)


@inline
def _block_count(strips: int, tiling: Tiling, tiles: int) -> int:
    return ceil_div(strips, max(1, tiles // tiling.across))


@kernel
def _transform_filters(lo: int, hi: int, weight: Array, transposed: bool, shared: Array) -> None:
    for item in range(lo, hi):
        o, c = divmod(item, shared.shape[1])
        filters_to_slab(weight, transposed, c * CHANNELS, o * CHANNELS, shared[o, c])


@kernel
def _convolve(
    lo: int,
    hi: int,
    tiling: Tiling,
    transposed: bool,
    blocks: int,
    parts: int,
    x: Array,
    weight: Array,
    shared: Array,
    bias: Array,
    y: Array,
    ranges: Array,
    non_finite: Array,
) -> None:
    """An item is one of `parts` shares of the output channels, for one of `blocks` runs of strips."""
    strips, inputs, outputs = len(x) * tiling.down, x.shape[1], y.shape[1]
    patches = scratch((_slabs(inputs) + 1,) + slab_shape(ceil_div(strips, blocks) * tiling.across), x)
    products, own = patches[-1], scratch(slab_shape(0 if shared.size else CHANNELS), x)
    for item in range(lo, hi):
        block, part = divmod(item, parts)
        first, stop = block * strips // blocks, (block + 1) * strips // blocks
        for c in range(_slabs(inputs)):
            images_to_slab(x, False, c * CHANNELS, first, stop, tiling, patches[c])
        if part == block % parts:
            measure_peaks(x, first, stop, ranges)
        for o in range(part * _slabs(outputs) // parts, (part + 1) * _slabs(outputs) // parts):
            for c in range(_slabs(inputs)):
                if not shared.size:
                    filters_to_slab(weight, transposed, c * CHANNELS, o * CHANNELS, own)
                shape = (stop - first) * tiling.across, _filled(inputs, c), _filled(outputs, o)
                _multiply_slabs(
                    patches[c], shared[o, c] if shared.size else own, products, shape, False, c > 0
                )
            if slab_to_images(products, bias, o * CHANNELS, first, stop, tiling, y):
                non_finite[0] = 1


@compiled
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array, y: Array) -> int:
    """See `direct.convolve`. Returns `ACCURATE`, `HIGH_CONTRAST` or `NON_FINITE`."""
    tiling = tiling_of(window, transposed, y.shape)
    strips, inputs, outputs = len(x) * tiling.down, _slabs(x.shape[1]), _slabs(y.shape[1])

    shares = strips * tiling.across >= SHARING_TILES and inputs * outputs <= SHARED_SLABS
    shared = scratch((outputs if shares else 0, inputs) + slab_shape(CHANNELS), x)
    _transform_filters.over(len(shared) * inputs, 8 * SLAB_WORK, weight, transposed, shared)

    blocks, threads, parts = _block_count(strips, tiling, TILES if shares else MORE_TILES), thread_count(), 1
    if blocks < 4 * threads:  # so few that the threads must get equal numbers of items
        parts = 1 if shares else min(outputs, threads // math.gcd(blocks, threads))
        multiple = threads // math.gcd(parts, threads)
        blocks = min(strips, ceil_div(blocks, multiple) * multiple)
    ranges, non_finite = scratch((len(x), tiling.down, 2), x), scratch(1, np.int64)
    non_finite[0] = 0
    work = strips * tiling.across * inputs * outputs * SLAB_WORK // (blocks * parts)
    _convolve.over(
        blocks * parts,
        work,
        tiling,
        transposed,
        blocks,
        parts,
        x,
        weight,
        shared,
        bias,
        y,
        ranges,
        non_finite,
    )
    return NON_FINITE if non_finite[0] else HIGH_CONTRAST if has_high_contrast(ranges) else ACCURATE


@kernel
def _weight_gradient(
    lo: int,
    hi: int,
    tiling: Tiling,
    blocks: int,
    x: Array,
    grad: Array,
    partial: Array,
    ranges: Array,
    non_finite: Array,
) -> None:
    """An item is one slab of filters, summed over one part's share of the `blocks`."""
    strips, inputs, outputs, parts = len(x) * tiling.down, x.shape[1], grad.shape[1], len(partial)
    slabs = scratch((3,) + slab_shape(max(CHANNELS, ceil_div(strips, blocks) * tiling.across)), x)
    patches, tiles, sums = slabs[0], slabs[1], slabs[2]
    for item in range(lo, hi):
        rest, c = divmod(item, _slabs(inputs))
        part, o = divmod(rest, _slabs(outputs))
        rows, columns, start = _filled(inputs, c), _filled(outputs, o), part * blocks // parts
        for block in range(start, (part + 1) * blocks // parts):
            first, stop = block * strips // blocks, (block + 1) * strips // blocks
            images_to_slab(x, False, c * CHANNELS, first, stop, tiling, patches)
            images_to_slab(grad, True, o * CHANNELS, first, stop, tiling, tiles)
            # Of the items that read a block, one measures it.
            if block % (_slabs(inputs) * _slabs(outputs)) == o * _slabs(inputs) + c:
                measure_peaks(x, first, stop, ranges[0])
                measure_peaks(grad, first, stop, ranges[1])
            _multiply_slabs(
                patches, tiles, sums, (rows, (stop - first) * tiling.across, columns), True, block > start
            )
        if slab_to_filters(sums, submatrix(partial[part], o * CHANNELS, columns, 9 * c * CHANNELS, 9 * rows)):
            non_finite[0] = 1


@compiled
def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> int:
    """See `direct_weight.weight_gradient`. Returns what `convolve` does."""
    tiling = tiling_of(window, False, grad.shape)
    strips, items = len(x) * tiling.down, _slabs(x.shape[1]) * _slabs(grad.shape[1])
    blocks = _block_count(strips, tiling, GRADIENT_TILES)
    parts = part_count(items, blocks, grad)
    partial, non_finite = scratch(parts_shape(parts, dweight), x), scratch(1, np.int64)
    non_finite[0] = 0
    ranges = scratch((2, len(x), tiling.down, 2), x)
    work = strips * tiling.across * SLAB_WORK // parts
    _weight_gradient.over(
        items * parts, work, tiling, blocks, x, grad, parts_or_total(partial, dweight), ranges, non_finite
    )
    add_parts(partial, dweight)
    if non_finite[0]:
        return NON_FINITE
    return HIGH_CONTRAST if has_high_contrast(ranges[0]) or has_high_contrast(ranges[1]) else ACCURATE
