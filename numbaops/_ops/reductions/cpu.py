"""Running sums and the gradient of an extreme, on the CPU. The reductions themselves are reducers."""

import numpy as np

from ..._algorithms.scan.compensated import carried, renormalized
from ..._algorithms.short_axes import (
    LEAST_SIZE,
    NARROW,
    rearranged,
    transpose_batch,
    transposed_batch,
    wastes_lanes,
)
from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    any_lane,
    compiled,
    formula,
    inline,
    is_finite,
    lane,
    lanes,
    like,
    scratch,
    shuffle,
    sign,
    span,
    view_as,
)
from ..._runtime import Shape, ceil_div, kernel
from .formulas import index_within

TILE = 512  # columns whose running totals stay in the first-level cache
PERIOD = 16  # terms between renormalizations of a running total, which would otherwise lengthen every step


def _scanned(x: Number, direction: int) -> Number:
    for level in range(LANES.bit_length() - 1):
        sources = (i - direction * (1 << level) for i in range(LANES))
        x = x + shuffle(x, x.constant(0), [i if 0 <= i < LANES else LANES for i in sources])
    return x


@formula
def _prefix_sums(x: Number) -> Number:
    return _scanned(x, 1)


@formula
def _suffix_sums(x: Number) -> Number:
    return _scanned(x, -1)


@kernel
def _accumulate_rows(lo: int, hi: int, reverse: bool, x: Array, y: Array) -> None:
    length = x.shape[1]
    spans = ceil_div(length, LANES)
    for i in range(lo, hi):
        row, results = view_as(x[i], (length,)), view_as(y[i], (length,))
        high = low = like(0, x)
        for k in range(spans):
            start = (spans - 1 - k if reverse else k) * LANES
            j = span(start, length - start)
            sums = _suffix_sums(row[j]) if reverse else _prefix_sums(row[j])
            results[j] = high + (low + sums)
            high, low = carried(high, low, lane(sums, 0) if reverse else lane(sums, LANES - 1))
            if k % PERIOD == PERIOD - 1:
                high, low = renormalized(high, low)


@kernel
def _accumulate_columns(lo: int, hi: int, reverse: bool, x: Array, y: Array) -> None:
    _, length, inner = x.shape
    totals = scratch((2, TILE), x)
    for item in range(lo, hi):
        outer, tile = divmod(item, ceil_div(inner, TILE))
        start, width = tile * TILE, min(TILE, inner - tile * TILE)
        for j in lanes(width):
            whole = span(j.start, LANES)  # a masked store is slow to read back
            totals[0, whole] = totals[1, whole] = 0.0
        for step in range(length):
            k = length - 1 - step if reverse else step
            for j in lanes(width):
                whole = span(j.start, LANES)
                high, low = carried(totals[0, whole], totals[1, whole], x[outer, k, j + start])
                totals[0, whole], totals[1, whole], y[outer, k, j + start] = high, low, high + low
            if step % PERIOD == PERIOD - 1:
                for j in lanes(width):
                    whole = span(j.start, LANES)
                    totals[0, whole], totals[1, whole] = renormalized(totals[0, whole], totals[1, whole])


@kernel
def _accumulate_short_rows(lo: int, hi: int, reverse: bool, length: int, x: Flat, y: Flat) -> None:
    """In blocks that stay in the first-level cache, a column at a time."""
    step = -1 if reverse else 1
    for top in range(lo, hi, TILE):
        first, stop = top * length + reverse * (length - 1), min(top + TILE, hi) * length
        for j in lanes(top * length, stop):
            y[j] = x[j]
        for k in range(1, length):
            for place in range(first + k * step, stop, length):
                y[np.uint64(place)] += y[np.uint64(place - step)]


@inline
def accumulate(reverse: bool, x: Array, y: Array) -> None:
    if x.shape[2] == 1 and 0 < x.shape[1] <= NARROW:
        _accumulate_short_rows.over(len(x), 4 * x.shape[1], reverse, x.shape[1], x, y)
    elif x.size < LEAST_SIZE or not wastes_lanes(x.shape):
        _accumulate(reverse, x, y)
    else:
        matrices, better = rearranged(x.shape)
        transposed = transposed_batch(x, matrices)
        _accumulate(reverse, transposed.reshape(better), transposed.reshape(better))
        transpose_batch(transposed, transposed.shape, y)


@inline
def _accumulate(reverse: bool, x: Array, y: Array) -> None:
    outer, length, inner = x.shape
    if inner == 1:
        _accumulate_rows.over(outer, 2 * (length + LANES), reverse, x, y)
    else:
        _accumulate_columns.over(outer * ceil_div(inner, TILE), 2 * length * min(inner, TILE), reverse, x, y)


@kernel
def _route(lo: int, hi: int, grad: Flat, positions: Flat, signs: Flat | None, dx: Flat) -> None:
    for i in range(lo, hi):
        place = positions[i]
        if 0 <= place < dx.size:  # an empty line has no extreme
            dx[place] = grad[i] if signs is None else grad[i] * sign(signs[place])


@inline
def route(grad: Array, positions: Array, signs: Array | None, dx: Array) -> None:
    _route.over(grad.size, 16, grad, positions, signs, dx)


@kernel
def _localize(lo: int, hi: int, positions: Flat, shape: Shape, kept: Shape, indices: Flat) -> None:
    for i in range(lo, hi):
        indices[i] = index_within(positions[i], shape, kept)


@inline
def localize(positions: Array, shape: Shape, kept: Shape, indices: Array) -> None:
    _localize.over(indices.size, 64, positions, shape, kept, indices)


@compiled
def reports_zero(x: Flat) -> int:
    for i in range(x.size):
        if x[i] == 0:
            return 1
    return 0


@compiled
def may_be_scaled(scale: Flat) -> int:
    for i in range(scale.size):
        if scale[i] != 1:
            return 1
    return 0


@compiled
def may_have_overflowed(x: Flat) -> int:
    for j in lanes(x.size):
        if any_lane(~is_finite(x[j])):
            return 1
    return 0
