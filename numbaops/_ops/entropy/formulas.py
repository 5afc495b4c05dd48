"""The mathematics of entropies that both devices share."""

from typing import NamedTuple

from ..._lang import (
    Number,
    clamp,
    exp_nonpositive,
    formula,
    inverse_total,
    larger,
    log1p_unit,
    log_total,
    rest_of,
    select,
    shifted,
    sigmoid_slope,
)

FAR = 1000.0  # exp(-FAR) is 0, and unlike infinity FAR can be multiplied by that


class Line(NamedTuple):
    """The entropy of a line of logits, and what its gradient needs."""

    entropy: Number
    inverse_total: Number
    mean_score: Number
    """The mean of ``x - peak`` under the distribution."""


@formula
def weights(x: Number, peak: Number) -> tuple[Number, Number, Number]:
    """One logit's terms in the three sums of `summarized`.

    The peak's own weight of 1 is kept apart, since it would swallow the rest on a confident line.
    """
    score = larger(-FAR, shifted(x, peak))
    weight = exp_nonpositive(score)
    return select(score == 0, weight, 0.0), select(score == 0, 0.0, weight), weight * score


@formula
def summarized(ties: Number, below: Number, weighted_scores: Number) -> Line:
    inverse = inverse_total(ties + below)
    mean_score = weighted_scores * inverse
    return Line(log_total(rest_of(below, ties)) - mean_score, inverse, mean_score)


@formula
def logit_gradient(grad: Number, x: Number, peak: Number, line: Line) -> Number:
    score = larger(-FAR, shifted(x, peak))
    return grad * line.inverse_total * exp_nonpositive(score) * (line.mean_score - score)


@formula
def bernoulli(x: Number) -> Number:
    score = larger(-FAR, -abs(x))
    odds = exp_nonpositive(score)
    return log1p_unit(odds) - score * odds / (1 + odds)


@formula
def bernoulli_gradient(grad: Number, x: Number) -> Number:
    return -grad * clamp(x, -FAR, FAR) * sigmoid_slope(x)
