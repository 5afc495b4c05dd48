"""Attention on a GPU, without tensor cores. A block holds a square tile of scores, one for each thread.

It then turns to the features: each row of threads adds the tile's share to one row of the result. A block
owns its rows, so the backward takes two kernels, one by queries and one by keys.
"""

import math
from typing import Any

import numpy as np

from ..._lang import (
    Array,
    Number,
    exp_nonpositive,
    inline,
    inverse_total,
    larger,
    like,
    lowest,
    select,
)
from ..._runtime import ceil_div, empty, round_into, widened, zeros
from ..._runtime.cuda import (
    block_range,
    cuda,
    divide,
    grid_range,
    launch_blocks,
    launch_flat,
    parts_to_fill,
    unravel,
)
from .cuda_scores import keep_at, mask_at
from .cuda_tensor_cores import FORWARD, KEYS, QUERIES, VALUES, Job, Operands
from .formulas import (
    Gradients,
    Inputs,
    Rule,
    capped,
    head_index,
    key_length,
    score_gradient,
    under_mask,
    visible_keys,
)

SIDE = 16
LEAST_KEYS = 128  # of a part, where a few queries alone would not fill the GPU
PADDED = SIDE + 1  # so that a column of a tile spreads over the banks


@inline
def _key_head(inputs: Inputs, y: Array, h: int) -> int:
    return h // (y.shape[1] // inputs.key.shape[1])


@inline
def _dot(a: Array, b: Array, zero: Number) -> Number:
    total = zero
    for d in range(len(a)):
        total += like(a[d], zero) * like(b[d], zero)
    return total


@inline
def _keys_of(
    inputs: Inputs, lengths: Array, rule: Rule, rows: Any, n: int, h: int, i: int
) -> tuple[int, int]:
    """The range that a query sees. `rows` is ``(N, H, L)``."""
    _, key_heads, keys, _ = inputs.key.shape
    head = n * key_heads + h // (rows[1] // key_heads)
    return visible_keys(
        rule, min(i, rows[2] - 1), rows[2], key_length(lengths, head, rows[0] * key_heads, keys)
    )


@inline
def _score(
    inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, y: Array, at: Any
) -> tuple[Number, Number]:
    """The score at ``(n, h, i, k)``, or -inf for a key that is not seen, and the slope of its cap."""
    n, h, i, k = at
    first, stop = _keys_of(inputs, lengths, rule, y.shape, n, h, i)
    score, slope = like(-math.inf, y), like(1, y)
    if i < y.shape[2] and first <= k < stop:
        key = inputs.key[head_index(inputs.key, n, _key_head(inputs, y, h))][k]
        score = _dot(inputs.query[head_index(inputs.query, n, h)][i], key, like(0, y)) * rule.scale
        if rule.softcap:
            score, slope = capped(score, rule.softcap)
        score = under_mask(score, mask_at(mask, n, h, i, k))
    return score, slope


@inline
def _is_needed(redo: Array) -> bool:
    """`redo` is empty, unless the tensor cores have gone first."""
    return not redo.size or redo[0] != 0


@inline
def _add_rows(
    weights: Array, rows: Array, first: int, factor: Number, shrink: Number, total: Array, lane: int
) -> None:
    """``total = shrink * total + factor * weights @ rows[first:]``, without the rows that have no weight."""
    for d in range(lane, len(total), SIDE):
        run = like(0, total)
        for j in range(min(SIDE, len(rows) - first)):
            if weights[j] != like(0, total):
                run += weights[j] * like(rows[first + j, d], run)
        total[d] = total[d] * shrink + run * factor


@inline
def _clear(row: Array, lane: int) -> None:
    for d in range(lane, len(row), SIDE):
        row[d] = 0


