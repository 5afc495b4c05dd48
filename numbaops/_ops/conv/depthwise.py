"""Depthwise convolution of small images on the CPU, with a channel in each lane.

A block of `LANES` planes is transposed, so that every pixel is one vector whatever the stride and the width.
A table gives the pixel under each tap of each window. That of the padding is one past the last.
"""

import numpy as np

from ..._lang import LANES, Array, compiled, inline, plus_run, scratch, span, transpose_into, view_as
from ..._runtime import Shape, ceil_div, kernel
from .geometry import Window
from .partial_sums import ITEMS, add_parts

MOST_PIXELS, MOST_TAPS = 4096, 64  # the transposed block and the table stay in the second-level cache
RUN = 32  # pixels in a plain sum


@inline
def suits(window: Window, weight: Shape, image: Shape, places: Shape) -> bool:
    is_depthwise = window.groups == weight[0] >= LANES // 2 and weight[1] == 1
    most = MOST_PIXELS if window.across.stride > 1 else MOST_PIXELS // 4  # the band suits long, dense rows
    return (
        is_depthwise
        and max(image[2] * image[3], places[2] * places[3]) <= most
        and weight[2] * weight[3] <= MOST_TAPS
    )


@compiled
def _list_pixels(window: Window, image: Shape, columns: int, table: Array) -> None:
    (down, across, _), (_, _, height, width) = window, image
    for i in range(len(table) // columns):
        for u in range(down.taps):
            row = i * down.stride + u * down.dilation - down.padding
            for v in range(across.taps):
                for j in range(columns):
                    column = j * across.stride + v * across.dilation - across.padding
                    inside = 0 <= row < height and 0 <= column < width
                    table[i * columns + j, u * across.taps + v] = (
                        row * width + column if inside else height * width
                    )


@inline
def _block(x: Array, item: int) -> Array:
    """An item's channels of an image, as a matrix with a plane in each row."""
    n, block = divmod(item, ceil_div(x.shape[1], LANES))
    return view_as(x[n], (x.shape[1], x.shape[2] * x.shape[3]))[block * LANES : (block + 1) * LANES]


@inline
def _fill(x: Array, value: Array) -> None:
    for i in range(len(x)):
        x[i, span(0, LANES)] = value


@kernel
def _convolve(
    lo: int, hi: int, transposed: bool, table: Array, x: Array, weight: Array, bias: Array, y: Array
) -> None:
    (places, taps), whole = table.shape, span(0, LANES)
    source, target = (
        scratch((x.shape[2] * x.shape[3] + 1, LANES), x),
        scratch((y.shape[2] * y.shape[3] + 1, LANES), x),
    )
    filters, source[len(source) - 1, whole] = scratch((taps, LANES), x), 0.0
    for item in range(lo, hi):
        first = item % ceil_div(x.shape[1], LANES) * LANES
        start = bias[span(first, bias.size - first)]
        transpose_into(view_as(weight, (len(weight), taps))[first : first + LANES], filters)
        transpose_into(_block(x, item), source[:-1])
        if transposed:
            _fill(target, start)
            for o in range(places):
                for t in range(taps):
                    target[table[o, t], whole] += filters[t, whole] * source[o, whole]
        else:
            for o in range(places):
                total = start
                for t in range(taps):
                    total += filters[t, whole] * source[table[o, t], whole]
                target[o, whole] = total
        transpose_into(target[:-1], _block(y, item))


@kernel
def _weight_gradient(lo: int, hi: int, table: Array, x: Array, grad: Array, partial: Array) -> None:
    """An item is a block of channels, summed over one part's share of the batch."""
    (places, taps), whole, blocks = table.shape, span(0, LANES), ceil_div(x.shape[1], LANES)
    pixels, upstream = scratch((x.shape[2] * x.shape[3] + 1, LANES), x), scratch((places, LANES), x)
    high, low, pixels[len(pixels) - 1, whole] = scratch((taps, LANES), x), scratch((taps, LANES), x), 0.0
    for item in range(lo, hi):
        part, block = divmod(item, blocks)
        _fill(high, 0.0)
        _fill(low, 0.0)
        for n in range(part * len(x) // len(partial), (part + 1) * len(x) // len(partial)):
            transpose_into(_block(x, n * blocks + block), pixels[:-1])
            transpose_into(_block(grad, n * blocks + block), upstream)
            for first in range(0, places, RUN):
                for t in range(taps):
                    run = 0.0
                    for o in range(first, min(first + RUN, places)):
                        run += upstream[o, whole] * pixels[table[o, t], whole]
                    high[t, whole], low[t, whole] = plus_run(high[t, whole], low[t, whole], run)
        transpose_into(high, partial[part][block * LANES : (block + 1) * LANES])


@compiled
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array, y: Array) -> None:
    """See `cpu.convolve`. `y` is not empty, and `bias` is empty if there is none."""
    image, places = (y.shape, x.shape) if transposed else (x.shape, y.shape)
    table = scratch((places[2] * places[3], weight.size // len(weight)), np.uint32)
    _list_pixels(window, image, places[3], table)
    cost = LANES * (table.size + image[2] * image[3])
    _convolve.over(len(x) * ceil_div(x.shape[1], LANES), cost, transposed, table, x, weight, bias, y)


@compiled
def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> None:
    table = scratch((grad.shape[2] * grad.shape[3], dweight.size // len(dweight)), np.uint32)
    _list_pixels(window, x.shape, grad.shape[3], table)
    blocks = ceil_div(x.shape[1], LANES)
    partial = scratch((min(len(x), ceil_div(ITEMS, blocks)), len(dweight), table.shape[1]), x)
    cost = LANES * (table.size + x.shape[2] * x.shape[3]) * len(x) // len(partial)
    _weight_gradient.over(len(partial) * blocks, cost, table, x, grad, partial)
    add_parts(partial, dweight)
