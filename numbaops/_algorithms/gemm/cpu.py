"""The matrix product on the thread pool: cache blocking, and the paths for skinny shapes.

How the rows and columns are shared out depends on the number of threads. How the depth is cut
does not, and only that decides the order of each result's sum.
"""

from typing import Any, NamedTuple

from numba import types

from ..._compiler.halves import Half
from ..._compiler.host import LEVEL2_BYTES
from ..._compiler.inline import compiled_as
from ..._lang import (
    LANES,
    Array,
    Strided,
    address_of,
    array_at,
    compiled,
    inline,
    lane_sum,
    lane_totals,
    lanes,
    like,
    plus_run,
    scratch,
    span,
    specialized,
    strided_at,
    vector_sum,
    view_as,
)
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from ..._runtime.threads import SHARE_WORK, thread_count
from .narrow import by_moments, by_rows, is_narrow
from .panels import (
    BLOCK_BYTES,
    as_panels,
    copy_matrix,
    item_bytes,
    multiply_tiles,
    pack_panels,
    pack_rows,
    packed_rows_size,
    panel_width,
    reads_in_place,
    window,
    zeros_walk,
)
from .tile import PANEL_BYTES, TILE_ROWS, Cursor

DEPTH = 512  # a tile's rows of A stay in the first-level cache, and C is revisited seldom
SLICE = 2048  # the least depth of a slice, where the depth is shared among threads
PACKED_ROWS = 96
COLUMN, STREAMS = 640, 8  # of `_columns`: the most results of an item, and the columns that it reads at once
LARGE_SIDE = 384  # a block this long pays little for packing its other operand
SMALL_BLOCK_BYTES = 1 << 17
COMPACT_BYTES = 1 << 15  # an operand that spans no more than this needs no packing
TINY_ELEMENTS = 112  # in the three matrices of a product that costs less than setting up its tiles
FLOPS_PER_WORK = 8  # multiply-adds in the time that one element takes to stream
SERIAL_WORK = 2 * SHARE_WORK * FLOPS_PER_WORK  # multiply-adds that are too few for a second thread


class Product(NamedTuple):
    """``c = alpha * a @ b + beta * c + bias``, over a batch. `bias` is empty if there is none."""

    a: Strided
    b: Strided
    c: Strided
    bias: Strided
    alpha: float
    beta: float


