"""The steps that the CPU's forward and backward share.

The *rows* of a key head are its queries, by position and then by query head. So the heads of a group share
each tile of keys, and neighbouring rows see nearly the same keys.
"""

import math
from typing import Any

from ..._algorithms.gemm.panels import multiply_panels, pack_panels, panel_width, window
from ..._lang import (
    BLOCKS,
    LANES,
    TILE,
    Array,
    Strided,
    address_of,
    any_lane,
    broadcast,
    compiled,
    inline,
    lane_numbers,
    lanes,
    like,
    mask_of,
    philox,
    span,
    strided_at,
    view_as,
)
from ..._runtime import ceil_div
from .formulas import Rule, admits, capped, head_index, keep_factor, under_mask, visible_keys

UNIT = 64
"""Ranges of keys start at a multiple of this. So each key has the same lane, whatever else is in the call."""

FIRST, STOP, HEAD, POSITION = range(4)
"""What a table of rows holds: the range of keys that a row sees, and which query it is."""


@inline
def whole_vectors(length: int) -> int:
    return ceil_div(length, LANES) * LANES


@inline
def head_of(x: Strided, n: int, h: int) -> Strided:
    return x[head_index(x, n, h)]


@inline
def _mask_row(mask: Strided, n: int, row: Array, keys: int) -> Strided:
    matrix = head_of(mask, n, row[HEAD])
    start = address_of(matrix) + min(row[POSITION], len(matrix) - 1) * matrix.strides[0]
    return strided_at(start, (keys,), (matrix.strides[1] if matrix.shape[1] > 1 else 0,), mask)


@inline
def _trim(mask: Strided | None, n: int, row: Array) -> None:
    """Leave out the vectors of keys that the mask removes at either end."""
    if mask is not None:
        first, stop, own = row[FIRST], row[STOP], _mask_row(mask, n, row, row[STOP])
        while first < stop:
            j = span(first, stop - first)
            if any_lane(admits(own[j]) & mask_of(j)):
                break
            first = min(stop, first + LANES)
        while stop - LANES >= first and not any_lane(admits(own[span(stop - LANES, LANES)])):
            stop -= LANES
        row[FIRST], row[STOP] = first, stop


@inline
def describe_rows(
    rule: Rule,
    mask: Strided | None,
    n: int,
    first_head: int,
    group: int,
    top: int,
    queries: int,
    length: int,
    table: Array,
) -> None:
    """Fill the `table` of the rows from `top`."""
    position, member = divmod(top, group)
    for r in range(len(table)):
        table[r, FIRST], table[r, STOP] = visible_keys(rule, position, queries, length)
        table[r, HEAD], table[r, POSITION] = first_head + member, position
        _trim(mask, n, table[r])
        position, member = (position + 1, 0) if member + 1 == group else (position, member + 1)


@inline
def seen_by(table: Array, front: int, back: int) -> tuple[int, int]:
    """The range of the keys from `front` to `back` that any of these rows sees. It may be empty."""
    first, stop = back, front
    for r in range(len(table)):
        if max(table[r, FIRST], front) < min(table[r, STOP], back):
            first, stop = min(first, table[r, FIRST]), max(stop, table[r, STOP])
    return max(front, first // UNIT * UNIT), min(stop, back)


@inline
def packed(b: Strided, buffer: Array) -> Array:
    """The matrix `b` as panels, in `buffer`."""
    panels = view_as(buffer, (ceil_div(b.shape[1], panel_width(buffer)), len(b), panel_width(buffer)))
    pack_panels(b, panels)
    return panels


@inline
def multiply_by_keys(rows: Array, panels: Array, start: int, count: int, products: Array) -> None:
    """``products[:, :count] = rows @ keysᵀ``, for `count` of the packed keys from `start`."""
    multiply_panels(rows, panels[start // panels.shape[2] :], window(products, 0, len(rows), 0, count))


@inline
def adjust(
    scores: Array,
    slopes: Array | None,
    rule: Rule,
    mask: Strided | None,
    n: int,
    table: Array,
    first: int,
    count: int,
) -> None:
    """Cap and mask the scores of `count` keys from `first`, and fill their last vector with -inf."""
    for r in range(len(table)):
        row = scores[r]
        for j in lanes(whole_vectors(count) if rule.softcap else 0):
            row[j], slopes[r, j] = capped(row[j], rule.softcap)  # type: ignore[index]
        if mask is not None:
            own = _mask_row(mask, n, table[r], first + count)
            for j in lanes(count):
                row[j] = under_mask(row[j], own[j + first])
        for j in lanes(min(count, table[r, FIRST] - first)):
            row[j] = -math.inf
        for j in lanes(max(0, min(count, table[r, STOP] - first)), whole_vectors(count)):
            row[j] = -math.inf


@compiled
def draw_factors(rule: Rule, element: int, count: int, factors: Array) -> int:
    """Write what dropout multiplies `count` elements from `element` by. Gives where they start."""
    first_tile, zero = element // TILE, broadcast(like(0, factors))
    for blocks in lanes(first_tile * BLOCKS, ceil_div(element + count, TILE) * BLOCKS):
        numbers = like(lane_numbers(blocks), blocks.start) + blocks.start
        start = (blocks.start // BLOCKS - first_tile) * TILE + blocks.start % BLOCKS
        for word in philox(rule.source, numbers):
            factors[span(start, LANES)] = keep_factor(word, rule, zero)
            start += BLOCKS
    return element - first_tile * TILE


@inline
def first_element(shape: Any, n: int, row: Array, keys: int) -> int:
    """The position of a row among all the scores, whose `shape` begins ``(N, H, L)``."""
    return ((n * shape[1] + row[HEAD]) * shape[2] + row[POSITION]) * keys
