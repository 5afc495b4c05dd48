"""Convolution on the CPU as plain matrix products, with a row for each place of the window.

Its vectors run along channels and the rows of many images share a product, so it suits images of
a few pixels, and strides so long that a `band` would be all gathers.
"""

import numpy as np

from ..._algorithms.gemm import matrix_product
from ..._algorithms.gemm.panels import window as submatrix
from ..._dispatch.front import Shape, empty
from ..._lang import LANES, Array, inline, lanes, scratch, transpose_into, view_as
from ..._runtime import ceil_div, kernel
from .geometry import POINT, Window

ELEMENTS = 1 << 20  # in the rows that are unfolded at one time,
LEAST_ROWS = 256  # unless so few would not pay for reading the weights

_POINT = Window(POINT, POINT, 1)


@inline
def _move(
    folds: bool, window: Window, places: Shape, place: int, images: Array, channels: Shape, row: Array
) -> None:
    """Copy a range of the `channels` under one `place` of the window into `row`, or add them back."""
    (down, across, _), (_, count, height, width) = window, images.shape
    n, pixel = divmod(place, places[0] * places[1])
    top, left = divmod(pixel, places[1])
    planes, area = view_as(images[n], (count, height * width)), down.taps * across.taps
    for u in range(down.taps):
        y = top * down.stride + u * down.dilation - down.padding
        for v in range(across.taps):
            x = left * across.stride + v * across.dilation - across.padding
            inside, at = 0 <= y < height and 0 <= x < width, np.uint64(y * width + x)
            for c in range(channels[0], channels[1]):
                column = np.uint64(c * area + u * across.taps + v)
                if not folds:
                    row[column] = planes[np.uint64(c), at] if inside else 0
                elif inside:
                    planes[np.uint64(c), at] += row[column]


@kernel
def _unfold(lo: int, hi: int, window: Window, places: Shape, first: int, images: Array, rows: Array) -> None:
    for r in range(lo, hi):
        _move(False, window, places, first + r, images, (0, images.shape[1]), rows[r])


@kernel
def _fold(lo: int, hi: int, window: Window, places: Shape, first: int, images: Array, rows: Array) -> None:
    """Add im2col rows back into the images. An item is a channel, so overlapping windows add in order."""
    for r in range(len(rows)):
        _move(True, window, places, first + r, images, (lo, hi), rows[r])


@kernel
def _transpose_pixels(lo: int, hi: int, folds: bool, first: int, images: Array, rows: Array) -> None:
    """`_unfold` or `_fold` for a window of one pixel. An item is `LANES` channels."""
    (count, channels, height, width), area = images.shape, images.shape[2] * images.shape[3]
    planes, turned = (
        view_as(images, (count, channels, height * width)),
        scratch((LANES, min(area, len(rows))), images),
    )
    for n in range(first // area, ceil_div(first + len(rows), area)):
        start, stop = max(first, n * area), min(first + len(rows), n * area + area)
        for c in range(lo * LANES, hi * LANES, LANES):
            pixels = submatrix(planes[n], c, min(LANES, channels - c), start - n * area, stop - start)
            own = submatrix(rows, start - first, stop - start, c, len(pixels))
            if not folds:
                transpose_into(pixels, own)
                continue
            transpose_into(own, submatrix(turned, 0, len(pixels), 0, stop - start))
            for i in range(len(pixels)):
                for j in lanes(stop - start):
                    planes[n, c + i, j + (start - n * area)] += turned[i, j]


@inline
def _transfer(folds: bool, window: Window, places: Shape, first: int, images: Array, rows: Array) -> None:
    """Unfold the `images` into `rows`, from the place `first` on, or add those back."""
    is_point = window.down[:3] == (1, 1, 0) and window.across[:3] == (1, 1, 0) and places == images.shape[2:]
    if is_point and 2 * places[0] * places[1] >= LANES:
        _transpose_pixels.over(
            ceil_div(images.shape[1], LANES), 2 * LANES * len(rows), folds, first, images, rows
        )
    elif folds:
        _fold.over(images.shape[1], 4 * rows.size // images.shape[1], window, places, first, images, rows)
    else:
        _unfold.over(len(rows), 4 * rows.shape[1], window, places, first, images, rows)


@kernel
def _start(lo: int, hi: int, bias: Array, planes: Array) -> None:
    for plane in range(lo, hi):
        value = bias[plane % bias.size] if bias.size else 0
        for j in lanes(planes.shape[1]):
            planes[plane, j] = value


@inline
def _rows(window: Window, places: Shape, first: int, count: int, images: Array) -> Array:
    rows = empty((count, images.shape[1] * window.down.taps * window.across.taps), images)
    _transfer(False, window, places, first, images, rows)
    return rows


@inline
def _step(total: int, matrix: Array) -> int:
    """How many of the `total` rows of the im2col matrix to unfold at a time."""
    return ceil_div(total, ceil_div(total, max(LEAST_ROWS, ELEMENTS // max(matrix.shape))))


@inline
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array, y: Array) -> None:
    """See `direct.convolve`. There is one group, and `weight` is not empty."""
    matrix = weight.reshape((len(weight), weight.size // len(weight)))
    reading, writing, places = (_POINT, window, x.shape[2:]) if transposed else (window, _POINT, y.shape[2:])
    planes, total = y.shape[0] * y.shape[1], len(x) * places[0] * places[1]
    _start.over(planes, y.size // planes + 16, bias, y.reshape((planes, y.size // planes)))
    step = _step(total, matrix)
    for first in range(0, total, step):
        rows = _rows(reading, places, first, min(step, total - first), x)
        products = empty((len(rows), matrix.size // rows.shape[1]), x)
        if transposed:
            matrix_product(rows, matrix, products)
        else:
            matrix_product(rows, matrix.T, products)
        _transfer(True, writing, places, first, y, products)


@inline
def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> None:
    """See `direct_weight.weight_gradient`. There is one group."""
    matrix, places = dweight.reshape((len(dweight), dweight.size // len(dweight))), grad.shape[2:]
    total = grad.size // grad.shape[1]
    step = _step(total, matrix)
    for first in range(0, total, step):
        count = min(step, total - first)
        upstream, rows = _rows(_POINT, places, first, count, grad), _rows(window, places, first, count, x)
        matrix_product(upstream.T, rows, matrix, 1.0, 1.0 if first else 0.0)
