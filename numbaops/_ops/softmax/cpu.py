"""Softmax on the CPU. A line stays in cache between its passes."""

import numpy as np

from ..._algorithms.rows.cpu import map_lines
from ..._lang import (
    Array,
    Formula,
    Number,
    add,
    either,
    exp_nonpositive,
    inline,
    inverse_total,
    lane_totals,
    lanes,
    larger,
    log_total,
    lowest,
    masked,
    select,
    shifted,
    vector_sum,
)
from ..._runtime import Shape


@inline
def _peak(across: Formula, x: Array) -> Number:
    """The maximum. It may pass over a NaN, which the sum then spreads."""
    peak = lowest(x)
    for j in lanes(x.size):
        peak = larger(masked(j, x[j], -np.inf), peak)
    return across(larger, peak)


@inline
def _softmax(across: Formula, x: Array, _: None, y: Array) -> None:
    peak, total = _peak(across, x), vector_sum(x)
    for j in lanes(x.size):
        e = masked(j, exp_nonpositive(shifted(x[j], peak)), 0.0)
        y[j] = e
        total += e
    scale = inverse_total(across(add, lane_totals(total)))
    for j in lanes(x.size):
        y[j] *= scale


@inline
def _log_softmax(across: Formula, x: Array, _: None, y: Array) -> None:
    peak, total = _peak(across, x), vector_sum(x)
    for j in lanes(x.size):
        total += masked(j, exp_nonpositive(shifted(x[j], peak)), 0.0)
    log_sum = log_total(across(add, lane_totals(total)))
    for j in lanes(x.size):
        y[j] = shifted(x[j], peak) - log_sum


@inline
def _softmax_backward(across: Formula, grad: Array, y: Array, dx: Array) -> None:
    total = vector_sum(y)
    for j in lanes(y.size):
        total += grad[j] * y[j]
    expected_grad = across(add, lane_totals(total))
    for j in lanes(y.size):
        dx[j] = y[j] * (grad[j] - expected_grad)


@inline
def _log_softmax_backward(across: Formula, grad: Array, y: Array, dx: Array) -> None:
    total, unmasked = vector_sum(y), False
    for j in lanes(y.size):
        total += grad[j]
        unmasked |= masked(j, y[j], -np.inf) != -np.inf
    grad_sum, keep = across(add, lane_totals(total)), across(either, unmasked)
    for j in lanes(y.size):
        dx[j] = select(keep, grad[j] - exp_nonpositive(y[j]) * grad_sum, 0.0)


@inline
def normalize(logarithm: bool, lines: Shape, x: Array, y: Array) -> None:
    if logarithm:
        map_lines(_log_softmax, 4, lines, x, None, y)
    else:
        map_lines(_softmax, 4, lines, x, None, y)


@inline
def differentiate(logarithm: bool, lines: Shape, grad: Array, y: Array, dx: Array) -> None:
    if logarithm:
        map_lines(_log_softmax_backward, 4, lines, grad, y, dx)
    else:
        map_lines(_softmax_backward, 2, lines, grad, y, dx)
