"""The per-token mathematics of the output layers, for both devices."""

from ..._lang import (
    Number,
    exp_nonpositive,
    formula,
    inverse_total,
    larger,
    log,
    log_total,
    logaddexp,
    lowest,
    shifted,
)

Normalizer = tuple[Number, Number]
"""Of a row of scores: their maximum, and the sum of ``exp(score - maximum)``."""


@formula
def log_probability(score: Number, normalizer: Normalizer) -> Number:
    """The maximum is subtracted first, since a large one would swallow the logarithm."""
    peak, total = normalizer
    return shifted(score, peak) - log_total(total)


@formula
def probability(score: Number, normalizer: Normalizer) -> Number:
    peak, total = normalizer
    return exp_nonpositive(shifted(score, peak)) * inverse_total(total)


@formula
def responsibility(log_part: Number, log_whole: Number) -> Number:
    """A component's share of a mixture's probability, or 0 where there is none to share."""
    return exp_nonpositive(log_part - larger(lowest(log_whole), log_whole))


@formula
def cached_loss(
    log_model: Number, matching: Normalizer, whole: Normalizer, keep: Number, mix: Number
) -> Number:
    """``-log(keep p_model + mix p_cache)``, where the cache's `matching` scores are part of the `whole`."""
    log_cache = shifted(matching[0], whole[0]) + log(matching[1] / whole[1])
    return -logaddexp(log(keep) + log_model, log(mix) + log_cache)
