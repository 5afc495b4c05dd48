"""Attention's forward on the CPU: an online softmax over tiles of keys.

Tiles lie at fixed positions, a row's products are summed in the order of their terms, and a key that a row
does not see adds an exact zero. So a row has the same bits alone as among others.
"""

from typing import NamedTuple

import numpy as np

from ..._algorithms.gemm.panels import (
    as_panels,
    item_bytes,
    multiply_panels,
    panel_width,
    reads_in_place,
    window,
)
from ..._algorithms.gemm.tile import TILE_ROWS
from ..._lang import (
    LANES,
    TILE,
    Array,
    Strided,
    address_of,
    any_lane,
    broadcast,
    exp_nonpositive,
    fold,
    inline,
    inverse_total,
    is_finite,
    lane_sum,
    lanes,
    larger,
    like,
    lowest,
    prefetch,
    scratch,
    span,
    strided_at,
    transpose_square,
    view_as,
)
from ..._runtime import ceil_div, kernel
from .formulas import Inputs, Rule, key_length
from .tiles import (
    HEAD,
    POSITION,
    adjust,
    describe_rows,
    draw_factors,
    first_element,
    head_of,
    multiply_by_keys,
    packed,
    seen_by,
    whole_vectors,
)

KEYS = 256
LOOKAHEAD = 32  # keys
STRIP = 2 * TILE_ROWS  # rows whose scores stay in the first-level cache between the two products


class Running(NamedTuple):
    """The state of each row's softmax."""

    peaks: Array
    totals: Array
    """A vector for each row: the sums of its exponentials, by lane."""
    sums: Array
    """Of the values, times those exponentials."""


@inline
def _exponentiate(scores: Array, count: int, state: Running, top: int, rows: int, rises: Array) -> None:
    """Turn the scores into exponentials below each row's new peak, and move its state to that peak."""
    peaks, whole = state.peaks[top:], span(0, LANES)
    for r in range(rows):
        peak = broadcast(peaks[r])
        for start in range(0, count, LANES):
            peak = larger(scores[r, span(start, LANES)], peak)
        rises[r], peaks[r] = peaks[r] - fold(larger, peak), fold(larger, peak)
    for j in lanes(rows):
        rises[j] = exp_nonpositive(rises[j])
    for r in range(rows):
        run, peak, shrink = 0.0, peaks[r], rises[r]
        for start in range(0, count, LANES):
            weight = exp_nonpositive(scores[r, span(start, LANES)] - peak)
            scores[r, span(start, LANES)] = weight
            run += weight
        state.totals[top + r, whole] = state.totals[top + r, whole] * shrink + run
        for start in range(0, state.sums.shape[1], LANES):
            state.sums[top + r, span(start, LANES)] *= shrink


@inline
def _add_carefully(weights: Array, values: Strided, sums: Strided) -> None:
    """``sums += weights @ values`` with the product's bits, but without the values that have no weight."""
    for r in range(len(sums)):
        for j in lanes(sums.shape[1]):
            total = 0.0
            for k in range(len(values)):
                if weights[r, k] != 0:
                    total += weights[r, k] * values[k, j]
            sums[r, j] += total


