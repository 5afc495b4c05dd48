"""The transforms of Winograd's F(4×4, 3×3), with a channel in each lane of a vector.

For a 6×6 patch ``d`` and a 3×3 filter ``w``, a 4×4 tile of results and the filter's gradient are::

    y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ d B)] A          dw = Gᵀ [(A grad Aᵀ) ⊙ (Bᵀ d B)] G

``A`` and ``G`` evaluate polynomials at 0, ±`NEAR`, ±`FAR` and ∞, and ``B`` interpolates them.
Reciprocal points keep the entries near 1, and so round less than ±1 and ±2 do.

Transformed values live in *slabs*: for each of the 36 products, a matrix of `CHANNELS` columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._algorithms.gemm.panels import window as submatrix
from ..._lang import (
    LANES,
    Array,
    Number,
    Strided,
    any_lane,
    compiled,
    formula,
    inline,
    is_finite,
    lanes,
    load_vectors,
    scratch,
    span,
    store_vectors,
    transpose_into,
    view_as,
)

CHANNELS = 64
NEAR, FAR = 0.625, 1.6

Line = tuple[Number, ...]

# G's row for a point is divided by the product of that point's distances to the other finite ones.
_SCALES = 0.5 / (NEAR**2 * (NEAR**2 - FAR**2)), 0.5 / (FAR**2 * (FAR**2 - NEAR**2))


class Tiling(NamedTuple):
    """An image's tiles, and the padding before them. A *strip* is a row of tiles, counted over the batch."""

    down: int
    across: int
    top: int
    left: int


def _both_signs(even: Number, odd: Number, point: float) -> Line:
    return even + point * odd, even - point * odd


@formula
def patch_line(d: Line) -> Line:
    """``Bᵀ d``."""
    squares = NEAR**2 + FAR**2
    near = _both_signs(d[4] - FAR**2 * d[2], d[3] - FAR**2 * d[1], NEAR)
    far = _both_signs(d[4] - NEAR**2 * d[2], d[3] - NEAR**2 * d[1], FAR)
    return d[0] + d[4] - squares * d[2], *near, *far, d[1] + d[5] - squares * d[3]


@formula
def result_line(m: Line) -> Line:
    """``Aᵀ m``."""
    near_sum, near_difference, far_sum, far_difference = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return (
        m[0] + near_sum + far_sum,
        NEAR * near_difference + FAR * far_difference,
        NEAR**2 * near_sum + FAR**2 * far_sum,
        m[5] + NEAR**3 * near_difference + FAR**3 * far_difference,
    )


@formula
def _gradient_line(g: Line) -> Line:
    """``A g``, for the first four of `g`."""
    near, far = (_both_signs(g[0] + p**2 * g[2], g[1] + p**2 * g[3], p) for p in (NEAR, FAR))
    return g[0], *near, *far, g[3]


def _filter_line(w: Line) -> Line:
    """``G w``."""
    near, far = (_both_signs(s * w[0] + s * p**2 * w[2], w[1], s * p) for p, s in zip((NEAR, FAR), _SCALES))
    return w[0], *near, *far, w[2]


def _filter_gradient_line(u: Line) -> Line:
    """``Gᵀ u``."""
    near, far = _SCALES
    near_sum, far_sum = u[1] + u[2], u[3] + u[4]
    return (
        u[0] + near * near_sum + far * far_sum,
        near * NEAR * (u[1] - u[2]) + far * FAR * (u[3] - u[4]),
        u[5] + near * NEAR**2 * near_sum + far * FAR**2 * far_sum,
    )


def _both_axes(transform: Callable[[Line], Line], square: Line, side: int) -> Line:
    columns = [transform(square[j::side]) for j in range(side)]
    return tuple(value for row in zip(*columns) for value in transform(row))


@formula
def _filter(w: Line) -> Line:
    return _both_axes(_filter_line, w, 3)


