"""Max pooling on the CPU, with a window in each lane. The averages are separable maps."""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    address_of,
    broadcast,
    deinterleave,
    end_streaming,
    gather,
    inline,
    lane,
    lane_numbers,
    lanes,
    larger,
    like,
    mask_of,
    prefetch,
    scratch,
    smaller,
    span,
    stream_store,
    streams,
    transpose_into,
    update_argmax,
    view_as,
    within,
)
from ..._runtime import ceil_div, kernel
from . import halving
from .formulas import covered, first_of_best, window_maximum, with_earlier
from .windows import Windows, taps_inside

FEWEST_LANES = 4  # a row with fewer windows takes them one at a time
TINY_SIDE = 16
AHEAD = 4096  # bytes. The hardware does not follow the short runs that windows read from several rows
MOST_STAGED = 1 << 16


@inline
def _strided(
    x: Array, line: int, left: int, stride: int, columns: Number, inside: Number, safe: bool
) -> Number:
    """``x[line + columns]`` in the lanes that are `inside`, where `columns` step by `stride` from `left`.

    If it is `safe`, the other lanes lie within `x` too.
    """
    if stride > 2:
        return gather(x[line:], columns, inside)
    low, high = span(line + left, LANES), span(line + left + LANES, LANES)
    if not safe:
        low, high = within(low, 0, x.size), within(high, 0, x.size)
    return x[low] if stride == 1 else deinterleave(x[low], x[high])[0]


@inline
def _row_maxima(
    form: tuple[int, int, int, bool],
    windows: Windows,
    x: Array,
    plane: int,
    i: int,
    y: Array,
    codes: Array,
) -> None:
    (width, stride, dilation, safe), (down, across, shift, digits) = form, windows
    top, out_line = i * down.stride - down.padding, plane * down.windows + i
    first, stop = taps_inside(down, top)
    for j in lanes(across.windows):
        left = j.start * stride - across.padding
        columns = lane_numbers(j) * stride + left
        best, winner = broadcast(like(-np.inf, x)), columns * 0
        for row in range(stop - 1, first - 1, -1):
            line = (plane * down.size + top + row * down.dilation) * across.size
            for cache_line in range(min(stride, 2)):
                prefetch(address_of(x) + (line + left + cache_line * LANES) * x.itemsize + AHEAD)
            for k in range(width - 1, -1, -1):
                at = columns + k * dilation
                inside = mask_of(j) & (at >= 0) & (at < across.size)
                values = _strided(x, line, left + k * dilation, stride, at, inside, safe)
                best, winner = with_earlier(best, winner, values, (row << shift) + k, inside)
        y[out_line, j] = best
        for digit in range(digits):
            codes[digit, out_line, j] = winner >> 8 * digit