@inline
def _key_panels(keys: Strided, values: Strided, buffer: Array) -> Array:
    """Transposing is slow enough to hide the fetching of later keys, and of the values, from a cache."""
    (count, features), width = keys.shape, panel_width(buffer)
    if keys.strides[1] != item_bytes(keys):
        return packed(keys.T, buffer)
    panels = view_as(buffer, (ceil_div(count, width), features, width))
    for top in range(0, count, min(LANES, width)):
        source = window(keys, top, min(width, count - top), 0, features)
        for d in range(0, features, LANES):
            for k in range(top, top + LANES):
                prefetch(address_of(keys) + (k + LOOKAHEAD) * keys.strides[0] + d * keys.strides[1])
                prefetch(address_of(values) + k * values.strides[0] + d * values.strides[1])
            transpose_square(source, 0, d, panels[top // width], d, top % width)
    return panels


@inline
def _value_panels(values: Strided, rows: int, buffer: Array) -> Strided:
    """A few rows read the values where they lie."""
    if rows <= STRIP and reads_in_place(values):
        view = as_panels(values)
        return strided_at(address_of(view), view.shape, view.strides, buffer)
    panels = packed(values, buffer)
    return strided_at(address_of(panels), panels.shape, panels.strides, buffer)


@kernel
def _forward(
    lo: int,
    hi: int,
    inputs: Strided,
    mask: Strided | None,
    lengths: Array,
    rule: Rule,
    y: Array,
    stats: Array,
    height: int,
) -> None:
    """An item is a block of `height` rows of one key head."""
    samples, heads, queries, outputs = y.shape
    _, key_heads, keys, features = inputs.key.shape
    group = heads // key_heads
    blocks, width = ceil_div(group * queries, height), panel_width(stats)
    all_rows, scaled = scratch((height, 4), np.int64), scratch((height, features), y)
    state = Running(
        scratch(height, y), scratch((height, LANES), y), scratch((height, whole_vectors(outputs)), y)
    )
    key_buffer, value_buffer = (
        scratch(KEYS * features, y),
        scratch(KEYS * ceil_div(outputs, width) * width, y),
    )
    scores, spare = scratch((STRIP, KEYS + LANES), y), scratch(KEYS + 2 * TILE, y)
    for item in range(lo, hi):
        head, block = divmod(item, blocks)
        n, key_head = divmod(head, key_heads)
        key, value = head_of(inputs.key, n, key_head), head_of(inputs.value, n, key_head)
        table, length = (
            all_rows[: min(height, group * queries - block * height)],
            key_length(lengths, head, samples * key_heads, keys),
        )
        describe_rows(rule, mask, n, key_head * group, group, block * height, queries, length, table)
        for r in range(len(table)):
            query = head_of(inputs.query, n, table[r, HEAD])[table[r, POSITION]]
            for j in lanes(features):
                scaled[r, j] = query[j] * rule.scale
        first_key, last_key = seen_by(table, 0, keys)
        for is_careful in False, True:  # 0 times a NaN under the mask shows in the result, and is rare
            for r in range(len(table)):
                state.peaks[r], state.totals[r, span(0, LANES)] = lowest(stats), 0.0
                for j in lanes(state.sums.shape[1]):
                    state.sums[r, j] = 0.0
            for tile in range(first_key // KEYS * KEYS, last_key, KEYS):
                front, back = max(tile, first_key), min(tile + KEYS, last_key)
                values = window(value, front, back - front, 0, outputs)
                key_panels = _key_panels(window(key, front, back - front, 0, features), values, key_buffer)
                value_panels = _value_panels(values, len(table), value_buffer)
                for top in range(0, len(table), STRIP):
                    strip = table[top : top + STRIP]
                    first, stop = seen_by(strip, front, back)
                    rows, count = len(strip), stop - first
                    if count <= 0:
                        continue
                    multiply_by_keys(scaled[top : top + rows], key_panels, first - front, count, scores)
                    adjust(scores, None, rule, mask, n, strip, first, count)
                    _exponentiate(scores, count, state, top, rows, spare)
                    for r in range(rows if rule.threshold else 0):
                        start = draw_factors(
                            rule, first_element(y.shape, n, strip[r], keys) + first, count, spare
                        )
                        for j in lanes(count):
                            scores[r, j] *= spare[j + start]
                    sums = window(state.sums, top, rows, 0, outputs)
                    if is_careful:
                        _add_carefully(scores, window(value, first, count, 0, outputs), sums)
                    else:
                        multiply_panels(
                            window(scores, 0, rows, 0, count), value_panels[:, first - front :], sums, sums
                        )
            check = broadcast(like(0, stats))
            for r in range(len(table)):
                h, i = table[r, HEAD], table[r, POSITION]
                inverse = inverse_total(lane_sum(state.totals[r, span(0, LANES)]))
                stats[n, h, i, 0], stats[n, h, i, 1] = state.peaks[r], inverse
                for j in lanes(outputs):
                    y[n, h, i, j] = state.sums[r, j] * inverse
                    check += state.sums[r, j] * 0.0
            if not any_lane(~is_finite(check)):
                break


@inline
def forward(inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, y: Array, stats: Array) -> None:
    _, key_heads, keys, features = inputs.key.shape
    heads, rows = len(y) * key_heads, y.shape[1] // key_heads * y.shape[2]
    # Each block packs the keys again. So blocks are tall, unless that would leave too few to share.
    blocks = ceil_div(rows, 32 * STRIP if heads * rows >= 512 * STRIP else 8 * STRIP)
    height = min(rows, ceil_div(rows, blocks * STRIP) * STRIP)
    cost = (height + 8) * (keys + LANES) * (features + y.shape[3] + 32) // 16
    _forward.over(heads * ceil_div(rows, height), cost, inputs, mask, lengths, rule, y, stats, height)
