"""The functions of `rows` as `Passes`, for the blocks of a GPU that share a long row."""

from collections.abc import Callable

import numpy as np

from ..._algorithms.rows import Passes
from ..._lang import (
    DOMINANT,
    LOG_DOMINANT,
    Number,
    exp_nonpositive,
    formula,
    inverse_total,
    is_finite,
    larger,
    like,
    log_total,
    lowest,
    rest_of,
    select,
    shifted,
    smaller,
    split_exp,
)
from . import rows

Sums = tuple[Number, Number, Number]


@formula
def _score(x: Number, _: Number) -> Number:
    return larger(x, lowest(x))


@formula
def _exponentials(x: Number, _: Number, peak: Number) -> Sums:
    below, tie = split_exp(x, peak)
    return below, tie, like(0, x)


@formula
def _probability(x: Number, _: Number, peak: Number, sums: Sums) -> Number:
    return exp_nonpositive(shifted(x, peak)) * inverse_total(sums[0] + sums[1])


@formula
def _log_probability(x: Number, _: Number, peak: Number, sums: Sums) -> Number:
    return shifted(x, peak) - log_total(rest_of(sums[0], sums[1]))


@formula
def _dominant_grad(grad: Number, y: Number) -> Number:
    return select(y > DOMINANT, grad, -np.inf)


@formula
def _from_pivot(grad: Number, pivot: Number) -> Number:
    return grad - select(is_finite(pivot), pivot, 0.0)


@formula
def _weighted_grad(grad: Number, y: Number, pivot: Number) -> Sums:
    return _from_pivot(grad, pivot) * y, like(0, y), like(0, y)


@formula
def _softmax_slope(grad: Number, y: Number, pivot: Number, sums: Sums) -> Number:
    return y * (_from_pivot(grad, pivot) - sums[0])


@formula
def _capped(_: Number, y: Number) -> Number:
    """NaN counts as 0, and so as unmasked."""
    return smaller(y, 0.0)


@formula
def _grad_and_rest(grad: Number, y: Number, _: Number) -> Sums:
    """`grad`, and then `grad` and the probability of an entry that is not dominant."""
    return grad, select(y > LOG_DOMINANT, 0.0, grad), select(y > LOG_DOMINANT, 0.0, exp_nonpositive(y))


@formula
def _log_softmax_slope(grad: Number, y: Number, top: Number, sums: Sums) -> Number:
    total, other_grads, other_probabilities = sums
    slope = select(
        y > LOG_DOMINANT, other_probabilities * total - other_grads, grad - exp_nonpositive(y) * total
    )
    return select(top > -np.inf, slope, 0.0)


OF_ROW_FUNCTIONS: dict[Callable[..., None], Passes] = {
    rows.softmax: Passes(_score, _exponentials, _probability),
    rows.log_softmax: Passes(_score, _exponentials, _log_probability),
    rows.softmax_backward: Passes(_dominant_grad, _weighted_grad, _softmax_slope),
    rows.log_softmax_backward: Passes(_capped, _grad_and_rest, _log_softmax_slope),
}
