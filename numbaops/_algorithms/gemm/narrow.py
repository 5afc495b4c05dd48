"""Products of long matrices whose rows are a few elements, such as points in space.

A vector holds several whole rows, and permutes line the other operand up with them.
"""

from typing import Any

import numpy as np

from ..._compiler.host import has_feature
from ..._lang import (
    LANES,
    Array,
    Strided,
    address_of,
    array_at,
    broadcast,
    inline,
    lanes,
    like,
    permute,
    scratch,
    span,
)
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div

WIDEST = 5 if LANES == 16 and has_feature("avx512f") else 0  # elsewhere a permute is slow
LEAST_ROWS, ITEM_ROWS = 256, 1024


@inline
def is_narrow(x: Strided) -> bool:
    """Whether the last two axes are a contiguous float32 matrix with many short rows."""
    rows, columns = x.shape[-2:]
    is_dense = x.strides[-1] == x.itemsize == 4 and x.strides[-2] == 4 * columns
    return is_dense and rows >= LEAST_ROWS and columns <= WIDEST


@inline
def _flat(x: Strided) -> Array:
    return array_at(address_of(x), x.size, x)


@inline
def _row_starts(a: Strided, columns: int, starts: Array) -> int:
    """For each lane of rows with so many `columns`, where its row starts in `a`. Gives their number."""
    for lane in range(LANES):
        starts[lane] = lane // columns * a.shape[1]
    return min(LANES // columns, LANES // a.shape[1])


@kernel
def _rows(lo: int, hi: int, job: Strided) -> None:
    """An item is some rows of a narrow C, from a narrow A. The sums are a tile's, to the bit."""
    (_, m, n), k, whole = job.c.shape, job.a.shape[2], span(0, LANES)
    starts, factors = scratch(LANES, np.int32), scratch((WIDEST + 1, LANES), job.c)
    for item in range(lo, hi):
        batch, part = divmod(item, ceil_div(m, ITEM_ROWS))
        a, c, step = _flat(job.a[batch]), _flat(job.c[batch]), _row_starts(job.a[batch], n, starts)
        for lane in range(LANES):
            for p in range(k):
                factors[p, lane] = job.b[batch, p, lane % n]
            factors[k, lane] = like(job.bias[lane % n], job.c) if job.bias.size else like(0, job.c)
        stop, alpha = min(part * ITEM_ROWS + ITEM_ROWS, m), like(job.alpha, job.c)
        for i in range(part * ITEM_ROWS, stop, step):
            values, total = a[span(i * k, (m - i) * k)], broadcast(like(0, job.c))
            for p in range(k):
                total += permute(values, values, starts[whole] + p) * factors[p, whole]
            c[span(i * n, min(step, stop - i) * n)] = alpha * total + factors[k, whole]


@inline
def by_rows(job: Any) -> None:
    (batch, m, n), k = job.c.shape, job.a.shape[2]
    _rows.over(batch * ceil_div(m, ITEM_ROWS), 2 * ITEM_ROWS * (n + k), job)


@kernel
def _moments(lo: int, hi: int, a: Strided, b: Strided, c: Strided) -> None:
    (_, m, n), k, whole = c.shape, b.shape[1], span(0, LANES)
    starts, sums = scratch(LANES, np.int32), scratch(LANES, c)
    for item in range(lo, hi):
        left, right, step = _flat(a[item]), _flat(b[item]), _row_starts(a[item], n, starts)
        for i in range(m):
            total = broadcast(like(0, c))
            for p in range(0, k, step):
                values = left[span(p * m, (k - p) * m)]
                total += permute(values, values, starts[whole] + i) * right[span(p * n, (k - p) * n)]
            sums[whole] = total
            for row in range(1, step):
                for j in range(n):
                    sums[j] += sums[row * n + j]
            for j in lanes(n):
                c[item, i, j] = sums[j]


@inline
def by_moments(a: Strided, b: Strided, c: Strided) -> None:
    """``c = aᵀ @ b``, for batches of narrow matrices."""
    _moments.over(len(c), b.shape[1] * (c.shape[1] + c.shape[2]), a, b, c)