@kernel
def _max_pool(lo: int, hi: int, windows: Windows, x: Flat, flat_y: Flat, codes: Array) -> None:
    down, across, _, digits = windows
    y = view_as(flat_y, codes.shape[1:])
    for plane in range(lo // down.windows, ceil_div(hi, down.windows)):
        first, after = plane * down.windows, x.size - (plane + 1) * down.size * across.size
        unrolls = across.stride == 2 and across.dilation == 1 and plane > 0 and after > 2 * LANES + 2
        for i in range(max(lo - first, 0), min(hi - first, down.windows)):
            if across.windows < FEWEST_LANES:
                image = view_as(x[plane * down.size * across.size :], (down.size, across.size))
                for j in range(across.windows):
                    y[first + i, j], winner = window_maximum(image, windows, i, j)
                    for digit in range(digits):
                        codes[digit, first + i, j] = winner >> 8 * digit
            elif unrolls and across.kernel == 2:
                _row_maxima((2, 2, 1, True), windows, x, plane, i, y, codes)
            elif unrolls and across.kernel == 3:
                _row_maxima((3, 2, 1, True), windows, x, plane, i, y, codes)
            else:
                _row_maxima(
                    (across.kernel, across.stride, across.dilation, False), windows, x, plane, i, y, codes
                )


@kernel
def _max_pool_tiny(lo: int, hi: int, windows: Windows, x: Flat, y: Flat, codes: Flat) -> None:
    """An item is `LANES` planes, with one in each lane. Their windows are small, so a code is one digit."""
    down, across, shift, _ = windows
    area, places, whole = down.size * across.size, down.windows * across.windows, span(0, LANES)
    source, target = view_as(x, (y.size // places, area)), view_as(y, (y.size // places, places))
    pixels, maxima = scratch((area, LANES), x), scratch((places, LANES), x)
    for first in range(lo * LANES, hi * LANES, LANES):
        transpose_into(source[first : first + LANES], pixels)
        for place in range(places):
            top = place // across.windows * down.stride - down.padding
            left = place % across.windows * across.stride - across.padding
            rows, columns = taps_inside(down, top), taps_inside(across, left)
            best, winner = broadcast(like(-np.inf, x)), broadcast(np.int32(0))
            for row in range(rows[1] - 1, rows[0] - 1, -1):
                for column in range(columns[1] - 1, columns[0] - 1, -1):
                    values = pixels[
                        (top + row * down.dilation) * across.size + left + column * across.dilation, whole
                    ]
                    best, winner = with_earlier(best, winner, values, (row << shift) + column, True)
            maxima[place, whole] = best
            for plane in range(min(LANES, len(source) - first)):
                codes[(first + plane) * places + place] = lane(winner, plane)
        transpose_into(maxima, target[first : first + LANES])


@kernel
def _max_pool_backward(lo: int, hi: int, windows: Windows, grad: Flat, codes: Array, flat_dx: Flat) -> None:
    down, across, shift, digits = windows
    area = down.size * across.size
    positions, upstream = scratch(across.windows, np.int64), view_as(grad, codes.shape[1:])
    # A plane that is to go past the caches is summed in scratch first.
    streaming = streams(flat_dx) and area % LANES == 0 and area <= MOST_STAGED
    staged = scratch(area * streaming, grad)
    for plane in range(lo, hi):
        dx, cleared = staged if streaming else view_as(flat_dx, (hi, area))[plane], 0
        for i in range(down.windows):
            # Rows are cleared just before their use, so that fetching them overlaps the additions.
            top, line = i * down.stride - down.padding, plane * down.windows + i
            bottom = top + down.dilation * (down.kernel - 1) + 1
            reach = area if i == down.windows - 1 else min(max(bottom, 0) * across.size, area)
            for j in lanes(cleared, reach):
                dx[j] = 0.0
            cleared = reach
            for j in lanes(across.windows):
                code = like(codes[0, line, j], positions)
                for digit in range(1, digits):
                    code |= like(codes[digit, line, j], positions) << 8 * digit
                left = (like(lane_numbers(j), positions) + j.start) * across.stride - across.padding
                position = (
                    (top + (code >> shift) * down.dilation) * across.size
                    + left
                    + (code & (1 << shift) - 1) * across.dilation
                )
                positions[j] = smaller(larger(position, 0), area - 1)  # `codes` may be another call's
            for k in range(across.windows):
                dx[np.uint64(positions[k])] += upstream[line, k]
        for j in lanes(staged.size):
            stream_store(flat_dx, j + plane * area, staged[j], True)
    end_streaming()


@kernel
def _adaptive_max_pool(lo: int, hi: int, x: Array, y: Array, places: Array) -> None:
    """An item is a row of windows: each column's maximum, in vectors, and then the best of those."""
    (_, height, width), (_, rows, columns) = x.shape, y.shape
    peaks, found = scratch(width, x), scratch(width, places)
    for item in range(lo, hi):
        plane, i = divmod(item, rows)
        own = covered(i, rows, height)
        for j in lanes(width):
            best, winner = x[plane, own.start, j], lane_numbers(j) * 0 + own.start
            for row in range(own.start + 1, own.stop):
                best, winner = update_argmax(best, winner, x[plane, row, j], row, True)
            peaks[j], found[j] = best, like(winner, places) * width + lane_numbers(j) + j.start
        for k in range(columns):
            peak, place = like(-np.inf, x), height * width
            for column in covered(k, columns, width):
                peak, place = first_of_best(peak, place, peaks[np.uint64(column)], found[np.uint64(column)])
            y[plane, i, k], places[plane, i, k] = peak, place


@kernel
def _adaptive_max_pool_backward(
    lo: int, hi: int, area: int, count: int, grad: Flat, places: Flat, dx: Flat
) -> None:
    for plane in range(lo, hi):
        for j in lanes(plane * area, (plane + 1) * area):
            dx[j] = 0.0
        for k in range(plane * count, (plane + 1) * count):
            if 0 <= places[k] < area:  # they may be another call's
                dx[plane * area + places[k]] += grad[k]


@inline
def adaptive_max_pool(x: Array, y: Array, places: Array) -> None:
    _adaptive_max_pool.over(len(y) * y.shape[1], (x.shape[1] // y.shape[1] + 16) * x.shape[2], x, y, places)


@inline
def adaptive_max_pool_backward(grad: Array, places: Array, dx: Array) -> None:
    area, count = dx.shape[1] * dx.shape[2], grad.shape[1] * grad.shape[2]
    _adaptive_max_pool_backward.over(len(dx), area + 8 * count, area, count, grad, places, dx)


@kernel
def _share_out(lo: int, hi: int, grad: Flat, dx: Flat, area: int) -> None:
    for plane in range(lo, hi):
        share = grad[plane] / like(area, grad)
        for j in lanes(plane * area, (plane + 1) * area):
            dx[j] = share


@inline
def max_pool(windows: Windows, x: Array, y: Array, codes: Array) -> None:
    down, across, _, digits = windows
    planes, taps = codes.shape[1] // down.windows, down.kernel * across.kernel
    if planes >= 4 * LANES and digits == 1 and max(down.size, across.size) <= TINY_SIDE:
        cost = LANES * (4 * down.size * across.size + taps * down.windows * across.windows)
        _max_pool_tiny.over(ceil_div(planes, LANES), cost, windows, x, y, codes)
    else:
        _max_pool.over(codes.shape[1], taps * (across.windows + LANES), windows, x, y, codes)


@inline
def max_pool_backward(windows: Windows, grad: Array, codes: Array, dx: Array) -> None:
    down, across, _, _ = windows
    cost = down.size * across.size + 8 * down.windows * across.windows
    if halving.suits(windows):
        halving.max_pool_backward(windows, grad, codes, dx)
    else:
        _max_pool_backward.over(codes.shape[1] // down.windows, cost, windows, grad, codes, dx)


@inline
def share_out(grad: Array, dx: Array, area: int) -> None:
    """Spread each value of `grad` evenly over a plane of `dx`."""
    _share_out.over(grad.size, area + LANES, grad, dx, area)
