"""The hyperbolic sine and cosine, and their inverses. `tanh` is with the logistic function."""

import math

from ..._compiler.value import Value
from ..floats import ldexp, power_of_two
from ..primitives import copysign, fma, select, smaller, sqrt
from ..tracing import Number, formula
from .coefficients import COSH, SINH
from .common import fitted, real_formula
from .exponential import LN2, exp_limit, reduce_by_ln2
from .logarithm import log1p

_LARGE = 2.0**60  # it swamps 1 in either dtype, and its square is finite in both


def _half_sum(x: Value, sign: float) -> Number:
    """``(exp(|x|) + sign exp(-|x|)) / 2``.

    With ``|x| = n ln 2 + r`` and ``q = sign / 4^n``, that is ``2^(n-1) ((1 + q) cosh r + (1 - q) sinh r)``.
    """
    n, r = reduce_by_ln2(smaller(exp_limit(x), abs(x)))
    z, q = r * r, sign * power_of_two(-2.0 * smaller(30.0, n))
    odd = fma(z * fitted(z, SINH), r, r)
    return ldexp((1.0 + q) + fma(1.0 - q, odd, (1.0 + q) * z * fitted(z, COSH)), n - 1.0)


@real_formula
def sinh(x: Number) -> Number:
    """The hyperbolic sine."""
    return copysign(_half_sum(x, -1.0), x)


@real_formula
def cosh(x: Number) -> Number:
    """The hyperbolic cosine."""
    return _half_sum(x, 1.0)


def _log_of_sum(a: Value, excess: Value) -> Number:
    """``log(1 + excess)``, where `excess` tends to ``2a`` and may have overflowed on the way."""
    return log1p(select(a > _LARGE, a, excess)) + select(a > _LARGE, LN2, a.constant(0))


@real_formula
def arcsinh(x: Number) -> Number:
    """The inverse of `sinh`."""
    a = abs(x)
    return copysign(_log_of_sum(a, fma(a, a / (1.0 + sqrt(fma(a, a, 1.0))), a)), x)


@formula
def arcsinh_slope(x: Number) -> Number:
    """``1 / √(x² + 1)``."""
    return 1.0 / select(abs(x) > _LARGE, abs(x), sqrt(fma(x, x, 1.0)))


def _sinh_from_cosh(x: Value) -> Number:
    return select(x < 1, math.nan, sqrt(fma(x, x, -1.0)))


@real_formula
def arccosh(x: Number) -> Number:
    """The inverse of `cosh` that is not negative. NaN below 1."""
    return _log_of_sum(x, (x - 1.0) + _sinh_from_cosh(x))


@formula
def arccosh_slope(x: Number) -> Number:
    """``1 / √(x² - 1)``, and NaN below 1."""
    return 1.0 / select(x > _LARGE, x, _sinh_from_cosh(x))
