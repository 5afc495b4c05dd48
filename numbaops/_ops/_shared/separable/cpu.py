"""Separable maps on the CPU, a band of rows at a time, with the intermediate image in cache.

Combining rows is plain vector arithmetic. Combining columns takes a permute or a gather per tap,
so it runs on whichever side has fewer rows.
"""

import numpy as np

from ...._lang import (
    LANES,
    Array,
    address_of,
    any_lane,
    compiled,
    end_streaming,
    finish,
    gather,
    inline,
    lane_totals,
    lanes,
    like,
    mean_of_halved,
    permute,
    permutes_quickly,
    prefetch,
    scalar_sum,
    scratch,
    select,
    span,
    stream_store,
    streams_rows,
    transpose_into,
    vector_sum,
    view_as,
)
from ...._runtime import ceil_div, kernel
from .taps import Taps, tap_weight

BAND_ELEMENTS = 1 << 12
AHEAD = 4096  # bytes. The hardware does not follow short rows that are read in turns
TINY_SIDE, PLANES = 16, 2 * LANES
MAX_DENSE_WIDTH = 32  # a wider window has no table of weights, and is summed one target at a time
SAFE_WIDTH = 4  # the rounded weights of a wider mean can carry the very largest numbers out of range


@inline
def _has_infinity(y: Array) -> bool:
    flat = view_as(y, (y.size,))
    for j in lanes(y.size):
        if any_lane(abs(flat[j]) == like(np.inf, y)):
            return True
    return False


@inline
def _redo_infinities(taps: Taps, x: Array, first_source: int, y: Array, first_target: int) -> None:
    """Sum the infinite results of `_map_down` again, from halved terms."""
    for i in range(y.shape[0]):
        target = first_target + i
        for j in range(y.shape[1]):
            if abs(y[i, j]) == np.inf:
                half = scalar_sum(x)
                for s in range(taps.bounds[0, target], taps.bounds[1, target]):
                    half += like(0.5 * tap_weight(taps, target, s), x) * x[s - first_source, j]
                y[i, j] = mean_of_halved(finish(half))


@inline
def _combine_rows(count: int, weights: Array, x: Array, top: int, y: Array, streaming: bool) -> None:
    for j in lanes(y.size):
        total = vector_sum(x)
        for k in range(count):
            prefetch(address_of(x[top + k]) + j.start * x.itemsize + AHEAD)
            total += weights[k] * x[top + k, j]
        stream_store(y, j, lane_totals(total), streaming)


@compiled
def _map_down(
    taps: Taps, weights: Array, x: Array, first_source: int, y: Array, first_target: int, streaming: bool
) -> None:
    """`x` and `y` are bands of rows, which start at these rows of their images."""
    for i in range(y.shape[0]):
        start = taps.bounds[0, first_target + i]
        count, top = taps.bounds[1, first_target + i] - start, start - first_source
        for k in range(count):
            weights[k] = tap_weight(taps, first_target + i, start + k)
        if count == 1:  # the usual counts are spelled out, so that their loops unroll
            _combine_rows(1, weights, x, top, y[i], streaming)
        elif count == 2:
            _combine_rows(2, weights, x, top, y[i], streaming)
        elif count == 4:
            _combine_rows(4, weights, x, top, y[i], streaming)
        else:
            _combine_rows(count, weights, x, top, y[i], streaming)
    if taps.width > SAFE_WIDTH and not taps.transposed and _has_infinity(y):
        _redo_infinities(taps, x, first_source, y, first_target)


@inline
def _tabulate(taps: Taps, places: Array, weights: Array) -> bool:
    """Lay the taps out by lane: each target's first source after that of its vector, count and weights.

    Gives whether the first sources of every vector lie within two vectors.
    """
    near = True
    for t in range(places.shape[1]):
        offset = count = 0
        if t < taps.bounds.shape[1]:
            offset = taps.bounds[0, t] - taps.bounds[0, t - t % LANES]
            count = taps.bounds[1, t] - taps.bounds[0, t]
        places[0, t], places[1, t] = offset, count
        near &= offset < 2 * LANES
        for k in range(weights.shape[0]):
            weights[k, t] = tap_weight(taps, t, taps.bounds[0, t] + k) if k < count else 0.0
    return near


@inline
def _combine_columns(
    width: int, near: bool, taps: Taps, places: Array, weights: Array, x: Array, y: Array
) -> None:
    flat = view_as(x, (x.size,))
    for j in lanes(y.shape[1]):
        whole, first = span(j.start, LANES), taps.bounds[0, j.start]
        offsets, counts = places[0, whole], places[1, whole]
        for i in range(y.shape[0]):
            start, total = i * x.shape[1] + first, like(0.0, x)
            prefetch(address_of(x) + (start + x.size) * x.itemsize)  # the next band
            if near and start + width + 2 * LANES <= x.size:  # lanes from the next row are dropped
                for k in range(width):
                    low, high = flat[span(start + k, LANES)], flat[span(start + k + LANES, LANES)]
                    total += weights[k, whole] * select(k < counts, permute(low, high, offsets), 0.0)
            else:
                for k in range(width):
                    total += weights[k, whole] * gather(flat[start:], offsets + k, k < counts)
            y[i, j] = total


