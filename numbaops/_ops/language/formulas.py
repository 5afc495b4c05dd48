"""The per-token mathematics of the output layers, for both devices."""

import math

from ..._lang import (
    LOG_DOMINANT,
    Number,
    exp_nonpositive,
    expm1,
    formula,
    inverse_total,
    larger,
    log,
    log1p,
    log_total,
    logaddexp,
    lowest,
    rarely,
    select,
    shifted,
)

Normalizer = tuple[Number, Number]
"""Of a row of scores: their maximum, and ``sum(exp(score - maximum)) - 1``."""


@formula
def log_probability(score: Number, normalizer: Normalizer) -> Number:
    """The log-softmax of a score. The maximum goes first, since a large one would swallow the logarithm."""
    peak, rest = normalizer
    return shifted(score, peak) - log_total(rest)


@formula
def probability(score: Number, normalizer: Normalizer) -> Number:
    peak, rest = normalizer
    return exp_nonpositive(shifted(score, peak)) * inverse_total(1.0 + rest)


@formula
def responsibility(log_part: Number, log_whole: Number) -> Number:
    """A component's share of a mixture's probability, or 0 where there is none to share."""
    return exp_nonpositive(log_part - larger(lowest(log_whole), log_whole))


@formula
def target_slope(score: Number, normalizer: Normalizer) -> Number:
    """``(p - 1) (1 + rest)`` for the target's probability `p`, without cancellation where it is near 1."""
    peak, rest = normalizer
    return select(rest < 0, 0.0, (exp_nonpositive(shifted(score, peak)) - 1.0) - rest)


@formula
def is_dominant(log_p: Number) -> Number:
    return log_p > LOG_DOMINANT


@formula
def missed_share(prior: Number, log_p: Number) -> Number:
    """``prior (1 - p)``: a component's part of the probability that a mixture denies a class."""
    return -prior * expm1(log_p)


@formula
def refined(log_p: Number, missed: Number) -> Number:
    """`log_p`, from ``missed = 1 - p`` where `p` is near 1, since a sum of logarithms cancels there."""
    return select(is_dominant(log_p), log1p(-missed), log_p)


@formula
def prior_term(grad: Number, taken: Number, prior: Number, log_p: Number, y: Number) -> Number:
    """A class's part of a prior logit's gradient: ``taken - grad * prior``, which cancels if it dominates.

    `taken` is `grad` times the component's `responsibility`, and `log_p` is the component's own.
    """
    usual = select(y == -math.inf, 0.0, taken - grad * prior)
    return rarely(is_dominant(y), lambda: grad * prior * expm1(log_p - y), usual)


@formula
def cached_loss(
    log_model: Number, peak: Number, matching: Normalizer, others: Number, keep: Number, mix: Number
) -> Number:
    """``-log(keep p_model + mix p_cache)``.

    `peak` is the cache's largest score, `matching` is of the scores that vote for the target, and
    `others` is the sum of ``exp(score - peak)`` over the rest.
    """
    gap, votes = shifted(matching[0], peak), 1.0 + matching[1]
    whole = exp_nonpositive(gap) * votes + others
    log_p = logaddexp(log(keep) + log_model, log(mix) + (gap + log(votes / whole)))
    return -refined(log_p, missed_share(keep, log_model) + mix * (others / whole))
