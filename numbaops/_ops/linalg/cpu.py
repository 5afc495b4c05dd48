"""Pairwise distances on the CPU. The products are `_algorithms.gemm`."""

from ..._lang import (
    LANES,
    Array,
    Strided,
    inline,
    lane_totals,
    lanes,
    scratch,
    span,
    transpose_square,
    vector_sum,
)
from ..._runtime import ceil_div, items_per_slice, kernel

ROWS = 256  # points of `a` that share one transposed strip of `b`
RUN = 8  # terms in a plain sum; successive runs are independent, and so overlap in the pipeline


@kernel
def _squared_distances(lo: int, hi: int, start: int, a: Array, b: Array, y: Array) -> None:
    """A lane is a point of `b`."""
    dimension, blocks = a.shape[1], ceil_div(len(a), ROWS)
    strip, whole = scratch((dimension, LANES), a), span(0, LANES)
    for item in range(start + lo, start + hi):
        left, top = item // blocks * LANES, item % blocks * ROWS
        for d in range(0, dimension, LANES):
            transpose_square(b, left, d, strip, d, 0)
        for i in range(top, min(top + ROWS, len(a))):
            total = vector_sum(a)
            for first in range(0, dimension, RUN):
                run = 0.0
                for d in range(first, min(first + RUN, dimension)):
                    difference = strip[d, whole] - a[i, d]
                    run += difference * difference
                total += run
            y[i, span(left, len(b) - left)] = lane_totals(total)


@kernel
def _weighted_differences(
    lo: int, hi: int, start: int, grad: Strided, points: Array, others: Array, dpoints: Array
) -> None:
    weights = scratch(len(others), points)
    for i in range(start + lo, start + hi):
        for j in lanes(len(others)):
            weights[j] = grad[i, j]
        for d in lanes(points.shape[1]):
            point, total = points[i, d], vector_sum(points)
            for first in range(0, len(others), RUN):
                run = 0.0
                for other in range(first, min(first + RUN, len(others))):
                    run += weights[other] * (point - others[other, d])
                total += run
            dpoints[i, d] = 2 * lane_totals(total)


@inline
def squared_distances(a: Array, b: Array, y: Array) -> None:
    items = ceil_div(len(b), LANES) * ceil_div(len(a), ROWS)
    cost = LANES * min(len(a), ROWS) * (a.shape[1] + 1)
    step = items_per_slice(cost)
    for start in range(0, items, step):
        _squared_distances.over(min(step, items - start), cost, start, a, b, y)


@inline
def weighted_differences(grad: Array, points: Array, others: Array, dpoints: Array) -> None:
    items, cost = len(points), len(others) * (points.shape[1] + LANES)
    step = items_per_slice(cost)
    for start in range(0, items, step):
        _weighted_differences.over(min(step, items - start), cost, start, grad, points, others, dpoints)