@compiled
def _map_across(taps: Taps, near: bool, places: Array, weights: Array, x: Array, y: Array) -> None:
    if taps.width > MAX_DENSE_WIDTH:
        for i in range(y.shape[0]):
            for t in range(y.shape[1]):
                total = scalar_sum(x)
                for s in range(taps.bounds[0, t], taps.bounds[1, t]):
                    total += tap_weight(taps, t, s) * x[i, s]
                y[i, t] = finish(total)
    elif not (near and permutes_quickly(x)):
        _combine_columns(taps.width, False, taps, places, weights, x, y)
    elif taps.width == 1:
        _combine_columns(1, True, taps, places, weights, x, y)
    elif taps.width == 2:
        _combine_columns(2, True, taps, places, weights, x, y)
    elif taps.width == 4:
        _combine_columns(4, True, taps, places, weights, x, y)
    else:
        _combine_columns(taps.width, True, taps, places, weights, x, y)
    if taps.width > SAFE_WIDTH and not taps.transposed and _has_infinity(y):
        _redo_infinities(taps, x.T, 0, y.T, 0)


@kernel
def _map_bands(lo: int, hi: int, down: Taps, across: Taps, x: Array, y: Array, band: int) -> None:
    (_, height, width), (_, out_height, out_width) = x.shape, y.shape
    places = scratch((2, ceil_div(out_width, LANES) * LANES), np.int32)
    across_weights = scratch((across.width if across.width <= MAX_DENSE_WIDTH else 0, places.shape[1]), x)
    near = _tabulate(across, places, across_weights)
    down_weights, bands = scratch(down.width, x), ceil_div(out_height, band)

    across_first, most_rows = out_height > height, 0
    for top in range(0, out_height, band):
        most_rows = max(most_rows, down.bounds[1, min(top + band, out_height) - 1] - down.bounds[0, top])
    between = scratch((most_rows, out_width) if across_first else (band, width), x)
    streaming = streams_rows(y, out_width, between) and down.width <= SAFE_WIDTH

    for item in range(lo, hi):
        plane, top = item // bands, item % bands * band
        rows = y[plane][top : top + band]
        if across_first:
            start, stop = down.bounds[0, top], down.bounds[1, top + len(rows) - 1]
            _map_across(across, near, places, across_weights, x[plane][start:stop], between[: stop - start])
            _map_down(down, down_weights, between, start, rows, top, streaming)
        else:
            _map_down(down, down_weights, x[plane], 0, between[: len(rows)], top, False)
            _map_across(across, near, places, across_weights, between, rows)
    end_streaming()


@kernel
def _map_tiny_planes(lo: int, hi: int, down: Taps, across: Taps, x: Array, y: Array) -> None:
    """An item is `PLANES` planes, with one in each lane. Both axes then combine rows."""
    (planes, height, width), (_, out_height, out_width) = x.shape, y.shape
    pixels, results = scratch((height * width, PLANES), x), scratch((out_height, out_width, PLANES), x)
    between, weights = scratch((out_height, width, PLANES), x), scratch(max(down.width, across.width), x)
    source, target = view_as(x, (planes, height * width)), view_as(y, (planes, out_height * out_width))
    for first in range(lo * PLANES, hi * PLANES, PLANES):
        transpose_into(source[first : first + PLANES], pixels)
        rows = view_as(pixels, (height, width * PLANES))
        _map_down(down, weights, rows, 0, view_as(between, (out_height, width * PLANES)), 0, False)
        for i in range(out_height):
            _map_down(across, weights, between[i], 0, results[i], 0, False)
        transpose_into(view_as(results, (out_height * out_width, PLANES)), target[first : first + PLANES])


@inline
def map_planes(down: Taps, across: Taps, x: Array, y: Array) -> None:
    (batch, channels, height, width), (_, _, out_height, out_width) = x.shape, y.shape
    planes = batch * channels
    source, target = x.reshape((planes, height, width)), y.reshape((planes, out_height, out_width))
    if planes >= PLANES and max(height, width, out_height, out_width) <= TINY_SIDE:
        cost = 4 * PLANES * (height * width + out_height * out_width)
        return _map_tiny_planes.over(ceil_div(planes, PLANES), cost, down, across, source, target)
    band = min(out_height, max(8, BAND_ELEMENTS // max(width, out_width)))
    bands = ceil_div(out_height, band)
    cost = (height * (width + LANES) + 2 * out_height * (out_width + LANES)) // bands
    _map_bands.over(planes * bands, cost, down, across, source, target, band)
