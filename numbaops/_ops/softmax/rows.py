"""Softmax of one row, on either device."""

import numpy as np

from ..._algorithms.rows import Row
from ..._lang import (
    Array,
    Number,
    exp_nonpositive,
    inline,
    inverse_total,
    lane_totals,
    larger,
    like,
    log_total,
    lowest,
    masked,
    scalar_sum,
    select,
    shifted,
)


@inline
def _peak(row: Row, x: Array) -> Number:
    """The maximum. It may pass over a NaN, which the sum then carries."""
    peak = lowest(x)
    for j in row.positions(x.size):
        peak = larger(masked(j, x[j], -np.inf), peak)
    return row.max(peak)


@inline
def softmax(row: Row, x: Array, _: None, y: Array) -> None:
    peak, total = _peak(row, x), scalar_sum(row.zero)
    for j in row.positions(x.size):
        e = masked(j, exp_nonpositive(shifted(x[j], peak)), 0.0)
        y[j] = e
        total += e
    scale = inverse_total(row.sum(lane_totals(total)))
    for j in row.positions(x.size):
        y[j] *= scale


@inline
def log_softmax(row: Row, x: Array, _: None, y: Array) -> None:
    peak, total = _peak(row, x), scalar_sum(row.zero)
    for j in row.positions(x.size):
        total += masked(j, exp_nonpositive(shifted(x[j], peak)), 0.0)
    log_sum = log_total(row.sum(lane_totals(total)))
    for j in row.positions(x.size):
        y[j] = shifted(x[j], peak) - log_sum


@inline
def softmax_backward(row: Row, grad: Array, y: Array, dx: Array) -> None:
    total = scalar_sum(row.zero)
    for j in row.positions(y.size):
        total += grad[j] * y[j]
    expected_grad = row.sum(lane_totals(total))
    for j in row.positions(y.size):
        dx[j] = y[j] * (grad[j] - expected_grad)


@inline
def log_softmax_backward(row: Row, grad: Array, y: Array, dx: Array) -> None:
    total, unmasked = scalar_sum(row.zero), False
    for j in row.positions(y.size):
        total += grad[j]
        unmasked |= masked(j, y[j], -np.inf) != -np.inf
    grad_sum, keep = row.sum(lane_totals(total)), row.max(like(unmasked, y)) > 0
    for j in row.positions(y.size):
        dx[j] = select(keep, grad[j] - exp_nonpositive(y[j]) * grad_sum, 0.0)
