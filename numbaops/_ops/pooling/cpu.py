"""Max pooling on the CPU, with a window in each lane. The averages are separable maps."""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    broadcast,
    deinterleave,
    gather,
    inline,
    lane,
    lane_numbers,
    lanes,
    larger,
    like,
    mask_of,
    scratch,
    smaller,
    span,
    transpose_into,
    update_argmax,
    view_as,
    within,
)
from ..._runtime import ceil_div, kernel
from .formulas import window_maximum
from .windows import Windows

FEWEST_LANES = 4  # a row with fewer windows takes them one at a time
TINY_SIDE = 16


@inline
def _strided(x: Array, line: int, left: int, stride: int, columns: Number, inside: Number) -> Number:
    """``x[line + columns]`` in the lanes that are `inside`, where `columns` step by `stride` from `left`."""
    if stride > 2:
        return gather(x[line:], columns, inside)
    low = x[within(span(line + left, LANES), 0, x.size)]
    if stride == 1:
        return low
    return deinterleave(low, x[within(span(line + left + LANES, LANES), 0, x.size)])[0]


@inline
def _row_maxima(
    width: int, stride: int, windows: Windows, x: Array, plane: int, i: int, y: Array, codes: Array
) -> None:
    down, across, shift, digits = windows
    top, out_line = i * down.stride - down.padding, plane * down.windows + i
    for j in lanes(across.windows):
        left = j.start * stride - across.padding
        columns = lane_numbers(j) * stride + left
        best, winner = like(-np.inf, x), larger(-columns, 0) + (max(-top, 0) << shift)
        for row in range(max(-top, 0), min(down.kernel, down.size - top)):
            line = (plane * down.size + top + row) * across.size
            for k in range(width):
                inside = mask_of(j) & (columns + k >= 0) & (columns + k < across.size)
                values = _strided(x, line, left + k, stride, columns + k, inside)
                best, winner = update_argmax(best, winner, values, (row << shift) + k, inside)
        y[out_line, j] = best
        for digit in range(digits):
            codes[digit, out_line, j] = winner >> 8 * digit


@kernel
def _max_pool(lo: int, hi: int, windows: Windows, x: Flat, flat_y: Flat, codes: Array) -> None:
    down, across, _, digits = windows
    y = view_as(flat_y, codes.shape[1:])
    for plane in range(lo // down.windows, ceil_div(hi, down.windows)):
        first = plane * down.windows
        for i in range(max(lo - first, 0), min(hi - first, down.windows)):
            if across.windows < FEWEST_LANES:
                image = view_as(x[plane * down.size * across.size :], (down.size, across.size))
                for j in range(across.windows):
                    y[first + i, j], winner = window_maximum(image, windows, i, j)
                    for digit in range(digits):
                        codes[digit, first + i, j] = winner >> 8 * digit
            elif across.stride == 2 and across.kernel == 2:  # the usual windows unroll
                _row_maxima(2, 2, windows, x, plane, i, y, codes)
            elif across.stride == 2 and across.kernel == 3:
                _row_maxima(3, 2, windows, x, plane, i, y, codes)
            else:
                _row_maxima(across.kernel, across.stride, windows, x, plane, i, y, codes)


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
            best, winner = like(-np.inf, x), broadcast(np.int32((max(-top, 0) << shift) + max(-left, 0)))
            for row in range(max(-top, 0), min(down.kernel, down.size - top)):
                for column in range(max(-left, 0), min(across.kernel, across.size - left)):
                    values = pixels[(top + row) * across.size + left + column, whole]
                    best, winner = update_argmax(best, winner, values, (row << shift) + column, True)
            maxima[place, whole] = best
            for plane in range(min(LANES, len(source) - first)):
                codes[(first + plane) * places + place] = lane(winner, plane)
        transpose_into(maxima, target[first : first + LANES])


@kernel
def _max_pool_backward(lo: int, hi: int, windows: Windows, grad: Flat, codes: Array, flat_dx: Flat) -> None:
    down, across, shift, digits = windows
    area = down.size * across.size
    positions, upstream = scratch(across.windows, np.int64), view_as(grad, codes.shape[1:])
    for plane in range(lo, hi):
        dx, cleared = view_as(flat_dx, (hi, area))[plane], 0
        for i in range(down.windows):
            # Rows are cleared just before their use, so that fetching them overlaps the additions.
            top, line = i * down.stride - down.padding, plane * down.windows + i
            reach = area if i == down.windows - 1 else min((top + down.kernel) * across.size, area)
            for j in lanes(cleared, reach):
                dx[j] = 0.0
            cleared = reach
            for j in lanes(across.windows):
                code = like(codes[0, line, j], positions)
                for digit in range(1, digits):
                    code |= like(codes[digit, line, j], positions) << 8 * digit
                left = (like(lane_numbers(j), positions) + j.start) * across.stride - across.padding
                position = (top + (code >> shift)) * across.size + left + (code & (1 << shift) - 1)
                positions[j] = smaller(larger(position, 0), area - 1)  # `codes` may be another call's
            for k in range(across.windows):
                dx[np.uint64(positions[k])] += upstream[line, k]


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
    _max_pool_backward.over(codes.shape[1] // down.windows, cost, windows, grad, codes, dx)


@inline
def share_out(grad: Array, dx: Array, area: int) -> None:
    """Spread each value of `grad` evenly over a plane of `dx`."""
    _share_out.over(grad.size, area + LANES, grad, dx, area)
