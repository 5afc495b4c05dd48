"""Categorical entropy on the CPU. A line stays in cache between its passes."""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Flat,
    broadcast,
    finish,
    fold,
    get,
    inline,
    lane_totals,
    lanes,
    larger,
    lowest,
    masked,
    put,
    span,
    vector_sum,
)
from ..._runtime import ceil_div, kernel, reshaped
from .formulas import logit_gradient, summarized, weights


@kernel
def _rows(lo: int, hi: int, x: Array, entropy: Flat | None, grad: Flat | None, dx: Array | None) -> None:
    for i in range(lo, hi):
        peaks = broadcast(lowest(x))
        for j in lanes(x.shape[1]):
            peaks = larger(masked(j, x[i, j], -np.inf), peaks)
        peak = fold(larger, peaks)
        ties = below = scores = vector_sum(x)
        for j in lanes(x.shape[1]):
            terms = weights(masked(j, x[i, j], -np.inf), peak)
            ties, below, scores = ties + terms[0], below + terms[1], scores + terms[2]
        line = summarized(finish(ties), finish(below), finish(scores))
        put(entropy, i, line.entropy)
        if dx is not None:
            for j in lanes(x.shape[1]):
                dx[i, j] = logit_gradient(get(grad, i), x[i, j], peak, line)


@kernel
def _columns(lo: int, hi: int, x: Array, entropy: Flat, grad: Flat, dx: Array | None) -> None:
    """Each lane is a line of its own."""
    _, length, inner = x.shape
    for item in range(lo, hi):
        i, start = item // ceil_div(inner, LANES), item % ceil_div(inner, LANES) * LANES
        j, peak = span(start, inner - start), broadcast(lowest(x))
        for k in range(length):
            peak = larger(x[i, k, j], peak)
        ties = below = scores = vector_sum(x)
        for k in range(length):
            terms = weights(x[i, k, j], peak)
            ties, below, scores = ties + terms[0], below + terms[1], scores + terms[2]
        line = summarized(lane_totals(ties), lane_totals(below), lane_totals(scores))
        entropy[j + i * inner] = line.entropy
        if dx is not None:
            upstream = grad[j + i * inner]
            for k in range(length):
                dx[i, k, j] = logit_gradient(upstream, x[i, k, j], peak, line)


@inline
def categorical(x: Array, entropy: Array | None, grad: Array | None, dx: Array | None) -> None:
    """For ``(outer, length, inner)`` logits: their `entropy`, or from `grad` their `dx`."""
    outer, length, inner = x.shape
    if inner == 1:
        rows = outer, length
        _rows.over(outer, 6 * (length + 4 * LANES), x.reshape(rows), entropy, grad, reshaped(dx, rows))
    else:
        _columns.over(outer * ceil_div(inner, LANES), 6 * length * LANES, x, entropy, grad, dx)
