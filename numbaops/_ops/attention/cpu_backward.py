"""Attention's backward on the CPU. It computes each tile of weights again, from the forward's statistics.

An item owns some tiles of one key head, and so their gradients. That of the queries is a sum over the keys,
so each *part* of the keys writes its own. There are several only if there are few heads.
"""

from typing import Any

import numpy as np

from ..._algorithms.gemm.panels import as_panels, multiply_panels, window
from ..._algorithms.gemm.tile import TILE_ROWS
from ..._lang import (
    LANES,
    TILE,
    Array,
    Strided,
    exp_nonpositive,
    inline,
    is_finite,
    lane_sum,
    lanes,
    scratch,
    select,
    span,
)
from ..._runtime import ceil_div, kernel
from .formulas import Gradients, Inputs, Rule, key_length, score_gradient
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

KEYS = 128
ROWS = 16 * TILE_ROWS
ITEMS = 8  # that fewer heads are cut into

PEAK, INVERSE, EXPECTED = range(3)


@inline
def key_parts(heads: int, keys: int) -> int:
    return max(1, min(ceil_div(ITEMS, max(heads, 1)), keys // (2 * KEYS)))


@inline
def _load_rows(
    query: Strided,
    outputs: Any,
    scale: float,
    n: int,
    table: Array,
    scaled: Array,
    grads: Array,
    numbers: Array,
) -> None:
    """A row without keys gets zeros, since it may hold anything."""
    grad, y, stats = outputs
    for r in range(len(table)):
        h, i = table[r, HEAD], table[r, POSITION]
        own_query, own_grad, has_keys = head_of(query, n, h)[i], grad[n, h, i], stats[n, h, i, 1] != 0
        for start in range(0, scaled.shape[1], LANES):
            scaled[r, span(start, LANES)] = own_query[span(start, has_keys * len(own_query) - start)] * scale
        expected = 0.0
        for start in range(0, grads.shape[1], LANES):
            j = span(start, has_keys * len(own_grad) - start)
            grads[r, span(start, LANES)] = own_grad[j]
            expected += own_grad[j] * y[n, h, i, j]
        numbers[r, PEAK], numbers[r, INVERSE] = stats[n, h, i, 0], stats[n, h, i, 1]
        numbers[r, EXPECTED] = lane_sum(expected)


@inline
def _load_keys(key: Strided, finite: Array) -> None:
    """A key that is not finite has no gradient if it is masked, and else has spoiled its score already."""
    for k in range(len(key)):
        for start in range(0, finite.shape[1], LANES):
            features = key[k, span(start, key.shape[1] - start)]
            finite[k, span(start, LANES)] = select(is_finite(features), features, 0.0)


@inline
def _differentiate(scores: Array, dweights: Array, count: int, numbers: Array) -> None:
    """Turn one row's scores into its weights, and their gradient into that of the scores."""
    peak, inverse, expected = numbers[PEAK], numbers[INVERSE], numbers[EXPECTED]
    for start in range(0, count, LANES):
        j = span(start, LANES)
        weight = exp_nonpositive(scores[j] - peak) * inverse
        scores[j], dweights[j] = weight, score_gradient(weight, dweights[j], expected)


@inline
def _clear(x: Array) -> None:
    for r in range(len(x)):
        for j in lanes(x.shape[1]):
            x[r, j] = 0.0


@inline
def _add_product(a: Strided, b: Array, c: Strided) -> None:
    """``c += a @ b``, where the rows of `b` are whole vectors."""
    multiply_panels(a, as_panels(b), c, c)


@kernel
def _backward(
    lo: int,
    hi: int,
    inputs: Strided,
    mask: Strided | None,
    lengths: Array,
    rule: Rule,
    grad: Strided,
    y: Array,
    stats: Array,
    parts: int,
    into: Gradients,
) -> None:
    samples, heads, queries, outputs = y.shape
    _, key_heads, keys, features = inputs.key.shape
    group = heads // key_heads
    rows, pitch = group * queries, whole_vectors(features)
    table, numbers = scratch((rows, 4), np.int64), scratch((rows, 3), y)
    scaled, dscaled, grads = (
        scratch((rows, pitch), y),
        scratch((rows, pitch), y),
        scratch((rows, whole_vectors(outputs)), y),
    )
    key_buffer, value_buffer, finite_keys = (
        scratch(KEYS * features, y),
        scratch(KEYS * outputs, y),
        scratch((KEYS, pitch), y),
    )
    tiles, factors = scratch((3, ROWS, KEYS + LANES), y), scratch(KEYS + 2 * TILE, y)
    weights, dscores, slopes = tiles[0], tiles[1], tiles[2]
    for item in range(lo, hi):
        head, part = divmod(item, parts)
        n, key_head = divmod(head, key_heads)
        key, value = head_of(inputs.key, n, key_head), head_of(inputs.value, n, key_head)
        length = key_length(lengths, head, samples * key_heads, keys)
        describe_rows(rule, mask, n, key_head * group, max(group, 1), 0, queries, length, table)
        _load_rows(inputs.query, (grad, y, stats), rule.scale, n, table, scaled, grads, numbers)
        _clear(dscaled)
        for tile in range(part * KEYS, keys, parts * KEYS):
            if into.key.size:
                _clear(into.key[n, key_head, tile : tile + KEYS])
            if into.value.size:
                _clear(into.value[n, key_head, tile : tile + KEYS])
            front, back = seen_by(table, tile, min(tile + KEYS, keys))
            if back <= front or not outputs:
                continue
            key_panels = packed(window(key, front, back - front, 0, features).T, key_buffer)
            value_panels = packed(window(value, front, back - front, 0, outputs).T, value_buffer)
            _load_keys(window(key, front, back - front, 0, features), finite_keys)
            for top in range(0, rows, ROWS):
                block = table[top : top + ROWS]
                first, stop = seen_by(block, front, back)
                end, count = top + len(block), stop - first
                if count <= 0:
                    continue
                multiply_by_keys(scaled[top:end, :features], key_panels, first - front, count, weights)
                multiply_by_keys(grads[top:end, :outputs], value_panels, first - front, count, dscores)
                adjust(weights, slopes, rule, mask, n, block, first, count)
                for r in range(len(block)):
                    dropped, start = count if rule.threshold else 0, 0
                    if dropped:
                        start = draw_factors(
                            rule, first_element(y.shape, n, block[r], keys) + first, count, factors
                        )
                    for j in lanes(dropped):
                        dscores[r, j] *= factors[j + start]
                    _differentiate(weights[r], dscores[r], count, numbers[top + r])
                    for j in lanes(dropped):
                        weights[r, j] *= factors[j + start]
                    for j in lanes(count if into.mask.size else 0):
                        i = min(block[r, POSITION], into.mask.shape[2] - 1)
                        into.mask[n, block[r, HEAD], i, j + first] += dscores[r, j]
                    for j in lanes(count if rule.softcap else 0):
                        dscores[r, j] = select(dscores[r, j] == 0, 0.0, dscores[r, j] * slopes[r, j])
                used, ds = window(weights, 0, len(block), 0, count), window(dscores, 0, len(block), 0, count)
                if into.value.size:
                    _add_product(used.T, grads[top:end], into.value[n, key_head, first:stop])
                if into.key.size:
                    _add_product(ds.T, scaled[top:end], into.key[n, key_head, first:stop])
                if into.query.size:
                    _add_product(ds, finite_keys[first - front : stop - front], dscaled[top:end])
        for r in range(rows if into.query.size else 0):
            for j in lanes(features):
                into.query[part, n, table[r, HEAD], table[r, POSITION], j] = dscaled[r, j] * rule.scale


@inline
def backward(
    inputs: Inputs,
    mask: Array | None,
    lengths: Array,
    rule: Rule,
    outputs: tuple[Array, ...],
    parts: int,
    into: Gradients,
) -> None:
    (grad, y, stats), (_, key_heads, keys, features) = outputs, inputs.key.shape
    rows = y.shape[1] // max(key_heads, 1) * y.shape[2]
    cost = (rows + 16) * (keys + LANES) * (features + y.shape[3] + 16) // (8 * parts)
    _backward.over(len(y) * key_heads * parts, cost, inputs, mask, lengths, rule, grad, y, stats, parts, into)