@inline
def _part(index: int, parts: int, length: int, unit: int) -> tuple[int, int]:
    """The start and length of one of `parts` nearly equal runs of whole `unit`s."""
    units = ceil_div(length, unit)
    start = index * units // parts * unit
    return start, min((index + 1) * units // parts * unit, length) - start


@inline
def _accumulate(job: Product, a: Strided, panels: Strided, c: Strided, left: int, first: bool) -> None:
    addend, beta = Cursor(address_of(c), c.strides[0], PANEL_BYTES), job.beta if first else 1.0
    if first and job.bias.size:
        addend, beta = Cursor(address_of(job.bias) + left * item_bytes(c), 0, PANEL_BYTES), 1.0
    elif beta == 0:
        addend = zeros_walk()
    tiles, columns = (
        Cursor(address_of(a), a.strides[1], a.strides[2]),
        Cursor(address_of(panels), panels.strides[0], panels.strides[1]),
    )
    multiply_tiles(c, a.shape[2], tiles, a.strides[0], columns, addend, job.alpha, beta)


@kernel
def _blocks(lo: int, hi: int, job: Strided, row_parts: int, column_parts: int) -> None:
    (_, m, n), k = job.c.shape, job.a.shape[2]
    width, size, passes = panel_width(job.c), item_bytes(job.c), ceil_div(k, DEPTH)
    most_depth, most_panels = ceil_div(k, passes), ceil_div(ceil_div(n, width), column_parts)
    b_buffer = scratch(most_panels * most_depth * width, job.c)
    a_buffer = scratch(packed_rows_size(PACKED_ROWS, most_depth), job.c)
    for item in range(lo, hi):
        batch = item // (row_parts * column_parts)
        top, rows = _part(item // column_parts % row_parts, row_parts, m, TILE_ROWS)
        left, columns = _part(item % column_parts, column_parts, n, width)
        for index in range(passes):
            front, depth = _part(index, passes, k, 1)
            a = window(job.a[batch], top, rows, front, depth)
            b = window(job.b[batch], front, depth, left, columns)
            panels = as_panels(b)
            if not reads_in_place(b) or (rows > 2 * TILE_ROWS and depth * abs(b.strides[0]) > COMPACT_BYTES):
                packed = view_as(b_buffer, (ceil_div(columns, width), depth, width))
                pack_panels(b, packed)
                panels = strided_at(address_of(packed), packed.shape, packed.strides, packed)
            packs_a = a.strides[0] == size and depth * abs(a.strides[1]) > COMPACT_BYTES
            step = PACKED_ROWS if packs_a else rows
            for i in range(0, rows, step):
                strip = window(a, i, min(step, rows - i), 0, depth)
                tiles = pack_rows(strip, a_buffer) if packs_a else _as_tiles(strip)
                c = window(job.c[batch], top + i, strip.shape[0], left, columns)
                _accumulate(job, tiles, panels, c, left, index == 0)


@inline
def _as_tiles(a: Strided) -> Strided:
    shape = ceil_div(a.shape[0], TILE_ROWS), TILE_ROWS, a.shape[1]
    return strided_at(address_of(a), shape, (TILE_ROWS * a.strides[0], a.strides[0], a.strides[1]), a)


@inline
def _store(job: Product, batch: Any, i: int, j: int, total: Any, bias_index: int) -> None:
    value = job.alpha * total
    if job.bias.size:
        value += job.bias[bias_index]
    elif job.beta != 0:
        value += job.beta * job.c[batch, i, j]
    job.c[batch, i, j] = like(value, job.c)


@kernel
def _dots(lo: int, hi: int, job: Strided, swapped: bool) -> None:
    """Few rows, and both operands adjacent along the depth: dot products, four columns at a time."""
    (_, m, n), k = job.c.shape, job.a.shape[2]
    for item in range(lo, hi):
        batch, left = item // ceil_div(n, 4), item % ceil_div(n, 4) * 4
        b, step = address_of(job.b) + batch * job.b.strides[0], job.b.strides[2]
        b0, b1 = array_at(b + left * step, k, job.b), array_at(b + min(left + 1, n - 1) * step, k, job.b)
        b2, b3 = (
            array_at(b + min(left + 2, n - 1) * step, k, job.b),
            array_at(b + min(left + 3, n - 1) * step, k, job.b),
        )
        for i in range(m):
            row = array_at(address_of(job.a[batch, i]), k, job.a)
            s0 = s1 = s2 = s3 = 0.0
            for p in lanes(k):
                x = row[p]
                s0, s1, s2, s3 = s0 + x * b0[p], s1 + x * b1[p], s2 + x * b2[p], s3 + x * b3[p]
            totals = lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3)
            for j in range(left, min(left + 4, n)):
                _store(job, batch, i, j, totals[j - left], i if swapped else j)


@kernel
def _side_by_side(lo: int, hi: int, job: Strided) -> None:
    """Multiply a batch of tiny matrices, with one product in each SIMD lane."""
    (batch, m, n), k, whole = job.c.shape, job.a.shape[2], span(0, LANES)
    row, right = scratch((k, LANES), job.c), scratch((n, k, LANES), job.c)
    for item in range(lo, hi):
        at = span(item * LANES, batch - item * LANES)
        for j in range(n):
            for p in range(k):
                right[j, p, whole] = job.b[at, p, j]
        for i in range(m):
            for p in range(k):
                row[p, whole] = job.a[at, i, p]
            for j in range(n):
                total = 0.0
                for p in range(k):
                    total += row[p, whole] * right[j, p, whole]
                _store(job, at, i, j, total, j)


@compiled
def _by_lanes(job: Strided) -> None:
    (batch, m, n), k = job.c.shape, job.a.shape[2]
    _side_by_side.over(ceil_div(batch, LANES), 4 * LANES * (m * n + (m + n) * k), job)


@inline
def _flipped(x: Strided) -> Strided:
    (batch, rows, columns), strides = x.shape, x.strides
    return strided_at(address_of(x), (batch, columns, rows), (strides[0], strides[2], strides[1]), x)


@inline
def _transposed(job: Product) -> Product:
    return Product(_flipped(job.b), _flipped(job.a), _flipped(job.c), job.bias, job.alpha, job.beta)


@inline
def _partition(batch: int, m: int, n: int, k: int, width: int, block_bytes: int) -> tuple[int, int]:
    """The numbers of parts into which the rows and the columns are split among threads.

    Each cut makes one operand be read again, so the longer side is cut: until the threads have equal
    shares, and on while the blocks stay large, so that a slowed thread can leave some to the others.
    """
    threads, panels, depth = thread_count(), ceil_div(n, width), ceil_div(k, ceil_div(k, DEPTH))
    row_parts, column_parts = 1, ceil_div(panels, max(1, block_bytes // (depth * PANEL_BYTES)))
    while threads > 1 and batch * row_parts * column_parts < 8 * threads:
        rows, columns = m // row_parts, n // column_parts
        if batch * row_parts * column_parts % threads == 0 and max(rows, columns) < 2 * LARGE_SIDE:
            break
        if columns >= rows and column_parts < panels:
            column_parts += 1
        elif rows >= 2 * TILE_ROWS:
            row_parts += 1
        else:
            break
    return row_parts, column_parts


@inline
def _suits_dots(a: Strided, b: Strided, c: Strided) -> bool:
    few = c.shape[-1] <= 3 or c.shape[-2] <= 3
    return few and a.shape[-1] >= 32 and a.strides[-1] == a.itemsize and b.strides[-2] == b.itemsize


@compiled
def _by_dots(job: Strided) -> None:
    (batch, m, n), k = job.c.shape, job.a.shape[2]
    items, cost = batch * ceil_div(max(m, n), 4), 2 * k * min(m, n)
    if n < m:
        _dots.over(items, cost, _transposed(job), True)
    else:
        _dots.over(items, cost, job, False)


@kernel
def _columns(lo: int, hi: int, job: Strided) -> None:
    """One column of results, from an A whose columns are adjacent: add those up, a few at a time."""
    (_, m, k), sums = job.a.shape, scratch((2, COLUMN + LANES), job.c)
    for item in range(lo, hi):
        batch, part = divmod(item, ceil_div(m, COLUMN))
        top, rows = _part(part, ceil_div(m, COLUMN), m, LANES)
        first = address_of(job.a[batch, top])
        for j in lanes(rows):
            sums[0, j] = sums[1, j] = 0.0
        for front in range(0, k, STREAMS):
            for j in lanes(rows):
                run = 0.0
                for p in range(front, min(front + STREAMS, k)):
                    run += array_at(first + p * job.a.strides[2], rows, job.a)[j] * job.b[batch, p, 0]
                sums[0, j], sums[1, j] = plus_run(sums[0, j], sums[1, j], run)
        for i in range(rows):
            _store(job, batch, top + i, 0, sums[0, i], 0)


@compiled
def _by_narrow_rows(job: Strided) -> None:
    by_rows(job)


@compiled
def _by_columns(job: Strided) -> None:
    batch, m, k = job.a.shape
    _columns.over(batch * ceil_div(m, COLUMN), k * min(m, COLUMN), job)


@inline
def _at_once(job: Product) -> None:
    """One product that fits the first-level cache. Cutting it into blocks would take longer than it does."""
    a, b, width = job.a[0], job.b[0], panel_width(job.c)
    panels = as_panels(b)
    if not reads_in_place(b):
        packed = scratch((ceil_div(b.shape[1], width), len(b), width), b)
        pack_panels(b, packed)
        panels = strided_at(address_of(packed), packed.shape, packed.strides, packed)
    _accumulate(job, _as_tiles(a), panels, job.c[0], 0, True)


@compiled
def _by_blocks(job: Strided) -> None:
    (batch, m, n), k, size = job.c.shape, job.a.shape[2], item_bytes(job.c)
    if batch == 1 and k <= DEPTH and (m + n) * k * size <= COMPACT_BYTES and m * n * (k + 4) <= SERIAL_WORK:
        _at_once(job)
        return
    block_bytes = BLOCK_BYTES
    if job.a.strides[1] == size:  # each block packs such an A again
        block_bytes *= 2
    elif 2 * m * k * size <= LEVEL2_BYTES:  # this one stays in cache, and small blocks even out the threads
        block_bytes = SMALL_BLOCK_BYTES
    row_parts, column_parts = _partition(batch, m, n, k, panel_width(job.c), block_bytes)
    work = (m + 4) * n * (k + 4) // (FLOPS_PER_WORK * row_parts * column_parts)
    _blocks.over(batch * row_parts * column_parts, work + 64, job, row_parts, column_parts)


@kernel
def _half_blocks(lo: int, hi: int, job: Strided, row_parts: int, column_parts: int) -> None:
    """`_blocks`, with the same sums, where operands become float32 as they are packed. `beta` is 0."""
    (_, m, n), k = job.c.shape, job.a.shape[2]
    width, passes = panel_width(job.c), ceil_div(k, DEPTH)
    most_depth, most_columns = ceil_div(k, passes), ceil_div(ceil_div(n, width), column_parts) * width
    b_buffer, a_buffer = scratch(most_columns * most_depth, job.c), scratch(PACKED_ROWS * most_depth, job.c)
    sums = scratch((ceil_div(m, row_parts) + 2 * TILE_ROWS, most_columns), job.c)
    bias = scratch(most_columns, job.c)
    for item in range(lo, hi):
        batch = item // (row_parts * column_parts)
        top, rows = _part(item // column_parts % row_parts, row_parts, m, TILE_ROWS)
        left, columns = _part(item % column_parts, column_parts, n, width)
        for j in lanes(columns if job.bias.size else 0):
            bias[j] = job.bias[j + left]
        wide = Product(sums, sums, sums, bias[: min(columns, job.bias.size)], job.alpha, 0.0)
        for index in range(passes):
            front, depth = _part(index, passes, k, 1)
            panels = view_as(b_buffer, (ceil_div(columns, width), depth, width))
            pack_panels(window(job.b[batch], front, depth, left, columns), panels)
            for i in range(0, rows, PACKED_ROWS):
                strip = view_as(a_buffer, (min(PACKED_ROWS, rows - i), depth))
                copy_matrix(window(job.a[batch], top + i, len(strip), front, depth), strip)
                _accumulate(
                    wide, _as_tiles(strip), panels, window(sums, i, len(strip), 0, columns), 0, index == 0
                )
        copy_matrix(window(sums, 0, rows, 0, columns), window(job.c[batch], top, rows, left, columns))


@compiled
def _by_half_blocks(job: Strided) -> None:
    (batch, m, n), k = job.c.shape, job.a.shape[2]
    row_parts, column_parts = _partition(batch, m, n, k, panel_width(job.c), BLOCK_BYTES)
    row_parts = max(row_parts, ceil_div(m, 2 * LARGE_SIDE))  # a block's sums wait in scratch
    work = (m + 4) * n * (k + 4) // (FLOPS_PER_WORK * row_parts * column_parts)
    _half_blocks.over(batch * row_parts * column_parts, work + 64, job, row_parts, column_parts)


def _by_any_blocks(job: Strided) -> None:
    """Multiply by the blocks that suit the dtypes."""


@compiled_as(_by_any_blocks)
def _compiled_by_any_blocks(job: Any) -> Any:
    if any(isinstance(x.dtype, Half) for x in job.types[:4]):
        return lambda job: _by_half_blocks(job)
    return lambda job: _by_blocks(job)


@compiled
def _by_slices(job: Strided) -> None:
    """Vectors run along a row of results. So if that is short, and A's columns are adjacent, transpose."""
    if job.a.strides[1] == job.a.itemsize and job.c.shape[2] < min(job.c.shape[1], LANES):
        _add_slices(_transposed(job), True)
    else:
        _add_slices(job, False)


@compiled
def _add_slices(job: Strided, swapped: bool) -> None:
    """Split-k, for a small result: multiply fixed slices of the depth, which may be 0, and add them."""
    (batch, m, n), k = job.c.shape, job.a.shape[2]
    parts = max(1, min(k // SLICE, (1 << 19) // (m * n)))
    partial = scratch((parts + 1, m, n), job.c)
    none = strided_at(0, (0,), (0,), partial)
    for index in range(batch):
        a, b = job.a[index], job.b[index]
        for first, count, depth in (0, parts, k // parts), (parts, 1, k % parts):
            front = first * (k // parts)
            slices_a = strided_at(
                address_of(a) + front * a.strides[1],
                (count, m, depth),
                (depth * a.strides[1],) + a.strides,
                a,
            )
            slices_b = strided_at(
                address_of(b) + front * b.strides[0],
                (count, depth, n),
                (depth * b.strides[0],) + b.strides,
                b,
            )
            if depth:
                sums = strided_at(address_of(partial[first]), (count, m, n), partial.strides, partial)
                if is_narrow(_flipped(slices_a)) and is_narrow(slices_b):
                    by_moments(_flipped(slices_a), slices_b, sums)
                elif _suits_dots(slices_a, slices_b, sums):
                    _by_dots(Product(slices_a, slices_b, sums, none, 1.0, 0.0))
                else:
                    _by_any_blocks(Product(slices_a, slices_b, sums, none, 1.0, 0.0))
        for i in range(m):
            for j in lanes(n):
                total = vector_sum(partial)
                for part in range(parts + (k % parts > 0) if k else 0):
                    total += partial[part, i, j]
                partial[0, i, j] = lane_totals(total)
            for column in range(n):
                _store(job, index, i, column, partial[0, i, column], i if swapped else column)


def _with_rank(x: Any, like: Array) -> Strided:
    """A matrix as a batch of one, and an absent bias as an empty one."""


@compiled_as(_with_rank)
def _compiled_with_rank(x: Any, like: Any) -> Any:
    if x == types.none:
        return lambda x, like: strided_at(0, (0,), (0,), like)
    if x.ndim == 2:
        return lambda x, like: strided_at(address_of(x), (1,) + x.shape, (0,) + x.strides, x)
    return lambda x, like: x


@specialized
def _on_arrays(path: Any) -> Any:
    """Wrap `path` to take matrices or batches, with or without a bias, so that it compiles once a dtype."""

    @compiled
    def enter(a: Strided, b: Strided, c: Strided, alpha: float, beta: float, bias: Strided) -> None:
        path(Product(_with_rank(a, c), _with_rank(b, c), _with_rank(c, c), _with_rank(bias, c), alpha, beta))

    return enter


@inline
def multiply(a: Array, b: Array, c: Array, alpha: float, beta: float, bias: Array) -> None:
    """See `matrix_product`. From Python, only the path that is taken gets compiled."""
    (m, n), depth = c.shape[-2:], a.shape[-1]
    if c.size == 0:
        return
    if depth == 0 or (depth >= 4 * SLICE and m * n <= 1 << 13):
        _on_arrays(_by_slices)(a, b, c, alpha, beta, bias)
    elif c.ndim == 3 and len(c) >= 4 * LANES and m * n + (m + n) * depth <= TINY_ELEMENTS:
        _on_arrays(_by_lanes)(a, b, c, alpha, beta, bias)
    elif beta == 0 and is_narrow(a) and is_narrow(c):
        _on_arrays(_by_narrow_rows)(a, b, c, alpha, beta, bias)
    elif _suits_dots(a, b, c):
        _on_arrays(_by_dots)(a, b, c, alpha, beta, bias)
    elif n == 1 and m >= COLUMN and a.strides[-2] == a.itemsize:
        _on_arrays(_by_columns)(a, b, c, alpha, beta, bias)
    else:
        _on_arrays(_by_any_blocks)(a, b, c, alpha, beta, bias)