def transformed_filters(weight: np.ndarray) -> np.ndarray:
    """``G w Gᵀ`` for ``(out, in, 3, 3)`` filters, as ``(36, in, out)``. It is rounded only once."""
    taps = np.array(weight.reshape(*weight.shape[:2], 9).T, np.float64, order="C")
    return np.array(_both_axes(_filter_line, tuple(taps), 3), weight.dtype)


@formula
def _filter_gradient(u: Line) -> Line:
    return _both_axes(_filter_gradient_line, u, 6)


@formula
def _probed(probe: Number, values: Line) -> Number:
    """`probe` if all `values` are finite, else NaN."""
    return probe + 0.0 * sum(values[1:], values[0])


@inline
def slab_shape(rows: int) -> tuple[int, int]:
    """The shape of a slab. A spare vector after each of the 36 matrices avoids cache set conflicts."""
    return 36, rows * CHANNELS + LANES


@inline
def _flat(x: Array) -> Array:
    return view_as(x, (x.size,))


@inline
def _rows_of(image: Array, channel: int, top: int, bottom: int) -> Strided:
    """Those rows of up to `LANES` channels, as a matrix of channels by pixels."""
    channels, height, width = image.shape
    planes = view_as(image, (channels, height * width))
    return submatrix(planes, channel, min(LANES, channels - channel), top * width, (bottom - top) * width)


@compiled
def images_to_slab(
    images: Array, is_gradient: bool, channel: int, first: int, stop: int, tiling: Tiling, slab: Array
) -> None:
    """Transform the patches, or the tiles of a gradient, in the strips from `first` to `stop`."""
    _, channels, height, width = images.shape
    above, left, halo = (0, 0, 0) if is_gradient else (tiling.top, tiling.left, 2)
    pixels = scratch(((4 * min(stop - first, tiling.down) + 2) * width, LANES), images)
    columns = scratch((4 * tiling.across + 2) * 6 * LANES, images)  # a strip, transformed down its columns
    for j in lanes(columns.size):
        columns[j] = 0.0
    source, target, whole = _flat(pixels), _flat(slab), span(0, LANES)

    strip = first
    while strip < stop:
        n, row = divmod(strip, tiling.down)
        count, origin = min(tiling.down - row, stop - strip), 4 * row - above
        end = origin + 4 * count + halo
        top, bottom = max(origin, 0), min(end, height)
        for start, last in (origin, top), (bottom, end):
            for pixel in range((start - origin) * width, (last - origin) * width):
                pixels[pixel, whole] = 0.0
        for c in range(0, min(CHANNELS, channels - channel), LANES):
            inside = pixels[(top - origin) * width : (bottom - origin) * width]
            transpose_into(_rows_of(images[n], channel + c, top, bottom), inside)
            for k in range(count):
                for x in range(width):
                    line = load_vectors(source, whole + (4 * k * width + x) * LANES, width * LANES, 6)
                    line = _gradient_line(line) if is_gradient else patch_line(line)
                    store_vectors(columns, whole + (x + left) * 6 * LANES, LANES, line)
                for t in range(tiling.across):
                    tile = whole + (((strip - first + k) * tiling.across + t) * CHANNELS + c)
                    for i in range(6):
                        line = load_vectors(columns, whole + (24 * t + i) * LANES, 6 * LANES, 6)
                        line = _gradient_line(line) if is_gradient else patch_line(line)
                        store_vectors(target, tile + 6 * i * slab.shape[1], slab.shape[1], line)
        strip += count