@cuda.jit
def _forward(
    inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, results: Any, redo: Array
) -> None:
    """`results` has `y` and `stats`, with a first axis more over parts of the keys."""
    y, parts = results[0][0], len(results[0])
    scores, weights = cuda.shared.array((SIDE, PADDED), y.dtype), cuda.shared.array((SIDE, PADDED), y.dtype)
    row, lane, one = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE, like(1, y)
    (samples, heads, queries, _), keys = y.shape, inputs.key.shape[2]
    tiles = (queries + SIDE - 1) // SIDE
    for item in block_range(samples * heads * tiles * parts * _is_needed(redo)):
        (n, h, tile), part = unravel(item // parts, heads, tiles), item % parts
        y, stats = results[0][part], results[1][part]
        i, peak, total = tile * SIDE + row, lowest(y), like(0, y)
        values = inputs.value[head_index(inputs.value, n, _key_head(inputs, y, h))]
        if i < queries:
            _clear(y[n, h, i], lane)
        first = _keys_of(inputs, lengths, rule, y.shape, n, h, tile * SIDE)[0]
        stop = _keys_of(inputs, lengths, rule, y.shape, n, h, tile * SIDE + SIDE - 1)[1]
        for front in range(first + part * SIDE, stop, parts * SIDE):
            at = n, h, i, front + lane
            scores[row, lane] = _score(inputs, mask, lengths, rule, y, at)[0]
            cuda.syncthreads()
            earlier = peak
            for j in range(SIDE):
                peak = larger(scores[row, j], peak)
            shrink, weight = exp_nonpositive(earlier - peak), exp_nonpositive(scores[row, lane] - peak)
            total, weights[row, lane] = total * shrink + weight, weight * keep_at(rule, y, keys, at)
            cuda.syncthreads()
            if i < queries:
                _add_rows(weights[row], values, front, one, shrink, y[n, h, i], lane)
        scores[row, lane] = total
        cuda.syncthreads()
        total = like(0, y)
        for j in range(SIDE):
            total += scores[row, j]
        cuda.syncthreads()
        if i < queries:
            for d in range(lane, y.shape[3], SIDE):
                y[n, h, i, d] *= inverse_total(total)
            if lane == 0:
                stats[n, h, i, 0], stats[n, h, i, 1] = peak, inverse_total(total)


@cuda.jit
def _join_parts(parts: Array, their_stats: Array, y: Array, stats: Array) -> None:
    for item in grid_range(y.size):
        query, d = divide(item, y.shape[3])
        at, peak, total, value = unravel(query, y.shape[1], y.shape[2]), lowest(y), like(0, y), like(0, y)
        for part in range(len(parts)):
            peak = larger(their_stats[part][at][0], peak)
        for part in range(len(parts)):
            own_peak, inverse = their_stats[part][at][0], their_stats[part][at][1]
            weight = exp_nonpositive(own_peak - peak) * inverse_total(inverse)
            total += weight
            value += select(weight == like(0, y), 0.0, weight * parts[part][at][d])
        y[at][d] = value * inverse_total(total)
        if d == 0:
            stats[at][0], stats[at][1] = peak, inverse_total(total)


def _job(inputs: Inputs, lengths: Array, rule: Rule, stats: Array, expected: Array, redo: Array) -> Job:
    return Job(lengths, rule, inputs.key.shape[2], inputs.key.shape[1], stats, expected.ravel(), redo)


def forward(inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, y: Array, stats: Array) -> None:
    samples, heads, queries, _ = y.shape
    operands, wide = Operands.of(inputs), widened(y)
    redo = zeros((int(bool(operands)),), y, np.int32)
    if operands:
        operands.run(FORWARD, _job(inputs, lengths, rule, stats, stats, redo), mask, wide)
    blocks = samples * heads * ceil_div(queries, SIDE)
    parts = (
        1
        if operands
        else max(1, min(parts_to_fill(ceil_div(blocks, 8)), inputs.key.shape[2] // LEAST_KEYS * bool(y.size)))
    )
    results = tuple(x[None] if parts == 1 else empty((parts, *x.shape), x) for x in (wide, stats))
    launch_blocks(_forward, blocks * parts, inputs, mask, lengths, rule, results, redo)
    if parts > 1:
        launch_flat(_join_parts, wide.size, *results, wide, stats)
    round_into(wide, y)


@cuda.jit
def _expectations(grad: Array, y: Array, expected: Array) -> None:
    for item in grid_range(expected.size):
        at = unravel(item, y.shape[1], y.shape[2])
        expected[at] = _dot(grad[at], y[at], like(0, y))


@inline
def _derivatives(
    inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, outputs: Any, at: Any
) -> tuple[Number, Number, Number]:
    """The weight after dropout, the gradient of the mask, and that of the score."""
    (grad, y, stats, expected), (n, h, i, k) = outputs, at
    score, slope = _score(inputs, mask, lengths, rule, y, at)
    if score == like(-math.inf, y):
        return like(0, y), like(0, y), like(0, y)
    weight = exp_nonpositive(score - stats[n, h, i, 0]) * stats[n, h, i, 1]
    value = inputs.value[head_index(inputs.value, n, _key_head(inputs, y, h))][k]
    keep = keep_at(rule, y, inputs.key.shape[2], at)
    dmask = score_gradient(weight, _dot(grad[n, h, i], value, like(0, y)) * keep, expected[n, h, i])
    return weight * keep, dmask, select(dmask == like(0, y), 0.0, dmask * slope)


@cuda.jit
def _by_queries(
    inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, outputs: Any, dquery: Array, redo: Array
) -> None:
    dscores = cuda.shared.array((SIDE, PADDED), dquery.dtype)
    row, lane = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
    samples, heads, queries, _ = dquery.shape
    tiles = (queries + SIDE - 1) // SIDE
    for item in block_range(samples * heads * tiles * _is_needed(redo)):
        n, h, tile = unravel(item, heads, tiles)
        i, keys = tile * SIDE + row, inputs.key[head_index(inputs.key, n, _key_head(inputs, dquery, h))]
        if i < queries:
            _clear(dquery[n, h, i], lane)
        first = _keys_of(inputs, lengths, rule, dquery.shape, n, h, tile * SIDE)[0]
        stop = _keys_of(inputs, lengths, rule, dquery.shape, n, h, tile * SIDE + SIDE - 1)[1]
        for front in range(first, stop, SIDE):
            dscores[row, lane] = _derivatives(inputs, mask, lengths, rule, outputs, (n, h, i, front + lane))[
                2
            ]
            cuda.syncthreads()
            if i < queries:
                _add_rows(dscores[row], keys, front, rule.scale, like(1, dquery), dquery[n, h, i], lane)
            cuda.syncthreads()


@cuda.jit
def _by_keys(
    inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, outputs: Any, into: Gradients, redo: Array
) -> None:
    tiles_of = cuda.shared.array((3, SIDE, PADDED), into.key.dtype)
    row, lane, one = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE, like(1, into.key)
    (samples, heads, queries, _), (_, key_heads, keys, _) = outputs[1].shape, inputs.key.shape
    tiles, group = (keys + SIDE - 1) // SIDE, heads // key_heads
    for item in block_range(samples * key_heads * tiles * _is_needed(redo)):
        n, key_head, tile = unravel(item, key_heads, tiles)
        k = tile * SIDE + row
        if k < keys and into.key.size:
            _clear(into.key[n, key_head, k], lane)
        if k < keys and into.value.size:
            _clear(into.value[n, key_head, k], lane)
        for h in range(key_head * group, key_head * group + group):
            for top in range(0, queries, SIDE):
                first = _keys_of(inputs, lengths, rule, outputs[1].shape, n, h, top)[0]
                stop = _keys_of(inputs, lengths, rule, outputs[1].shape, n, h, top + SIDE - 1)[1]
                if stop <= tile * SIDE or first >= tile * SIDE + SIDE:
                    continue
                found = _derivatives(inputs, mask, lengths, rule, outputs, (n, h, top + lane, k))
                tiles_of[0, row, lane], tiles_of[1, row, lane], tiles_of[2, row, lane] = found
                cuda.syncthreads()
                if k < keys and into.value.size:
                    _add_rows(
                        tiles_of[0, row], outputs[0][n, h], top, one, one, into.value[n, key_head, k], lane
                    )
                if k < keys and into.key.size:
                    query = inputs.query[head_index(inputs.query, n, h)]
                    _add_rows(tiles_of[2, row], query, top, rule.scale, one, into.key[n, key_head, k], lane)
                for j in range(min(SIDE, queries - top) if k < keys and into.mask.size and lane == 0 else 0):
                    into.mask[n, h, min(top + j, into.mask.shape[2] - 1), k] += tiles_of[1, row, j]
                cuda.syncthreads()


def key_parts(heads: int, keys: int) -> int:
    return 1


def backward(
    inputs: Inputs,
    mask: Array | None,
    lengths: Array,
    rule: Rule,
    outputs: tuple[Array, ...],
    parts: int,
    into: Gradients,
) -> None:
    (grad, y, stats), (_, key_heads, keys, _) = outputs, inputs.key.shape
    samples, heads, queries, _ = y.shape
    expected = empty((samples, heads, queries), y)
    launch_flat(_expectations, expected.size, grad, y, expected)
    operands = None if into.mask.size else Operands.of(inputs, grad)
    redo = zeros((int(bool(operands)),), y, np.int32)
    for role, total in zip((QUERIES, KEYS, VALUES), into):
        if operands and total.size:
            job = _job(inputs, lengths, rule, stats, expected, redo)
            operands.run(role, job, mask, total.reshape(total.shape[-4:]))
    shared = inputs, mask, lengths, rule, (*outputs, expected)
    if into.query.size:
        launch_blocks(_by_queries, samples * heads * ceil_div(queries, SIDE), *shared, into.query[0], redo)
    launch_blocks(_by_keys, samples * key_heads * ceil_div(keys, SIDE), *shared, into, redo)
