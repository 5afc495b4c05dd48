"""Sums of exponentials that are shifted by their maximum, right at infinite values.

Such a sum is kept as its *peak*, the maximum, and its *rest*, ``sum(exp(x - peak)) - 1``. With the
peak's own 1 in it, the sum would round away a small term beside a dominant one::

    for j in lanes(n):
        term, tie = split_exp(masked(j, x[j], -inf), peak)
        below += term
        ties += tie
    rest = rest_of(finish(below), finish(ties))
    log_sum = peak + log_total(rest)

A backward has the same trouble with ``1 - p`` where `p` is `DOMINANT`. The gradient of a softmax sums
to 0, so that of the dominant entry is minus the sum of the others, in which nothing cancels.
"""

import math

import numpy as np

from ..primitives import larger, select
from ..tracing import Number, formula
from .exponential import exp_nonpositive
from .logarithm import log1p

DOMINANT = 0.75
"""Up to this probability ``1 - p`` loses at most two bits. Only one entry of a line can exceed it."""
LOG_DOMINANT = math.log(DOMINANT)


@formula
def lowest(like: Number) -> Number:
    """The most negative finite number. A maximum that starts here can be subtracted from ``-inf``."""
    return like.constant(np.finfo(np.float32 if like.is_single else np.float64).min)


@formula
def shifted(x: Number, peak: Number) -> Number:
    """``x - peak``, which is 0 where both are ``+inf``."""
    return select(x == peak, 0.0, x - peak)


@formula
def inverse_total(total: Number) -> Number:
    """``1 / total``, or 0 for the total of a fully masked line."""
    return select(total == 0, 0.0, 1 / total)


@formula
def split_exp(x: Number, peak: Number) -> tuple[Number, Number]:
    """``exp(x - peak)`` as two addends: its value below the peak, and its 1 at the peak."""
    return select(x == peak, 0.0, exp_nonpositive(x - peak)), select(x == peak, x.constant(1), 0.0)


@formula
def rest_of(below: Number, ties: Number) -> Number:
    """The rest, from the sums of `split_exp`. It is -1 for a fully masked line."""
    return below + (ties - 1.0)


@formula
def log_total(rest: Number) -> Number:
    """``log(1 + rest)``, or 0 for a fully masked line."""
    return log1p(larger(0.0, rest))


@formula
def peak_dominates(rest: Number) -> Number:
    """Whether the peak's probability, ``1 / (1 + rest)``, exceeds `DOMINANT`."""
    return (rest >= 0) & (rest < 1 / DOMINANT - 1)