@compiled
def slab_to_images(
    slab: Array, bias: Array, channel: int, first: int, stop: int, tiling: Tiling, images: Array
) -> int:
    """Transform those strips into results, plus `bias` if it has any. Gives 1 if any is not finite."""
    _, channels, height, width = images.shape
    pixels = scratch((4 * min(stop - first, tiling.down) * width, LANES), images)
    columns = scratch(4 * tiling.across * 6 * LANES, images)  # a strip, transformed along its rows
    source, target, whole, probe = _flat(slab), _flat(pixels), span(0, LANES), 0.0

    strip = first
    while strip < stop:
        n, row = divmod(strip, tiling.down)
        count = min(tiling.down - row, stop - strip)
        for c in range(0, min(CHANNELS, channels - channel), LANES):
            b = bias[span(channel + c, bias.size - channel - c)]
            for k in range(count):
                for t in range(tiling.across):
                    tile = whole + (((strip - first + k) * tiling.across + t) * CHANNELS + c)
                    for i in range(6):
                        line = load_vectors(source, tile + 6 * i * slab.shape[1], slab.shape[1], 6)
                        store_vectors(columns, whole + (24 * t + i) * LANES, 6 * LANES, result_line(line))
                for x in range(width):
                    y = result_line(load_vectors(columns, whole + 6 * x * LANES, LANES, 6))
                    probe = _probed(probe, y)
                    y = y[0] + b, y[1] + b, y[2] + b, y[3] + b
                    store_vectors(target, whole + (4 * k * width + x) * LANES, width * LANES, y)
            transpose_into(pixels, _rows_of(images[n], channel + c, 4 * row, min(4 * (row + count), height)))
        strip += count
    return int(any_lane(~is_finite(probe)))


@compiled
def filters_to_slab(
    weight: Array, transposed: bool, first_input: int, first_output: int, slab: Array
) -> None:
    """Transform filters into matrices of inputs by outputs. `transposed` swaps those and flips the taps."""
    rows, columns, _, _ = weight.shape
    inputs, outputs = (rows, columns) if transposed else (columns, rows)
    depth, count = min(CHANNELS, inputs - first_input), min(CHANNELS, outputs - first_output)
    taps, target, whole = scratch(9 * CHANNELS * LANES, weight), _flat(slab), span(0, LANES)
    # Either way, the outer loop runs over rows of `weight`, so that they are read in long runs.
    if transposed:
        for c in range(depth):
            # Reading on into the next filter makes whole squares, which transpose faster.
            length = max(LANES, 9) if first_input + c < rows - 1 else 9
            filters = submatrix(
                view_as(weight[first_input + c], (columns, 9)), first_output, count, 0, length
            )
            transpose_into(filters, view_as(taps, (length, CHANNELS)))
            for o in range(0, count, LANES):
                w = load_vectors(taps, whole + (8 * CHANNELS + o), -CHANNELS, 9)
                store_vectors(target, whole + (c * CHANNELS + o), slab.shape[1], _filter(w))
        return
    matrix = view_as(weight, (rows, 9 * columns))
    for o in range(0, count, LANES):
        filters = submatrix(matrix, first_output + o, min(LANES, count - o), 9 * first_input, 9 * depth)
        transpose_into(filters, view_as(taps, (9 * depth, LANES)))
        for c in range(depth):
            w = load_vectors(taps, whole + 9 * c * LANES, LANES, 9)
            store_vectors(target, whole + (c * CHANNELS + o), slab.shape[1], _filter(w))


@compiled
def slab_to_filters(slab: Array, dweight: Strided) -> int:
    """Transform a slab into a block of ``(outputs, 9 inputs)`` gradients. Gives 1 if any is not finite."""
    count, length = dweight.shape
    taps, source, whole, probe = scratch((length, LANES), slab), _flat(slab), span(0, LANES), 0.0
    for o in range(0, count, LANES):
        for c in range(length // 9):
            w = _filter_gradient(load_vectors(source, whole + (c * CHANNELS + o), slab.shape[1], 36))
            probe = _probed(probe, w)
            store_vectors(_flat(taps), whole + 9 * c * LANES, LANES, w)
        transpose_into(taps, submatrix(dweight, o, min(LANES, count - o), 0, length))
    return int(any_lane(~is_finite(probe)))
