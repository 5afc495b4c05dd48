"""The terms of the Gaussian losses, each times `scale`, and their gradients."""

import math

from ..._lang import Number, Value, exp, expm1, formula, polynomial, select, smaller

Maybe = Number | None


def _times(gap: Value, factor: Maybe) -> Number:
    """``gap * factor``, where a zero gap stays zero however small the variance."""
    return gap if factor is None else select(gap == 0, 0.0, gap * factor)


def _standardized(x: Value, mean: Maybe, log_var: Maybe) -> tuple[Number, Number]:
    """``z = (x - mean) / σ`` and ``z / σ``. Dividing before squaring keeps ``z²`` in range."""
    inverse_sigma = None if log_var is None else exp(-0.5 * log_var)
    z = _times(x if mean is None else x - mean, inverse_sigma)
    return z, _times(z, inverse_sigma)


def _above_tangent(r: Value) -> Number:
    """``exp(r) - 1 - r``, from its series where those terms cancel."""
    series = polynomial(r, [1 / math.factorial(k) for k in range(2, 9 if r.is_single else 16)])
    return select(abs(r) < 0.5, r * r * series, exp(r) - 1 - smaller(1e30, r))


@formula
def nll(x: Number, mean: Number, log_var: Number, scale: Number) -> Number:
    z, _ = _standardized(x, mean, log_var)
    half = 0.5 * scale
    return half * (math.log(2 * math.pi) + log_var) + half * z * z


@formula
def nll_gradients(
    grad: Number, x: Number, mean: Number, log_var: Number, scale: Number
) -> tuple[Number, ...]:
    z, pull = _standardized(x, mean, log_var)
    grad = grad * scale
    return grad * pull, -grad * pull, 0.5 * (grad - grad * z * z)


@formula
def kl(mean: Number, log_var: Number, prior_mean: Maybe, prior_log_var: Maybe, scale: Number) -> Number:
    z, _ = _standardized(mean, prior_mean, prior_log_var)
    half = 0.5 * scale
    return half * _above_tangent(log_var if prior_log_var is None else log_var - prior_log_var) + half * z * z


@formula
def kl_gradients(
    grad: Number, mean: Number, log_var: Number, prior_mean: Maybe, prior_log_var: Maybe, scale: Number
) -> tuple[Number, ...]:
    z, pull = _standardized(mean, prior_mean, prior_log_var)
    grad = grad * scale
    dlog_var = 0.5 * grad * expm1(log_var if prior_log_var is None else log_var - prior_log_var)
    return grad * pull, dlog_var, -grad * pull, -dlog_var - 0.5 * grad * z * z
