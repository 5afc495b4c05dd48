"""Windows that keep each channel apart, on channels-last images: depthwise convolution and max pooling.

A vector runs along the channels, so every stride and every size of image fills its lanes.
"""

from typing import Any

import numpy as np

from ..._algorithms.elementwise.epilogue import apply_epilogue
from ..._lang import (
    Array,
    Flat,
    Formula,
    Number,
    address_of,
    formula,
    inline,
    lanes,
    load_vectors,
    maximum,
    plus_products,
    scratch,
    specialized,
    store_vectors,
    strided_at,
    view_as,
)
from ..._runtime import Shape, aligned_empty, ceil_div, empty, kernel
from .geometry import Axis, Window

PIXELS = 6  # share each load of a weight, and hide the latency of each other's sums


def pack(weight: np.ndarray) -> np.ndarray:
    """``(C, 1, kh, kw)`` as ``(kh, kw, C)``."""
    by_tap = aligned_empty((*weight.shape[2:], len(weight)), weight.dtype)
    by_tap[...] = weight[:, 0].transpose(1, 2, 0)
    return by_tap


@formula
def _maxima(peaks: tuple[Number, ...], _: None, values: tuple[Number, ...]) -> tuple[Number, ...]:
    return tuple(map(maximum, peaks, values))


@inline
def _taps_inside(axis: Axis, position: int, length: int) -> tuple[int, int, int]:
    """Where a window starts, and the range of its taps that lie on the image."""
    start, first, stop = position * axis.stride - axis.padding, 0, axis.taps
    while first < stop and start + first * axis.dilation < 0:
        first += 1
    while first < stop and start + (stop - 1) * axis.dilation >= length:
        stop -= 1
    return start, first, stop


@specialized
def _sliding(combine: Formula) -> Any:
    """A kernel of ``totals = combine(totals, weight, values)`` at each tap. Pooling has no weight."""

    @kernel
    def slide(
        lo: int,
        hi: int,
        geometry: Window,
        x: Array,
        weight: Flat,
        initial: Array,
        y: Array,
        epilogue: int,
        other: Flat,
    ) -> None:
        (down, across, _), (_, height, width, channels), columns = geometry, x.shape, y.shape[2]
        source, step = view_as(x, (x.size,)), across.stride * channels
        # The windows of the results from `inner` to `outer` lie wholly between the image's sides.
        inner = ceil_div(across.padding, across.stride)
        outer = min(
            columns, ceil_div(width + across.padding - (across.taps - 1) * across.dilation, across.stride)
        )
        taps = scratch((down.taps * across.taps, 2), np.int64)
        for item in range(lo, hi):
            n, i = divmod(item, y.shape[1])
            top, first_row, last_row = _taps_inside(down, i, height)
            target, j, listed, count = view_as(y[n, i], (columns * channels,)), 0, (-1, -1), 0
            while j < columns:
                together = inner <= j < outer and outer - inner >= PIXELS
                j = min(j, outer - PIXELS) if together else j
                left, first, stop = _taps_inside(across, j, width)
                if listed != (first, stop):
                    listed, count = (first, stop), 0
                    for u in range(first_row, last_row):
                        for v in range(first, stop):
                            taps[count, 0] = (u * down.dilation * width + v * across.dilation) * channels
                            taps[count, 1], count = (u * across.taps + v) * channels, count + 1
                corner = ((n * height + top) * width + left) * channels
                if together:
                    for c in lanes(channels):
                        totals = load_vectors(initial, c, 0, PIXELS)
                        for t in range(count):
                            values = load_vectors(source, c + (corner + taps[t, 0]), step, PIXELS)
                            totals = combine(totals, weight[c + taps[t, 1]], values)
                        store_vectors(target, c + j * channels, channels, totals)
                else:
                    for c in lanes(channels):
                        total = (initial[c],)
                        for t in range(count):
                            total = combine(
                                total, weight[c + taps[t, 1]], (source[c + (corner + taps[t, 0])],)
                            )
                        target[c + j * channels] = total[0]
                j += PIXELS if together else 1
            apply_epilogue(epilogue, strided_at(address_of(target), y.shape[2:], y.strides[2:], y), y, other)

    return slide


def _slide(combine: Formula, geometry: Window, shape: Shape, x: Array, *rest: Any) -> Array:
    weight, initial, epilogue, other = rest
    y, work = empty(shape, x), shape[2] * shape[3] * (2 + geometry.down.taps * geometry.across.taps // 3)
    _sliding(combine).over(shape[0] * shape[1], work, geometry, x, weight, initial, y, epilogue, other)
    return y


def convolve(
    geometry: Window, shape: Shape, x: Array, weight: Array, bias: Array, epilogue: int, other: Array
) -> Array:
    """The ``(N, H, W, C)`` result of this `shape`, for a finite `weight` from `pack`."""
    return _slide(plus_products, geometry, shape, x, weight, bias, epilogue, other)


def max_pool(geometry: Window, shape: Shape, x: Array, lowest: Array, epilogue: int, other: Array) -> Array:
    """`convolve` with a maximum for the sum, and -inf for the bias."""
    return _slide(_maxima, geometry, shape, x, None, lowest, epilogue, other)
