"""Pairwise distances on the CPU. The products are `_algorithms.gemm`.

The distances and their gradients are both ``y[i, j] = Σ term(u[i, k], v[k, j], w[i, j])`` over k. So they are
tiled as a matrix product is, with the sums of a few rows and vectors in registers.
"""

from typing import Any

from ..._algorithms.gemm.panels import copy_matrix
from ..._lang import (
    LANES,
    REGISTER_BYTES,
    Array,
    Formula,
    Number,
    Strided,
    formula,
    inline,
    lanes,
    load_vectors,
    plus_run,
    scratch,
    span,
    specialized,
    store_vectors,
    view_as,
)
from ..._runtime import ceil_div, items_per_slice, kernel

ROWS = 96  # of an item, which share one packed strip of `v`
DEPTH = 64  # terms in a plain sum. So many rows of the strip stay in the first-level cache
WIDE = 4 if REGISTER_BYTES == 64 else 1  # vectors in a tile's row

Vectors = tuple[Number, ...]


@formula
def _plus_squares(sums: Vectors, u: Number, v: Vectors, _: Vectors) -> Vectors:
    return tuple(total + (b - u) * (b - u) for total, b in zip(sums, v))


@formula
def _plus_pulls(sums: Vectors, u: Number, v: Vectors, w: Vectors) -> Vectors:
    return tuple(total + u * (a - b) for total, a, b in zip(sums, w, v))


@specialized
def _tiles(plus_terms: Formula, is_wide: bool) -> Any:
    count = WIDE if is_wide else 1
    width = count * LANES

    @kernel
    def tiles(
        lo: int, hi: int, start: int, u: Strided, v: Strided, w: Strided, factor: float, y: Array
    ) -> None:
        """`w` may be empty. Lanes and rows past the edges compute on stale scratch, and are dropped."""
        space = scratch((4 * ROWS + DEPTH) * width + ROWS * DEPTH, y)
        for j in lanes(space.size):
            space[j] = 0.0
        runs, own, high, low = (
            space,
            space[ROWS * width :],
            space[2 * ROWS * width :],
            space[3 * ROWS * width :],
        )
        strip, numbers = (
            space[4 * ROWS * width :],
            view_as(space[(4 * ROWS + DEPTH) * width :], (ROWS, DEPTH)),
        )
        for item in range(start + lo, start + hi):
            block, left = divmod(item * width, ceil_div(y.shape[1], width) * width)
            top, rows, columns = block * ROWS, min(ROWS, len(y) - block * ROWS), min(width, y.shape[1] - left)
            if w.size:
                copy_matrix(
                    w[top : top + rows, left : left + columns], view_as(own, (ROWS, width))[:rows, :columns]
                )
            for j in lanes(rows * width):
                high[j] = low[j] = 0.0
            for front in range(0, len(v), DEPTH):
                depth = min(DEPTH, len(v) - front)
                copy_matrix(u[top : top + rows, front : front + depth], numbers[:rows, :depth])
                copy_matrix(
                    v[front : front + depth, left : left + columns],
                    view_as(strip, (DEPTH, width))[:depth, :columns],
                )
                for i in range(0, rows, 3):
                    at = span(i * width, LANES)
                    w0, w1 = load_vectors(own, at, LANES, count), load_vectors(own, at + width, LANES, count)
                    w2 = load_vectors(own, at + 2 * width, LANES, count)
                    s0 = s1 = s2 = load_vectors(own, span(0, 0), 0, count)  # dead lanes, which read as zeros
                    for k in range(depth):
                        row = load_vectors(strip, span(k * width, LANES), LANES, count)
                        s0 = plus_terms(s0, numbers[i, k], row, w0)
                        s1 = plus_terms(s1, numbers[i + 1, k], row, w1)
                        s2 = plus_terms(s2, numbers[i + 2, k], row, w2)
                    store_vectors(runs, at, LANES, s0 + s1 + s2)
                for j in lanes(rows * width):
                    high[j], low[j] = plus_run(high[j], low[j], runs[j])
            for i in range(rows):
                for j in lanes(columns):
                    y[top + i, j + left] = factor * high[j + i * width]

    return tiles


@inline
def _sum_terms(plus_terms: Formula, u: Array, v: Array, w: Array, factor: float, y: Array) -> None:
    width = WIDE * LANES if y.shape[1] > 2 * LANES else LANES
    items, cost = (
        ceil_div(len(y), ROWS) * ceil_div(y.shape[1], width),
        min(len(y), ROWS) * width * (len(v) // 4 + 1),
    )
    step = items_per_slice(cost)
    for start in range(0, items, step):
        if width > LANES:
            _tiles(plus_terms, True).over(min(step, items - start), cost, start, u, v, w, factor, y)
        else:
            _tiles(plus_terms, False).over(min(step, items - start), cost, start, u, v, w, factor, y)


@inline
def squared_distances(a: Array, b: Array, y: Array) -> None:
    _sum_terms(_plus_squares, a, b.T, a[:0], 1.0, y)


@inline
def weighted_differences(grad: Array, points: Array, others: Array, dpoints: Array) -> None:
    _sum_terms(_plus_pulls, grad, others, points, 2.0, dpoints)
