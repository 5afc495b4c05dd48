"""The pieces of a sum of exponentials that is shifted by its maximum, right at infinite values."""

import numpy as np

from ..primitives import larger, select
from ..tracing import Number, formula
from .logarithm import log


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
def log_total(total: Number) -> Number:
    """``log(total)``, or 0 for the total of a fully masked line. Any other is at least 1."""
    return log(larger(1.0, total))
