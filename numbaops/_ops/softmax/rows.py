"""Softmax of one row, on either device."""

import numpy as np

from ..._algorithms.rows import Row
from ..._lang import (
    DOMINANT,
    LOG_DOMINANT,
    Array,
    Number,
    any_lane,
    exp_nonpositive,
    inline,
    inverse_total,
    is_finite,
    lane_totals,
    larger,
    like,
    log_total,
    lowest,
    masked,
    rest_of,
    scalar_sum,
    select,
    shifted,
    smaller,
    split_exp,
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
    peak, below, ties = _peak(row, x), scalar_sum(row.zero), scalar_sum(row.zero)
    for j in row.positions(x.size):
        term, tie = split_exp(masked(j, x[j], -np.inf), peak)
        below += term
        ties += tie
    log_sum = log_total(rest_of(row.sum(lane_totals(below)), row.sum(lane_totals(ties))))
    for j in row.positions(x.size):
        y[j] = shifted(x[j], peak) - log_sum


@inline
def softmax_backward(row: Row, grad: Array, y: Array, dx: Array) -> None:
    """`grad` is measured from its value at a dominant entry, which its mean would otherwise cancel."""
    total, pivots = scalar_sum(row.zero), row.zero
    for j in row.positions(y.size):
        total += grad[j] * y[j]
        pivots = select(y[j] > like(DOMINANT, y), grad[j], pivots)
    pivot = row.sum(select(is_finite(pivots), pivots, 0.0))
    if any_lane(pivot != like(0, y)):
        total = scalar_sum(row.zero)
        for j in row.positions(y.size):
            total += (grad[j] - pivot) * y[j]
    expected_grad = row.sum(lane_totals(total))
    for j in row.positions(y.size):
        dx[j] = y[j] * ((grad[j] - pivot) - expected_grad)


@inline
def log_softmax_backward(row: Row, grad: Array, y: Array, dx: Array) -> None:
    total, tops = scalar_sum(row.zero), like(-np.inf, row.zero)
    for j in row.positions(y.size):
        total += grad[j]
        tops = larger(masked(j, smaller(y[j], 0.0), -np.inf), tops)  # NaN counts as 0, and so as unmasked
    grad_sum, top = row.sum(lane_totals(total)), row.max(tops)
    unmasked, threshold = top > like(-np.inf, y), like(LOG_DOMINANT, y)
    for j in row.positions(y.size):
        dx[j] = select(unmasked, grad[j] - exp_nonpositive(y[j]) * grad_sum, 0.0)
    if any_lane(top > threshold):
        others = scalar_sum(row.zero)
        for j in row.positions(y.size):
            others += select(y[j] > threshold, 0.0, -dx[j])
        balance = row.sum(lane_totals(others))
        for j in row.positions(y.size):
            dx[j] = select(y[j] > threshold, balance, dx[j])
